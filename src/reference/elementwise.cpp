#include <array>
#include <atomic>
#include <numeric>
#include <random>

#include "base/hash.h"
#include "reference/elements.h"
#include "reference/routines.h"

namespace camshaft::reference {

Tensor iota(int64_t count) {
  Tensor result(DType::kInt64, {count});
  std::iota(result.elements<int64_t>().begin(), result.elements<int64_t>().end(), int64_t{0});
  return result;
}

int64_t random_key() {
  static const uint64_t seed = hash_combine(std::random_device()(), std::random_device()());
  static std::atomic<uint64_t> calls = 0;
  return static_cast<int64_t>(hash_combine(seed, calls++));
}

Tensor map(ScalarFunction function, std::span<const Tensor> operands, DType dtype) {
  const Tensor& first = operands.front();
  if (function == ScalarFunction::kBitcast) return {dtype, first.shape(), first.data(), first.owner()};
  Tensor result(dtype, first.shape());
  for (const Tensor& operand : operands) check(operand.shape() == first.shape(), "a map's operands have one shape");
  for_pieces(result.element_count(), 1, [&](int64_t begin, int64_t end) {
    std::array<InputElements, 3> inputs;
    for (size_t i = 0; i < operands.size(); ++i) inputs.at(i) = input_at(operands[i], begin);
    map_elements(function, std::span(inputs).first(operands.size()), output_at(result, begin), end - begin);
  });
  return result;
}

}  // namespace camshaft::reference
