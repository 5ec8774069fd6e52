#include "base/host_memory.h"

#include <camshaft/error.h>
#include <sys/sysinfo.h>

#include <algorithm>
#include <cstdint>
#include <fstream>

namespace camshaft {
namespace {

size_t measure_host_memory() {
  struct sysinfo machine {};
  // A sandbox may refuse the call. No object is larger than PTRDIFF_MAX, which leaves callers room to round a size up.
  size_t bytes = sysinfo(&machine) == 0 ? machine.totalram * machine.mem_unit : PTRDIFF_MAX;
  for (const char* path : {"/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"}) {
    if (size_t limit = 0; std::ifstream(path) >> limit) bytes = std::min(bytes, limit);
  }
  return bytes + machine.totalswap * machine.mem_unit;
}

}  // namespace

size_t host_memory_bytes() {
  static const size_t bytes = measure_host_memory();
  return bytes;
}

void fail_for_lack_of_memory() {
  throw Error("out of host memory", "use smaller inputs or a smaller model, or a machine with more memory");
}

}  // namespace camshaft
