// What an operator's importer sees of its node. No protobuf shows here.
#pragma once

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <initializer_list>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "ir/builder.h"
#include "ir/model.h"

namespace camshaft {

class Scope;
struct AttributeSyntax;
struct GraphSyntax;
struct NodeSyntax;
struct OnnxValue;
struct TypeSyntax;

/// Every accessor fails with a diagnostic that names the node, if the model does not hold what is asked for.
class OnnxNode {
 public:
  OnnxNode(const NodeSyntax& syntax, int opset, std::span<const OnnxValue> inputs, Scope& scope);
  /// Another operator, with this node's attributes and outputs.
  OnnxNode as(std::string_view op_type, int opset, std::span<const OnnxValue> inputs) const;

  Graph& graph() const;
  std::string_view op_type() const { return op_type_; }
  /// The version of the node's domain that the model imports.
  int opset() const { return opset_; }

  // Inputs.

  /// Omitted inputs count, unless they are the last.
  int input_count() const { return input_count_; }
  bool has_input(int position) const;
  Value input(int position) const;
  /// Null if it is omitted.
  Value optional_input(int position) const { return has_input(position) ? input(position) : Value(); }
  /// All from `first` on, of which there must be at least one.
  Values inputs(int first = 0) const;
  Value input_of_rank(int position, int rank) const;
  Value input_of_min_rank(int position, int rank) const;
  /// An input of one element, with rank 0.
  Value scalar_input(int position) const;
  template <size_t kRank>
  std::array<Dim, kRank> input_dims(int position) const {
    std::array<Dim, kRank> dims;
    std::copy_n(input_of_rank(position, kRank).dims().begin(), kRank, dims.begin());
    return dims;
  }

  // The elements of inputs.

  /// The value, if it is the same in every run.
  std::optional<Tensor> try_constant(Value value) const;
  /// An integer or bool input's elements: numbers or expressions where they are known, and otherwise symbols that are
  /// read when it has been computed. Elements outside `range` are refused.
  Dims input_as_dims(int position, Interval range = {}) const;
  /// The same for an input of one element.
  Dim input_as_dim(int position, Interval range = {}) const;
  /// The same for a value of fixed shape. Values that are computed alike share their symbols.
  Dims as_dims(Value value, Interval range = {}) const;

  // Needs that only the run may be able to meet. Such a node is deferred: it is imported again, with all that depends
  // on it, for each value or shape that turns up. Use these only where a rank or an attribute is at stake.

  Tensor needed_constant(int position) const;
  Ints needed_ints(int position) const;
  int64_t needed_integer(int position) const;
  /// One extent of an input, as a number.
  int64_t needed_extent(int position, int axis) const;
  Shape needed_shape(int position) const;
  /// `reasons`, if there are any, are what to report should no deferral be able to meet the need.
  [[noreturn]] void defer(int position, Deferred::Need need, std::vector<Diagnostic> reasons = {}) const;

  // Attributes. Those without a fallback are required.

  bool has_attribute(std::string_view name) const;
  int64_t integer(std::string_view name) const;
  int64_t integer(std::string_view name, int64_t fallback) const;
  int64_t positive_integer(std::string_view name) const;
  int64_t positive_integer(std::string_view name, int64_t fallback) const;
  bool flag(std::string_view name, bool fallback = false) const { return integer(name, fallback ? 1 : 0) != 0; }
  double real(std::string_view name) const;
  /// ONNX's real attributes are float32, so the fallback is rounded to that.
  double real(std::string_view name, double fallback) const;
  std::string text(std::string_view name) const;
  std::string text(std::string_view name, std::string_view fallback) const;
  Ints ints(std::string_view name) const;
  Ints ints(std::string_view name, Ints fallback) const;
  std::vector<double> reals(std::string_view name) const;
  std::vector<double> reals(std::string_view name, std::vector<double> fallback) const;
  std::vector<std::string> texts(std::string_view name) const;
  std::vector<std::string> texts(std::string_view name, std::vector<std::string> fallback) const;
  Tensor tensor(std::string_view name) const;
  /// An integer attribute that holds an element type.
  DType dtype(std::string_view name) const;
  DType dtype(std::string_view name, DType fallback) const;
  /// An integer attribute as a position in [0, rank).
  int axis(std::string_view name, int64_t fallback, int rank) const;
  /// What a text attribute's word stands for. The first choice is the default.
  template <class T>
  T choice(std::string_view name, std::initializer_list<std::pair<std::string_view, T>> choices) const {
    std::vector<std::string_view> words;
    for (const auto& entry : choices) words.push_back(entry.first);
    return choices.begin()[word_position(name, words)].second;
  }

  // Outputs. An importer may return more than the node has, and null or nothing for those that are not wanted.

  int output_count() const;
  bool wants_output(int position) const;

  // Errors.

  /// Costs nothing if `condition` is proven, fails if it is disproven, and otherwise is checked at run time.
  void require(const Dim& condition, const Problem& problem) const { graph().require(condition, problem); }
  /// An empty remedy becomes the advice for an invalid model.
  [[noreturn]] void fail(const Problem& problem) const;

  // For control flow, sequences and optionals.

  /// An input of any kind.
  const OnnxValue& any_input(int position) const;
  const GraphSyntax& subgraph(std::string_view name) const;
  const TypeSyntax& type_attribute(std::string_view name) const;
  const NodeSyntax& syntax() const { return syntax_; }
  Scope& scope() const { return scope_; }

 private:
  const AttributeSyntax* find_attribute(std::string_view name) const;
  template <class T>
  const T& attribute(std::string_view name, std::string_view kind) const;
  size_t word_position(std::string_view name, std::span<const std::string_view> words) const;

  const NodeSyntax& syntax_;
  std::string_view op_type_;
  int opset_;
  const OnnxValue* inputs_;
  int input_count_;
  Scope& scope_;
};

/// A row of a family's table. It serves from opset `since` until a later row of the same name takes over.
struct OnnxOperator {
  std::string_view name;
  int since = 1;
  Values (*lower)(const OnnxNode&) = nullptr;
  /// In place of `lower`, where an output may be a sequence or an optional.
  std::vector<OnnxValue> (*lower_any)(const OnnxNode&) = nullptr;
  std::string_view domain = {};  ///< Empty for ONNX's own.
  std::string_view note = {};    ///< For the operator table in the docs: a limit, or "runs on the host".
};

using OperatorTable = std::span<const OnnxOperator>;

/// The result of a formula over widened() values, stored as `like` is.
inline Value stored_like(Value x, Value like) { return is_half(like.dtype()) ? stored_as(x, like.dtype()) : x; }

}  // namespace camshaft
