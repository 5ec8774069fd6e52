#include "backends/cpu/kernels/panels.h"

#include "base/text.h"
#include "ir/builder.h"

namespace camshaft::cpu {
namespace {

PanelLayout layout_of(const Site& site, int64_t row_blocks, int least_vectors) {
  const Ints shape = site.shape_of(site.anchor().operand(1));
  const bool is_conv = site.anchor().op() == Op::kConv;
  const int64_t columns = is_conv ? shape.front() : shape.end()[-2];
  const int64_t lanes = product_kernels().lanes;
  int64_t vectors = product_kernels().panel_columns / lanes;
  while (vectors / 2 >= least_vectors && row_blocks * divide_up(columns, vectors * lanes) < site.threads())
    vectors /= 2;
  return {columns, is_conv ? element_count(shape) / columns : shape.back(), vectors * lanes};
}

/// Whether a view shows the same matrices at every shape. A slice that moves would leave a packed copy for each place.
bool is_fixed(const Site& site, Value operand) {
  const StridedView& view = *site.analyses().view_of(operand);
  for (int axis = 0; axis < operand.rank(); ++axis) {
    if (view.strides[axis] != Dim(0) && !operand.dim(axis).is_constant()) return false;
  }
  return view.offset.is_constant();
}

}  // namespace

void PanelLayout::pack(const StridedMatrix& matrix, int64_t panel, float* panels) const {
  StridedMatrix part = matrix;
  part.data += columns(panel).first * matrix.column_stride;
  product_kernels().pack_panel(part, columns(panel).count, depth_, panels + offset(panel));
}

void PanelLayout::pack_all(const StridedMatrix& matrix, float* panels) const {
  for (int64_t panel = 0; panel < count(); ++panel) pack(matrix, panel, panels);
}

PanelOperand::PanelOperand(Site& site, int64_t row_blocks, int least_vectors, bool may_pack_late)
    : layout_(layout_of(site, row_blocks, least_vectors)), threads_(site.threads()) {
  const Value operand = site.anchor().operand(1);
  const std::optional<InputView> view = input_view(site, operand);
  const Tensor* const constant = view ? constant_of(site.group().inputs[view->slot]) : nullptr;
  if (constant != nullptr && is_fixed(site, operand)) {
    set_strides(site, view->strides);
    pack_constant(site, *constant, view->offset);
    return;
  }
  source_.emplace(site, operand, StridedOperand::Rows::kAny);
  set_strides(site, source_->strides());
  packs_late_ = may_pack_late;
  if (!packs_late_) buffer_ = site.reserve_for<float>(packed_matrices() * layout_.size());
}

void PanelOperand::set_strides(const Site& site, const Ints& strides) {
  if (site.anchor().op() == Op::kConv) {
    matrix_ = {.column_stride = layout_.depth()};  // The fusion rules keep a convolution's weights dense.
    return;
  }
  const Ints shape = site.shape_of(site.anchor().operand(1));
  matrix_ = {.column_stride = strides.end()[-2], .depth_stride = strides.back()};
  batch_.assign(shape.begin(), shape.end() - 2);
  batch_strides_.assign(strides.begin(), strides.end() - 2);
  for (size_t axis = 0; axis < batch_.size(); ++axis) distinct_.push_back(strides[axis] == 0 ? 1 : batch_[axis]);
  packed_strides_ = dense_strides(distinct_);
}

void PanelOperand::pack_constant(Site& site, const Tensor& constant, int64_t offset) {
  const Range last = layout_.columns(layout_.count() - 1);
  const std::string form =
      fmt::format("panels of {}, {} x {} x {} at {} by {}, {}, {}", layout_.width(0), join(distinct_), last.end(),
                  layout_.depth(), offset, join(batch_strides_), matrix_.column_stride, matrix_.depth_stride);
  const auto fill = [&](void* panels) {
    pack(as_float32(constant).elements<float>().data() + offset, static_cast<float*>(panels));
  };
  constant_ =
      static_cast<const float*>(site.packed(constant, form, packed_matrices() * layout_.size() * sizeof(float), fill));
}

int64_t PanelOperand::packed_matrices() const { return element_count(distinct_); }

void PanelOperand::pack(const float* source, float* panels) const {
  const int64_t matrices = packed_matrices();
  run_tasks(threads_for(matrices * layout_.size(), threads_), matrices * layout_.count(), [&](int64_t task, int) {
    const int64_t index = task / layout_.count();
    StridedMatrix matrix = matrix_;
    matrix.data = source + offset_at(index, distinct_, batch_strides_);
    layout_.pack(matrix, task % layout_.count(), panels + index * layout_.size());
  });
}

const float* PanelOperand::get(const Frame& frame) const {
  if (!source_) return constant_;
  if (packs_late_) return source_->get(frame);
  pack(source_->get(frame), buffer_.in<float>(frame));
  return buffer_.in<float>(frame);
}

void PanelOperand::pack_part(const float* matrix, int64_t panel, Range depth, float* part) const {
  const Range columns = layout_.columns(panel);
  StridedMatrix from = matrix_;
  from.data = matrix + columns.first * from.column_stride + depth.first * from.depth_stride;
  product_kernels().pack_panel(from, columns.count, depth.count, part);
}

int64_t PanelOperand::offset_of(int64_t matrix) const {
  if (packs_late_) return offset_at(matrix, batch_, batch_strides_);
  return offset_at(matrix, batch_, packed_strides_) * layout_.size();
}

}  // namespace camshaft::cpu
