#include <algorithm>

#include "backends/cpu/kernels/kernels.h"
#include "backends/cpu/operands.h"
#include "backends/cpu/simd/inversion.h"

namespace camshaft::cpu {
namespace {

constexpr int64_t kTaskElements = 2048;

/// Inverses or determinants.
class Elimination final : public Tactic {
 public:
  Elimination(Site& site, const Ints& shape)
      : inverts_(site.anchor().op() == Op::kInverse),
        size_(shape[1]),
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
      for (int64_t i = 0; i < matrices_[task].count; ++i) {
        double* const matrix = buffer + i * size_ * size_;
        if (inverts_) {
          invert_matrix(matrix, size_, pivots_.in<int64_t>(frame, thread));
        } else {
          buffer[i] = find_determinant(matrix, size_);
        }
      }
      writer_.write(frame, inverts_ ? range : matrices_[task], buffer);
    });
  }

  std::string description() const override { return inverts_ ? "Gauss-Jordan elimination" : "Gaussian elimination"; }

 private:
  bool inverts_;
  int64_t size_;
  Partition matrices_;
  Reader reader_;
  Writer writer_;
  int threads_;
  Scratch buffer_;
  Scratch pivots_;
};

}  // namespace

TacticPtr make_elimination(Site& site) {
  return std::make_unique<Elimination>(site, site.shape_of(site.anchor().operand(0)));
}

}  // namespace camshaft::cpu
