// What a kernel family tells the rest of the back end about itself.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "backends/cuda/product/product.h"
#include "backends/cuda/tactic.h"
#include "ir/rewriter.h"

namespace camshaft::cuda {

/// The node that dictates a kernel's loops. Families are asked about it before there is a group.
struct Anchor {
  Anchor(const Node* anchor, const Target& for_target)
      : node(anchor), product(anchor != nullptr ? form_of(*anchor) : std::nullopt), target(for_target) {}

  bool is(Op op) const { return node != nullptr && node->op() == op; }

  const Node* node;                    ///< Null for a plain loop.
  std::optional<ProductForm> product;  ///< For a matmul or conv.
  const Target& target;
};

/// A group that wants tactics. The group and the target outlive them.
struct Request {
  const KernelGroup& group;
  const Target& target;
  std::shared_ptr<const Product> product;  ///< For a matmul or conv.
};

/// A family is asked the rest only about anchors that it supports. A function that is left null answers no.
struct Family {
  std::string_view name;
  bool (*supports)(const Anchor& anchor) = nullptr;
  /// Whether a composite is to stay whole. The family then runs it at every shape.
  bool (*claims)(const Anchor& anchor) = nullptr;
  /// Appends its tactics, likeliest first. It may have none for this group, unless it is the group's general path.
  void (*propose)(const Request& request, Tactics& tactics) = nullptr;

  /// A family that is nearly always faster. Where that has tactics, this one's are not worth compiling.
  std::string_view yields_to;

  // What it can absorb, as in FusionRules. A group holds what any of its families can. Where that is a matmul's
  // operand, pairs, a second output or a summary, the others run the group in two parts. They must take the rest, or
  // propose nothing.
  bool (*computes_operand)(const Anchor& anchor, int operand) = nullptr;
  bool (*reads_strided)(const Anchor& anchor, int operand, const StridedView& view) = nullptr;
  bool takes_epilogue = false;  ///< Which also stores the result with any spacing.
  bool takes_pairs = false;
  bool takes_second_output = false;  ///< But for products, it counts only if all of the anchor's families do.
  bool (*takes_summary)(const Anchor& anchor, const Node& summary) = nullptr;

  /// Rewrites that make composites which it claims. They come before the others are expanded.
  Rules (*composite_rewrites)(const Target& target) = nullptr;
  /// Rewrites that bring nodes into the form that it runs best. They come before the back end's own.
  Rules (*rewrites)(const Target& target) = nullptr;
  /// The version and path of the library that it calls, if any. Fails with what to install.
  std::string (*describe_library)() = nullptr;
};

/// For Family::computes_operand.
inline bool computes_any_operand(const Anchor& /*anchor*/, int /*operand*/) { return true; }
/// Likewise, a narrow matmul's A that is a ChannelTransform.
bool transforms_channels(const Anchor& anchor, int operand);
/// For Family::reads_strided: the operands of a matmul that BLAS's strides describe, and that begin at a whole pack.
bool reads_matrix(const Anchor& anchor, int operand, const StridedView& view);
/// Likewise, a convolution's image whose pixels begin at whole packs and follow at equal steps: a slice of channels.
bool reads_image(const Anchor& anchor, int operand, const StridedView& view);
inline bool reads_matrix_or_image(const Anchor& anchor, int operand, const StridedView& view) {
  return reads_matrix(anchor, operand, view) || reads_image(anchor, operand, view);
}
/// For Family::takes_summary: the moments of a product that has one group.
bool takes_moments(const Anchor& anchor, const Node& reduction);

}  // namespace camshaft::cuda
