#include "onnx/registry.h"

namespace camshaft {

OperatorTable quantization_operators() { return {}; }

}  // namespace camshaft
