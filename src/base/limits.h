// The sizes beyond which a model or an engine file is refused. docs/limits.md states them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

namespace camshaft {

/// Of subgraphs and function calls, which are imported by recursion.
inline constexpr int kMaxNesting = 64;
/// With every function inlined and every short loop unrolled.
inline constexpr int64_t kMaxOnnxNodes = 1'000'000;
/// In one graph. An ONNX node typically becomes one to five.
inline constexpr int64_t kMaxPrimitives = 4'000'000;
/// Of a model's tensors.
inline constexpr int kMaxRank = 32;
/// Operators such as Tile split each axis in two.
inline constexpr int kMaxPrimitiveRank = 4 * kMaxRank;
/// Of all a model's sparse tensors, which are stored dense.
inline constexpr uint64_t kMaxDensifiedBytes = uint64_t{2} << 30;

/// Refuses `subject`, a tensor with more axes than kMaxRank.
[[noreturn]] void fail_on_rank(std::string_view subject, size_t rank);

}  // namespace camshaft
