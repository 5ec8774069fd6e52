// What conda-forge's aarch64 libraries need beyond GCC 12's runtime. See RuntimeShim.cmake.
#include <bit>
#include <cstdint>
#include <ios>

// Since GCC 13, code that includes <iostream> names this function, and leaves it to its library to make the streams.
namespace std {
void ios_base_library_init() {}
}  // namespace std
static const std::ios_base::Init kStreams;

// From bfloat16, which is passed in the same register as __fp16.
extern "C" float __extendbfsf2(__fp16 bits) {
  return std::bit_cast<float>(uint32_t{std::bit_cast<uint16_t>(bits)} << 16);
}
