// Decides which values go through memory. Everything else is computed inside the kernels that need it.
#include <algorithm>
#include <limits>
#include <set>

#include "ir/builder.h"
#include "ir/quantization.h"
#include "passes/rearrange.h"
#include "passes/section.h"
#include "plan/backend.h"
#include "plan/coordinates.h"
#include "plan/join_second_outputs.h"
#include "plan/kernel_group.h"

namespace camshaft {
namespace {

constexpr int kMaxEpilogueNodes = 48;
/// Operands of the elemental nodes in one kernel. It bounds compile time and the number of kernel parameters.
constexpr int kMaxKernelWeight = 160;
constexpr int kMaxDepth = 96;
/// Each reshape on a path can multiply the size of its index arithmetic, so few may be fused in a row.
constexpr int kReshapeDepth = 12;
/// Cheap maps that are worth repeating in several kernels to save a trip through memory.
constexpr int kMaxRepeatedMaps = 3;
/// Storing gathered rows no longer than this would save few lookups of their indices.
constexpr int kLongestShortRow = 7;
/// A sample works out each tap's index and weight side by side, so these paths to its coordinate share one evaluation.
constexpr int kMostPathsInSample = 8;

constexpr int kCountless = 1 << 10;

/// How a node that is not stored gets evaluated.
struct Access {
  const Node* root = nullptr;  ///< The anchor or stored node of the kernel that evaluates it.
  Use path{};                  ///< The last use that changed the index. Equal paths mean equal indices.
  bool is_shared = false;      ///< By several kernels, or at several indices.
  bool is_repeated = false;    ///< Each element, several times over.
  bool crosses_rows = false;   ///< Neighbours in the kernel's loop are not neighbours along its last axis.
  bool is_gathered = false;    ///< In long rows, several times over.
  double evaluations = 1;      ///< Of each element, on average, along the path that takes most.
  int depth = 0;
  int indices = 1;  ///< At most this many in the one kernel, or kCountless if there are several kernels.

  void merge(const Access& other) {
    if (root == nullptr) {
      *this = other;
      return;
    }
    const bool is_same_path = path.user == other.path.user && path.operand == other.path.operand;
    is_shared |= other.is_shared || root != other.root || !is_same_path;
    indices = is_same_path ? std::max(indices, other.indices) : indices + other.indices;
    if (root != other.root || indices > kCountless) indices = kCountless;
    is_repeated |= other.is_repeated;
    crosses_rows |= other.crosses_rows;
    is_gathered |= other.is_gathered;
    evaluations = std::max(evaluations, other.evaluations);
    depth = std::max(depth, other.depth);
  }
};

struct Facts {
  int position = -1;  ///< In the order of running. -1 for dead nodes.
  bool runs_apart = false;
  bool is_stored = false;
  const Node* epilogue_of = nullptr;  ///< The anchor whose epilogue it is in.
  const Node* summary_of = nullptr;
  Access access;
  int weight = 0;         ///< Of the kernel that it is the root of.
  int cheap_maps = 0;     ///< To compute it from memory, or above kMaxRepeatedMaps if that is not cheap.
  size_t bytes_read = 0;  ///< For one element, if that is cheap.
  int pack_loads = 0;     ///< For one element, or kCountless if they cannot be vectors or much else is needed.
  bool holds_gathered_rows = false;
  // For anchors.
  Value output;
  Values pairs;
  const Node* summary = nullptr;
  Values bases;  ///< For each operand, the stored value that it is a view of, or null if the kernel computes it.
};

bool is_source(Op op) { return op == Op::kIota || op == Op::kDimValue; }

/// Quantized activations are what goes through memory, rather than the floats that they are decoded into.
bool is_rounded_to_bytes(Value value) {
  return value.is_map(ScalarFunction::kSaturate) ||
         (value.is_map(ScalarFunction::kCast) && is_byte(value.dtype()) && size_of(value.operand(0).dtype()) > 1);
}

bool feeds_only_maps(Value value) {
  return std::ranges::all_of(value.uses(), [](const Use& use) {
    return use.user->op() == Op::kMap || (use.user->op() == Op::kReshape && feeds_only_maps(use.user->result()));
  });
}

/// How much of an epilogue to keep, if its last few maps decode bytes that later maps could read for themselves.
size_t without_decoding(std::span<const Node* const> epilogue) {
  if (epilogue.empty() || !is_float(epilogue.back()->result().dtype()) || !feeds_only_maps(epilogue.back()->result())) {
    return epilogue.size();
  }
  int maps = 0;
  for (size_t kept = epilogue.size(); kept > 0 && maps <= kMaxRepeatedMaps; --kept) {
    const Value value = epilogue[kept - 1]->result();
    if (kept < epilogue.size() && !value.has_one_use()) break;
    if (is_rounded_to_bytes(value)) return kept;
    if (value.op() == Op::kMap && !value.is_map(ScalarFunction::kIdentity)) ++maps;
    // An earlier node of the epilogue must not be needed again.
    const auto is_broadcast = [](Value operand) { return operand.op() == Op::kBroadcast; };
    if (!std::ranges::all_of(std::span(value.node().operands()).subspan(1), is_broadcast)) break;
  }
  return epilogue.size();
}

/// The slices that take a matrix's even and odd columns, if nothing else reads it.
Values column_pairs_of(Value matrix) {
  if (matrix.rank() != 2 || matrix.uses().size() != 2) return {};
  Values pairs(2);
  for (const Use& use : matrix.uses()) {
    if (use.user->op() != Op::kSlice) return {};
    const Section section = Section::of(use.user->result());
    const int64_t first = section.starts[1].constant().value_or(2);
    if (!section.keeps_axis(0, matrix.dim(0)) || section.steps[1] != 2 || section.sizes[1] * 2 != matrix.dim(1) ||
        first > 1 || pairs[first])
      return {};
    pairs[first] = use.user->result();
  }
  return pairs;
}

/// Whether `user` reads each element of an operand several times.
bool rereads(const Use& use) {
  const Node& user = *use.user;
  switch (user.op()) {
    case Op::kBroadcast:
    case Op::kPool:
    case Op::kConv:
    case Op::kMatmul:
    case Op::kAttention:
    case Op::kCappedAttention: return true;
    case Op::kConcat: return user.operand_count() > 2;
    case Op::kGather: return typical_count(user.result()) >= 2 * typical_count(user.operand(use.operand));
    default: return false;
  }
}

/// How often an elemental node reads each element of an operand, on average.
double reads_per_element(const Use& use) {
  const Op op = use.user->op();
  if (op != Op::kBroadcast && op != Op::kGather && op != Op::kSlice) return 1;
  return typical_count(use.user->result()) / std::max(typical_count(use.user->operand(use.operand)), 1.0);
}

/// A mask whose spans are known is not worth storing for the attentions that share it.
bool is_seldom_read(const Use& use) {
  return is_attention(use.user->op()) && use.operand == 3 && use.user->operand_count() > 4;
}

bool is_long_concat(const Node& node) {
  constexpr int kMostPartsOfShortOne = 8;
  return node.op() == Op::kConcat && node.operand_count() > kMostPartsOfShortOne;
}

bool moves_last_axis(const Node& node) {
  return node.op() == Op::kTranspose && permutation_of(node.result()).back() != node.result().rank() - 1;
}

/// Whatever evaluates such a reshape must step through the short rows, unless it is stored.
bool joins_short_rows(const Node& node) {
  if (node.op() != Op::kReshape || node.operand(0).rank() == 0 || node.result().rank() == 0) return false;
  const Dim& length = node.operand(0).dim(-1);
  return provably_le(2, length) && provably_le(length, kLongestShortRow) && !provably_le(node.result().dim(-1), length);
}

bool gathers_rows(const Node& node) {
  return node.op() == Op::kGather && axis_of(node) + node.operand_count() <= node.operand(0).rank();
}

class Grouper {
 public:
  Grouper(const Graph& graph, const FusionRules& rules, const std::function<bool(const Node&)>& runs_apart)
      : rules_(rules), order_(graph.ordered_nodes()), facts_(graph.id_limit()) {
    for (int position = 0; position < std::ssize(order_); ++position) {
      const Node& node = *order_[position];
      facts(node).position = position;
      facts(node).runs_apart = !is_given(node) && runs_apart(node);
    }
    for (const Value result : graph.results()) facts(result.node()).is_stored = true;
  }

  std::vector<KernelGroup> run() {
    // Backwards, so that of two products that meet in a sum, the later one takes it.
    for (auto node = order_.rbegin(); node != order_.rend(); ++node) {
      if (is_anchor(**node)) claim_epilogue(**node);
    }
    for (const Node* node : order_) {
      if (is_anchor(*node)) claim_summary(*node);
      estimate_cost(*node);
    }
    for (auto node = order_.rbegin(); node != order_.rend(); ++node) place(**node);

    std::vector<KernelGroup> groups;
    for (const Node* node : order_) {
      const Facts& known = facts(*node);
      if (is_given(*node) || known.summary_of != nullptr) continue;
      if (known.runs_apart) {
        groups.push_back({.anchor = node, .nodes = {node}, .inputs = node->operands(), .outputs = node->results()});
      } else if (const Node* anchor = is_anchor(*node) ? node : known.epilogue_of) {
        if (&facts(*anchor).output.node() == node) groups.push_back(collect(anchor, facts(*anchor).output));
      } else if (known.is_stored) {
        groups.push_back(collect(nullptr, node->result()));
        recognize_view(groups.back());
      }
    }
    return groups;
  }

 private:
  static bool is_given(const Node& node) { return node.op() == Op::kParameter || node.op() == Op::kConstant; }
  Facts& facts(const Node& node) { return facts_[node.id()]; }
  bool is_anchor(const Node& node) { return !is_given(node) && !is_elemental(node) && !facts(node).runs_apart; }
  bool is_fusable(const Node& node) { return is_elemental(node) && (!facts(node).runs_apart || is_source(node.op())); }
  bool is_live(const Use& use) { return use.user->op() == Op::kReturn || facts(*use.user).position >= 0; }

  /// Follows maps and reshapes from the anchor for as long as they lead to one value that all later work goes through.
  void claim_epilogue(const Node& anchor) {
    Value& output = facts(anchor).output;
    output = anchor.result();
    if (anchor.result_count() != 1 || !rules_.takes_epilogue(anchor)) return;

    const Values pairs = rules_.takes_pairs(anchor) ? column_pairs_of(output) : Values();
    constexpr int kEnd = std::numeric_limits<int>::max();
    std::set<int> waiting;
    std::vector<const Node*> chain;
    size_t claimed = 0;
    for (const Node* node = &anchor; chain.size() < kMaxEpilogueNodes;) {
      for (const Use& use : node->result().uses()) {
        if (is_live(use)) waiting.insert(use.user->op() == Op::kReturn ? kEnd : facts(*use.user).position);
      }
      if (waiting.empty() || *waiting.begin() == kEnd) break;
      node = order_[*waiting.begin()];
      waiting.erase(waiting.begin());
      const bool is_pair = node->op() == Op::kSlice && std::ranges::count(pairs, node->result()) > 0;
      if ((node->op() != Op::kMap && node->op() != Op::kReshape && !is_pair) || !is_fusable(*node) ||
          facts(*node).epilogue_of != nullptr)
        break;
      chain.push_back(node);
      if (waiting.empty() && node->op() == Op::kMap) claimed = chain.size();
    }
    claimed = without_decoding(std::span(chain).first(claimed));
    for (size_t i = 0; i < claimed; ++i) facts(*chain[i]).epilogue_of = &anchor;
    if (claimed == 0) return;
    output = chain[claimed - 1]->result();
    facts(anchor).pairs = pairs;
  }

  void claim_summary(const Node& anchor) {
    if (facts(anchor).summary_of != nullptr || anchor.result_count() != 1 || !facts(anchor).pairs.empty()) return;
    Values views{facts(anchor).output};
    while (!views.empty()) {
      const Value view = views.back();
      views.pop_back();
      for (const Use& use : view.uses()) {
        const Node& user = *use.user;
        if (facts(user).position < 0 || facts(user).runs_apart || facts(user).epilogue_of != nullptr) continue;
        if (user.op() == Op::kReshape) views.push_back(user.result());
        if ((user.op() != Op::kReduce && user.op() != Op::kMoments) || !rules_.takes_summary(anchor, user)) continue;
        release_epilogue(user.result(), user);
        facts(user).summary_of = &anchor;
        facts(anchor).summary = &user;
        return;
      }
    }
  }

  void release_epilogue(Value value, const Node& anchor) {
    for (const Use& use : value.uses()) {
      if (facts(*use.user).epilogue_of != &anchor) continue;
      facts(*use.user).epilogue_of = nullptr;
      release_epilogue(use.user->result(), anchor);
    }
  }

  int count_pack_loads(const Node& node) {
    if (!is_fusable(node) || facts(node).epilogue_of != nullptr) return 1;
    if (node.op() == Op::kBroadcast) return 0;
    if (gathers_rows(node)) return facts(node.operand(0).node()).pack_loads;
    if (node.op() != Op::kReshape && (node.op() != Op::kMap || info_of(function_of(node)).expensive)) return kCountless;
    int loads = 0;
    for (const Value operand : node.operands()) loads += facts(operand.node()).pack_loads;
    return std::min(loads, kCountless);
  }

  bool holds_gathered_rows(const Node& node) {
    if (gathers_rows(node)) return !provably_le(node.result().dim(-1), kLongestShortRow);
    const bool keeps_rows = node.op() == Op::kMap || (node.op() == Op::kTranspose && !moves_last_axis(node));
    return keeps_rows &&
           std::ranges::any_of(node.operands(), [&](Value x) { return facts(x.node()).holds_gathered_rows; });
  }

  void estimate_cost(const Node& node) {
    Facts& known = facts(node);
    known.pack_loads = count_pack_loads(node);
    if (!is_fusable(node) || known.epilogue_of != nullptr) {
      known.bytes_read = node.result_count() == 0 ? 0 : size_of(node.result().dtype());
      return;
    }
    known.holds_gathered_rows = holds_gathered_rows(node);
    const bool is_cheap_map = node.op() == Op::kMap && !info_of(function_of(node)).expensive;
    known.cheap_maps = is_cheap_map ? 1 : is_reindexing(node.op()) || is_source(node.op()) ? 0 : kMaxRepeatedMaps + 1;
    for (const Value operand : node.operands()) {
      if (is_rounded_to_bytes(operand)) {
        ++known.bytes_read;
        continue;
      }
      known.cheap_maps = std::min(known.cheap_maps + facts(operand.node()).cheap_maps, kMaxRepeatedMaps + 1);
      if (node.op() != Op::kBroadcast)
        known.bytes_read = std::min<size_t>(known.bytes_read + facts(operand.node()).bytes_read, 1024);
    }
  }

  /// The deepest value that the anchor can read in place of its operand.
  Value choose_base(const Node& anchor, int operand) {
    Values chain{anchor.operand(operand)};
    while (is_reindexing(chain.back().op()) && is_fusable(chain.back().node()) &&
           facts(chain.back().node()).epilogue_of == nullptr && chain.size() < kMaxDepth) {
      chain.push_back(chain.back().operand(0));
    }
    for (; chain.size() > 1; chain.pop_back()) {
      const auto view = strided_view(chain.front(), [&](Value value) { return value == chain.back(); });
      if (view && rules_.reads_strided(anchor, operand, *view)) break;
    }
    return chain.back();
  }

  /// Decides on a node once all its users have been placed, and tells its operands how it reads them.
  void place(const Node& node) {
    Facts& known = facts(node);
    if (is_given(node) || known.summary_of != nullptr) return;
    if (known.runs_apart) {
      for (const Value operand : node.operands()) facts(operand.node()).is_stored = true;
      return;
    }
    if (is_anchor(node)) return place_anchor(node);

    if (known.epilogue_of != nullptr) {
      known.access = {.root = known.epilogue_of};
    } else if (known.is_stored || (known.access.root != nullptr && is_worth_storing(node))) {
      known.is_stored = true;
      known.access = {.root = &node};
      if (node.op() == Op::kReshape) facts(node.operand(0).node()).is_stored = true;  // So that this is a view.
    }
    if (known.access.root == nullptr) return;  // Only anchors read it, as a view.

    facts(*known.access.root).weight += node.operand_count();
    for (int operand = 0; operand < node.operand_count(); ++operand) {
      Access access = known.access;
      const Use use{const_cast<Node*>(&node), operand};
      if (node.op() != Op::kMap && node.op() != Op::kReshape) access.path = use;
      access.is_repeated |= rereads(use);
      access.evaluations *= reads_per_element(use);
      access.crosses_rows |= moves_last_axis(node);
      access.is_gathered |= operand == 0 && gathers_rows(node) && holds_gathered_rows(node) && rereads(use);
      access.depth += node.op() == Op::kReshape ? kReshapeDepth : 1;
      facts(node.operand(operand).node()).access.merge(access);
    }
  }

  void place_anchor(const Node& anchor) {
    for (int operand = 0; operand < anchor.operand_count(); ++operand) {
      const Use use{const_cast<Node*>(&anchor), operand};
      const Value base = rules_.computes_operand(anchor, operand) ? Value() : choose_base(anchor, operand);
      facts(anchor).bases.push_back(base);
      if (base) {
        facts(base.node()).is_stored = true;
      } else if (!is_seldom_read(use)) {
        facts(anchor.operand(operand).node()).access.merge({.root = &anchor, .path = use, .is_repeated = rereads(use)});
      }
    }
  }

  bool is_worth_storing(const Node& node) {
    const Facts& known = facts(node);
    const Access& access = known.access;
    if (is_source(node.op()) || node.op() == Op::kBroadcast) return false;
    if (access.depth >= kMaxDepth) return true;
    // Each element would test every part of every piece. Stored, the pieces are joined in place.
    if (is_long_concat(node) && node.result().has_one_use() && is_long_concat(*node.result().uses().front().user))
      return true;
    if (access.is_gathered && !access.crosses_rows && moves_last_axis(node)) return true;
    if (access.evaluations > rules_.most_evaluations() && joins_short_rows(node)) return true;
    if (is_reindexing(node.op())) return false;
    if (access.crosses_rows && known.holds_gathered_rows && rules_.stores_gathered_rows()) return true;
    if (facts(*access.root).weight + node.operand_count() > kMaxKernelWeight) return true;
    if (access.evaluations > rules_.most_evaluations() && known.cheap_maps > kMaxRepeatedMaps) return true;
    const bool is_cheap_to_repeat =
        access.root->op() == Op::kSample
            ? access.indices <= kMostPathsInSample
            : is_elemental(*access.root) &&
                  access.indices * std::max(known.pack_loads, 1) <= rules_.most_repeated_loads();
    if (access.is_shared && !is_cheap_to_repeat)
      return known.cheap_maps > kMaxRepeatedMaps || known.bytes_read > size_of(node.result().dtype());
    return access.is_repeated && node.op() == Op::kMap && info_of(function_of(node)).expensive;
  }

  KernelGroup collect(const Node* anchor, Value output) {
    KernelGroup group{.anchor = anchor, .outputs = output.node().results()};
    std::set<int> members;
    const auto add_input = [&](Value value) {
      if (std::find(group.inputs.begin(), group.inputs.end(), value) == group.inputs.end())
        group.inputs.push_back(value);
    };
    const auto add_views = [&](Value value, Value base) {
      for (; value != base; value = value.operand(0)) members.insert(facts(value.node()).position);
    };

    Values waiting{output};
    if (anchor != nullptr) {
      members.insert(facts(*anchor).position);
      group.pairs = facts(*anchor).pairs;
      for (int operand = 0; operand < anchor->operand_count(); ++operand) {
        if (const Value base = facts(*anchor).bases[operand]) {
          add_input(base);
        } else {
          waiting.push_back(anchor->operand(operand));
        }
      }
    }
    while (!waiting.empty()) {
      const Value value = waiting.back();
      waiting.pop_back();
      const Node& node = value.node();
      const Facts& known = facts(node);
      if (&node == anchor || (node.op() == Op::kConstant && value.element_count() == 1)) continue;
      const bool is_inside = value == output || (anchor != nullptr && known.epilogue_of == anchor) ||
                             is_source(node.op()) ||
                             (is_fusable(node) && !known.is_stored && known.epilogue_of == nullptr);
      if (!is_inside) {
        add_input(value);
      } else if (members.insert(known.position).second) {
        waiting.insert(waiting.end(), node.operands().rbegin(), node.operands().rend());
      }
    }
    for (int operand = 0; anchor != nullptr && operand < anchor->operand_count(); ++operand) {
      if (const Value base = facts(*anchor).bases[operand]) add_views(anchor->operand(operand), base);
    }
    if (anchor != nullptr && (group.summary = facts(*anchor).summary) != nullptr) {
      members.insert(facts(*group.summary).position);
      add_views(group.summary->operand(0), output);
      for (const Value result : group.summary->results()) group.outputs.push_back(result);
    }
    for (const int position : members) group.nodes.push_back(order_[position]);
    return group;
  }

  static void recognize_view(KernelGroup& group) {
    if (group.inputs.size() != 1 || group.inputs.front().op() == Op::kConstant) return;
    const Value output = group.outputs.front();
    if (std::all_of(group.nodes.begin(), group.nodes.end(),
                    [](const Node* node) { return node->op() == Op::kReshape; })) {
      group.view_offset = 0;
      return;
    }
    const auto view = strided_view(output, group);
    if (!view || !provably_multiple_of(view->offset * static_cast<int64_t>(size_of(output.dtype())), kKernelAlignment))
      return;
    Dim dense_stride = 1;
    for (int axis = output.rank() - 1; axis >= 0; --axis) {
      if (output.dim(axis) != 1 && view->strides[axis] != dense_stride) return;
      dense_stride *= output.dim(axis);
    }
    group.view_offset = view->offset;
  }

  const FusionRules& rules_;
  std::vector<Node*> order_;
  std::vector<Facts> facts_;
};

}  // namespace

std::vector<KernelGroup> group_kernels(const Graph& graph, const FusionRules& rules,
                                       const std::function<bool(const Node&)>& runs_apart) {
  std::vector<KernelGroup> groups = Grouper(graph, rules, runs_apart).run();
  join_second_outputs(groups, rules);
  return groups;
}

}  // namespace camshaft
