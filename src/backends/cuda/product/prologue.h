#pragma once

#include "backends/cuda/codegen/kernel_writer.h"
#include "backends/cuda/product/product.h"

namespace camshaft::cuda {

/// Defines `fetch_terms(image, pack)` and `transform`, as KernelWriter::define_transform does, for 16 bytes of A.
void define_prologue(const Product& product, KernelWriter& kernel);

}  // namespace camshaft::cuda
