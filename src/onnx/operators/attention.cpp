#include "onnx/registry.h"

namespace camshaft {

OperatorTable attention_operators() { return {}; }

}  // namespace camshaft
