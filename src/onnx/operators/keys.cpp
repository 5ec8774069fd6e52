#include "onnx/operators/keys.h"

#include "calls/key_table.h"
#include "onnx/operators/lowering.h"

namespace camshaft {

Value positions_among(Value x, Value keys) {
  const Tensor* const fixed = constant_of(keys);
  if (fixed == nullptr) return call_host("find_keys", {x, keys}, {}, {{DType::kInt64, x.dims()}})[0];
  const calls::KeyTable table(*fixed);
  const Values operands{x, constant(x.graph(), table.keys()), constant(x.graph(), table.slots())};
  return call_host("probe_keys", operands, {}, {{DType::kInt64, x.dims()}})[0];
}

}  // namespace camshaft
