#include "backends/cuda/product/prologue.h"

namespace camshaft::cuda {

void define_prologue(const Product& product, KernelWriter& kernel) {
  const ChannelTransform& transform = product.prologue.value();
  const Value operand = product.a.value;
  const Lanes lanes(static_cast<int>(depth_pack(product.a.dtype)));
  const Dim image = Dim::index("image", transform.images);
  const Dim pack = Dim::index("pack", operand.dim(1) / lanes.width);
  // Every pixel has the same function, so the first stands for them all.
  kernel.define_transform(transform.source, operand, {image, pack}, lanes,
                          image * (operand.element_count() / transform.images) + pack * lanes.width + lanes.index);
}

}  // namespace camshaft::cuda
