#include <algorithm>

#include "backends/cpu/kernels/kernels.h"
#include "backends/cpu/kernels/product_traits.h"
#include "backends/cpu/operands.h"
#include "backends/cpu/simd/taps.h"

namespace camshaft::cpu {
namespace {

constexpr int64_t kLongestSide = 8;
constexpr int64_t kLeastRows = 64;
constexpr int64_t kBlockRows = 8 * kTapOverrun;

/// Many short rows times a small matrix, as when points are transformed. A block of rows is transposed, so that vectors
/// can run down it, and the results are transposed back.
class NarrowProduct final : public Tactic {
 public:
  NarrowProduct(Site& site, const Ints& shape, int64_t columns)
      : batch_(shape.begin(), shape.end() - 2),
        depth_(shape.back()),
        columns_(columns),
        blocks_{shape.end()[-2], kBlockRows},
        left_(site, site.anchor().operand(0), StridedOperand::Rows::kAny),
        right_(site, site.anchor().operand(1), DType::kFloat32),
        writer_(site, DType::kFloat32),
        threads_(threads_for(site.count_of(site.anchor().result()) * 2, site.threads())),
        planes_(site.reserve_for<float>(depth_ * kBlockRows, threads_)),
        sums_(site.reserve_for<float>(columns * kBlockRows, threads_)),
        results_(site.reserve_for<float>(columns * kBlockRows, threads_)) {
    for (int64_t k = 0; k < depth_; ++k) offsets_.push_back(k * kBlockRows);
  }

  void run(const Frame& frame) const override {
    const float* const left = left_.get(frame);
    const auto* const right = right_.get<float>(frame);
    const int64_t row_stride = left_.strides().end()[-2];
    run_tasks(threads_, element_count(batch_) * blocks_.count(), [&](int64_t task, int thread) {
      const int64_t matrix = task / blocks_.count();
      const Range rows = blocks_[task % blocks_.count()];
      float* const planes = planes_.in<float>(frame, thread);
      float* const sums = sums_.in<float>(frame, thread);
      const TileView points{left + offset_at(matrix, batch_, left_.strides()) + rows.first * row_stride,
                            left_.strides().back(), row_stride};
      copy_({planes, kBlockRows, depth_, rows.count}, &points);
      for (int64_t first = 0; first < columns_; first += kMostTapFilters) {
        tap_kernels().filter({planes, offsets_, rows.count}, right + (matrix * columns_ + first) * depth_,
                             std::min(kMostTapFilters, columns_ - first), sums + first * kBlockRows, kBlockRows);
      }
      const Range range{(matrix * blocks_.total + rows.first) * columns_, rows.count * columns_};
      void* const results = writer_.target(frame, range.first, results_.in(frame, thread));
      const TileView by_row{sums, 1, kBlockRows};
      copy_({results, columns_, rows.count, columns_}, &by_row);
      writer_.write(frame, range, results);
    });
  }

  std::string description() const override { return "narrow matrix product"; }

 private:
  Ints batch_;
  int64_t depth_;
  int64_t columns_;
  Partition blocks_;
  StridedOperand left_;
  DenseOperand right_;
  Writer writer_;
  MapFunction copy_ = copy_function(sizeof(float));
  int threads_;
  Ints offsets_;
  Scratch planes_;
  Scratch sums_;
  Scratch results_;
};

}  // namespace

TacticPtr try_narrow_product(Site& site) {
  const Ints shape = site.shape_of(site.anchor().operand(0));
  const int64_t columns = site.shape_of(site.anchor().result()).back();
  if (std::max(shape.back(), columns) > kLongestSide || shape.end()[-2] < kLeastRows ||
      float32_depth(site) != kAnyDepth) {
    return nullptr;
  }
  return std::make_unique<NarrowProduct>(site, shape, columns);
}

}  // namespace camshaft::cpu
