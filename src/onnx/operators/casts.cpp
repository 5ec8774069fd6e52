#include "onnx/registry.h"

namespace camshaft {
namespace {

Values import_cast(const OnnxNode& node) { return {cast(node.input(0), node.dtype("to"))}; }

Values import_cast_like(const OnnxNode& node) { return {cast(node.input(0), node.input(1).dtype())}; }

constexpr OnnxOperator kOperators[] = {
    {.name = "Cast", .since = 6, .lower = import_cast},
    {.name = "CastLike", .since = 15, .lower = import_cast_like},
};

}  // namespace

OperatorTable cast_operators() { return kOperators; }

}  // namespace camshaft
