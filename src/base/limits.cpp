#include "base/limits.h"

#include <camshaft/error.h>
#include <fmt/format.h>

namespace camshaft {

void fail_on_rank(std::string_view subject, size_t rank) {
  throw Error(fmt::format("{} has {} axes, and the limit is {}", subject, rank, kMaxRank),
              "merge some axes, or drop those of size 1");
}

}  // namespace camshaft
