#include "backends/cuda/architectures.h"

#include <algorithm>

namespace camshaft::cuda {
namespace {

// clang-format off
constexpr Architecture kArchitectures[] = {
    //    CUDA  KiB  SMs   fp32  tf32  half   int8   mma    fp8    overlap wgmma     The typical card
    { 60, 12,    48,  56, { 128,  128,  128}, false, false, false, false,  false},  // P100
    { 61, 12,    48,  20, { 256,  256,  256}, false, false, false, false,  false},  // GTX 1080
    { 70, 12,    96,  80, { 128,  128, 1024}, false, false, false, false,  false},  // V100
    { 72, 12,    96,   8, { 128,  128, 1024}, false, false, false, false,  false},  // Jetson AGX Xavier
    { 75, 13,    64,  40, { 128,  128, 1024}, true,  false, false, false,  false},  // T4
    { 80, 13,   163, 108, { 128, 1024, 2048}, true,  true,  false, false,  false},  // A100
    { 86, 13,    99,  72, { 256,  512, 1024}, true,  true,  false, false,  false},  // A10
    { 87, 13,   163,  16, { 256, 1024, 2048}, true,  true,  false, false,  false},  // Jetson AGX Orin
    { 89, 13,    99,  58, { 256,  512, 1024}, true,  true,  true,  false,  false},  // L4
    { 90, 13,   227, 132, { 256, 2048, 4096}, true,  true,  true,  true,   true},   // H100
    {100, 13,   227, 148, { 256, 4096, 8192}, true,  true,  true,  true,   false},  // B200
    {103, 13,   227, 148, { 256, 4096, 8192}, true,  true,  true,  true,   false},  // B300
    {110, 13,   227,  20, { 256, 4096, 8192}, true,  true,  true,  true,   false},  // Jetson Thor
    {120, 13,    99, 170, { 256,  512, 1024}, true,  true,  true,  true,   false},  // RTX 5090
    {121, 13,    99,  48, { 256,  512, 1024}, true,  true,  true,  true,   false},  // DGX Spark
};
// clang-format on

}  // namespace

std::span<const Architecture> known_architectures() { return kArchitectures; }

bool is_known_architecture(int number) { return std::ranges::count(kArchitectures, number, &Architecture::number) > 0; }

Architecture architecture_of(int number) {
  Architecture found = kArchitectures[0];
  for (const Architecture& known : kArchitectures) {
    if (known.number <= number) found = known;
  }
  if (found.number != number) found.has_warpgroup_mma = false;
  found.number = number;
  return found;
}

}  // namespace camshaft::cuda
