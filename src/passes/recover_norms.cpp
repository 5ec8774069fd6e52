#include <algorithm>

#include "ir/builder.h"
#include "ir/composites.h"
#include "ir/matcher.h"
#include "passes/passes.h"
#include "passes/rearrange.h"

namespace camshaft {
namespace {

using match::any_of;
using match::Pattern;

/// Normalizes over any axes by moving them last. Where the layout suits, the transposes cancel later.
Value normalize_over(Value x, const Ints& axes, double epsilon, bool centered) {
  Ints order = first_axes(x.rank());
  std::ranges::stable_partition(order, [&](int64_t axis) { return !std::ranges::binary_search(axes, axis); });
  const Value normalized = (centered ? layer_norm : rms_norm)(transpose(x, order), -std::ssize(axes), epsilon);
  return transpose(normalized, inverse_permutation(order));
}

/// x * rsqrt(mean(x * x) + epsilon)  ->  rms_norm(x), or layer_norm(y) where x is y - mean(y).
Outcome recover_normalize(Rewriter& rewriter, Value root) {
  static const match::Any x;
  static const match::Scalar epsilon;
  static const match::Mean mean_square(x * x);
  static const Pattern guarded = any_of({mean_square + epsilon, mean_square});
  static const Pattern inverse = any_of({match::rsqrt(guarded), match::pow(guarded, -0.5)});
  static const Pattern norm = any_of({x * inverse, x / match::sqrt(guarded), x / match::pow(guarded, 0.5)});
  const auto found = match::at(root, norm);
  if (!found || found->value(x).dims() != root.dims()) return Outcome::no_match();
  const double guard = found->value(epsilon) ? found->scalar(epsilon) : 0;
  if (!(guard >= 0)) return Outcome::declined("epsilon is negative");

  static const match::Any y;
  static const match::Mean mean(y);
  static const Pattern deviation = y - mean;
  const Ints& axes = found->axes(mean_square);
  const auto centered = match::at(found->value(x), deviation);
  if (centered && centered->axes(mean) == axes && centered->value(y).dims() == root.dims()) {
    return rewriter.replace(root, normalize_over(centered->value(y), axes, guard, true));
  }
  return rewriter.replace(root, normalize_over(found->value(x), axes, guard, false));
}

/// (x - mean(x)) * rsqrt(variance + epsilon), where the variance is mean(x * x) - mean(x)^2.
Outcome recover_layer_norm_from_moments(Rewriter& rewriter, Value root) {
  static const match::Any x;
  static const match::Scalar epsilon;
  static const match::Mean mean(x);
  static const match::Mean mean_square(x * x);
  static const Pattern variance = mean_square - mean * mean;
  static const Pattern norm = (x - mean) * match::rsqrt(any_of({variance, match::max(variance, 0.0)}) + epsilon);
  const auto found = match::at(root, norm);
  if (!found || found->value(x).dims() != root.dims()) return Outcome::no_match();
  if (found->axes(mean) != found->axes(mean_square)) return Outcome::declined("the means are over different axes");
  if (!(found->scalar(epsilon) >= 0)) return Outcome::declined("epsilon is negative");
  return rewriter.replace(root, normalize_over(found->value(x), found->axes(mean), found->scalar(epsilon), true));
}

/// Whether the value is normalized separately at each position of its first two axes.
bool is_instance_norm(Value value) {
  const Attributes& attributes = value.node().attributes();
  if (value.op() == Op::kNormalize) return attributes.flag("centered") && axis_of(value.node()) == 2;
  return value.op() == Op::kGroupNorm && axis_of(value.node()) == 1 && attributes.dims("groups")[0] == value.dim(1);
}

/// Whether `grouped` is [batch, groups, ...] for an image of shape [batch, several channels a group, ...].
bool groups_channels_of(const Dims& grouped, const Dims& image) {
  return image.size() > 2 && image[0] == grouped[0] && image[1] != grouped[1] && grouped[1].constant() > 0 &&
         provably_multiple_of(image[1], grouped[1].value());
}

/// reshape(instance_norm(reshape(x, [batch, groups, ...])))  ->  group_norm(x)
Outcome recover_group_norm(Rewriter& rewriter, Value root) {
  if (!is_instance_norm(root) || root.operand(0).op() != Op::kReshape) return Outcome::no_match();
  const Value source = root.operand(0).operand(0);
  const Node& user = *root.uses().front().user;
  const Dims& restored = user.op() == Op::kReshape ? user.result().dims() : root.dims();
  // A layer norm whose operand merely happens to be reshaped is better left as it is.
  if (root.op() == Op::kNormalize && (restored != source.dims() || source.op() == Op::kMatmul)) {
    return Outcome::no_match();
  }
  for (const Dims& image : {source.dims(), restored}) {
    if (!groups_channels_of(root.dims(), image)) continue;
    const double epsilon = root.node().attributes().real("epsilon");
    return rewriter.replace(root, reshaped(group_norm(reshaped(source, image), 1, root.dim(1), epsilon), root.dims()));
  }
  return Outcome::declined("the reshape does not group channels");
}

}  // namespace

void recover_norms(Graph& graph) {
  apply_rules(graph, {{"normalize", recover_normalize},
                      {"layer_norm_from_moments", recover_layer_norm_from_moments},
                      {"group_norm", recover_group_norm}});
}

}  // namespace camshaft
