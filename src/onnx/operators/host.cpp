#include "onnx/registry.h"

namespace camshaft {

OperatorTable host_operators() { return {}; }

}  // namespace camshaft
