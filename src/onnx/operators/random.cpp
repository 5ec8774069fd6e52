#include "onnx/registry.h"

namespace camshaft {
namespace {

Values import_dropout(const OnnxNode& node) {
  const Value x = node.input(0);
  if (node.has_input(2) && node.needed_integer(2) != 0) node.fail({.cause = "training mode is not supported"});
  return {x, full(node.graph(), {node.opset() < 10 ? x.dtype() : DType::kBool, x.dims()}, 1)};
}

constexpr OnnxOperator kOperators[] = {
    {.name = "Dropout", .since = 7, .lower = import_dropout},
};

}  // namespace

OperatorTable random_operators() { return kOperators; }

}  // namespace camshaft
