#include "passes/vectorize_loops.h"

#include <algorithm>
#include <unordered_set>

#include "base/limits.h"
#include "ir/builder.h"
#include "ir/clone.h"
#include "ir/counted_loop.h"
#include "ir/known_contents.h"
#include "ir/purity.h"
#include "ir/trip_axis.h"

namespace camshaft {
namespace {

/// A model may loop in order to save memory. So no value of a trip may be more than this many times what the trip reads
/// from the inputs and adds to the outputs.
constexpr int64_t kMostGrowth = 8;
/// A trip with so many elements keeps a device busy by itself.
constexpr int64_t kLargeTripElements = 1 << 18;

std::optional<Combiner> combiner_like(Value map) {
  if (map.is_map(ScalarFunction::kAdd)) return Combiner::kSum;
  if (map.is_map(ScalarFunction::kMul)) return Combiner::kProduct;
  if (map.is_map(ScalarFunction::kMin)) return Combiner::kMin;
  if (map.is_map(ScalarFunction::kMax)) return Combiner::kMax;
  return std::nullopt;
}

class LoopVectorizer {
 public:
  explicit LoopVectorizer(const Node& loop)
      : loop_(loop),
        body_(*loop.regions().front()),
        carried_count_(static_cast<int>(loop.attributes().integer("carried_count"))),
        nodes_(body_.ordered_nodes()) {}

  bool try_replace() {
    if (!is_counted() || !find_accumulations() || !find_varying_nodes() || !fits_in_memory()) return false;
    Graph& graph = loop_.graph();
    const Graph::OriginScope origins(graph, loop_.origins());
    trips_ = loop_.result_count() > carried_count_ ? loop_.result(carried_count_).dim(0)
                                                   : count_trips(loop_.operand(0), loop_.operand(1));
    // That is an error only in a run that comes to it.
    if (std::ranges::any_of(row_reads_, [&](const Node* read) { return has_rows(*read) == 0; })) return false;
    const Values arguments(loop_.operands().begin() + 2, loop_.operands().end());
    const Values results =
        provably_le(1, trips_) || !may_fail() ? add_all_trips(graph, arguments) : add_trips_if_any(graph, arguments);
    for (int i = 0; i < loop_.result_count(); ++i) graph.replace_uses(loop_.result(i), results[i]);
    return true;
  }

 private:
  Value iteration() const { return body_.parameters().front(); }
  Value next(int carried) const { return body_.results()[1 + carried]; }
  std::span<const Value> stacked() const { return std::span(body_.results()).subspan(1 + carried_count_); }
  bool varies(Value value) const { return varying_.contains(&value.node()); }

  bool is_counted() const {
    const auto keeps_type = [&](int i) { return body_.parameters()[i - 1].type() == loop_.operand(i).type(); };
    for (int operand = 2; operand < loop_.operand_count(); ++operand) {
      if (!keeps_type(operand)) return false;
    }
    return loop_.defined_symbols().empty() && known_contents(body_.results().front()) == Dims{1};
  }

  bool find_accumulations() {
    for (int i = 0; i < carried_count_; ++i) {
      const Value before = body_.parameters()[1 + i];
      if (next(i) == before) continue;
      if (!combiner_like(next(i)) || before.dtype() == DType::kBool || !next(i).has_one_use() ||
          !before.has_one_use() || before.uses().front().user != &next(i).node()) {
        return false;
      }
      terms_[next(i)] = next(i).operand(1 - before.uses().front().operand);
    }
    return true;
  }

  bool find_varying_nodes() {
    varying_.insert(&iteration().node());
    const auto is_text = [](const Type& type) { return type.dtype == DType::kString; };
    for (const Node* node : nodes_) {
      if (std::ranges::any_of(node->result_types(), is_text)) return false;
      if (node->op() == Op::kParameter) continue;
      if (!is_pure(node->op()) || node->result_count() == 0) return false;
      std::vector<bool> operands_vary;
      for (const Value operand : node->operands()) operands_vary.push_back(varies(operand));
      if (std::ranges::count(operands_vary, true) == 0) continue;
      if (!takes_trip_axis(*node, operands_vary) || node->result().rank() >= kMaxRank) return false;
      varying_.insert(node);
      if (reads_own_row(*node)) row_reads_.push_back(node);
    }
    return true;
  }

  bool reads_own_row(const Node& node) const {
    if (node.op() != Op::kGather || node.operand_count() != 2 || varies(node.operand(0))) return false;
    const Value index = node.operand(1);
    return (index.op() == Op::kReshape ? index.operand(0) : index) == iteration();
  }

  Dim has_rows(const Node& read) const { return less_equal(trips_, read.operand(0).dim(axis_of(read))); }

  bool fits_in_memory() const {
    Dim passing = 0;
    for (const Value row : stacked()) passing += row.element_count();
    for (const Node* read : row_reads_) passing += read->result().element_count();
    return passing != 0 && std::ranges::all_of(varying_, [&](const Node* node) {
             const Dim count = node->result().element_count();
             return !provably_le(kLargeTripElements, count) && provably_le(count, (passing + 1) * kMostGrowth);
           });
  }

  /// Whether the work that all trips share could fail, which it must not if there are none.
  bool may_fail() const {
    return !body_.guards().empty() || std::ranges::any_of(nodes_, [&](const Node* node) {
      return !varying_.contains(node) &&
             (node->op() == Op::kGather || node->op() == Op::kScatter || node->op() == Op::kSample);
    });
  }

  Value own_rows(const Node& read, Value table) const {
    const Graph::OriginScope origins(table.graph(), read.origins());
    table.graph().require(has_rows(read), {"the loop's trip number is an index that goes out of range",
                                           "make no more trips than the indexed axis has entries"});
    const int axis = axis_of(read);
    return reshape(move_axis(slice_axis(table, axis, 0, trips_), axis, 0), with_trips(read.result().dims(), trips_));
  }

  Values add_all_trips(Graph& graph, const Values& arguments) const {
    for (const Guard& guard : body_.guards()) graph.add_guard(guard);
    ValueMap<Value> outer{{iteration(), iota(graph, trips_)}};
    for (size_t i = 0; i < arguments.size(); ++i) outer[body_.parameters()[1 + i]] = arguments[i];
    for (const Node* node : nodes_) {
      if (node->op() == Op::kParameter || terms_.contains(node->result())) continue;
      Values operands;
      for (const Value operand : node->operands()) operands.push_back(outer.at(operand));
      const Values results = !varying_.contains(node) ? clone_node(*node, graph, operands).results()
                             : reads_own_row(*node)   ? Values{own_rows(*node, operands.front())}
                                                      : add_with_trip_axis(*node, operands, trips_);
      for (int i = 0; i < node->result_count(); ++i) outer[node->result(i)] = results[i];
    }
    const auto of_each_trip = [&](Value x) { return broadcast(outer.at(x), with_trips(x.dims(), trips_)); };
    Values results(arguments.begin(), arguments.begin() + carried_count_);
    for (int i = 0; i < carried_count_; ++i) {
      if (!terms_.contains(next(i))) continue;
      const Graph::OriginScope origins(graph, next(i).node().origins());
      const Value total = reduce(of_each_trip(terms_.at(next(i))), {0}, *combiner_like(next(i)), false);
      results[i] = stored_as(map(function_of(next(i).node()), {results[i], total}), results[i].dtype());
    }
    for (const Value row : stacked()) results.push_back(of_each_trip(row));
    return results;
  }

  Values add_trips_if_any(Graph& graph, const Values& arguments) const {
    Regions branches;
    for (const bool has_trips : {true, false}) {
      Graph& branch = *branches.emplace_back(std::make_unique<Graph>());
      const Graph::OriginScope origins(branch, loop_.origins());
      for (const Value argument : arguments) branch.add_parameter(argument.type());
      branch.set_results(has_trips ? add_all_trips(branch, branch.parameters()) : results_of_no_trips(branch));
    }
    Values operands = arguments;
    operands.insert(operands.begin(), dim_value(graph, {less(0, trips_)}, {}, DType::kBool));
    return graph.add(Op::kIf, operands, {{"defines", Dims{}}}, loop_.result_types(), std::move(branches)).results();
  }

  Values results_of_no_trips(Graph& branch) const {
    Values results(branch.parameters().begin(), branch.parameters().begin() + carried_count_);
    for (int i = carried_count_; i < loop_.result_count(); ++i)
      results.push_back(full(branch, loop_.result(i).type(), 0));
    return results;
  }

  const Node& loop_;
  const Graph& body_;
  int carried_count_;
  std::vector<Node*> nodes_;
  ValueMap<Value> terms_;  ///< What each trip adds to each accumulation.
  std::unordered_set<const Node*> varying_;
  std::vector<const Node*> row_reads_;  ///< The gathers of each trip's own entry.
  Dim trips_;
};

}  // namespace

bool vectorize_loops(Graph& graph) {
  bool found = false;
  for_each_graph(graph, [&](Graph& each) {
    for (const Node* node : each.ordered_nodes())
      found |= node->op() == Op::kLoop && LoopVectorizer(*node).try_replace();
    if (found) each.remove_dead_nodes();
  });
  return found;
}

}  // namespace camshaft
