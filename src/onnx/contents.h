#pragma once

#include <optional>
#include <unordered_map>
#include <unordered_set>

#include "ir/graph.h"
#include "reference/interpreter.h"

namespace camshaft {

/// Whether a Dim depends on a number that was read from a tensor and may be anything. Other Dims are computed from
/// extents, so an operator can take them as sizes and leave aside the special meanings of 0 and -1.
bool is_arbitrary(const Dim& dim);

/// What the importer can tell of the elements of one graph's values.
class Contents {
 public:
  /// `outer` belongs to the graph around this one, if there is any.
  Contents(Graph& graph, const Contents* outer) : graph_(graph), outer_(outer) {}

  std::optional<Tensor> try_constant(Value value) { return evaluator_.try_evaluate(value); }
  /// An equal value that has known contents, if it is a small integer tensor that follows from constants and shapes.
  Value settled(Value value);
  /// See OnnxNode::as_dims.
  Dims as_dims(Value value, Interval range);
  /// `dim` brought into `range`, as a symbol of its own if it is arbitrary, which keeps later expressions small.
  Dim named(const Dim& dim, Interval range);

  /// The same for an extent, whenever its expression is long.
  Dim shortened(const Dim& extent);
  /// The flat positions of the elements that are not zero. Asking twice gives the same value, and so the same count.
  Value nonzero_positions(Value x);

  /// An extent cannot be negative, though its expression may not show that: (height - 3) / 2 + 1.
  void note_extents(const Dims& dims);
  bool is_non_negative(const Dim& dim) const;

 private:
  /// A small value that is computed from constants and Dims alone.
  struct Recipe {
    Value first_alike;  ///< The first value that was seen to be computed in the same way.
    bool is_non_negative = false;
  };

  const std::optional<Recipe>& recipe_of(Value value, int depth = 0);
  Value first_alike(Value value, const Values& operands);
  bool keeps_sign(const Node& node);
  const Dims& read(Value value);
  Dim symbol_for(const Dim& dim, Interval range);
  Dims elements_of(Value value, int depth);

  Graph& graph_;
  const Contents* outer_;
  ConstantEvaluator evaluator_;
  ValueMap<std::optional<Recipe>> recipes_;
  std::unordered_multimap<uint64_t, std::pair<Value, Values>> recipes_by_hash_;
  ValueMap<Dims> symbols_;
  ValueMap<Value> nonzero_positions_;
  std::unordered_map<Dim, Dim, DimHash> names_;
  std::unordered_set<Dim, DimHash> extents_;
};

/// Whether `type` has a fixed shape and so few elements that they could be a shape or a list of axes.
bool is_small(const Type& type);

}  // namespace camshaft
