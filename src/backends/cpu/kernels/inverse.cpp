#include <algorithm>

#include "backends/cpu/kernels/kernels.h"
#include "backends/cpu/operands.h"
#include "backends/cpu/simd/inversion.h"

namespace camshaft::cpu {
namespace {

constexpr int64_t kTaskElements = 2048;

class Inverse final : public Tactic {
 public:
  Inverse(Site& site, const Ints& shape)
      : size_(shape[1]),
        matrices_{shape[0], divide_up(kTaskElements, size_ * size_)},
        reader_(site, site.anchor().operand(0), DType::kFloat64),
        writer_(site, DType::kFloat64),
        threads_(matrices_.count() > 1 ? threads_for(element_count(shape) * size_, site.threads()) : 1),
        buffer_(site.reserve_for<double>(matrices_.size * size_ * size_, threads_)),
        pivots_(site.reserve_for<int64_t>(size_, threads_)) {}

  void run(const Frame& frame) const override {
    run_tasks(threads_, matrices_.count(), [&](int64_t task, int thread) {
      const Range range{matrices_[task].first * size_ * size_, matrices_[task].count * size_ * size_};
      auto* const buffer = buffer_.in<double>(frame, thread);
      const auto* const given = static_cast<const double*>(reader_.read(frame, range, buffer));
      if (given != buffer) std::copy_n(given, range.count, buffer);
      for (int64_t first = 0; first < range.count; first += size_ * size_)
        invert_matrix(buffer + first, size_, pivots_.in<int64_t>(frame, thread));
      writer_.write(frame, range, buffer);
    });
  }

  std::string description() const override { return "Gauss-Jordan elimination"; }

 private:
  int64_t size_;
  Partition matrices_;
  Reader reader_;
  Writer writer_;
  int threads_;
  Scratch buffer_;
  Scratch pivots_;
};

}  // namespace

TacticPtr make_inverse(Site& site) { return std::make_unique<Inverse>(site, site.shape_of(site.anchor().result())); }

}  // namespace camshaft::cpu
