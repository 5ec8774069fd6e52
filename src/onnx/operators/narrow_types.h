// The float8, float4, int4 and int2 types, which back ends only move and bitcast, in terms of those they compute in.
#pragma once

#include <optional>

#include "ir/builder.h"

namespace camshaft {

/// The values of an integer type of at most 32 bits, or nothing for any other type.
std::optional<Interval> integer_range(DType dtype);

/// An opaque float as float32, and an opaque integer as int8, exactly. Other types are unchanged.
Value decode(Value x);

struct Rounding {
  enum class Direction : uint8_t { kUp, kDown, kNearest };
  bool saturate = true;                  ///< Whether a float8 overflows to its largest value, or to infinity or NaN.
  Direction direction = Direction::kUp;  ///< For float8_e8m0 only. The other floats round to nearest, ties to even.
};

/// A bool, integer or float value as any of those types, or as an opaque one. Integers wrap.
Value encode(Value x, DType dtype, const Rounding& rounding = {});

}  // namespace camshaft
