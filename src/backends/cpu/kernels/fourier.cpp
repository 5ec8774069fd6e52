#include <algorithm>

#include "backends/cpu/kernels/fft.h"
#include "backends/cpu/kernels/kernels.h"
#include "backends/cpu/operands.h"
#include "base/check.h"

namespace camshaft::cpu {
namespace {

/// Rows are transformed side by side, so that even the first stage fills vectors.
constexpr int64_t kMostRows = 8;
constexpr int64_t kMostBlockSamples = 8 << 10;

class Fourier final : public Tactic {
 public:
  explicit Fourier(Site& site)
      : length_(site.shape_of(site.anchor().operand(0))[1]),
        bins_(site.shape_of(site.anchor().result())[1]),
        is_inverse_(site.anchor().attributes().integer("sign") > 0),
        fft_(length_),
        blocks_(Partition::even(site.shape_of(site.anchor().result())[0],
                                std::clamp<int64_t>(kMostBlockSamples / fft_.room(), 1, kMostRows))),
        real_(site, site.anchor().operand(0), DType::kFloat64),
        writer_(site, DType::kFloat64),
        threads_(blocks_.count() > 1 ? threads_for(16 * blocks_.total * length_, site.threads()) : 1),
        signals_(site.reserve_for<double>(4 * part_size(), threads_)),
        rows_(site.reserve_for<double>(2 * blocks_.size * length_, threads_)) {
    if (site.anchor().operand_count() > 1) imaginary_.emplace(site, site.anchor().operand(1), DType::kFloat64);
  }

  void run(const Frame& frame) const override {
    run_tasks(threads_, blocks_.count(), [&](int64_t task, int thread) {
      const Range rows = blocks_[task];
      auto* const memory = signals_.in<double>(frame, thread);
      auto* const buffer = rows_.in<double>(frame, thread);
      const Signals x{memory, memory + part_size()};
      const Signals spare{memory + 2 * part_size(), memory + 3 * part_size()};
      read(frame, real_, rows, buffer, x.real);
      if (imaginary_) {
        read(frame, *imaginary_, rows, buffer, x.imaginary);
      } else {
        std::fill_n(x.imaginary, rows.count * length_, 0);
      }
      const Signals y = fft_.transform(is_inverse_ ? x.swapped() : x, spare, rows.count);
      write(frame, is_inverse_ ? y.swapped() : y, rows, buffer);
    });
  }

  std::string description() const override { return "fast Fourier transform"; }

 private:
  /// The odd cache line keeps the parts out of each other's cache sets.
  int64_t part_size() const { return blocks_.size * fft_.room() + 8; }

  void read(const Frame& frame, const Reader& reader, Range rows, double* buffer, double* part) const {
    const TileView samples{reader.read(frame, {rows.first * length_, rows.count * length_}, buffer), 1, length_};
    copy_function(sizeof(double))({part, rows.count, length_, rows.count}, &samples);
  }

  void write(const Frame& frame, Signals spectra, Range rows, double* buffer) const {
    const Range range{rows.first * bins_ * 2, rows.count * bins_ * 2};
    auto* const out = static_cast<double*>(writer_.target(frame, range.first, buffer));
    for (int64_t row = 0; row < rows.count; ++row) {
      double* const line = out + row * bins_ * 2;
      for (int64_t bin = 0; bin < bins_; ++bin) {
        line[2 * bin] = spectra.real[bin * rows.count + row];
        line[2 * bin + 1] = spectra.imaginary[bin * rows.count + row];
      }
      if (imaginary_) continue;
      // The bins that are real must be exactly so, or rounding would decide the sign of their phase.
      line[1] = 0;
      if (length_ % 2 == 0 && length_ / 2 < bins_) line[length_ + 1] = 0;
    }
    writer_.write(frame, range, out);
  }

  int64_t length_;
  int64_t bins_;
  bool is_inverse_;
  Fft fft_;
  Partition blocks_;
  Reader real_;
  std::optional<Reader> imaginary_;
  Writer writer_;
  int threads_;
  Scratch signals_;
  Scratch rows_;
};

}  // namespace

TacticPtr make_fourier(Site& site) {
  check(site.shape_of(site.anchor().result())[1] <= site.shape_of(site.anchor().operand(0))[1],
        "a Fourier transform has no more bins than samples");
  return std::make_unique<Fourier>(site);
}

}  // namespace camshaft::cpu
