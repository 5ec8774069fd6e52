#include "backends/cpu/operands.h"

#include <algorithm>
#include <cstring>

#include "backends/cpu/tiles/compiler.h"

namespace camshaft::cpu {
namespace {

/// An extent may turn out to be 1 only at run time.
Ints without_unit_axes(Ints strides, const Ints& shape) {
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) strides[axis] = 0;
  }
  return strides;
}

bool is_spaced(const Site& site, int result) { return result == 0 && !site.group().output_spacing.is_dense(); }

std::optional<TileProgram> epilogue_of(const Site& site, DType dtype, int result, const Dims& dims,
                                       bool keeps_columns) {
  const Value computed = site.anchor().result(result);
  const Value stored = site.group().outputs[result];
  Value source = stored;
  while (source != computed && source.op() == Op::kReshape) source = source.operand(0);
  const bool is_final = source == computed && stored.dtype() == dtype && !is_spaced(site, result);
  if (is_final || site.count_of(stored) == 0) return std::nullopt;
  return compile_tiles(site,
                       result == 0 ? loops_over_output(site, dims, computed) : loops_over(site, stored, dims, computed),
                       {.stored = stored.dtype(), .argument = dtype, .keeps_columns = keeps_columns});
}

}  // namespace

Ints dense_strides(const Ints& shape) { return without_unit_axes(strides_of(shape), shape); }

std::optional<InputView> input_view(const Site& site, Value operand) {
  const std::optional<StridedView>& view = site.analyses().view_of(operand);
  if (!view) return std::nullopt;
  return InputView{*site.slot_of(view->base), site.bindings().evaluate(view->offset),
                   without_unit_axes(site.bindings().evaluate(view->strides), site.shape_of(operand))};
}

Reader::Reader(const Site& site, Value operand, DType dtype, const Ints& permutation)
    : element_bytes_(static_cast<int64_t>(size_of(dtype))) {
  if (site.count_of(operand) == 0) {
    slot_ = -1;
    return;
  }
  if (!std::is_sorted(permutation.begin(), permutation.end())) {
    program_ = compile_tiles(site, loops_over_transpose(site.group(), site.bindings(), operand, permutation), {dtype});
    return;
  }
  const std::optional<InputView> view = input_view(site, operand);
  if (view && operand.dtype() == dtype && view->strides == dense_strides(site.shape_of(operand))) {
    slot_ = view->slot;
    offset_ = view->offset;
    return;
  }
  program_ = compile_tiles(site, loops_over(site, operand, operand.dims(), {}), {dtype});
}

const void* Reader::read(const Frame& frame, Range range, void* buffer) const {
  if (slot_ < 0) return buffer;
  if (!program_) return advance(frame.inputs[slot_], (offset_ + range.first) * element_bytes_);
  program_->run_range(frame, range, nullptr, buffer, range.first);
  return buffer;
}

const void* Reader::read_all(const Frame& frame, int threads, void* buffer) const {
  if (!program_) return read(frame, {}, buffer);
  program_->run_all(frame, threads, nullptr, buffer);
  return buffer;
}

DenseOperand::DenseOperand(Site& site, Value operand, DType dtype)
    : reader_(site, operand, dtype),
      buffer_(site.reserve(reader_.is_in_place() ? 0 : site.count_of(operand), dtype)),
      threads_(site.threads()) {}

StridedOperand::StridedOperand(Site& site, Value operand, Rows rows, DType dtype) {
  const Ints shape = site.shape_of(operand);
  const std::optional<InputView> view = input_view(site, operand);
  const bool fits = view && (rows == Rows::kAny || view->strides.back() == 1 || shape.back() == 1);
  const Value base = fits ? site.group().inputs[view->slot] : operand;
  // Where a conversion is needed, it is of whichever is smaller: the input, or the view of it.
  const bool converts_base =
      fits && site.count_of(base) <= element_count(shape) && site.group().input_spacing(view->slot).is_dense();
  const bool is_in_place = fits && base.dtype() == dtype;
  if (!is_in_place) converted_.emplace(site, converts_base ? base : operand, dtype);
  element_bytes_ = static_cast<int64_t>(size_of(dtype));
  view_ = is_in_place || converts_base ? *view : InputView{.strides = dense_strides(shape)};

  pixel_stride_ = shape.back();
  for (size_t axis = 0; axis + 1 < shape.size(); ++axis) {
    if (shape[axis] != 1) pixel_stride_ = view_.strides[axis];
  }
}

Writer::Writer(const Site& site, DType dtype, int result)
    : program_(epilogue_of(site, dtype, result, site.group().outputs[result].dims(), false)),
      result_(result),
      element_bytes_(static_cast<int64_t>(size_of(dtype))) {}

Writer::Writer(const Site& site, DType dtype, const Dims& dims)
    : program_(epilogue_of(site, dtype, 0, dims, true)),
      element_bytes_(static_cast<int64_t>(size_of(dtype))),
      columns_(site.bindings().evaluate(dims.back())) {}

void* Writer::target(const Frame& frame, int64_t first, void* buffer) const {
  return program_ ? buffer : advance(frame.outputs[result_], first * element_bytes_);
}

void Writer::write(const Frame& frame, Range range, const void* values) const {
  if (program_) return program_->run_range(frame, range, values, frame.outputs[result_]);
  void* const output = target(frame, range.first, nullptr);
  if (output != values) std::memcpy(output, values, range.count * element_bytes_);
}

void Writer::write_block(const Frame& frame, Range rows, Range columns, TileView values) const {
  if (program_) return program_->run_block(frame, rows, columns, values, frame.outputs[result_]);
  void* const output = target(frame, rows.first * columns_ + columns.first, nullptr);
  if (output != values.data) copy_function(element_bytes_)({output, columns_, rows.count, columns.count}, &values);
}

void Writer::look_ahead(const Frame& frame, Range rows, Range columns, Lookahead& lookahead) const {
  if (program_) return program_->look_ahead(frame, rows, columns, frame.outputs[result_], lookahead);
  lookahead.add(target(frame, rows.first * columns_ + columns.first, nullptr), columns.count * element_bytes_,
                columns_ * element_bytes_, rows.count);
}

void Writer::write_all(const Frame& frame, int threads, const void* values) const {
  if (program_) program_->run_all(frame, threads, values, frame.outputs[result_]);
}

DenseResult::DenseResult(Site& site, DType dtype, int result)
    : writer_(site, dtype, result), result_(result), threads_(site.threads()) {
  // An epilogue can work in place if it keeps the type and the positions.
  const Value stored = site.group().outputs[result];
  if (stored.dtype() != dtype || is_spaced(site, result)) buffer_ = site.reserve(site.count_of(stored), dtype);
}

}  // namespace camshaft::cpu
