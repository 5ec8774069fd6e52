#include "backends/cuda/product/matrix_layout.h"

namespace camshaft::cuda {

std::optional<MatrixLayout> matrix_layout(const Dims& dims, const StridedView& view) {
  const size_t k_axis = dims.size() - 1;
  MatrixLayout layout{.is_k_major = view.strides[k_axis] == 1 || dims[k_axis] == 1};
  const size_t inner = layout.is_k_major ? k_axis : k_axis - 1;
  const size_t outer = layout.is_k_major ? k_axis - 1 : k_axis;
  if (view.strides[inner] != 1 && dims[inner] != 1) return std::nullopt;
  layout.leading_stride = dims[outer] == 1 ? dims[inner] : view.strides[outer];
  if (layout.leading_stride == 0 || layout.leading_stride.bounds().min < 0) return std::nullopt;

  Dim inner_batches = 1;
  for (size_t axis = dims.size() - 2; axis-- > 0;) {
    if (dims[axis] == 1) continue;
    if (inner_batches == 1) layout.batch_stride = view.strides[axis];
    if (view.strides[axis] != layout.batch_stride * inner_batches || layout.batch_stride.bounds().min < 0)
      return std::nullopt;
    inner_batches *= dims[axis];
  }
  return layout;
}

std::optional<Dim> row_stride(const Spacing& spacing, const Dim& rows, const Dim& columns) {
  if (spacing.is_dense()) return columns;
  const std::optional<Dims> strides = spacing.strides_for({rows, columns});
  return strides ? camshaft::row_stride({rows, columns}, *strides) : std::nullopt;
}

}  // namespace camshaft::cuda
