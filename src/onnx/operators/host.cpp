// Operators that become calls to the functions in reference/calls.
#include "calls/ngram_trie.h"
#include "onnx/operators/cofactors.h"
#include "onnx/operators/keys.h"
#include "onnx/operators/lowering.h"
#include "onnx/registry.h"

namespace camshaft {
namespace {

Value string_input(const OnnxNode& node, int position) {
  const Value x = node.input(position);
  if (x.dtype() != DType::kString) {
    node.fail({.cause = fmt::format("input {} is {}, not strings", position, name_of(x.dtype()))});
  }
  return x;
}

Values import_det(const OnnxNode& node) {
  const Value x = float_input(node, 0);
  const Dim size = node.input_of_min_rank(0, 2).dim(-1);
  node.require(equal(x.dim(-2), size), {.cause = "the matrices are not square", .remedy = "give square matrices"});
  if (suits_cofactors(size)) return {cast(determinant_by_cofactors(cast(x, DType::kFloat64)), x.dtype())};
  const Type type{DType::kFloat64, Dims(x.dims().begin(), x.dims().end() - 2)};
  return {cast(call_host("determinant", {cast(x, DType::kFloat64)}, {}, {type})[0], x.dtype())};
}

Values import_image_decoder(const OnnxNode& node) {
  const Value bytes = node.input_of_rank(0, 1);
  if (bytes.dtype() != DType::kUInt8) node.fail({.cause = "the encoded image is not uint8"});
  enum class Pixels : uint8_t { kRgb, kBgr, kGray };
  const auto pixels =
      node.choice<Pixels>("pixel_format", {{"RGB", Pixels::kRgb}, {"BGR", Pixels::kBgr}, {"Grayscale", Pixels::kGray}});
  const Dims size{Dim::symbol("image_height"), Dim::symbol("image_width")};
  const Value rgb = call_host("decode_image", {bytes}, {}, {{DType::kUInt8, {size[0], size[1], 3}}}, size)[0];
  if (pixels != Pixels::kGray) return {pixels == Pixels::kRgb ? rgb : slice_axis(rgb, 2, 2, 3, -1)};
  // The luma of ITU-R BT.601, in 16-bit fixed point.
  const auto channel = [&](int position) { return cast(slice_axis(rgb, 2, position, 1), DType::kInt32); };
  return {cast((channel(0) * 19595 + channel(1) * 38470 + channel(2) * 7471 + (1 << 15)) >> 16, DType::kUInt8)};
}

Values import_regex_full_match(const OnnxNode& node) {
  const Value x = string_input(node, 0);
  return call_host("match_regex", {x}, {{"pattern", node.text("pattern", "")}}, {{DType::kBool, x.dims()}});
}

Values import_string_concat(const OnnxNode& node) {
  const Dims dims = broadcast_dims(node.graph(), string_input(node, 0).dims(), string_input(node, 1).dims());
  return call_host("join_strings", {broadcast(node.input(0), dims), broadcast(node.input(1), dims)}, {},
                   {{DType::kString, dims}});
}

Values import_string_normalizer(const OnnxNode& node) {
  const Value x = string_input(node, 0);
  if (x.rank() != 1) input_with_dims(node, 0, {1, x.element_count()});
  const Attributes attributes{
      {"case",
       node.choice<std::string>("case_change_action", {{"NONE", "keep"}, {"LOWER", "lower"}, {"UPPER", "upper"}})},
      {"case_sensitive", int64_t{node.flag("is_case_sensitive")}}};
  const Value stop_words = constant(node.graph(), string_vector(node.texts("stopwords", {})));
  const Dim count = Dim::symbol("words");
  const Value words =
      call_host("normalize_strings", {x, stop_words}, attributes, {{DType::kString, {count}}}, {count})[0];
  return {x.rank() == 1 ? words : unsqueeze(words, 0)};
}

Values import_string_split(const OnnxNode& node) {
  const Value x = string_input(node, 0);
  Dims dims = x.dims();
  dims.push_back(Dim::symbol("pieces"));
  return call_host("split_strings", {x},
                   {{"delimiter", node.text("delimiter", "")}, {"most_splits", node.integer("maxsplit", -1)}},
                   {{DType::kString, dims}, {DType::kInt64, x.dims()}}, {dims.back()});
}

/// The weight of each of TfIdfVectorizer's columns.
Value column_weights(const OnnxNode& node, const Ints& columns, int64_t width) {
  const std::vector<double> given = node.reals("weights", std::vector<double>(columns.size(), 1));
  if (given.size() != columns.size()) node.fail({.cause = "weights and ngram_indexes differ in length"});
  Graph& graph = node.graph();
  return scatter(full(graph, {DType::kFloat32, {width}}, 0), 0, {int_vector(graph, columns)},
                 real_vector(graph, DType::kFloat32, given), Combiner::kReplace);
}

Values import_tf_idf_vectorizer(const OnnxNode& node) {
  Graph& graph = node.graph();
  const Value x = node.input(0).rank() == 1 ? unsqueeze(node.input(0), 0) : node.input_of_rank(0, 2);
  const bool is_text = x.dtype() == DType::kString;
  const Value pool = is_text ? constant(graph, string_vector(node.texts("pool_strings")))
                             : int_vector(graph, node.ints("pool_int64s"));
  const Ints columns = node.ints("ngram_indexes");
  if (columns.empty() || std::ranges::min(columns) < 0 || std::ranges::max(columns) >= kMaxExtent) {
    node.fail({.cause = "ngram_indexes is empty or holds an invalid column"});
  }
  const int64_t width = std::ranges::max(columns) + 1;
  const calls::NgramTrie trie(*constant_of(pool), node.ints("ngram_counts"), columns);
  const Attributes attributes{{"width", width},
                              {"shortest", node.positive_integer("min_gram_length")},
                              {"longest", node.positive_integer("max_gram_length")},
                              {"most_skips", node.integer("max_skip_count")}};
  Values operands{positions_among(cast(x, pool.dtype()), pool)};
  for (const Tensor& table : trie.tensors()) operands.push_back(constant(graph, table));
  Value y = call_host("walk_ngrams", operands, attributes, {{DType::kFloat32, {x.dim(0), width}}})[0];

  enum class Mode : uint8_t { kCounts, kPresence, kWeightedCounts };
  const auto mode =
      node.choice<Mode>("mode", {{"TF", Mode::kCounts}, {"IDF", Mode::kPresence}, {"TFIDF", Mode::kWeightedCounts}});
  if (mode == Mode::kPresence) y = min(y, 1.0);
  if (mode != Mode::kCounts && node.has_attribute("weights")) y = y * column_weights(node, columns, width);
  return {node.input(0).rank() == 1 ? squeeze(y, 0) : y};
}

constexpr std::string_view kOnHost = "runs on the host";

constexpr OnnxOperator kOperators[] = {
    {.name = "Det", .since = 11, .lower = import_det, .note = kOnHost},
    {.name = "ImageDecoder",
     .since = 20,
     .lower = import_image_decoder,
     .note = "runs on the host; JPEG, PNG, WebP, uncompressed BMP and binary PNM"},
    {.name = "RegexFullMatch", .since = 20, .lower = import_regex_full_match, .note = kOnHost},
    {.name = "StringConcat", .since = 20, .lower = import_string_concat, .note = kOnHost},
    {.name = "StringNormalizer",
     .since = 10,
     .lower = import_string_normalizer,
     .note = "runs on the host; case follows Unicode, whatever the locale"},
    {.name = "StringSplit", .since = 20, .lower = import_string_split, .note = kOnHost},
    {.name = "TfIdfVectorizer", .since = 9, .lower = import_tf_idf_vectorizer, .note = kOnHost},
};

}  // namespace

OperatorTable host_operators() { return kOperators; }

}  // namespace camshaft
