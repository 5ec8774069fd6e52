#include "onnx/registry.h"

namespace camshaft {

OperatorTable detection_operators() { return {}; }

}  // namespace camshaft
