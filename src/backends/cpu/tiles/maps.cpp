#include "backends/cpu/tiles/maps.h"

#include <algorithm>
#include <cstring>

#include "backends/cpu/memory.h"
#include "backends/cpu/simd/shuffles.h"
#include "backends/cpu/simd/transposes.h"
#include "backends/cpu/simd/typed_maps.h"
#include "backends/cpu/simd/vector_maps.h"
#include "reference/elements.h"

namespace camshaft::cpu {
namespace {

template <class T>
const T* row_of(const TileView& view, int64_t row) {
  return static_cast<const T*>(view.data) + row * view.pitch;
}

/// Rows so short that a loop over each would cost more than its elements.
template <class T, int kColumns>
void copy_short_rows(const TileTarget target, const TileView source) {
  if (source.step == 0 && source.pitch == 1 && target.pitch == kColumns) {  // With constant strides, it is vectorized.
    for (int64_t row = 0; row < target.rows; ++row) {
      for (int i = 0; i < kColumns; ++i)
        static_cast<T*>(target.data)[row * kColumns + i] = static_cast<const T*>(source.data)[row];
    }
    return;
  }
#pragma GCC unroll 4
  for (int64_t row = 0; row < target.rows; ++row) {
    T* const out = static_cast<T*>(target.data) + row * target.pitch;
    for (int column = 0; column < kColumns; ++column) out[column] = row_of<T>(source, row)[column * source.step];
  }
}

template <class T>
void copy_tile(const TileTarget& target, const TileView* operands) {
  const int64_t columns = target.columns;
  const int64_t step = operands[0].step;
  if (sizeof(T) == 4 && shuffle_kernels().copy(target, operands[0])) return;
  switch (columns) {
    case 1: return copy_short_rows<T, 1>(target, operands[0]);
    case 2: return copy_short_rows<T, 2>(target, operands[0]);
    case 3: return copy_short_rows<T, 3>(target, operands[0]);
    case 4: return copy_short_rows<T, 4>(target, operands[0]);
    case 5: return copy_short_rows<T, 5>(target, operands[0]);
    case 6: return copy_short_rows<T, 6>(target, operands[0]);
    default: break;
  }
  if (sizeof(T) == 4 && operands[0].pitch == 1 && std::abs(step) > 4 && target.rows > 4) {
    return copy_transposed(target, operands[0]);
  }
  if (sizeof(T) != 4 && operands[0].pitch == 1 && std::abs(step) > 4 && columns >= 8 &&
      std::min(target.rows, columns) * sizeof(T) >= 16) {
    return copy_transposed(target, operands[0], sizeof(T));
  }
  for (int64_t row = 0; row < target.rows; ++row) {
    T* const out = static_cast<T*>(target.data) + row * target.pitch;
    const T* const in = row_of<T>(operands[0], row);
    if (step == 1 && columns >= 8) {
      std::memmove(out, in, columns * sizeof(T));
    } else if (step == 0) {
      std::fill_n(out, columns, T{*in});
    } else if (step == -1) {
      std::reverse_copy(in + 1 - columns, in + 1, out);
    } else if (step == 2) {
      for (int64_t column = 0; column < columns; ++column) out[column] = in[column * 2];
    } else {
#pragma GCC unroll 4
      for (int64_t column = 0; column < columns; ++column) out[column] = in[column * step];
    }
  }
}

}  // namespace

void MapFunction::apply_scalar_definition(const TileTarget& target, const TileView* operands) const {
  // The definitions take consecutive elements, so an operand that repeats one is written out.
  constexpr int64_t kRun = 256;
  uint64_t repeated[2][kRun];
  const auto operand_bytes = static_cast<int64_t>(size_of(operand));
  const auto result_bytes = static_cast<int64_t>(size_of(result));
  const size_t arity = info_of(function).arity;
  for (int64_t row = 0; row < target.rows; ++row) {
    for (int64_t column = 0; column < target.columns; column += kRun) {
      const int64_t count = std::min(kRun, target.columns - column);
      InputElements inputs[2];
      for (size_t i = 0; i < arity; ++i) {
        const TileView& view = operands[i];
        inputs[i] = {operand, advance(view.data, (row * view.pitch + column * view.step) * operand_bytes)};
        if (view.step != 0 || count == 1) continue;
        if (column == 0) fill_tile({repeated[i], 0, 1, count}, inputs[i].data, operand_bytes);
        inputs[i].data = repeated[i];
      }
      void* const out = advance(target.data, (row * target.pitch + column) * result_bytes);
      map_elements(function, {inputs, arity}, {result, out}, count);
    }
  }
}

MapFunction map_function(ScalarFunction function, DType dtype) {
  TileLoop loop = vector_map(function, dtype);
  if (loop == nullptr)
    loop = function == ScalarFunction::kSelect ? select_loop(size_of(dtype)) : typed_map(function, dtype);
  return {loop, function, dtype, info_of(function).gives_bool ? DType::kBool : dtype};
}

MapFunction convert_function(DType from, DType to) {
  if (from == to) return copy_function(size_of(from));
  const TileLoop loop = vector_conversion(from, to);
  return {loop != nullptr ? loop : typed_conversion(from, to), ScalarFunction::kCast, from, to};
}

MapFunction copy_function(size_t element_bytes) {
  return {visit_bytes(element_bytes, []<class T>(T) -> TileLoop { return copy_tile<T>; })};
}

Tensor as_float32(const Tensor& tensor) {
  if (tensor.dtype() == DType::kFloat32) return tensor;
  Tensor converted(DType::kFloat32, tensor.shape());
  map_row(convert_function(tensor.dtype(), DType::kFloat32), converted.data(), tensor.element_count(), tensor.data());
  return converted;
}

MapFunction combining_function(Combiner combiner, DType dtype) {
  switch (combiner) {
    case Combiner::kProduct: return map_function(ScalarFunction::kMul, dtype);
    case Combiner::kMin: return map_function(ScalarFunction::kMin, dtype);
    case Combiner::kMax: return map_function(ScalarFunction::kMax, dtype);
    default: return map_function(ScalarFunction::kAdd, dtype);
  }
}

uint64_t identity_bits(Combiner combiner, DType dtype) {
  alignas(uint64_t) std::byte bits[sizeof(uint64_t)] = {};
  visit_accumulator(dtype, [&]<class T>(T) {
    const T identity = identity_of<T>(combiner, dtype);
    convert_elements({kDTypeOf<T>, &identity}, {dtype, bits}, 1);
  });
  return std::bit_cast<uint64_t>(bits);
}

}  // namespace camshaft::cpu
