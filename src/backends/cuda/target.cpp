#include "backends/cuda/target.h"

#include <camshaft/error.h>

#include "base/text.h"

namespace camshaft::cuda {

Target typical_target(int architecture) {
  if (!is_known_architecture(architecture)) {
    const auto spell = [](const Architecture& known) { return fmt::format("sm_{}", known.number); };
    throw Error(fmt::format("sm_{} is not an architecture that Camshaft knows", architecture),
                fmt::format("choose one of {}, or build on the card itself", join(known_architectures(), ", ", spell)));
  }
  const Architecture features = architecture_of(architecture);
  return {.name = fmt::format("any sm_{} card", architecture),
          .architecture = architecture,
          .multiprocessors = features.typical_multiprocessors,
          .max_shared_bytes = features.max_shared_kib << 10};
}

}  // namespace camshaft::cuda
