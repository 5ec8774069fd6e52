// The reductions of a product's result that a kernel can take as it stores that result.
#pragma once

#include <optional>

#include "backends/cuda/product/form.h"

namespace camshaft::cuda {

/// Over the pixels of each image, and the channels of each group.
struct Summary {
  enum class Kind : uint8_t {
    kMoments,  ///< The mean and inverse deviation, as for GroupNorm.
    kMean,     ///< Of each channel, as for squeeze-and-excite.
  };
  Kind kind = Kind::kMoments;
  Dim images;
  int64_t groups = 1;
  /// Column j holds channel j % channels. A row holds several pixels after a sub-pixel convolution.
  int64_t channels = 0;
  double epsilon = 0;
};

/// `reduction`, a reduce or moments of what the product's kernel stores, if it has that form.
std::optional<Summary> summary_of(const ProductForm& form, const Node& reduction);

}  // namespace camshaft::cuda
