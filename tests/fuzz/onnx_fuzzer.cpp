// Builds the input as an ONNX model: reading, import, the passes and planning for the CPU.
#include "fuzz/harness.h"
#include "fuzz/message_mutator.h"

using namespace camshaft;
using namespace camshaft::fuzz;

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  expect_result_or_refusal([&] { Engine::build_from_bytes(view_of(data, size), {}, impatient_cpu()); });
  return 0;
}

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t max_size, unsigned seed) {
  static MessageMutator mutator;
  Random random(seed);
  const auto changed = random() % 16 == 0 ? std::nullopt : mutator.mutate(view_of(data, size), random);
  if (!changed || changed->size() > max_size) return LLVMFuzzerMutate(data, size, max_size);
  return changed->copy(reinterpret_cast<char*>(data), max_size);
}
