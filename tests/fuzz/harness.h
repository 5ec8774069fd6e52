// What the fuzzers share. docs/fuzzing.md says how to run them.
#pragma once

#include <camshaft/camshaft.h>

#include <array>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <limits>
#include <random>
#include <string_view>

#include "base/log.h"

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t max_size);

namespace camshaft::fuzz {

using Random = std::minstd_rand;

inline std::string_view view_of(const uint8_t* data, size_t size) {
  return {reinterpret_cast<const char*>(data), size};
}

[[noreturn]] inline void report_finding(const char* what) {
  std::fprintf(stderr, "finding: %s\n", what);
  std::abort();
}

/// Ends a build whose input is valid but long, as Ctrl-C would. Work that cannot be ended so is a timeout.
struct TooLong {};

inline RuntimeOptions impatient_cpu() {
  const auto give_up_soon = [reports = 0](std::string_view, int64_t, int64_t) mutable {
    if (++reports > 3) throw TooLong{};
  };
  return {.device = Device{}, .threads = 1, .progress = give_up_soon};
}

/// `body` may refuse its input with an Error. Any other exception is a finding, and so is an internal check that fails.
template <class Body>
void expect_result_or_refusal(const Body& body) {
  set_log_level(LogLevel::kError);
  try {
    body();
  } catch (const TooLong&) {
  } catch (const Error& error) {
    for (const Diagnostic& diagnostic : error.diagnostics()) {
      if (diagnostic.cause.starts_with("a fault in Camshaft")) report_finding(error.what());
    }
  }
}

/// Mostly near `old` or small, and otherwise at the edge of some range.
inline int64_t telling_number(int64_t old, Random& random) {
  constexpr std::array kBits = {8, 16, 20, 31, 32, 40, 62, 63};
  const auto nudge = static_cast<uint64_t>(random() % 3) - 1;
  switch (random() % 4) {
    case 0: return static_cast<int64_t>(static_cast<uint64_t>(old) + nudge);
    case 1: return static_cast<int64_t>(random() % 8) - 3;
    case 2: return static_cast<int64_t>(random() % 28);
    default: {
      const uint64_t edge = (uint64_t{1} << kBits[random() % kBits.size()]) + nudge;
      return static_cast<int64_t>(random() % 4 == 0 ? 0 - edge : edge);
    }
  }
}

}  // namespace camshaft::fuzz
