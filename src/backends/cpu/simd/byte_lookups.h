#pragma once

#include <array>
#include <cstdint>

namespace camshaft::cpu {

/// A function's result for each byte.
using ByteTable = std::array<uint8_t, 256>;

/// out[i] = table[in[i]]. `out` may be `in`.
void look_up_bytes(const ByteTable& table, const uint8_t* in, uint8_t* out, int64_t count);

}  // namespace camshaft::cpu
