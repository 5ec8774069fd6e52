// The operators of ai.onnx.ml that prepare features.
#include <algorithm>
#include <cmath>
#include <utility>

#include "onnx/operators/axes.h"
#include "onnx/operators/keys.h"
#include "onnx/operators/predictions.h"
#include "onnx/registry.h"

namespace camshaft {
namespace {

Values import_array_feature_extractor(const OnnxNode& node) {
  const Value x = node.input_of_min_rank(0, 1);
  const Value indices = node.input(1);
  return {gather(x.rank() == 1 ? unsqueeze(x, 0) : x, -1, {reshape(indices, {indices.element_count()})})};
}

Values import_binarizer(const OnnxNode& node) {
  const Value x = node.input(0);
  return {cast(less(node.real("threshold", 0), is_float(x.dtype()) ? x : cast(x, DType::kFloat64)), x.dtype())};
}

/// LabelEncoder's keys or values, from whichever attribute holds them.
Value read_labels(const OnnxNode& node, const std::string& role) {
  Graph& graph = node.graph();
  if (node.has_attribute(role + "_strings")) return constant(graph, string_vector(node.texts(role + "_strings")));
  if (node.has_attribute(role + "_int64s")) return int_vector(graph, node.ints(role + "_int64s"));
  if (node.has_attribute(role + "_floats")) return real_vector(graph, DType::kFloat32, node.reals(role + "_floats"));
  const Tensor labels = node.tensor(role + "_tensor");
  return constant(graph, labels.reshaped({labels.element_count()}));
}

Value default_label(const OnnxNode& node, DType dtype) {
  Graph& graph = node.graph();
  if (node.has_attribute("default_tensor")) return reshape(constant(graph, node.tensor("default_tensor")), {1});
  if (dtype == DType::kString) return constant(graph, string_vector({node.text("default_string", "_Unused")}));
  if (is_float(dtype)) return real_vector(graph, dtype, {node.real("default_float", -0.0)});
  return cast(int_vector(graph, {node.integer("default_int64", -1)}), dtype);
}

Value look_up(const OnnxNode& node, Value keys, Value values) {
  const Value x = node.input(0);
  if (keys.dtype() != x.dtype()) node.fail({.cause = "the keys are not of the input's type"});
  if (keys.dims() != values.dims()) node.fail({.cause = "the keys and values differ in number"});
  return gather(concat({values, default_label(node, values.dtype())}, 0), 0, {positions_among(x, keys)});
}

/// From strings to their numbers or back, as the input's type decides.
Value translate(const OnnxNode& node, Value strings, Value numbers) {
  return node.input(0).dtype() == DType::kString ? look_up(node, strings, numbers) : look_up(node, numbers, strings);
}

Values import_label_encoder(const OnnxNode& node) {
  const Value keys = read_labels(node, "keys");
  return {look_up(node, keys, read_labels(node, "values"))};
}

Values import_label_encoder_1(const OnnxNode& node) {
  const Value classes = constant(node.graph(), string_vector(node.texts("classes_strings")));
  return {translate(node, classes, iota(node.graph(), classes.dim(0)))};
}

Values import_category_mapper(const OnnxNode& node) {
  return {translate(node, constant(node.graph(), string_vector(node.texts("cats_strings"))),
                    int_vector(node.graph(), node.ints("cats_int64s")))};
}

/// Whether each element of x is each of the categories, along a new last axis. Comparing a position with a run of
/// numbers is quickest, so categories that have gaps but lie close together are looked up in a table first.
Value match_categories(Value x, const Ints& categories) {
  constexpr int64_t kLongestTable = 1 << 16;
  Graph& graph = x.graph();
  const auto compare = [&] { return equal(unsqueeze(x, -1), int_vector(graph, categories)); };
  const auto is_small = [](int64_t category) { return -kMaxExtent < category && category < kMaxExtent; };
  const auto has_gap = [](int64_t a, int64_t b) { return b != a + 1; };
  if (!std::ranges::all_of(categories, is_small) || std::ranges::adjacent_find(categories, has_gap) == categories.end())
    return compare();
  const int64_t below = std::ranges::min(categories) - 1;
  const int64_t above = std::ranges::max(categories) + 1;
  if (above - below > kLongestTable) return compare();
  Ints positions(above - below + 1, -1);
  for (int64_t i = 0; i < std::ssize(categories); ++i) {
    if (std::exchange(positions[categories[i] - below], i) >= 0) return compare();
  }
  const Value position = gather(int_vector(graph, positions), 0, {clamp(x, below, above) - below});
  return equal(unsqueeze(position, -1), iota(graph, std::ssize(categories)));
}

Values import_one_hot_encoder(const OnnxNode& node) {
  Graph& graph = node.graph();
  const Value x = node.input(0);
  Value matches;
  if (x.dtype() == DType::kString) {
    const Value categories = constant(graph, string_vector(node.texts("cats_strings")));
    matches = equal(unsqueeze(positions_among(x, categories), -1), iota(graph, categories.dim(0)));
  } else {
    matches = match_categories(cast(x, DType::kInt64), node.ints("cats_int64s"));
  }
  if (!node.flag("zeros", true)) {
    const Value is_known = reduce(matches, {x.rank()}, Combiner::kMax);
    const Value all_known = reduce(is_known, axis_range(0, is_known.rank()), Combiner::kMin, false);
    node.require(equal(node.as_dims(all_known, {0, 1}).front(), 1),
                 {.cause = "the input holds a value that is not one of the categories",
                  .remedy = "give only known categories, or set the attribute \"zeros\" to 1"});
  }
  return {cast(matches, DType::kFloat32)};
}

/// An attribute's numbers, of which there is one for all the features or one for each.
Value per_feature(const OnnxNode& node, std::string_view name, Value numbers) {
  if (numbers.dim(0) == 1) return numbers;
  return with_dims(numbers, {node.input(0).dim(-1)},
                   {.cause = fmt::format("\"{}\" holds neither one number nor one for each feature", name),
                    .remedy = "give the input as many features as the model was trained on"});
}

Values import_scaler(const OnnxNode& node) {
  const Value given = node.input_of_min_rank(0, 1);
  const Value x = cast(given, given.dtype() == DType::kFloat64 ? DType::kFloat64 : DType::kFloat32);
  const auto parameter = [&](std::string_view name, double fallback) {
    return per_feature(node, name, real_vector(node.graph(), x.dtype(), node.reals(name, {fallback})));
  };
  const Value centered = x - parameter("offset", 0);
  return {cast(centered * parameter("scale", 1), DType::kFloat32)};
}

Values import_imputer(const OnnxNode& node) {
  Graph& graph = node.graph();
  const Value x = node.input_of_min_rank(0, 1);
  if (!is_float(x.dtype())) {
    const Value imputed = cast(int_vector(graph, node.ints("imputed_value_int64s")), x.dtype());
    const Value is_missing = equal(cast(x, DType::kInt64), node.integer("replaced_value_int64", 0));
    return {select(is_missing, per_feature(node, "imputed_value_int64s", imputed), x)};
  }
  const Value imputed = real_vector(graph, x.dtype(), node.reals("imputed_value_floats"));
  const double replaced = node.real("replaced_value_float", 0);
  const Value is_missing = std::isnan(replaced) ? is_nan(x) : equal(x, replaced);
  return {select(is_missing, per_feature(node, "imputed_value_floats", imputed), x)};
}

Values import_normalizer(const OnnxNode& node) {
  enum class Norm : uint8_t { kMax, kL1, kL2 };
  const Value x = feature_rows(node, DType::kFloat32);
  const auto norm = node.choice<Norm>("norm", {{"MAX", Norm::kMax}, {"L1", Norm::kL1}, {"L2", Norm::kL2}});
  const Value divisor = norm == Norm::kMax  ? reduce(x, {1}, Combiner::kMax)
                        : norm == Norm::kL1 ? reduce(abs(x), {1}, Combiner::kSum)
                                            : sqrt(reduce(x * x, {1}, Combiner::kSum));
  return {reshape(select(equal(divisor, 0.0), x, x / divisor), node.input(0).dims())};
}

/// Each input's rows are cut, or filled out with zeros, to their listed width.
Values import_feature_vectorizer(const OnnxNode& node) {
  const Ints widths = node.ints("inputdimensions");
  require_count(node, "inputdimensions", widths.size(), node.inputs().size());
  Values parts;
  for (const int64_t width : widths) {
    if (width < 0 || width > kMaxExtent) node.fail({.cause = "inputdimensions holds a number that is not a size"});
    const Value x = cast(node.input_of_min_rank(static_cast<int>(parts.size()), 1), DType::kFloat32);
    const Value rows = x.rank() == 1 ? unsqueeze(x, 0) : reshape(x, {x.dim(0), product(dims_between(x, 1, x.rank()))});
    parts.push_back(resize_axis(rows, 1, width, 0.0));
  }
  return {concat(parts, 1)};
}

Values refuse_zip_map(const OnnxNode& node) {
  node.fail({.cause = "ZipMap gives a sequence of maps, and an engine gives only tensors",
             .remedy = "export without it, with options={'zipmap': False} in skl2onnx or zipmap=False in onnxmltools, "
                       "or make its input the model's output"});
}

constexpr std::string_view kOnHost = "runs on the host";

constexpr OnnxOperator kOperators[] = {
    {.name = "ArrayFeatureExtractor", .lower = import_array_feature_extractor, .domain = kMlDomain},
    {.name = "Binarizer", .lower = import_binarizer, .domain = kMlDomain},
    {.name = "CategoryMapper", .lower = import_category_mapper, .domain = kMlDomain, .note = kOnHost},
    {.name = "FeatureVectorizer", .lower = import_feature_vectorizer, .domain = kMlDomain},
    {.name = "Imputer", .lower = import_imputer, .domain = kMlDomain},
    {.name = "LabelEncoder", .since = 1, .lower = import_label_encoder_1, .domain = kMlDomain, .note = kOnHost},
    {.name = "LabelEncoder", .since = 2, .lower = import_label_encoder, .domain = kMlDomain, .note = kOnHost},
    {.name = "Normalizer", .lower = import_normalizer, .domain = kMlDomain},
    {.name = "OneHotEncoder",
     .lower = import_one_hot_encoder,
     .domain = kMlDomain,
     .note = "strings are looked up on the host"},
    {.name = "Scaler", .lower = import_scaler, .domain = kMlDomain},
    {.name = "ZipMap", .lower = refuse_zip_map, .domain = kMlDomain, .note = "refused: export with zipmap=False"},
};

}  // namespace

OperatorTable classical_operators() { return kOperators; }

}  // namespace camshaft
