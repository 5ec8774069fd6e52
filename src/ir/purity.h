#pragma once

#include "ir/primitives.h"

namespace camshaft {

/// Whether a node's attributes, types and operands alone decide its results, so that two such nodes agree.
inline bool is_pure(Op op) {
  return op != Op::kParameter && op != Op::kRandomKey && op != Op::kIf && op != Op::kLoop && op != Op::kCall;
}

}  // namespace camshaft
