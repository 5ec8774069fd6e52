#include "onnx/registry.h"

namespace camshaft {

OperatorTable recurrent_operators() { return {}; }

}  // namespace camshaft
