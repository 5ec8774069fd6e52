#include "ir/composites.h"
#include "onnx/operators/axes.h"
#include "onnx/operators/windows.h"
#include "onnx/registry.h"

namespace camshaft {
namespace {

double epsilon_of(const OnnxNode& node) { return node.real("epsilon", 1e-5); }

/// `x` in the type that arithmetic with `like` uses. Parameters need not be of their input's type.
Value computed_like(Value x, Value like) {
  const DType dtype = compute_type(like.dtype());
  return compute_type(x.dtype()) == dtype ? widened(x) : cast(x, dtype);
}

Value channel_vector(const OnnxNode& node, int position, const Dim& count) {
  return with_dims(node.input(position), {count},
                   {.cause = fmt::format("input {} must be a vector of {} elements", position, count),
                    .remedy = "check the number of channels in the input"});
}

/// `x` with the channel count that the parameters have, which is a number more often than its own.
Value with_channels_of(const OnnxNode& node, Value x, int position) {
  Dims dims = x.dims();
  dims[1] = node.input_of_rank(position, 1).dim(0);
  return with_dims(
      x, dims,
      {.cause = fmt::format("the input has {} channels, but input {} is for {}", x.dim(1), position, dims[1]),
       .remedy = "give the input that many channels, on axis 1"});
}

struct Statistics {
  Value mean;
  Value variance;
};

Statistics statistics_of(Value x, const Ints& axes) {
  const Value mean = reduce(widened(x), axes, Combiner::kMean);
  const Value deviation = x - mean;
  return {mean, reduce(deviation * deviation, axes, Combiner::kMean)};
}

/// With spatial=0 the parameters should have a number for each element of a sample. MXNet's exporter wrote that beside
/// one for each channel.
bool has_parameters_per_channel(const OnnxNode& node, Value x) {
  if (node.flag("spatial", true)) return true;
  const Value scale = node.input(1);
  return scale.rank() == 1 && !(x.dim(1).is_constant() && scale.dim(0).is_constant() && scale.dim(0) != x.dim(1));
}

/// A parameter for each element of a sample of `x`, given flat or with its axes from the channels on.
Value per_element(const OnnxNode& node, int position, Value x) {
  const Value given = node.input(position);
  const Dims sample = dims_between(x, 1, x.rank());
  if (given.rank() == 1 && given.dim(0) != 1) return reshape(channel_vector(node, position, product(sample)), sample);
  Dims dims = given.dims();
  if (dims.size() < sample.size()) dims.resize(sample.size(), 1);
  return reshape(given, dims);
}

Values import_batch_normalization(const OnnxNode& node) {
  const Value given = node.input_of_min_rank(0, 1);
  Value x = given.rank() == 1 ? unsqueeze(given, 1) : given;
  const bool is_spatial = has_parameters_per_channel(node, x);
  if (is_spatial) x = with_channels_of(node, x, 1);
  const auto parameter = [&](int position) {
    return computed_like(is_spatial ? channel_vector(node, position, x.dim(1)) : per_element(node, position, x), x);
  };
  const auto spread = [&](Value values) {
    return broadcast(is_spatial ? along_channels(values, x.rank()) : values, x.dims());
  };
  const auto finish = [&](Value y) { return reshape(stored_like(y, x), given.rank() == 1 ? given.dims() : x.dims()); };

  if (!(node.opset() >= 14 ? node.flag("training_mode") : node.wants_output(1))) {
    const Value factor = parameter(1) / sqrt(parameter(4) + epsilon_of(node));
    return {finish(x * spread(factor) + spread(parameter(2) - parameter(3) * factor))};
  }
  Ints axes = axis_range(2, is_spatial ? x.rank() : 0);
  axes.push_back(0);
  const Statistics batch = statistics_of(x, axes);
  const Value mean = reshape(batch.mean, parameter(3).dims());
  const Value variance = reshape(batch.variance, parameter(4).dims());
  const double momentum = node.real("momentum", 0.9);
  const auto running = [&](int position, Value current) {
    return cast(parameter(position) * momentum + current * (1 - momentum), node.input(position).dtype());
  };
  const Value factor = parameter(1) / sqrt(variance + epsilon_of(node));
  return {finish((x - spread(mean)) * spread(factor) + spread(parameter(2))), running(3, mean), running(4, variance),
          stored_like(mean, x), stored_like(variance, x)};
}

Value scale_channels(Value x, Value scale, Value bias) {
  return stored_like(x * along_channels(scale, x.rank()) + along_channels(bias, x.rank()), x);
}

Values import_instance_normalization(const OnnxNode& node) {
  const Value x = with_channels_of(node, node.input_of_min_rank(0, 2), 1);
  return {
      scale_channels(group_norm(x, 1, x.dim(1), epsilon_of(node)), node.input(1), channel_vector(node, 2, x.dim(1)))};
}

/// Opset 18 has a scale and a bias for each group.
Values import_group_normalization_18(const OnnxNode& node) {
  const Value x = node.input_of_min_rank(0, 2);
  const int64_t groups = node.positive_integer("num_groups");
  const Value normalized = group_norm(x, 1, groups, epsilon_of(node));
  const auto per_channel = [&](int position) {
    return reshape(broadcast(unsqueeze(channel_vector(node, position, groups), 1), {groups, x.dim(1) / groups}),
                   {x.dim(1)});
  };
  return {scale_channels(normalized, per_channel(1), per_channel(2))};
}

Values import_group_normalization(const OnnxNode& node) {
  const Value x = with_channels_of(node, node.input_of_min_rank(0, 2), 1);
  const Value normalized = group_norm(x, 1, node.positive_integer("num_groups"), epsilon_of(node));
  return {scale_channels(normalized, node.input(1), channel_vector(node, 2, x.dim(1)))};
}

Values import_layer_normalization(const OnnxNode& node) {
  const Value x = node.input(0);
  const int axis = node.axis("axis", -1, x.rank());
  // Before opset 17 this is ONNX Runtime's own operator, whose result has the scale's type.
  const Value like = node.opset() < 17 ? float_input(node, 1) : x;
  Value y = layer_norm(x.dtype() == like.dtype() ? x : widened(x), axis, epsilon_of(node));
  if (compute_type(y.dtype()) != compute_type(like.dtype())) y = cast(y, compute_type(like.dtype()));
  y = y * broadcast(node.input(1), x.dims());
  if (node.has_input(2)) y = y + broadcast(node.input(2), x.dims());
  y = stored_like(y, like);
  if (!node.wants_output(1) && !node.wants_output(2)) return {y};
  const auto [mean, inverse_deviation] = moments(x, axis_range(axis, x.rank()), epsilon_of(node));
  const DType stash_type = node.dtype("stash_type", DType::kFloat32);
  return {y, cast(mean, stash_type), cast(inverse_deviation, stash_type)};
}

Values import_rms_normalization(const OnnxNode& node) {
  const Value x = node.input(0);
  const Value scale = node.input(1);
  const Value normalized = rms_norm(x, node.axis("axis", -1, x.rank()), epsilon_of(node));
  return {cast(normalized, scale.dtype()) * broadcast(scale, x.dims())};
}

Values import_mean_variance_normalization(const OnnxNode& node) {
  const Value x = node.input(0);
  const auto [mean, variance] = statistics_of(x, node.ints("axes", {0, 2, 3}));
  return {stored_like((x - mean) / (sqrt(variance) + node.real("epsilon", 1e-9)), x)};
}

Values import_lp_normalization(const OnnxNode& node) {
  const Value x = widened(node.input(0));
  const Ints axes{node.axis("axis", -1, x.rank())};
  const int64_t p = node.integer("p", 2);
  if (p != 1 && p != 2) node.fail({.cause = fmt::format("the attribute \"p\" must be 1 or 2, not {}", p)});
  const Value norm = p == 1 ? reduce(abs(x), axes, Combiner::kSum) : sqrt(reduce(x * x, axes, Combiner::kSum));
  return {stored_like(x / select(equal(norm, 0.0), std::numeric_limits<double>::infinity(), norm), node.input(0))};
}

Values import_lrn(const OnnxNode& node) {
  const Value x = widened(node.input_of_min_rank(0, 2));
  const int64_t size = node.positive_integer("size");
  // Seen as a channels-last signal, this has the channels for its one spatial axis.
  const Value squares = reshape(x * x, {x.dim(0), x.dim(1), product(dims_between(x, 2, x.rank()))});
  const Window window{
      .size = {size}, .strides = {1}, .dilations = {1}, .pads_before = {(size - 1) / 2}, .pads_after = {size / 2}};
  const Value sums = reshape(pool(squares, window, Combiner::kSum), x.dims());
  const Value base = sums * (node.real("alpha", 1e-4) / static_cast<double>(size)) + node.real("bias", 1);
  return {stored_like(x / pow(base, node.real("beta", 0.75)), node.input(0))};
}

Value hardmax(Value x, int64_t axis) {
  const Value positions = iota(x.graph(), x.dims(), static_cast<int>(axis));
  return cast(equal(positions, reduce(x, {axis}, Combiner::kArgMax)), x.dtype());
}

template <Value (*kFunction)(Value, int64_t)>
Values import_over_axis(const OnnxNode& node) {
  return {kFunction(node.input(0), node.axis("axis", -1, node.input(0).rank()))};
}

/// Before opset 13, the axis and all those after it count as one.
template <Value (*kFunction)(Value, int64_t)>
Values import_over_rows(const OnnxNode& node) {
  const Value x = node.input(0);
  const int axis = node.axis("axis", 1, x.rank());
  Dims dims = dims_between(x, 0, axis);
  dims.push_back(product(dims_between(x, axis, x.rank())));
  return {reshape(kFunction(reshape(x, dims), axis), x.dims())};
}

/// TensorRT's plugin has its parameters as attributes, and may end in a leaky ReLU.
Values import_instance_normalization_plugin(const OnnxNode& node) {
  node.input_of_min_rank(0, 3);
  const Value x = widened(float_input(node, 0));
  const auto parameter = [&](std::string_view name) {
    return with_dims(real_vector(node.graph(), x.dtype(), node.reals(name)), {x.dim(1)},
                     {.cause = fmt::format("\"{}\" does not hold one number for each channel", name),
                      .remedy = "check the number of channels in the input"});
  };
  const Value y = scale_channels(group_norm(x, 1, x.dim(1), epsilon_of(node)), parameter("scales"), parameter("bias"));
  return {stored_like(node.flag("relu") ? select(less(y, 0.0), y * node.real("alpha", 0), y) : y, node.input(0))};
}

/// TensorRT's plugin takes its parameters in any shape.
Values import_group_normalization_plugin(const OnnxNode& node) {
  const Value x = node.input_of_min_rank(0, 2);
  const auto parameter = [&](int position) {
    const Value given = node.input(position);
    node.require(equal(given.element_count(), x.dim(1)),
                 {.cause = fmt::format("input {} does not hold one number for each channel", position),
                  .remedy = "check the number of channels in the input"});
    return reshape(given, {x.dim(1)});
  };
  const Value normalized = group_norm(x, 1, node.positive_integer("num_groups", 1), node.real("eps", 1e-5));
  return {scale_channels(normalized, parameter(1), parameter(2))};
}

constexpr OnnxOperator kOperators[] = {
    {.name = "BatchNormalization", .since = 7, .lower = import_batch_normalization},
    {.name = "GroupNormalization", .since = 18, .lower = import_group_normalization_18},
    {.name = "GroupNormalization", .since = 21, .lower = import_group_normalization},
    {.name = "Hardmax", .since = 1, .lower = import_over_rows<hardmax>},
    {.name = "Hardmax", .since = 13, .lower = import_over_axis<hardmax>},
    {.name = "InstanceNormalization", .since = 6, .lower = import_instance_normalization},
    {.name = "LRN", .since = 1, .lower = import_lrn},
    {.name = "LayerNormalization", .since = 1, .lower = import_layer_normalization},
    {.name = "LogSoftmax", .since = 1, .lower = import_over_rows<log_softmax>},
    {.name = "LogSoftmax", .since = 13, .lower = import_over_axis<log_softmax>},
    {.name = "LpNormalization", .since = 1, .lower = import_lp_normalization},
    {.name = "MeanVarianceNormalization", .since = 9, .lower = import_mean_variance_normalization},
    {.name = "RMSNormalization", .since = 23, .lower = import_rms_normalization},
    {.name = "Softmax", .since = 1, .lower = import_over_rows<softmax>},
    {.name = "Softmax", .since = 13, .lower = import_over_axis<softmax>},
    {.name = "GroupNormalizationPlugin", .lower = import_group_normalization_plugin, .domain = kAnyDomain},
    {.name = "InstanceNormalization_TRT", .lower = import_instance_normalization_plugin, .domain = kAnyDomain},
    {.name = "TRTInstanceNormalization", .lower = import_instance_normalization, .domain = kAnyDomain},
};

}  // namespace

OperatorTable normalization_operators() { return kOperators; }

}  // namespace camshaft
