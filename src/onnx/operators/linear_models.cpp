// The linear models and support vector machines of ai.onnx.ml.
#include <numeric>

#include "onnx/operators/axes.h"
#include "onnx/operators/lowering.h"
#include "onnx/operators/predictions.h"
#include "onnx/registry.h"

namespace camshaft {
namespace {

/// An attribute with `count` numbers, as a vector.
Value listed_reals(const OnnxNode& node, std::string_view name, int64_t count) {
  const std::vector<double> numbers = node.reals(name);
  require_count(node, name, numbers.size(), count);
  return real_vector(node.graph(), DType::kFloat32, numbers);
}

/// An attribute as `rows` rows with a number for each of x's features.
Value feature_matrix(const OnnxNode& node, std::string_view name, const Dim& rows, Value x) {
  const Value numbers = real_vector(node.graph(), x.dtype(), node.reals(name));
  node.require(equal(numbers.dim(0), rows * x.dim(1)),
               {.cause = fmt::format("\"{}\" does not hold {} numbers for each of the input's features", name, rows),
                .remedy = "give the input as many features as the model was trained on"});
  return reshape(numbers, {rows, numbers.dim(0) / rows});
}

Value linear_scores(const OnnxNode& node, int64_t count) {
  const Value x = feature_rows(node, DType::kFloat32);
  const Value products = matmul_transposed(x, feature_matrix(node, "coefficients", count, x));
  return node.reals("intercepts", {}).empty() ? products : products + listed_reals(node, "intercepts", count);
}

Values import_linear_regressor(const OnnxNode& node) {
  return {post_transform(linear_scores(node, node.positive_integer("targets", 1)), post_transform_of(node))};
}

Values import_linear_classifier(const OnnxNode& node) {
  const Value labels = class_labels(node, "classlabels_ints");
  const PostTransform transform = post_transform_of(node);
  if (labels.dim(0) == 2 && node.reals("intercepts", {}).size() == 1) {
    const Value margin = linear_scores(node, 1);
    return {best_labels(labels, both_classes(margin, false)),
            post_transform(both_classes(margin, transform == PostTransform::kNone), transform)};
  }
  const Value scores = linear_scores(node, labels.dim(0).value());
  return {best_labels(labels, scores), post_transform(scores, transform)};
}

/// The kernel of each row of the input with each of `count` support vectors.
Value kernel_values(const OnnxNode& node, int64_t count) {
  enum class Kernel : uint8_t { kLinear, kPolynomial, kRadial, kSigmoid };
  const auto kernel = node.choice<Kernel>("kernel_type", {{"LINEAR", Kernel::kLinear},
                                                          {"POLY", Kernel::kPolynomial},
                                                          {"RBF", Kernel::kRadial},
                                                          {"SIGMOID", Kernel::kSigmoid}});
  const Value x = feature_rows(node, DType::kFloat32);
  const Value vectors = feature_matrix(node, "support_vectors", count, x);
  if (kernel == Kernel::kLinear) return matmul_transposed(x, vectors);
  const std::vector<double> parameters = node.reals("kernel_params");  // gamma, coef0 and degree
  require_count(node, "kernel_params", parameters.size(), 3);
  if (kernel == Kernel::kRadial) {
    const Value differences = unsqueeze(x, 1) - vectors;
    return exp(reduce(differences * differences, {2}, Combiner::kSum, false) * -parameters[0]);
  }
  const Value affine = matmul_transposed(x, vectors) * parameters[0] + parameters[1];
  return kernel == Kernel::kPolynomial ? pow(affine, parameters[2]) : tanh(affine);
}

Values import_svm_regressor(const OnnxNode& node) {
  const Value x = node.integer("n_supports", 0) == 0 ? feature_rows(node, DType::kFloat32)
                                                     : kernel_values(node, node.positive_integer("n_supports"));
  const Value products = matmul_transposed(x, feature_matrix(node, "coefficients", 1, x));
  const Value scores = products + listed_reals(node, "rho", 1);
  if (node.flag("one_class")) return {cast(less(0.0, scores), DType::kFloat32) * 2.0 - 1.0};
  return {post_transform(scores, post_transform_of(node))};
}

/// A decision for each pair of classes, in the order (0, 1), (0, 2)... (1, 2)... A positive one is for the first.
Value pair_decisions(const OnnxNode& node, const Ints& vector_counts) {
  const int64_t classes = std::ssize(vector_counts);
  if (classes < 2 || std::ranges::min(vector_counts) < 0 || std::ranges::max(vector_counts) > kMaxExtent / classes) {
    node.fail({.cause = "vectors_per_class does not hold a count for each of two or more classes"});
  }
  const int64_t total = std::reduce(vector_counts.begin(), vector_counts.end());
  if (total == 0) node.fail({.cause = "there are no support vectors"});
  const Value kernels = kernel_values(node, total);
  const Value coefficients = reshape(listed_reals(node, "coefficients", (classes - 1) * total), {classes - 1, total});
  const Value rho = listed_reals(node, "rho", classes * (classes - 1) / 2);

  Values shares;  // What each class's vectors add to its decisions against each of the others.
  Ints firsts;
  Ints seconds;
  for (int64_t first = 0, start = 0; first < classes; start += vector_counts[first++]) {
    shares.push_back(matmul_transposed(slice_axis(kernels, 1, start, vector_counts[first]),
                                       slice_axis(coefficients, 1, start, vector_counts[first])));
    for (int64_t second = first + 1; second < classes; ++second) {
      firsts.push_back(first * (classes - 1) + second - 1);
      seconds.push_back(second * (classes - 1) + first);
    }
  }
  const Value joined = concat(shares, 1);
  const Value of_firsts = gather(joined, 1, {int_vector(node.graph(), firsts)});
  return of_firsts + gather(joined, 1, {int_vector(node.graph(), seconds)}) + rho;
}

/// [rows, class, other class], from the first class's share in each pair. The diagonal is zero.
Value shares_of_pairs(Value first_shares, int64_t classes) {
  const Value own = positions_along(first_shares.graph(), classes, 0, 2);
  const Value other = iota(first_shares.graph(), classes);
  const Value first = min(own, other);
  const Value pair = first * (2 * classes - 1 - first) / 2 + max(own, other) - first - 1;
  const Value shares = gather(first_shares, 1, {max(pair, 0)});
  return select(equal(own, other), 0.0, select(less(own, other), shares, 1.0 - shares));
}

/// Class probabilities from those of each pair, by the iteration of Wu, Lin and Weng. It stops where LIBSVM does, which
/// is early enough to show in the results. A trip updates one class.
Value couple_probabilities(const OnnxNode& node, Value pairwise, int64_t classes) {
  constexpr int64_t kMostSweeps = 100;
  constexpr double kTolerance = 0.005;
  Graph& graph = node.graph();
  const Value against = transpose(pairwise, {0, 2, 1});
  const Value is_diagonal = equal(positions_along(graph, classes, 0, 2), iota(graph, classes));
  const Value quadratic = select(is_diagonal, reduce(against * against, {2}, Combiner::kSum), -against * pairwise);
  const double share = 1 / static_cast<double>(classes);

  CountedLoop loop = counted_loop(node, kMostSweeps * classes,
                                  {full(graph, {pairwise.dtype(), {pairwise.dim(0), classes}}, share),
                                   full(graph, {DType::kBool, {pairwise.dim(0), 1}}, 1)});
  const Value q = loop.capture(quadratic);
  const Value p = loop.state(0);
  const Value updated = mod(loop.iteration(), classes);
  const Value gradient = reduce(q * unsqueeze(p, 1), {2}, Combiner::kSum, false);
  const Value errors = reduce(p * gradient, {1}, Combiner::kSum) - gradient;
  const Value is_close = less(reduce(abs(errors), {1}, Combiner::kMax), kTolerance * share);
  const Value is_active = loop.state(1) & ~(is_close & equal(updated, 0));
  const Value step = unsqueeze(gather(errors, 1, {updated}) / gather(q, 1, {updated, updated}), 1);
  const Value next = (p + select(equal(iota(loop.body(), classes), updated), step, 0.0)) / (step + 1.0);
  return loop.finish_while(reduce(is_active, {0, 1}, Combiner::kMax, false),
                           {select(is_active, next, p), is_active})[0];
}

Values import_svm_classifier(const OnnxNode& node) {
  const Value labels = class_labels(node, "classlabels_ints");
  const int64_t classes = labels.dim(0).value();
  const PostTransform transform = post_transform_of(node);
  const Ints vector_counts = node.ints("vectors_per_class", {});
  if (vector_counts.empty()) {
    const Value x = feature_rows(node, DType::kFloat32);
    const Value products = matmul_transposed(x, feature_matrix(node, "coefficients", classes, x));
    const Value scores = products + listed_reals(node, "rho", 1);
    return {best_labels(labels, scores), post_transform(scores, transform)};
  }

  require_count(node, "vectors_per_class", vector_counts.size(), classes);
  Value scores = pair_decisions(node, vector_counts);
  const Value wins = shares_of_pairs(cast(less(0.0, scores), DType::kFloat32), classes);
  if (!node.reals("prob_a", {}).empty()) {
    constexpr double kLeastProbability = 1e-7;
    const Value slopes = scores * listed_reals(node, "prob_a", scores.dim(1).value());
    const Value firsts = sigmoid(-(slopes + listed_reals(node, "prob_b", scores.dim(1).value())));
    const Value bounded = clamp(cast(firsts, DType::kFloat64), kLeastProbability, 1 - kLeastProbability);
    scores = cast(couple_probabilities(node, shares_of_pairs(bounded, classes), classes), DType::kFloat32);
  } else if (classes == 2) {
    scores = both_classes(scores, false);
  }
  return {best_labels(labels, reduce(wins, {2}, Combiner::kSum, false)), post_transform(scores, transform)};
}

constexpr OnnxOperator kOperators[] = {
    {.name = "LinearClassifier", .lower = import_linear_classifier, .domain = kMlDomain},
    {.name = "LinearRegressor", .lower = import_linear_regressor, .domain = kMlDomain},
    {.name = "SVMRegressor", .lower = import_svm_regressor, .domain = kMlDomain},
    {.name = "SVMClassifier", .lower = import_svm_classifier, .domain = kMlDomain},
};

}  // namespace

OperatorTable linear_model_operators() { return kOperators; }

}  // namespace camshaft
