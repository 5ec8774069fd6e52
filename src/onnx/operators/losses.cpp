#include "onnx/registry.h"

namespace camshaft {

OperatorTable loss_operators() { return {}; }

}  // namespace camshaft
