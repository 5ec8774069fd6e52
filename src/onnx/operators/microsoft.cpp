#include "onnx/registry.h"

namespace camshaft {

OperatorTable microsoft_operators() { return {}; }

}  // namespace camshaft
