// Layers that make tensors, or rearrange them without looking at their elements.
#include <algorithm>
#include <limits>

#include "tensorrt/layers/writer.h"

namespace camshaft::tensorrt {
namespace {

using nvinfer1::FillOperation;
using nvinfer1::SampleMode;

Operands write_identity(LayerWriter& w) { return {w.input(0)}; }

Operands write_constant(LayerWriter& w) {
  Shape shape = w.get<Ints>("shape");
  shape.insert(shape.begin(), w.hidden_axes(), 1);
  const DType dtype = w.get<Tensor>("weights").dtype();
  if (element_count(shape) == 0) return {w.constant(Tensor(dtype, shape))};
  const Operand values = w.weights("weights", shape, dtype);
  if (!values) w.fail("it has no weights");
  return {values};
}

Operands write_shape(LayerWriter& w) {
  const Operand x = w.input(0);
  return {w.unbatched(w.cast(w.extents(x, w.hidden_axes(), x.rank()), w.lowering().network().options().shape_dtype))};
}

/// A Permutation always has eight entries, of which the tensor's rank says how many count.
Operand permuted(LayerWriter& w, const Operand& x, std::string_view name) {
  const Ints& given = w.get<Ints>(name);
  Ints order = count_from(0, x.rank());
  for (int i = w.hidden_axes(); i < x.rank() && i - w.hidden_axes() < std::ssize(given); ++i)
    order[i] = given[i - w.hidden_axes()] + w.hidden_axes();
  return w.transpose(x, order);
}

Operands write_shuffle(LayerWriter& w) {
  Operand x = permuted(w, w.input(0), "first_transpose");
  if (w.has_input(1) || w.has("reshape_dims")) {
    Operand shape = w.shape_from(1, "reshape_dims");
    if (w.hidden_axes() > 0) shape = w.concat({w.ints({0}), shape});
    x = w.op("Reshape", {x, shape},
             {{"allowzero", int64_t{w.hidden_axes() == 0 && w.integer("zero_is_placeholder") == 0}}});
  }
  return {permuted(w, x, "second_transpose")};
}

Operands write_concatenation(LayerWriter& w) {
  Operands parts = w.promoted(w.inputs());
  for (Operand& part : parts) part = w.batched(part);
  return {w.concat(parts, w.axis("axis", parts[0]))};
}

template <bool kAdds>
Operands write_squeeze(LayerWriter& w) {
  if (w.hidden_axes() > 0) w.fail("it needs an explicit batch");
  return {w.op(kAdds ? "Unsqueeze" : "Squeeze", {w.input(0), w.reshape(w.shape_input(1), w.ints({-1}))})};
}

Operand element(LayerWriter& w, const Operand& vector, int64_t position) {
  return w.op("Gather", {vector, w.scalar(static_cast<double>(position), DType::kInt64)});
}

/// 0, 1, 2 and so on.
Operand count_to(LayerWriter& w, const Operand& count) {
  return w.op("Range", {w.scalar(0, DType::kInt64), count, w.scalar(1, DType::kInt64)});
}

Operand along(LayerWriter& w, const Operand& vector, int64_t axis, int rank) {
  Ints shape(rank, 1);
  shape[axis] = -1;
  return w.reshape(vector, w.ints(shape));
}

/// The elements of `x` at `positions` along an axis, which the layer's mode brings into range.
Operand sample(LayerWriter& w, const Operand& x, int64_t axis, const Operand& positions) {
  const auto number = [&](double value) { return w.scalar(value, DType::kInt64); };
  const auto gather = [&](const Operand& at) { return w.op("Gather", {x, at}, {{"axis", axis}}); };
  if (w.is("mode", SampleMode::kSTRICT_BOUNDS)) return gather(positions);
  const Operand extent = element(w, w.op("Shape", {x}), axis);
  if (w.is("mode", SampleMode::kWRAP)) return gather(w.op("Mod", {positions, extent}));
  const Operand last = w.op("Sub", {extent, number(1)});
  if (w.is("mode", SampleMode::kREFLECT)) {
    const Operand period = w.op("Max", {w.op("Add", {last, last}), number(1)});
    const Operand phase = w.op("Mod", {positions, period});
    return gather(w.op("Min", {phase, w.op("Sub", {period, phase})}));
  }
  const Operand clamped = w.op("Min", {w.op("Max", {positions, number(0)}), last});
  if (w.is("mode", SampleMode::kCLAMP)) return gather(clamped);
  const Operand fill = w.has_input(4) ? w.reshape(w.cast(w.input(4), x.dtype()), w.ints({})) : w.scalar(0, x.dtype());
  return w.op("Where", {along(w, w.op("Equal", {positions, clamped}), axis, x.rank()), gather(clamped), fill});
}

Operands write_slice(LayerWriter& w) {
  Operand x = w.input(0);
  std::optional<Ints> axes = count_from(0, x.rank() - w.hidden_axes());
  if (w.has_input(5) || w.has("axes")) axes = known_ints(w.shape_from(5, "axes"));
  if (!axes) w.fail("its axes must be constant");
  const Operands parts = {w.shape_from(1, "start"), w.shape_from(2, "shape"), w.shape_from(3, "stride")};
  if (std::ranges::any_of(parts, [&](const Operand& part) { return part.value.dims() != Dims{std::ssize(*axes)}; }))
    w.fail(fmt::format("its start, size and stride must each have {} elements", axes->size()));
  for (int64_t i = 0; i < std::ssize(*axes); ++i) {
    const int64_t axis = (*axes)[i] + ((*axes)[i] < 0 ? x.rank() : w.hidden_axes());
    if (axis < 0 || axis >= x.rank()) w.fail(fmt::format("its input has no axis {}", (*axes)[i]));
    const Operand start = w.slice(parts[0], 0, i, i + 1);
    const Operand size = w.slice(parts[1], 0, i, i + 1);
    const Operand stride = w.slice(parts[2], 0, i, i + 1);
    const std::optional<Ints> step = known_ints(stride);
    const std::optional<Ints> first = known_ints(start);
    const std::optional<Ints> count = known_ints(size);
    if (count && count->front() < 0) w.fail("its size is negative", "give a size that varies as its third input");
    const Dim& extent = x.dim(static_cast<int>(axis));
    bool is_inside = w.is("mode", SampleMode::kSTRICT_BOUNDS);
    if (step && first && count && count->front() > 0 && extent.is_constant()) {
      const auto [low, high] = std::minmax({first->front(), first->front() + (count->front() - 1) * step->front()});
      if (is_inside && (low < 0 || high >= extent.value())) w.fail(fmt::format("it reads beyond axis {}", (*axes)[i]));
      is_inside = low >= 0 && high < extent.value();
    }
    if (is_inside && step && step->front() > 0) {
      x = w.op("Slice", {x, start, w.op("Add", {start, w.op("Mul", {size, stride})}), w.ints({axis}), stride});
    } else {
      x = sample(w, x, axis, w.op("Add", {w.op("Mul", {count_to(w, element(w, size, 0)), stride}), start}));
    }
  }
  return {x};
}

Operands write_fill(LayerWriter& w) {
  if (w.hidden_axes() > 0) w.fail("it needs an explicit batch");
  const Operand shape = w.reshape(w.shape_from(0, "shape"), w.ints({-1}));
  const auto pinned = w.layer().output_types.find(0);
  const DType dtype = w.has("to_type")                         ? dtype_of(static_cast<DataType>(w.integer("to_type")))
                      : pinned != w.layer().output_types.end() ? pinned->second
                      : w.has_input(1)                         ? w.input(1).dtype()
                                                               : DType::kFloat32;
  const auto parameter = [&](int position, std::string_view name) {
    return w.has_input(position) ? w.cast(w.input(position), dtype) : w.scalar(w.real(name), dtype);
  };
  const Operand alpha = parameter(1, "alpha");
  const Operand beta = parameter(2, "beta");
  Operand y = w.op("Expand", {alpha, shape});
  if (!w.is("operation", FillOperation::kLINSPACE)) {
    const bool is_uniform = w.is("operation", FillOperation::kRANDOM_UNIFORM);
    const Operand draws = w.op(is_uniform ? "RandomUniformLike" : "RandomNormalLike", {y});
    return {w.op("Add", {y, w.op("Mul", {draws, is_uniform ? w.op("Sub", {beta, alpha}) : beta})})};
  }
  for (int axis = 0; axis < y.rank(); ++axis) {
    const Operand positions = along(w, w.cast(count_to(w, element(w, shape, axis)), dtype), axis, y.rank());
    y = w.op("Add", {y, w.op("Mul", {positions, beta.rank() == 0 ? beta : element(w, beta, axis)})});
  }
  return {y};
}

}  // namespace

LayerKinds shape_layers() {
  constexpr int kMostAxes = 8;
  const Ints in_order = count_from(0, kMostAxes);
  return {
      {LayerType::kCONCATENATION, "Concatenation", write_concatenation, {{"axis", int64_t{-1}}}},
      {LayerType::kCONSTANT, "Constant", write_constant},
      {LayerType::kFILL, "Fill", write_fill, {{"alpha", 0.0}, {"beta", 1.0}}},
      {LayerType::kIDENTITY, "Identity", write_identity},
      {LayerType::kSHAPE, "Shape", write_shape},
      {LayerType::kSHUFFLE,
       "Shuffle",
       write_shuffle,
       {{"first_transpose", in_order}, {"second_transpose", in_order}, {"zero_is_placeholder", int64_t{1}}}},
      {LayerType::kSLICE, "Slice", write_slice, {{"mode", int64_t{0}}}},
      {LayerType::kSQUEEZE, "Squeeze", write_squeeze<false>},
      {LayerType::kUNSQUEEZE, "Unsqueeze", write_squeeze<true>},
  };
}

}  // namespace camshaft::tensorrt
