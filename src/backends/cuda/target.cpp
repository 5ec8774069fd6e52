#include "backends/cuda/target.h"

#include <camshaft/error.h>

#include "base/text.h"

namespace camshaft::cuda {

bool Target::rounds_products_of(DType dtype) const {
  return is_half(dtype) || (dtype == DType::kFloat32 && allow_tf32 && features().has_async_mma);
}

bool Target::has_tensor_cores_for(DType dtype) const {
  const Architecture::Rates flops = features().flops;
  return rounds_products_of(dtype) || (dtype == DType::kFloat32 && flops.tf32 > 3 * flops.float32);
}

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
