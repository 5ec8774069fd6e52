#include <algorithm>

#include "backends/cpu/kernels/kernels.h"
#include "backends/cpu/kernels/product_traits.h"
#include "backends/cpu/operands.h"
#include "backends/cpu/simd/vector_maps.h"

namespace camshaft::cpu {
namespace {

/// Fewer columns leave so much of a vector empty that the narrow product does better.
constexpr int64_t kLeastColumns = 6;
constexpr int64_t kLongestSide = 16;
constexpr int64_t kLeastRows = 64;
constexpr int64_t kBlockRows = 256;

/// Many rows times a matrix so small that setting up panels would cost more than the sums do.
class ShortProduct final : public Tactic {
 public:
  ShortProduct(Site& site, const Ints& shape, int64_t columns)
      : depth_(shape.back()),
        columns_(columns),
        blocks_{shape.front(), kBlockRows},
        left_(site, site.anchor().operand(0), StridedOperand::Rows::kContiguous),
        right_(site, site.anchor().operand(1), StridedOperand::Rows::kAny),
        writer_(site, DType::kFloat32),
        threads_(threads_for(site.count_of(site.anchor().result()) * 2, site.threads())),
        results_(site.reserve_for<float>(columns * kBlockRows, threads_)) {}

  void run(const Frame& frame) const override {
    const float* const left = left_.get(frame);
    const int64_t pitch = left_.strides().front();
    float matrix[kLongestSide * kLongestSide];
    const TileView by_depth{right_.get(frame), right_.strides().back(), right_.strides().front()};
    copy_function(sizeof(float))({matrix, columns_, depth_, columns_}, &by_depth);
    run_tasks(threads_, blocks_.count(), [&](int64_t task, int thread) {
      const Range rows = blocks_[task];
      const Range range{rows.first * columns_, rows.count * columns_};
      void* const results = writer_.target(frame, range.first, results_.in(frame, thread));
      row_kernels().transform({results, columns_, rows.count, columns_}, {left + rows.first * pitch, pitch}, depth_,
                              matrix);
      writer_.write(frame, range, results);
    });
  }

  std::string description() const override { return "short matrix product"; }

 private:
  int64_t depth_;
  int64_t columns_;
  Partition blocks_;
  StridedOperand left_;
  StridedOperand right_;
  Writer writer_;
  int threads_;
  Scratch results_;
};

}  // namespace

TacticPtr try_short_product(Site& site) {
  const Ints shape = site.shape_of(site.anchor().operand(0));
  const int64_t columns = site.shape_of(site.anchor().result()).back();
  if (shape.size() != 2 || columns < kLeastColumns || std::max(shape.back(), columns) > kLongestSide ||
      shape.front() < kLeastRows || float32_depth(site) != kAnyDepth) {
    return nullptr;
  }
  return std::make_unique<ShortProduct>(site, shape, columns);
}

}  // namespace camshaft::cpu
