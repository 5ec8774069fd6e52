// Random numbers are a hash of a key and the element's position, so every back end draws the same ones from one key.
#include <bit>
#include <cmath>
#include <numbers>

#include "base/hash.h"
#include "onnx/operators/lowering.h"
#include "onnx/registry.h"

namespace camshaft {
namespace {

/// Fresh in each run, unless the node has a seed.
Value key_of(const OnnxNode& node) {
  if (!node.has_attribute("seed")) return random_key(node.graph());
  const uint64_t seed = node.op_type() == "Dropout" ? node.integer("seed") : std::bit_cast<uint64_t>(node.real("seed"));
  return integer_scalar(node.graph(), DType::kInt64, static_cast<int64_t>(hash_combine(1, seed)));
}

/// The numbers at `positions` in the SplitMix64 sequence that starts at `key`.
Value random_bits(Value key, Value positions) {
  const auto word = [&](uint64_t bits) {
    return bitcast(integer_scalar(key.graph(), DType::kInt64, static_cast<int64_t>(bits)), DType::kUInt64);
  };
  Value z = bitcast(key, DType::kUInt64) + bitcast(positions + 1, DType::kUInt64) * word(0x9e3779b97f4a7c15);
  z = (z ^ (z >> 30)) * word(0xbf58476d1ce4e5b9);
  z = (z ^ (z >> 27)) * word(0x94d049bb133111eb);
  return z ^ (z >> 31);
}

/// In [0, 1): float64 if `dtype` is, and otherwise float32.
Value unit_interval(Value bits, DType dtype) {
  const bool is_double = dtype == DType::kFloat64;
  const int digits = is_double ? 53 : 24;
  return cast(bits >> (64 - digits), is_double ? dtype : DType::kFloat32) * std::ldexp(1.0, -digits);
}

Value positions_in(Graph& graph, const Dims& dims) { return reshape(iota(graph, product(dims)), dims); }

Value uniform(const OnnxNode& node, const Dims& dims, DType dtype) {
  return unit_interval(random_bits(key_of(node), positions_in(node.graph(), dims)), dtype);
}

/// The type that the attributes give, or for the "Like" operators the input.
Type drawn_type(const OnnxNode& node) {
  if (node.op_type().ends_with("Like")) return {node.dtype("dtype", node.input(0).dtype()), node.input(0).dims()};
  const Ints shape = node.ints("shape");
  if (std::ranges::any_of(shape, [](int64_t extent) { return extent < 0; })) {
    node.fail({.cause = "the shape attribute has a negative extent"});
  }
  return {node.dtype("dtype", DType::kFloat32), to_dims(shape)};
}

Values import_random_uniform(const OnnxNode& node) {
  const Type type = drawn_type(node);
  const double low = node.real("low", 0);
  return {cast(uniform(node, type.dims, type.dtype) * (node.real("high", 1) - low) + low, type.dtype)};
}

/// By the Box-Muller transform.
Values import_random_normal(const OnnxNode& node) {
  const Type type = drawn_type(node);
  const Value key = key_of(node);
  const Value first = positions_in(node.graph(), type.dims) * 2;
  const Value radius = sqrt(log(1.0 - unit_interval(random_bits(key, first), type.dtype)) * -2.0);
  const Value angle = unit_interval(random_bits(key, first + 1), type.dtype) * (2 * std::numbers::pi);
  return {cast(radius * cos(angle) * node.real("scale", 1) + node.real("mean", 0), type.dtype)};
}

Values import_bernoulli(const OnnxNode& node) {
  const Value p = float_input(node, 0);
  return {cast(less(uniform(node, p.dims(), p.dtype()), widened(p)), node.dtype("dtype", p.dtype()))};
}

Values import_multinomial(const OnnxNode& node) {
  const auto [batch, classes] = node.input_dims<2>(0);
  node.require(less(0, classes), {.cause = "there are no classes to draw from", .remedy = "give at least one class"});
  const Value logits = widened(float_input(node, 0));
  const Value cumulative = prefix(exp(logits - reduce(logits, {1}, Combiner::kMax)), 1, Combiner::kSum);
  const Value draws = uniform(node, {batch, node.positive_integer("sample_size", 1)}, logits.dtype()) *
                      slice_axis(cumulative, 1, classes - 1, 1);
  const Value passed = less_equal(unsqueeze(cumulative, 1), unsqueeze(draws, 2));
  const Value drawn = reduce(cast(passed, DType::kInt64), {2}, Combiner::kSum, false);
  return {cast(min(drawn, dim_value(node.graph(), classes - 1)), node.dtype("dtype", DType::kInt32))};
}

bool may_be_training(const OnnxNode& node) {
  if (!node.has_input(2)) return false;
  const std::optional<Tensor> mode = node.try_constant(cast(node.scalar_input(2), DType::kBool));
  return !mode || to_ints(*mode).front() != 0;
}

Values import_dropout(const OnnxNode& node) {
  Graph& graph = node.graph();
  const Value x = node.input(0);
  if (!may_be_training(node)) return {x, full(graph, {node.opset() < 10 ? x.dtype() : DType::kBool, x.dims()}, 1)};
  const DType dtype = compute_type(float_input(node, 0).dtype());
  const Value given = node.has_input(1) ? cast(node.scalar_input(1), dtype) : scalar(graph, dtype, 0.5);
  const Value ratio = select(node.scalar_input(2), given, 0.0);
  const Value kept = less_equal(ratio, uniform(node, x.dims(), dtype));
  return {stored_like(select(kept, widened(x) / (1.0 - ratio), 0.0), x), kept};
}

constexpr std::string_view kSeedNote = "with a seed, every run draws the same numbers";

constexpr OnnxOperator kOperators[] = {
    {.name = "Bernoulli", .since = 15, .lower = import_bernoulli, .note = kSeedNote},
    {.name = "Dropout", .since = 7, .lower = import_dropout, .note = kSeedNote},
    {.name = "Multinomial", .since = 7, .lower = import_multinomial, .note = kSeedNote},
    {.name = "RandomNormal", .since = 1, .lower = import_random_normal, .note = kSeedNote},
    {.name = "RandomNormalLike", .since = 1, .lower = import_random_normal, .note = kSeedNote},
    {.name = "RandomUniform", .since = 1, .lower = import_random_uniform, .note = kSeedNote},
    {.name = "RandomUniformLike", .since = 1, .lower = import_random_uniform, .note = kSeedNote},
};

}  // namespace

OperatorTable random_operators() { return kOperators; }

}  // namespace camshaft
