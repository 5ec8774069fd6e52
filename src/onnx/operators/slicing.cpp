// Operators that cut tensors, join them or add borders to them.
#include <limits>

#include "onnx/operators/axes.h"
#include "onnx/registry.h"
#include "onnx/scope.h"

namespace camshaft {
namespace {

Dim positive_part(const OnnxNode& node, const Dim& dim) {
  return node.scope().contents().is_non_negative(dim) ? dim : max(dim, 0);
}

/// A slice's start or end, counted from the front, and brought into [lowest, highest].
Dim slice_bound(const OnnxNode& node, const Dim& given, const Dim& extent, int64_t lowest, const Dim& highest) {
  // Exporters write the extremes of int64 or int32 for "the end", and the extent should not be lost in a minimum.
  constexpr int64_t kFar = std::numeric_limits<int32_t>::max();
  if (given.is_constant() && !extent.is_constant() && (given.value() >= kFar || given.value() <= -kFar)) {
    if (given.value() < kMaxExtent && given.value() > -kMaxExtent) {
      node.require(
          less(extent, std::abs(given.value())),
          {.cause = "the axis is longer than the bound that stands for its end", .remedy = "use int64 bounds"});
    }
    return given.value() > 0 ? highest : lowest < 0 || highest == extent ? Dim(lowest) : min(lowest, highest);
  }
  Contents& contents = node.scope().contents();
  if (contents.is_non_negative(given)) return min(given, highest);
  const Dim near =
      given.is_constant() ? max(given, -kMaxExtent - 1) : contents.named(given, {-kMaxExtent - 1, kMaxExtent});
  const Dim from_front = max(select(less(near, 0), near + extent, near), lowest);
  // Going backwards along an empty axis, `highest` is -1, and so is a start.
  return contents.named(provably_le(near, -1) && highest == extent ? from_front : min(from_front, highest),
                        {provably_le(lowest, highest) || highest == extent ? lowest : -1, kMaxExtent});
}

Value slice_along(const OnnxNode& node, Value x, int axis, const Dim& start, const Dim& end, int64_t step) {
  if (step == 0) node.fail({.cause = "a step is zero"});
  step = std::clamp(step, -kMaxExtent, kMaxExtent);
  Contents& contents = node.scope().contents();
  const Dim& extent = x.dim(axis);
  contents.note_extents({extent});
  const Dim highest = step > 0 ? extent : extent - 1;
  const Dim first = start == 0 && step > 0 ? 0 : slice_bound(node, start, extent, 0, highest);
  const Dim last = slice_bound(node, end, extent, step > 0 ? 0 : -1, highest);
  const Dim size = ceil_div(positive_part(node, step > 0 ? last - first : first - last), std::abs(step));
  return slice_axis(x, axis, first, contents.shortened(size), step);
}

Values import_slice(const OnnxNode& node) {
  Value x = node.input(0);
  const bool has_inputs = node.opset() >= 10;
  const Dims starts = has_inputs ? node.input_as_dims(1) : to_dims(node.ints("starts"));
  const Dims ends = has_inputs ? node.input_as_dims(2) : to_dims(node.ints("ends"));
  const Ints axes =
      resolve_axes(node, given_axes(node, 3).value_or(axis_range(0, static_cast<int>(starts.size()))), x.rank());
  const Ints steps = node.has_input(4) ? node.needed_ints(4) : Ints(starts.size(), 1);
  require_count(node, "ends", ends.size(), starts.size());
  require_count(node, "axes", axes.size(), starts.size());
  require_count(node, "steps", steps.size(), starts.size());
  for (size_t i = 0; i < axes.size(); ++i)
    x = slice_along(node, x, static_cast<int>(axes[i]), starts[i], ends[i], steps[i]);
  return {x};
}

Dims split_sizes(const OnnxNode& node, const Dim& extent) {
  if (node.has_input(1) && node.input(1).element_count() != 0) return node.input_as_dims(1, kExtents);
  if (node.has_attribute("split")) return to_dims(node.ints("split"));
  const int64_t count = node.output_count();
  if (node.opset() < 18) return Dims(count, extent / count);
  require_count(node, "the outputs", count, node.positive_integer("num_outputs", count));
  Dims sizes(count, ceil_div(extent, count));
  sizes.back() = extent - sizes.front() * (count - 1);
  return sizes;
}

Values import_split(const OnnxNode& node) {
  const Value x = node.input(0);
  const int axis = node.axis("axis", 0, x.rank());
  const Dims sizes = split_sizes(node, x.dim(axis));
  require_count(node, "split", sizes.size(), node.output_count());
  return split_along(node, x, axis, sizes);
}

Values import_concat(const OnnxNode& node) {
  Values parts = node.inputs();
  // PyTorch lets an empty vector stand for nothing beside tensors of any rank, and exports it so.
  const auto is_nothing = [](Value part) { return part.dims() == Dims{0}; };
  if (!std::ranges::all_of(parts, is_nothing)) std::erase_if(parts, is_nothing);
  return {concat(parts, node.integer("axis"))};
}

enum class PadMode : uint8_t { kConstant, kReflect, kEdge, kWrap };

/// For each position of the padded axis, the one in the input that it copies.
Value copied_positions(Graph& graph, PadMode mode, const Dim& extent, const Dim& before, const Dim& after) {
  const Value positions = iota(graph, before + extent + after) - dim_value(graph, before);
  if (mode == PadMode::kEdge) return clamp(positions, 0, dim_value(graph, extent - 1));
  if (mode == PadMode::kWrap) return mod(positions, dim_value(graph, extent));
  const Value last = dim_value(graph, extent - 1);
  const Value folded = provably_le(max(before, after), extent - 1) ? abs(positions) : mod(positions, last * 2);
  return last - abs(last - folded);
}

/// Negative pads crop.
Value pad_axes(const OnnxNode& node, Value x, const Ints& axes, const Dims& pads, PadMode mode, Operand fill) {
  const auto size = [&](const Dim& dim) { return node.scope().contents().named(positive_part(node, dim), kExtents); };
  Dims before(x.rank(), 0);
  Dims after(x.rank(), 0);
  Dims padded = x.dims();
  for (size_t i = 0; i < axes.size(); ++i) {
    const auto axis = static_cast<int>(axes[i]);
    const Dim& front = pads[i];
    const Dim& back = pads[axes.size() + i];
    padded[axis] = node.scope().contents().named(padded[axis] + front + back, kExtents);
    before[axis] = size(front);
    after[axis] = size(back);
    const Dim cut_front = before[axis] == front ? 0 : size(-front);
    const Dim cut = cut_front + (after[axis] == back ? 0 : size(-back));
    if (cut != 0) {
      node.require(
          less_equal(cut, x.dim(axis)),
          {.cause = fmt::format("negative pads crop more than axis {} has", axis), .remedy = "give a larger input"});
      x = slice_axis(x, axis, cut_front, x.dim(axis) - cut);
    }
    if (mode != PadMode::kConstant && (before[axis] != 0 || after[axis] != 0)) {
      x = gather(x, axis, {copied_positions(node.graph(), mode, x.dim(axis), before[axis], after[axis])});
    }
  }
  // Where a pad's sign is unknown, the steps above spell the same extents at much greater length.
  return reshape(mode == PadMode::kConstant ? pad(x, before, after, fill) : x, padded);
}

Values import_pad(const OnnxNode& node) {
  const Value x = node.input(0);
  const auto mode = node.choice<PadMode>("mode", {{"constant", PadMode::kConstant},
                                                  {"reflect", PadMode::kReflect},
                                                  {"edge", PadMode::kEdge},
                                                  {"wrap", PadMode::kWrap}});
  const Ints axes = resolve_axes(node, given_axes(node, 3).value_or(axis_range(0, x.rank())), x.rank());
  const Dims pads = node.opset() < 11 ? to_dims(node.ints("pads")) : node.input_as_dims(1);
  require_count(node, "pads", pads.size(), 2 * axes.size());
  const bool has_fill = node.has_input(2) && node.input(2).element_count() != 0;
  return {pad_axes(node, x, axes, pads, mode, has_fill ? Operand(node.scalar_input(2)) : node.real("value", 0))};
}

Values import_center_crop_pad(const OnnxNode& node) {
  Value x = node.input(0);
  const Ints axes = resolve_axes(node, node.ints("axes", axis_range(0, x.rank())), x.rank());
  const Dims sizes = node.input_as_dims(1, kExtents);
  require_count(node, "shape", sizes.size(), axes.size());
  Dims before(x.rank(), 0);
  Dims after(x.rank(), 0);
  for (size_t i = 0; i < axes.size(); ++i) {
    const Dim extent = x.dims()[axes[i]];
    const Dim kept = min(extent, sizes[i]);
    x = slice_axis(x, axes[i], (extent - kept) / 2, kept);
    before[axes[i]] = (sizes[i] - kept) / 2;
    after[axes[i]] = sizes[i] - kept - before[axes[i]];
  }
  return {pad(x, before, after, 0)};
}

constexpr OnnxOperator kOperators[] = {
    {.name = "CenterCropPad", .since = 18, .lower = import_center_crop_pad},
    {.name = "Concat", .since = 4, .lower = import_concat},
    {.name = "Pad", .since = 2, .lower = import_pad},
    {.name = "Slice", .since = 1, .lower = import_slice},
    {.name = "Split", .since = 2, .lower = import_split},
};

}  // namespace

OperatorTable slicing_operators() { return kOperators; }

}  // namespace camshaft
