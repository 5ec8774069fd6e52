#include <algorithm>

#include "base/host_tensor.h"
#include "reference/routines.h"

namespace camshaft::reference {
namespace {

struct Box {
  float top;
  float left;
  float bottom;
  float right;

  float area() const { return (bottom - top) * (right - left); }
};

bool overlaps(const Box& a, const Box& b, float threshold) {
  const Box common{std::max(a.top, b.top), std::max(a.left, b.left), std::min(a.bottom, b.bottom),
                   std::min(a.right, b.right)};
  if (!(common.bottom > common.top && common.right > common.left)) return false;
  return common.area() / (a.area() + b.area() - common.area()) > threshold;
}

}  // namespace

std::vector<Tensor> nonzero(const Tensor& mask) {
  const Tensor positions = zero_tensor(DType::kInt64, mask.shape());
  int64_t count = 0;
  for (int64_t i = 0; i < mask.element_count(); ++i) {
    if (mask.elements<bool>()[i]) positions.elements<int64_t>()[count++] = i;
  }
  return {positions, tensor_of_ints(DType::kInt64, {}, {&count, 1})};
}

Tensor nms(const Tensor& boxes, const Tensor& eligible, int64_t limit, float threshold) {
  Tensor kept = zero_tensor(DType::kBool, eligible.shape());
  const int64_t count = eligible.shape()[1];
  for (int64_t group = 0; group < eligible.shape()[0]; ++group) {
    std::vector<Box> winners;
    for (int64_t i = group * count; i < (group + 1) * count && std::ssize(winners) < limit; ++i) {
      if (!eligible.elements<bool>()[i]) continue;
      const float* corners = &boxes.elements<float>()[4 * i];
      const Box box{corners[0], corners[1], corners[2], corners[3]};
      if (std::ranges::any_of(winners, [&](const Box& winner) { return overlaps(winner, box, threshold); })) continue;
      winners.push_back(box);
      kept.elements<bool>()[i] = true;
    }
  }
  return kept;
}

}  // namespace camshaft::reference
