#pragma once

#include "ir/builder.h"
#include "passes/queries.h"
#include "passes/rearrange.h"

namespace camshaft {

/// Whether `operand` is a float constant that varies only along its last axis.
inline bool is_per_channel(Value operand) {
  const Value source = unbroadcast(operand);
  return is_constant(operand) && is_float(operand.dtype()) && operand.rank() > 0 && operand.dim(-1).is_constant() &&
         source.element_count() == source.dim(-1);
}

/// Such an operand's numbers, as a vector.
inline Value channel_vector(Value operand) {
  const Value source = unbroadcast(operand);
  return expanded(reshaped(source, {source.dim(-1)}), {operand.dim(-1)});
}

/// Whether `value` is something plus a per-channel constant.
inline bool adds_bias(Value value) { return value.is_map(ScalarFunction::kAdd) && is_per_channel(value.operand(1)); }

}  // namespace camshaft
