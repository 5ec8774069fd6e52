// Grouped and transposed convolutions by oneDNN, in float32. This is the only file that sees its headers.
#include <fmt/format.h>

#include <oneapi/dnnl/dnnl.hpp>

#include "backends/cpu/kernels/kernels.h"
#include "backends/cpu/kernels/product_traits.h"
#include "backends/cpu/kernels/sliding_window.h"
#include "backends/cpu/operands.h"
#include "base/dtypes.h"
#include "base/hash.h"
#include "base/log.h"
#include "ir/builder.h"

namespace camshaft::cpu {
namespace {

using Layout = dnnl::memory::desc;
constexpr DType kFloat = DType::kFloat32;
constexpr auto kDnnlFloat = dnnl::memory::data_type::f32;

const dnnl::engine& engine() {
  // Never destroyed, since a kernel may outlive the statics.
  static const auto* const cpu = new dnnl::engine(dnnl::engine::kind::cpu, 0);
  return *cpu;
}

dnnl::primitive_attr attributes() {
  dnnl::primitive_attr attributes;
  attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);  // Otherwise threads cannot share a primitive.
  attributes.set_fpmath_mode(dnnl::fpmath_mode::strict);
  return attributes;
}

Layout any_layout(const Layout& like) { return {like.get_dims(), kDnnlFloat, dnnl::memory::format_tag::any}; }

dnnl::memory memory_at(const Layout& layout, const void* data) { return {layout, engine(), const_cast<void*>(data)}; }

void reorder(const Layout& from, const void* source, const Layout& to, void* target) {
  dnnl::memory source_memory = memory_at(from, source);
  dnnl::memory target_memory = memory_at(to, target);
  dnnl::stream stream(engine());
  dnnl::reorder(source_memory, target_memory).execute(stream, source_memory, target_memory);
}

/// A primitive that takes a source and weights. Constant weights are reordered once, and others at each run.
class OneDnnTactic final : public Tactic {
 public:
  OneDnnTactic(Site& site, const dnnl::primitive_desc& plan, const Layout& given_weights, int threads)
      : plan_(plan),
        primitive_(plan),
        given_weights_(given_weights),
        threads_(threads),
        source_(site, site.anchor().operand(0), kFloat),
        result_(site, kFloat),
        scratchpad_(site.reserve(static_cast<int64_t>(plan.scratchpad_desc().get_size()), DType::kUInt8)) {
    const Value weights = site.anchor().operand(1);
    const Layout wanted = plan.weights_desc();
    if (const Tensor* const constant = constant_of(weights)) {
      packed_ = pack(site, *constant, wanted);
      return;
    }
    weights_.emplace(site, weights, kFloat);
    if (wanted != given_weights) reordered_ = site.reserve(static_cast<int64_t>(wanted.get_size()), DType::kUInt8);
  }

  void run(const Frame& frame) const override {
    const ThreadLimit limit(threads_);
    const void* weights = weights_ ? weights_->get(frame) : packed_;
    if (reordered_) {
      reorder(given_weights_, weights, plan_.weights_desc(), reordered_->in(frame));
      weights = reordered_->in(frame);
    }
    primitive_.execute(dnnl::stream(engine()),
                       {{DNNL_ARG_SRC, memory_at(plan_.src_desc(), source_.get(frame))},
                        {DNNL_ARG_WEIGHTS, memory_at(plan_.weights_desc(), weights)},
                        {DNNL_ARG_DST, memory_at(plan_.dst_desc(), result_.target(frame))},
                        {DNNL_ARG_SCRATCHPAD, memory_at(plan_.scratchpad_desc(), scratchpad_.in(frame))}});
    result_.finish(frame);
  }

  bool brings_own_threads() const override { return threads_ > 1; }
  std::string description() const override { return fmt::format("oneDNN {}", plan_.impl_info_str()); }

 private:
  const void* pack(Site& site, const Tensor& constant, Layout wanted) const {
    if (constant.dtype() == kFloat && wanted == given_weights_) return constant.data();
    const std::vector<uint8_t> blob = wanted.get_blob();
    const std::string name = fingerprint({reinterpret_cast<const char*>(blob.data()), blob.size()});
    return site.packed(constant, "oneDNN " + name, wanted.get_size(),
                       [&](void* target) { reorder(given_weights_, as_float32(constant).data(), wanted, target); });
  }

  dnnl::primitive_desc plan_;
  dnnl::primitive primitive_;
  Layout given_weights_;
  int threads_;
  DenseOperand source_;
  DenseResult result_;
  Scratch scratchpad_;
  std::optional<DenseOperand> weights_;
  std::optional<Scratch> reordered_;
  const void* packed_ = nullptr;
};

/// Dense memory of `shape`, with its axes named in `order`.
Layout dense_layout(const Ints& shape, const Ints& order) {
  const Ints dense = strides_of(shape);
  Ints dims;
  Ints strides;
  for (const int64_t axis : order) {
    dims.push_back(shape[axis]);
    strides.push_back(dense[axis]);
  }
  return {dims, kDnnlFloat, strides};
}

/// `leading`, and then `count` axes from `first` on.
Ints axis_order(Ints leading, int first, int count) {
  for (int axis = first; axis < first + count; ++axis) leading.push_back(axis);
  return leading;
}

TacticPtr make_conv(Site& site, int threads) {
  const Node& node = site.anchor();
  const SlidingWindow window(site);
  const int rank = window.rank();
  const bool transposed = node.attributes().flag("transposed");
  const Ints image_order = axis_order({0, rank + 1}, 1, rank);
  const Layout source = dense_layout(site.shape_of(node.operand(0)), image_order);
  const Layout result = dense_layout(site.shape_of(node.result()), image_order);

  Ints shape = site.shape_of(node.operand(1));
  shape.insert(shape.begin(), node.attributes().integer("groups"));
  shape[1] /= shape[0];
  const Layout weights =
      dense_layout(shape, axis_order(transposed ? Ints{0, rank + 2, 1} : Ints{0, 1, rank + 2}, 2, rank));

  Ints gaps = window.dilations;
  for (int64_t& gap : gaps) --gap;
  const auto plan = [&]<class Primitive>(dnnl::algorithm algorithm) -> dnnl::primitive_desc {
    return typename Primitive::primitive_desc(engine(), dnnl::prop_kind::forward_inference, algorithm, source,
                                              any_layout(weights), result, window.strides, gaps, window.pads_before,
                                              window.pads_after, attributes());
  };
  return std::make_unique<OneDnnTactic>(
      site,
      transposed ? plan.operator()<dnnl::deconvolution_forward>(dnnl::algorithm::deconvolution_direct)
                 : plan.operator()<dnnl::convolution_forward>(dnnl::algorithm::convolution_direct),
      weights, threads);
}

}  // namespace

TacticPtr try_onednn_conv(Site& site) {
  if (float32_depth(site) != kAnyDepth) return nullptr;
  const Node& node = site.anchor();
  const int64_t depth = site.count_of(node.operand(1)) / site.shape_of(node.result()).back();
  const int threads = threads_for_products(site, site.count_of(node.result()), depth + 8);
  const ThreadLimit limit(threads);
  try {
    return make_conv(site, threads);
  } catch (const dnnl::error& error) {
    log_message(LogLevel::kDebug, fmt::format("oneDNN declined {}: {}", to_string(node), error.what()));
    return nullptr;
  }
}

}  // namespace camshaft::cpu
