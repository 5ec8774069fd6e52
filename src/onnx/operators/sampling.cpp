#include "onnx/registry.h"

namespace camshaft {

OperatorTable sampling_operators() { return {}; }

}  // namespace camshaft
