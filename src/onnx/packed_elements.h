// ONNX packs elements of under eight bits, low bits first, and a Tensor gives each a byte.
#pragma once

#include <camshaft/tensor.h>

#include <cstdint>
#include <span>
#include <utility>

#include "base/dtypes.h"

namespace camshaft {

inline bool is_packed(DType dtype) { return is_opaque(dtype) && bit_width(dtype) < 8; }

inline Tensor unpack_elements(DType dtype, Shape shape, const void* packed) {
  Tensor tensor(dtype, std::move(shape));
  const size_t bits = bit_width(dtype);
  const auto* bytes = static_cast<const uint8_t*>(packed);
  const std::span<uint8_t> elements = tensor.elements<uint8_t>();
  for (size_t i = 0; i < elements.size(); ++i) elements[i] = bytes[i * bits / 8] >> (i * bits % 8) & ((1U << bits) - 1);
  return tensor;
}

}  // namespace camshaft
