#include "ir/primitives.h"

#include <iterator>

#include "base/check.h"
#include "ir/graph.h"

namespace camshaft {
namespace {

/// In the order of Op.
constexpr std::string_view kNames[] = {"parameter",
                                       "return",
                                       "constant",
                                       "iota",
                                       "dim_value",
                                       "random_key",
                                       "map",
                                       "reshape",
                                       "transpose",
                                       "broadcast",
                                       "slice",
                                       "pad",
                                       "concat",
                                       "gather",
                                       "scatter",
                                       "reduce",
                                       "prefix",
                                       "sort",
                                       "matmul",
                                       "conv",
                                       "pool",
                                       "nonzero",
                                       "nms",
                                       "read_dim",
                                       "if",
                                       "loop",
                                       "call",
                                       "softmax",
                                       "normalize",
                                       "group_norm",
                                       "moments",
                                       "attention",
                                       "capped_attention",
                                       "mask_spans",
                                       "sample",
                                       "recurrent",
                                       "routed_matmul",
                                       "normed_matmul",
                                       "fourier",
                                       "inverse",
                                       "determinant",
                                       "planar_conv",
                                       "quantize",
                                       "dequantize",
                                       "dequantize_blocks",
                                       "block_matmul",
                                       "integer_matmul",
                                       "integer_conv",
                                       "float8_matmul",
                                       "float8_conv"};
static_assert(std::size(kNames) == static_cast<size_t>(Op::kFloat8Conv) + 1);

}  // namespace

std::string_view name_of(Op op) { return kNames[static_cast<size_t>(op)]; }

std::optional<Op> op_named(std::string_view name) {
  for (size_t number = 0; number < std::size(kNames); ++number) {
    if (kNames[number] == name) return static_cast<Op>(number);
  }
  return std::nullopt;
}

bool is_composite(Op op) { return op >= Op::kSoftmax; }

bool computes(Op op) {
  return op == Op::kMap || op == Op::kReduce || op == Op::kPrefix || op == Op::kMatmul || op == Op::kConv ||
         op == Op::kPool || is_composite(op);
}

ScalarFunction function_of(const Node& map) {
  const int64_t number = map.attributes().integer("function");
  check(number >= 0 && number <= static_cast<int64_t>(ScalarFunction::kSelect), "the map's function exists");
  return static_cast<ScalarFunction>(number);
}

Combiner combiner_of(const Node& node) {
  const int64_t number = node.attributes().integer("combiner");
  check(number >= 0 && number <= static_cast<int64_t>(Combiner::kArgMax), "the node's combiner exists");
  return static_cast<Combiner>(number);
}

int axis_of(const Node& node) { return static_cast<int>(node.attributes().integer("axis")); }

Window window_of(const Node& conv_or_pool) {
  const Attributes& attributes = conv_or_pool.attributes();
  return {attributes.ints("size"), attributes.ints("strides"), attributes.ints("dilations"),
          attributes.dims("pads_before"), attributes.dims("pads_after")};
}

}  // namespace camshaft
