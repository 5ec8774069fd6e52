// The kernels whose data decides how much they find: nonzero and non-maximum suppression.
#include <algorithm>
#include <cstring>

#include "backends/cpu/kernels/kernels.h"
#include "backends/cpu/operands.h"

namespace camshaft::cpu {
namespace {

class NonZero final : public Tactic {
 public:
  explicit NonZero(Site& site)
      : size_(site.count_of(site.anchor().operand(0))), mask_(site, site.anchor().operand(0), DType::kBool) {}

  void run(const Frame& frame) const override {
    const auto* const mask = mask_.get<uint8_t>(frame);
    auto* const positions = static_cast<int64_t*>(frame.outputs[0]);
    int64_t count = 0;
    for (int64_t i = 0; i < size_; ++i) {
      positions[count] = i;  // Storing every time avoids a branch that no predictor could learn.
      count += mask[i] != 0 ? 1 : 0;
    }
    *static_cast<int64_t*>(frame.outputs[1]) = count;
  }

  std::string description() const override { return "nonzero"; }

 private:
  int64_t size_;
  DenseOperand mask_;
};

class Suppression final : public Tactic {
 public:
  explicit Suppression(Site& site)
      : shape_(site.shape_of(site.anchor().result())),
        boxes_(site, site.anchor().operand(0), DType::kFloat32),
        eligible_(site, site.anchor().operand(1), DType::kBool),
        limit_(site, site.anchor().operand(2), DType::kInt64),
        threshold_(site, site.anchor().operand(3), DType::kFloat32),
        threads_(threads_for(64 * element_count(shape_), site.threads())),
        winners_(site.reserve_for<Winner>(shape_[1], threads_)) {}

  void run(const Frame& frame) const override {
    const auto* const eligible = eligible_.get<uint8_t>(frame);
    const int64_t limit = *limit_.get<int64_t>(frame);
    const float threshold = *threshold_.get<float>(frame);
    auto* const kept = static_cast<bool*>(frame.outputs[0]);
    run_tasks(threads_, shape_[0], [&](int64_t group, int thread) {
      Winner* const winners = winners_.in<Winner>(frame, thread);
      const uint8_t* const end = eligible + (group + 1) * shape_[1];
      std::fill_n(kept + group * shape_[1], shape_[1], false);
      int64_t count = 0;
      for (const uint8_t* next = end - shape_[1]; count < limit && next < end;) {
        next = static_cast<const uint8_t*>(std::memchr(next, 1, end - next));
        if (next == nullptr) break;
        const uint8_t* const run_end = std::find(next, next + std::min(kRunBoxes, end - next), 0);
        float buffer[4 * kRunBoxes];
        const auto* corners =
            static_cast<const float*>(boxes_.read(frame, {4 * (next - eligible), 4 * (run_end - next)}, buffer));
        for (; next < run_end && count < limit; ++next, corners += 4) {
          const Winner box(corners);
          const auto suppresses = [&](const Winner& winner) { return winner.overlaps(box, threshold); };
          if (std::any_of(winners, winners + count, suppresses)) continue;
          kept[next - eligible] = true;
          winners[count++] = box;
        }
      }
    });
  }

  std::string description() const override { return "greedy suppression"; }

 private:
  /// Boxes are gathered only as they are reached, this many at a time.
  static constexpr ptrdiff_t kRunBoxes = 128;

  struct Winner {
    float low[2];
    float high[2];
    float area;

    explicit Winner(const float* corners)
        : low{corners[0], corners[1]}, high{corners[2], corners[3]}, area((high[0] - low[0]) * (high[1] - low[1])) {}

    bool overlaps(const Winner& other, float threshold) const {
      const auto shared = [&](int axis) {
        return std::min(high[axis], other.high[axis]) - std::max(low[axis], other.low[axis]);
      };
      if (!(shared(0) > 0 && shared(1) > 0)) return false;
      const float intersection = shared(0) * shared(1);
      return intersection / (area + other.area - intersection) > threshold;
    }
  };

  Ints shape_;
  Reader boxes_;
  DenseOperand eligible_;
  DenseOperand limit_;
  DenseOperand threshold_;
  int threads_;
  Scratch winners_;
};

}  // namespace

TacticPtr make_nonzero(Site& site) { return std::make_unique<NonZero>(site); }
TacticPtr make_nms(Site& site) { return std::make_unique<Suppression>(site); }

}  // namespace camshaft::cpu
