#include "onnx/operators/loop_builder.h"

#include <fmt/format.h>

#include <algorithm>

#include "ir/builder.h"
#include "ir/counted_loop.h"

namespace camshaft {
namespace {

/// What is assumed of one carried value in every iteration. Assumptions only ever weaken.
struct Carried {
  OnnxValue initial;
  bool is_stacked = false;  ///< Its new elements leave the loop as a stacked result, and it is not carried at all.
  int axis = 0;             ///< Along which a tensor that is stacked grows.
  Layout layout;
  Values tensors;                ///< `initial` in that layout.
  std::vector<SharedDims> dims;  ///< Of each tensor. Those that change are absent.

  void lay_out(Graph& graph, Layout new_layout) {
    layout = std::move(new_layout);
    tensors = flatten(graph, initial, layout);
    dims.clear();
    for (const Value& tensor : tensors) dims.emplace_back(tensor.dims().begin(), tensor.dims().end());
  }

  /// With a new symbol, added to `symbols`, for each extent that changes.
  Types types(Dims& symbols) const {
    Types all;
    for (size_t i = 0; i < tensors.size(); ++i) {
      Type& type = all.emplace_back(Type{tensors[i].dtype()});
      for (const std::optional<Dim>& dim : dims[i])
        type.dims.push_back(dim ? *dim : symbols.emplace_back(Dim::symbol("carried")));
    }
    return all;
  }
};

bool is_always_true(Contents& contents, Value condition) {
  const std::optional<Tensor> tensor = contents.try_constant(condition);
  return tensor && to_ints(*tensor).front() != 0;
}

/// One try at a loop, under the present assumptions.
class Attempt {
 public:
  Attempt(Scope& outer, std::vector<Carried>& carried, const LoopBody& body)
      : outer_(outer), carried_(carried), region_(&outer.region()) {
    const Value number = region_.graph().add_parameter({DType::kInt64, {}});
    OnnxValues parameters;
    for (const Carried& value : carried) parameters.push_back(add_parameters(value));
    Scope scope(region_, outer);
    iteration_ = body(scope, number, parameters);
  }

  /// Weakens each assumption that the body does not keep, and says whether all of them held.
  bool settle() {
    bool held = true;
    for (size_t i = 0; i < carried_.size(); ++i) held = settle(carried_[i], iteration_.carried[i], i) && held;
    return held;
  }

  OnnxValues finish(const LoopStart& start) {
    Values operands{start.trip_limit, start.condition};
    Types types;
    Dims defines;
    Values stacked = iteration_.stacked;
    for (size_t i = 0; i < carried_.size(); ++i) {
      const Carried& value = carried_[i];
      if (value.is_stacked) {
        stacked.push_back(new_part(value, iteration_.carried[i]));
        continue;
      }
      operands.insert(operands.end(), value.tensors.begin(), value.tensors.end());
      for (Type& type : value.types(defines)) types.push_back(std::move(type));
    }
    const auto carried_count = std::ssize(types);
    if (!stacked.empty()) {
      const Dim trips = trip_count(start, defines);
      for (const Value& value : stacked) types.push_back(stacked_type(value, trips, defines));
    }
    operands.insert(operands.end(), region_.captures().begin(), region_.captures().end());
    results_.insert(results_.begin(), iteration_.goes_on);
    results_.insert(results_.end(), stacked.begin(), stacked.end());
    Regions regions;
    regions.push_back(region_.finish(results_));
    const Node& loop =
        outer_.graph().add(Op::kLoop, std::move(operands), {{"carried_count", carried_count}, {"defines", defines}},
                           std::move(types), std::move(regions));
    return outputs_of(loop.results(), carried_count);
  }

 private:
  /// A tensor's has the other extents of the initial value, which the Concat required.
  static Value new_part(const Carried& value, const OnnxValue& next) {
    if (value.initial.is_sequence()) return next.listed()->elements.front();
    Dims dims = value.initial.tensor()->dims();
    dims[value.axis] = next.tensor()->dim(value.axis);
    return with_dims(*next.tensor(), dims, {.cause = "a part does not fit the tensor that the loop adds it to"});
  }

  OnnxValue joined(const Carried& value, Value parts) const {
    if (value.initial.is_sequence()) return join_sequences(outer_.graph(), value.initial, {unstack(parts)});
    Dims dims = value.initial.tensor()->dims();
    dims[value.axis] = parts.dim(0) * parts.dim(value.axis + 1);
    return {concat({*value.initial.tensor(), reshape(move_axis(parts, 0, value.axis), dims)}, value.axis)};
  }

  OnnxValue add_parameters(const Carried& value) {
    if (value.is_stacked && !value.initial.is_sequence()) {
      Type nothing = value.initial.tensor()->type();
      nothing.dims[value.axis] = 0;
      return {full(region_.graph(), nothing, 0)};
    }
    if (value.is_stacked) return {ListedSequence{value.initial.dtype(), {}}};
    Values parameters;
    for (const Type& type : value.types(own_symbols_)) parameters.push_back(region_.graph().add_parameter(type));
    std::span<const Value> unread = parameters;
    return unflatten(value.layout, unread);
  }

  bool is_invariant(const Dim& dim) const { return region_.is_visible_outside(dim, own_symbols_); }

  bool settle(Carried& value, const OnnxValue& next, size_t position) {
    if (value.is_stacked) {
      value.is_stacked = std::ranges::all_of(
          value.initial.is_sequence() ? new_part(value, next).dims() : Dims{next.tensor()->dim(value.axis)},
          [&](const Dim& dim) { return is_invariant(dim); });
      return value.is_stacked;
    }
    const std::optional<Layout> common =
        common_layout(value.layout, visible_outside(layout_of(next), region_, own_symbols_));
    if (!common) fail_changed(value, next, position);
    if (*common != value.layout) {
      value.lay_out(outer_.graph(), *common);
      return false;
    }
    bool held = true;
    const Values tensors = flatten(region_.graph(), next, value.layout);
    for (size_t i = 0; i < tensors.size(); ++i) {
      for (int axis = 0; axis < tensors[i].rank(); ++axis) {
        std::optional<Dim>& assumed = value.dims[i][axis];
        if (!assumed || *assumed == tensors[i].dim(axis)) continue;
        assumed.reset();
        held = false;
      }
    }
    results_.insert(results_.end(), tensors.begin(), tensors.end());
    return held;
  }

  [[noreturn]] void fail_changed(const Carried& value, const OnnxValue& next, size_t position) const {
    if (value.initial.dtype() != next.dtype() || value.initial.is_sequence() != next.is_sequence()) {
      outer_.graph().fail(invalid_model(fmt::format("the body changes the type of carried value {}", position)));
    }
    const Problem problem{
        .cause =
            fmt::format("the body changes the rank of carried value {}, and the loop cannot be unrolled", position),
        .remedy = "give its initial value the rank that the body returns"};
    throw Undecided({}, {diagnose(outer_.region().origin(), problem)});
  }

  Dim trip_count(const LoopStart& start, Dims& defines) {
    const std::optional<Dims> limit = known_contents(start.trip_limit);
    if (limit == Dims{Interval::kHighest} || !is_always_true(region_.contents(), iteration_.goes_on)) {
      return defines.emplace_back(Dim::symbol("trips"));
    }
    if (!limit || !is_always_true(outer_.contents(), start.condition))
      return count_trips(start.trip_limit, start.condition);
    return outer_.contents().is_non_negative(limit->front()) ? limit->front() : max(limit->front(), 0);
  }

  Type stacked_type(Value value, const Dim& trips, Dims& defines) const {
    Type type{value.dtype(), {trips}};
    for (const Dim& dim : value.dims())
      type.dims.push_back(is_invariant(dim) ? dim : defines.emplace_back(Dim::symbol("stacked")));
    return type;
  }

  OnnxValues outputs_of(const Values& results, size_t carried_count) const {
    std::span<const Value> last = std::span(results).first(carried_count);
    const std::span<const Value> stacked = std::span(results).subspan(carried_count, iteration_.stacked.size());
    size_t next_appended = carried_count + stacked.size();
    OnnxValues outputs;
    for (const Carried& value : carried_) {
      outputs.push_back(value.is_stacked ? joined(value, results[next_appended++]) : unflatten(value.layout, last));
    }
    for (const Value& value : stacked) outputs.push_back({value});
    return outputs;
  }

  Scope& outer_;
  std::vector<Carried>& carried_;
  Region region_;
  Dims own_symbols_;
  Iteration iteration_;
  Values results_;  ///< The next carried values, flattened.
};

}  // namespace

Layout visible_outside(Layout layout, const Region& region, const Dims& own_symbols) {
  if (!layout.shared_dims) return layout;
  for (std::optional<Dim>& dim : *layout.shared_dims) {
    if (dim && !region.is_visible_outside(*dim, own_symbols)) dim.reset();
  }
  return layout;
}

OnnxValues build_loop(Scope& outer, const LoopStart& start, const LoopBody& body) {
  std::vector<Carried> carried;
  for (const OnnxValue& initial : start.carried) {
    const bool is_appended = initial.is_sequence() && std::ranges::count(start.appended, carried.size()) > 0;
    const auto extended = start.extended.find(carried.size());
    const bool is_extended = extended != start.extended.end();
    carried.push_back(
        {.initial = initial, .is_stacked = is_appended || is_extended, .axis = is_extended ? extended->second : 0});
    carried.back().lay_out(outer.graph(), layout_of(initial));
  }
  while (true) {
    Attempt attempt(outer, carried, body);
    if (attempt.settle()) return attempt.finish(start);
  }
}

}  // namespace camshaft
