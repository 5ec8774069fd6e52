#include "ir/recurrent.h"

#include <algorithm>

#include "backends/cpu/kernels/kernels.h"
#include "backends/cpu/kernels/panels.h"
#include "backends/cpu/kernels/product_traits.h"
#include "backends/cpu/simd/cells.h"
#include "ir/builder.h"

namespace camshaft::cpu {
namespace {

/// A block of sequences reads all the weights at each step, so it should be tall enough to repay that.
constexpr int64_t kLeastBlockRows = 6;
constexpr int64_t kMostBlockRows = 96;

/// Each direction of each block of sequences runs through all its steps. Threads share out those runs if there are
/// enough, and otherwise the panels of each step.
class RecurrentLayer final : public Tactic {
 public:
  RecurrentLayer(Site& site, const Recurrence& layer)
      : is_reversed_(layer.is_reversed),
        update_(layer.cell == Cell::kLstm  ? cell_kernels().lstm
                : layer.cell == Cell::kGru ? cell_kernels().gru
                                           : cell_kernels().rnn),
        steps_(site.shape_of(layer.projected)[0]),
        states_(state_count(layer.cell)),
        batch_(site.shape_of(layer.state)[1]),
        directions_(site.shape_of(layer.state)[2]),
        hidden_(site.shape_of(layer.state)[3]),
        gate_columns_(gate_count(layer.cell) * hidden_),
        layout_(gate_columns_, hidden_),
        projected_(site, layer.projected, DType::kFloat32),
        bias_(site, layer.bias, DType::kFloat32),
        state_(site, layer.state, DType::kFloat32),
        result_(site, DType::kFloat32) {
    if (layer.lengths) lengths_.emplace(site, layer.lengths, DType::kInt64);
    prepare_weights(site, layer.weights);
    share_work(site);
    table_ = site.reserve_for<const float*>(blocks_.size, run_threads_);
    products_ = site.reserve_for<float>(blocks_.size * layout_.padded_columns(), run_threads_);
  }

  void run(const Frame& frame) const override {
    if (weights_) pack(weights_->get<float>(frame), repacked_.in<float>(frame));
    const Memory memory{.panels = weights_ ? repacked_.in<float>(frame) : packed_,
                        .projected = projected_.get<float>(frame),
                        .bias = bias_.get<float>(frame),
                        .lengths = lengths_ ? lengths_->get<int64_t>(frame) : nullptr,
                        .result = result_.target<float>(frame)};
    // The state is kept where the result ends with it.
    std::copy_n(state_.get<float>(frame), states_ * batch_ * directions_ * hidden_, memory.result + at(steps_, 0, 0));
    run_tasks(run_threads_, directions_ * blocks_.count(), [&](int64_t task, int thread) {
      run_sequences(frame, thread, memory, task / blocks_.count(), blocks_[task % blocks_.count()]);
    });
    result_.finish(frame);
  }

  std::string description() const override { return "recurrent layer"; }

 private:
  struct Memory {
    const float* panels;
    const float* projected;
    const float* bias;
    const int64_t* lengths;
    float* result;
  };

  void prepare_weights(Site& site, Value weights) {
    const int64_t count = directions_ * layout_.size();
    if (const Tensor* const constant = constant_of(weights)) {
      const auto fill = [&](void* panels) {
        pack(as_float32(*constant).elements<float>().data(), static_cast<float*>(panels));
      };
      packed_ = static_cast<const float*>(site.packed(*constant, "recurrent panels", count * sizeof(float), fill));
      return;
    }
    weights_.emplace(site, weights, DType::kFloat32);
    repacked_ = site.reserve_for<float>(count);
  }

  void pack(const float* weights, float* panels) const {
    for (int64_t direction = 0; direction < directions_; ++direction)
      layout_.pack_all({weights + direction * gate_columns_ * hidden_, hidden_}, panels + direction * layout_.size());
  }

  void share_work(const Site& site) {
    const int64_t rows = divide_up(batch_ * directions_, site.threads());
    blocks_ = Partition::even(batch_, std::clamp(rows, kLeastBlockRows, kMostBlockRows));
    step_threads_ = threads_for_products(site, std::min(batch_, kMostBlockRows), layout_.size());
    if (step_threads_ > directions_ * blocks_.count()) {
      blocks_ = Partition::even(batch_, kMostBlockRows);
    } else {
      step_threads_ = 1;
      run_threads_ = threads_for_products(site, steps_ * batch_ * directions_, layout_.size());
    }
  }

  /// In the result.
  int64_t at(int64_t time, int64_t sequence, int64_t direction) const {
    return ((time * batch_ + sequence) * directions_ + direction) * hidden_;
  }

  void run_sequences(const Frame& frame, int thread, const Memory& memory, int64_t direction, Range rows) const {
    const auto** const table = table_.in<const float*>(frame, thread);
    for (int64_t row = 0; row < rows.count; ++row) table[row] = memory.result + at(steps_, rows.first + row, direction);
    float* const products = products_.in<float>(frame, thread);
    const int gate_threads = threads_for(4 * rows.count * gate_columns_, step_threads_);
    for (int64_t step = 0; step < steps_; ++step) {
      run_tasks(step_threads_, layout_.count(), [&](int64_t panel, int) {
        product_kernels().multiply({.a = table,
                                    .rows = rows.count,
                                    .segment_depth = hidden_,
                                    .b = memory.panels + direction * layout_.size() + layout_.offset(panel),
                                    .width = layout_.width(panel),
                                    .c = products + layout_.columns(panel).first,
                                    .c_pitch = layout_.padded_columns()});
      });
      const int64_t time = is_reversed_ || direction == 1 ? steps_ - 1 - step : step;
      run_tasks(gate_threads, rows.count, [&](int64_t row, int) {
        advance_sequence(memory, time, rows.first + row, direction, products + row * layout_.padded_columns());
      });
    }
  }

  void advance_sequence(const Memory& memory, int64_t time, int64_t sequence, int64_t direction,
                        const float* products) const {
    float* const output = memory.result + at(time, sequence, direction);
    if (memory.lengths != nullptr && time >= memory.lengths[sequence]) {
      std::fill_n(output, hidden_, 0);
      return;
    }
    float* const h = memory.result + at(steps_, sequence, direction);
    update_({.projected = memory.projected + ((time * batch_ + sequence) * directions_ + direction) * gate_columns_,
             .products = products,
             .bias = memory.bias + direction * gate_columns_,
             .hidden = hidden_,
             .h = h,
             .c = memory.result + at(steps_ + states_ - 1, sequence, direction)});
    std::copy_n(h, hidden_, output);
  }

  bool is_reversed_;
  void (*update_)(const CellStep&);
  int64_t steps_;
  int64_t states_;
  int64_t batch_;
  int64_t directions_;
  int64_t hidden_;
  int64_t gate_columns_;
  PanelLayout layout_;
  DenseOperand projected_;
  DenseOperand bias_;
  DenseOperand state_;
  std::optional<DenseOperand> lengths_;
  DenseResult result_;

  /// Constant weights are packed once, and others at each run.
  const float* packed_ = nullptr;
  std::optional<DenseOperand> weights_;
  Scratch repacked_;

  Partition blocks_;
  int run_threads_ = 1;
  int step_threads_ = 1;
  Scratch table_;
  Scratch products_;
};

}  // namespace

TacticPtr make_recurrent_layer(Site& site) {
  return std::make_unique<RecurrentLayer>(site, Recurrence::of(site.anchor(), site.anchor().operands()));
}

}  // namespace camshaft::cpu
