#include "backends/cpu/tiles/maps.h"

#include <algorithm>
#include <cstring>

#include "backends/cpu/memory.h"
#include "backends/cpu/simd/vector_maps.h"
#include "reference/elements.h"

namespace camshaft::cpu {
namespace {

template <class T>
const T* row_of(const TileView& view, int64_t row) {
  return static_cast<const T*>(view.data) + row * view.pitch;
}

template <class T>
void copy_tile(const TileTarget& target, const TileView* operands) {
  const int64_t columns = target.columns;
  const int64_t step = operands[0].step;
  for (int64_t row = 0; row < target.rows; ++row) {
    T* const out = static_cast<T*>(target.data) + row * target.pitch;
    const T* const in = row_of<T>(operands[0], row);
    if (step == 1 && columns >= 8) {
      std::memmove(out, in, columns * sizeof(T));
    } else if (step == 0) {
      std::fill_n(out, columns, T{*in});
    } else {
      for (int64_t column = 0; column < columns; ++column) out[column] = in[column * step];
    }
  }
}

template <class T>
void select_tile(const TileTarget& target, const TileView* operands) {
  const int64_t columns = target.columns;
  const int64_t steps[] = {operands[0].step, operands[1].step, operands[2].step};
  for (int64_t row = 0; row < target.rows; ++row) {
    T* const out = static_cast<T*>(target.data) + row * target.pitch;
    const auto* const condition = row_of<uint8_t>(operands[0], row);
    const T* const if_true = row_of<T>(operands[1], row);
    const T* const if_false = row_of<T>(operands[2], row);
    for (int64_t i = 0; i < columns; ++i) {
      out[i] = condition[i * steps[0]] != 0 ? if_true[i * steps[1]] : if_false[i * steps[2]];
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
  if (loop == nullptr && function == ScalarFunction::kSelect) {
    loop = visit_bytes(size_of(dtype), []<class T>(T) -> TileLoop { return select_tile<T>; });
  }
  return {loop, function, dtype, info_of(function).gives_bool ? DType::kBool : dtype};
}

MapFunction convert_function(DType from, DType to) {
  if (from == to) return copy_function(size_of(from));
  return {vector_conversion(from, to), ScalarFunction::kCast, from, to};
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
