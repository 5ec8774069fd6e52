#include <algorithm>
#include <limits>

#include "backends/cpu/kernels/kernels.h"
#include "backends/cpu/kernels/panels.h"
#include "backends/cpu/kernels/product_traits.h"
#include "ir/composites.h"

namespace camshaft::cpu {
namespace {

using Rows = StridedOperand::Rows;

/// A block of scores stays in the cache from the first product, through the softmax, to the second.
constexpr int64_t kBlockQueries = 48;
constexpr int64_t kBlockKeys = 256;
/// So few queries do not repay packing the keys and values.
constexpr int64_t kMostDirectQueries = 4;

/// Each task takes a block of one head's queries through all the keys, a block at a time, and never holds more scores
/// than that. A thread packs a head's keys and values when it first meets them.
class Attention final : public Tactic {
 public:
  Attention(Site& site, const Ints& q, const Ints& v)
      : kernels_(product_kernels()),
        batch_(q[0]),
        heads_(q[2]),
        heads_per_group_(heads_ / v[2]),
        value_size_(v[3]),
        scale_(static_cast<float>(site.anchor().attributes().real("scale"))),
        // Over no keys at all, the weighted sum is empty.
        zeroes_masked_rows_(site.anchor().attributes().flag("zero_masked_rows") || v[1] == 0),
        query_blocks_(Partition::even(q[1], kBlockQueries, kernels_.tile_rows)),
        key_blocks_(Partition::even(v[1], kBlockKeys, kernels_.panel_columns)),
        key_panels_(v[1], q[3]),
        value_panels_(value_size_, v[1]),
        queries_(site, site.anchor().operand(0), Rows::kContiguous),
        keys_(site, site.anchor().operand(1), Rows::kAny),
        values_(site, site.anchor().operand(2), Rows::kAny),
        is_direct_(q[1] <= kMostDirectQueries && keys_.strides()[3] == 1 && values_.strides()[3] == 1),
        writer_(site, DType::kFloat32, matrix_dims(site.anchor().result())),
        threads_(threads_for_products(site, batch_ * heads_ * (q[1] + 8), key_panels_.size() + value_panels_.size())),
        packed_keys_(site.reserve_for<float>(is_direct_ ? 0 : key_panels_.size(), threads_)),
        packed_values_(site.reserve_for<float>(is_direct_ ? 0 : value_panels_.size(), threads_)),
        scores_(site.reserve_for<float>(query_blocks_.size * key_blocks_.size, threads_)),
        sums_(site.reserve_for<float>(query_blocks_.size * value_panels_.padded_columns(), threads_)) {
    const AttentionOptions options = AttentionOptions::of(site.anchor());
    if (options.cap > 0) {
      cap_slope_ = static_cast<float>(options.scale / options.cap);
      scale_ = static_cast<float>(options.cap);
    }
    if (options.band)
      band_ = {site.bindings().evaluate(options.band->lowest), site.bindings().evaluate(options.band->highest)};
    if (site.anchor().operand_count() > 3) bias_.emplace(site, site.anchor().operand(3), Rows::kContiguous);
    if (site.anchor().operand_count() > 4)
      spans_.emplace(site, site.anchor().operand(4), Rows::kContiguous, DType::kInt32);
  }

  void run(const Frame& frame) const override {
    const Operands operands{queries_.get(frame), keys_.get(frame), values_.get(frame),
                            bias_ ? bias_->get(frame) : nullptr, spans_ ? spans_->get<int32_t>(frame) : nullptr};
    ThreadMemo packed(threads_);
    run_tasks(threads_, batch_ * heads_ * query_blocks_.count(), [&](int64_t index, int thread) {
      const int64_t head = index / query_blocks_.count();
      const Task task{frame, thread, head / heads_, head % heads_, query_blocks_[index % query_blocks_.count()]};
      if (!is_direct_ && packed.changes_to(head / heads_per_group_, thread)) pack(task, operands);
      attend(task, operands);
    });
  }

  std::string description() const override { return is_direct_ ? "direct attention" : "blocked attention"; }

 private:
  struct Operands {
    const float* queries;
    const float* keys;
    const float* values;
    const float* bias;
    const int32_t* spans;
  };
  struct Task {
    const Frame& frame;
    int thread;
    int64_t sequence;
    int64_t head;
    Range queries;

    float* memory(const Scratch& scratch) const { return scratch.in<float>(frame, thread); }
  };

  static Dims matrix_dims(Value result) { return {result.dim(0), result.dim(1), result.dim(2) * result.dim(3)}; }

  void pack(const Task& task, const Operands& operands) const {
    const int64_t group = task.head / heads_per_group_;
    const Ints& k = keys_.strides();
    const Ints& v = values_.strides();
    key_panels_.pack_all({operands.keys + task.sequence * k[0] + group * k[2], k[1], k[3]}, task.memory(packed_keys_));
    value_panels_.pack_all({operands.values + task.sequence * v[0] + group * v[2], v[3], v[1]},
                           task.memory(packed_values_));
  }

  /// The keys that any of a task's queries can attend to, and those for which all of them have a bias of zero.
  struct KeySpans {
    int64_t first = 0;
    int64_t end = 0;
    int64_t first_plain = 0;
    int64_t end_plain = 0;
  };

  KeySpans spans_of(const Task& task, const Operands& operands) const {
    if (band_) {
      const int64_t first = std::max<int64_t>(task.queries.first + band_->min, 0);
      return {first - first % kernels_.panel_columns, std::min(task.queries.end() + band_->max, key_blocks_.total)};
    }
    if (!spans_) return {.end = key_blocks_.total};
    KeySpans merged{.first = key_blocks_.total, .end_plain = key_blocks_.total};
    const Ints& s = spans_->strides();
    for (int64_t row = task.queries.first; row < task.queries.first + task.queries.count; ++row) {
      const int32_t* const span = operands.spans + task.sequence * s[0] + task.head * s[1] + row * s[2];
      merged.first = std::min<int64_t>(merged.first, span[0]);
      merged.end = std::max<int64_t>(merged.end, span[1]);
      merged.first_plain = std::max<int64_t>(merged.first_plain, span[0]);
      merged.end_plain = std::min<int64_t>(merged.end_plain, span[2] != 0 ? span[1] : 0);
    }
    merged.first -= merged.first % kernels_.panel_columns;
    return merged;
  }

  void attend(const Task& task, const Operands& operands) const {
    const Ints& q = queries_.strides();
    const int64_t rows = task.queries.count;
    const float* queries[kBlockQueries];
    const float* weights[kBlockQueries];
    float largest[kBlockQueries];
    float totals[kBlockQueries] = {};
    SoftmaxBlock block{.scores = task.memory(scores_),
                       .pitch = key_blocks_.size,
                       .rows = rows,
                       .scale = scale_,
                       .largest = largest,
                       .totals = totals,
                       .sums = task.memory(sums_),
                       .sum_width = value_panels_.padded_columns()};
    for (int64_t row = 0; row < rows; ++row) {
      queries[row] = operands.queries + task.sequence * q[0] + (task.queries.first + row) * q[1] + task.head * q[2];
      weights[row] = block.scores + row * block.pitch;
      largest[row] = -std::numeric_limits<float>::infinity();
    }

    const KeySpans spans = spans_of(task, operands);
    for (int64_t first = spans.first; first < spans.end; first += key_blocks_.size) {
      const Range keys{first, std::min(key_blocks_.size, spans.end - first)};
      block.bias = nullptr;
      if (bias_ && (first < spans.first_plain || first + keys.count > spans.end_plain)) {
        const Ints& b = bias_->strides();
        block.bias = operands.bias + task.sequence * b[0] + task.head * b[1] + task.queries.first * b[2] + keys.first;
        block.bias_pitch = b[2];
      }
      block.keys = keys.count;
      if (is_direct_) {
        attend_directly(task, operands, queries, keys, block, first > spans.first);
        continue;
      }
      score(task, queries, keys);
      weigh(task, keys, block);
      add_values(task, weights, keys, first > spans.first);
    }
    write(task, block);
  }

  void attend_directly(const Task& task, const Operands& operands, const float* const* queries, Range keys,
                       const SoftmaxBlock& block, bool accumulates) const {
    const int64_t group = task.head / heads_per_group_;
    const auto first_row = [&](const float* all, const Ints& strides) {
      return all + task.sequence * strides[0] + keys.first * strides[1] + group * strides[2];
    };
    const float* rows[kBlockKeys];
    for (int64_t key = 0; key < keys.count; ++key)
      rows[key] = first_row(operands.keys, keys_.strides()) + key * keys_.strides()[1];
    for (int64_t row = 0; row < block.rows; ++row) {
      kernels_.multiply_thin({.a = rows,
                              .rows = keys.count,
                              .segment_depth = key_panels_.depth(),
                              .b = queries[row],
                              .width = 1,
                              .c = block.scores + row * block.pitch,
                              .c_pitch = 1});
    }
    if (!accumulates) std::fill_n(block.sums, block.rows * block.sum_width, 0.0F);
    weigh(task, keys, block);
    const StridedMatrix values{first_row(operands.values, values_.strides()), 1, values_.strides()[1]};
    for (int64_t row = 0; row < block.rows; ++row) {
      kernels_.add_weighted_rows(block.scores + row * block.pitch, values, keys.count, value_size_,
                                 block.sums + row * block.sum_width);
    }
  }

  void weigh(const Task& task, Range keys, const SoftmaxBlock& block) const {
    if (cap_slope_) {
      const TileView operands[] = {{block.scores, block.pitch}, {&*cap_slope_, 0, 0}};
      for (const MapFunction& function : {multiply_, tanh_})
        function({block.scores, block.pitch, block.rows, keys.count}, operands);
    }
    for (int64_t row = 0; band_ && row < block.rows; ++row) {
      float* const scores = block.scores + row * block.pitch;
      const auto place = [&](int64_t distance) {
        return scores + std::clamp<int64_t>(task.queries.first + row + distance - keys.first, 0, keys.count);
      };
      std::fill(scores, place(band_->min), -std::numeric_limits<float>::infinity());
      std::fill(place(band_->max + 1), scores + keys.count, -std::numeric_limits<float>::infinity());
    }
    kernels_.softmax_block(block);
  }

  void score(const Task& task, const float* const* queries, Range keys) const {
    for (int64_t key = 0; key < keys.count; key += kernels_.panel_columns) {
      const int64_t panel = (keys.first + key) / kernels_.panel_columns;
      kernels_.multiply({.a = queries,
                         .rows = task.queries.count,
                         .segment_depth = key_panels_.depth(),
                         .b = task.memory(packed_keys_) + key_panels_.offset(panel),
                         .width = key_panels_.width(panel),
                         .c = task.memory(scores_) + key,
                         .c_pitch = key_blocks_.size});
    }
  }

  void add_values(const Task& task, const float* const* weights, Range keys, bool accumulates) const {
    for (int64_t panel = 0; panel < value_panels_.count(); ++panel) {
      const int64_t width = value_panels_.width(panel);
      kernels_.multiply({.a = weights,
                         .rows = task.queries.count,
                         .segment_depth = keys.count,
                         .b = task.memory(packed_values_) + value_panels_.offset(panel) + keys.first * width,
                         .width = width,
                         .c = task.memory(sums_) + value_panels_.columns(panel).first,
                         .c_pitch = value_panels_.padded_columns(),
                         .accumulates = accumulates});
    }
  }

  void write(const Task& task, const SoftmaxBlock& block) const {
    for (int64_t row = 0; row < block.rows; ++row) {
      if (block.totals[row] != 0 || !zeroes_masked_rows_) {
        block.totals[row] = 1 / block.totals[row];
      } else {
        std::fill_n(block.sums + row * block.sum_width, block.sum_width, 0.0F);
      }
    }
    const TileView operands[] = {{block.sums, block.sum_width}, {block.totals, 1, 0}};
    multiply_({block.sums, block.sum_width, block.rows, value_size_}, operands);
    writer_.write_block(task.frame, {task.sequence * query_blocks_.total + task.queries.first, block.rows},
                        {task.head * value_size_, value_size_}, operands[0]);
  }

  const ProductKernels& kernels_;
  MapFunction multiply_ = map_function(ScalarFunction::kMul, DType::kFloat32);
  MapFunction tanh_ = map_function(ScalarFunction::kTanh, DType::kFloat32);
  int64_t batch_;
  int64_t heads_;
  int64_t heads_per_group_;
  int64_t value_size_;
  float scale_;
  std::optional<float> cap_slope_;
  std::optional<Interval> band_;  ///< Of a key's distance from its query.
  bool zeroes_masked_rows_;
  Partition query_blocks_;
  Partition key_blocks_;
  PanelLayout key_panels_;
  PanelLayout value_panels_;
  StridedOperand queries_;
  StridedOperand keys_;
  StridedOperand values_;
  std::optional<StridedOperand> bias_;
  std::optional<StridedOperand> spans_;
  bool is_direct_;
  Writer writer_;
  int threads_;
  Scratch packed_keys_;
  Scratch packed_values_;
  Scratch scores_;
  Scratch sums_;
};

}  // namespace

TacticPtr make_attention(Site& site) {
  const Node& node = site.anchor();
  return std::make_unique<Attention>(site, site.shape_of(node.operand(0)), site.shape_of(node.operand(2)));
}

}  // namespace camshaft::cpu
