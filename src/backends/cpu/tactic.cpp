#include "backends/cpu/tactic.h"

#include <fmt/format.h>

#include <algorithm>

#include "backends/cpu/threads.h"

namespace camshaft::cpu {

void Faults::report(const Node& node, int64_t index, int64_t extent) {
  if (reported_.exchange(true)) return;
  origin_ = node.origin();
  index_ = index;
  extent_ = extent;
}

void Faults::raise() {
  if (!reported_) return;
  reported_ = false;
  throw Error(diagnose(origin_, {.cause = fmt::format("index {} is out of range for an axis of {}", index_, extent_),
                                 .remedy = "check the values that feed this node's indices"}));
}

std::optional<int> Site::slot_of(Value value) const {
  const auto found = std::find(group_.inputs.begin(), group_.inputs.end(), value);
  if (found == group_.inputs.end()) return std::nullopt;
  return static_cast<int>(found - group_.inputs.begin());
}

Scratch Site::reserve(int64_t count, DType dtype, int threads) {
  constexpr int64_t kAlignment = 128;  // Processors fetch cache lines in pairs.
  const Scratch scratch{workspace_bytes_, round_up(count * static_cast<int64_t>(size_of(dtype)), kAlignment)};
  workspace_bytes_ += scratch.thread_bytes * threads;
  return scratch;
}

const void* Site::packed(const Tensor& constant, const std::string& layout, size_t bytes,
                         const std::function<void(void*)>& pack) {
  const std::string form = describe(constant.dtype(), constant.shape()) + layout;
  return packed_.emplace_back(weights_.find_or_pack(constant, form, bytes, pack)).get();
}

AxisSplit split_at(const Ints& shape, int first_axis, int axis_count) {
  const std::span<const int64_t> extents(shape);
  return {.outer = element_count(extents.first(first_axis)),
          .extent = element_count(extents.subspan(first_axis, axis_count)),
          .inner = element_count(extents.subspan(first_axis + axis_count))};
}

int64_t offset_at(int64_t position, const Ints& shape, const Ints& strides) {
  int64_t offset = 0;
  for (size_t axis = shape.size(); axis-- > 0; position /= shape[axis])
    offset += position % shape[axis] * strides[axis];
  return offset;
}

}  // namespace camshaft::cpu
