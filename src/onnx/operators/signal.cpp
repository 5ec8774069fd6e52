#include "onnx/registry.h"

namespace camshaft {

OperatorTable signal_operators() { return {}; }

}  // namespace camshaft
