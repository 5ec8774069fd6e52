#include "plan/join_in_place.h"

#include <algorithm>
#include <span>
#include <unordered_set>

#include "ir/builder.h"
#include "plan/backend.h"

namespace camshaft {
namespace {

/// A GPU copies about this much in the time that one more kernel adds.
constexpr double kBytesWorthAKernel = 1 << 20;
/// Each concat of a growing chain moves all the parts before it. This bounds that work.
constexpr size_t kMostMovedParts = 256;

/// Where a value lies in another, in elements.
struct Inset {
  Dim offset;
  Spacing spacing;

  Inset of_part(const Inset& part) const {
    return {offset + spacing.distance_to(part.offset), spacing.of_part(part.offset, part.spacing)};
  }
};

/// A value that one of the segment's kernels or joins makes.
struct Made {
  KernelGroup* maker = nullptr;
  bool is_movable = true;
  std::vector<const KernelGroup*> readers;  ///< Of it, or of a reshape of it.
  Value whole;                              ///< The outermost join that it is in, if any.
  Inset inset;                              ///< In that.
  // For joins.
  Values operands;
  Values contents;  ///< Every value inside it, at any depth.
};

/// One or more neighbouring operands of a concat.
struct Part {
  Use use;      ///< The first of them.
  Value value;  ///< What goes into its place.
  Inset inset;
  bool is_copied = false;

  Value operand() const { return use.user->operand(use.operand); }
};

bool reads(const KernelGroup& group, Value value) { return std::ranges::count(group.inputs, value) > 0; }

/// Whether the node only gathers some of the operands of a longer concat.
bool is_piece_of_concat(const Node& concat) {
  const Value joined = concat.result();
  if (!joined.has_one_use()) return false;
  const Node& user = *joined.uses().front().user;
  return user.op() == Op::kConcat && axis_of(user) == axis_of(concat);
}

void collect_operands(Node& concat, const KernelGroup& group, std::vector<Use>& uses) {
  for (int position = 0; position < concat.operand_count(); ++position) {
    const Value operand = concat.operand(position);
    if (operand.op() == Op::kConcat && is_piece_of_concat(operand.node()) && !reads(group, operand)) {
      collect_operands(operand.node(), group, uses);
    } else {
      uses.push_back({&concat, position});
    }
  }
}

/// Where the slab of `joined` from `start` along its axis, `extent` thick, lies.
Inset inset_of_slab(Value joined, const Dim& start, const Dim& extent) {
  const std::span<const Dim> dims = joined.dims();
  const int axis = axis_of(joined.node());
  const Dim inner = product(dims.subspan(axis + 1));
  const bool is_one_run = product(dims.first(axis)) == 1;
  return {start * inner, is_one_run ? Spacing() : Spacing::of_runs(extent * inner, dims[axis] * inner)};
}

/// Drops the nodes and inputs that the outputs no longer need.
void prune(KernelGroup& group) {
  const ValueSet inputs(group.inputs.begin(), group.inputs.end());
  ValueSet needed;
  std::unordered_set<const Node*> computed;
  for (Values waiting = group.outputs; !waiting.empty();) {
    const Value value = waiting.back();
    waiting.pop_back();
    if (!needed.insert(value).second || inputs.contains(value)) continue;
    computed.insert(&value.node());
    waiting.insert(waiting.end(), value.node().operands().begin(), value.node().operands().end());
  }
  std::erase_if(group.nodes, [&](const Node* node) { return !computed.contains(node); });
  std::erase_if(group.inputs, [&](Value input) { return !needed.contains(input); });
}

/// The loop that stores one operand of the concat that `group` computes.
KernelGroup loop_for(const KernelGroup& group, Value operand) {
  KernelGroup loop{.nodes = group.nodes, .inputs = group.inputs, .outputs = {operand}};
  prune(loop);
  return loop;
}

/// Gives the loop's result a node of its own, since the operand may be in memory elsewhere too.
void name_copy(KernelGroup& loop, const Use& use) {
  const Value operand = loop.outputs.front();
  const Graph::OriginScope scope(operand.graph(), use.user->origins());
  // Reports leave reshapes out, so only a loop that does nothing else is called a concat.
  const bool only_copies = std::ranges::all_of(loop.nodes, [](const Node* node) { return node->op() == Op::kReshape; });
  const Node& copy = only_copies ? operand.graph().add(Op::kConcat, {operand}, use.user->attributes(), {operand.type()})
                                 : operand.graph().add(Op::kReshape, {operand}, {}, {operand.type()});
  use.user->set_operand(use.operand, copy.result());
  loop.nodes.push_back(&copy);
  loop.outputs = {copy.result()};
}

class Joiner {
 public:
  Joiner(const ValueSet& crossing, const FusionRules& rules, std::deque<KernelGroup>& storage)
      : crossing_(crossing), rules_(rules), storage_(storage) {}

  Groups run(const Groups& originals) {
    std::vector<KernelGroup*> groups;
    for (const KernelGroup* original : originals) survey(*groups.emplace_back(&storage_.emplace_back(*original)));
    for (KernelGroup* group : groups) {
      for (const Node* node : std::vector(group->nodes)) {
        if (node->op() == Op::kConcat && tried_.insert(node).second) try_join(node->result(), *group);
      }
      order_.push_back(group);
    }
    for (KernelGroup* group : order_) assign_places(*group);
    return {order_.begin(), order_.end()};
  }

 private:
  /// The value that `value` is, or is a reshape of, in memory.
  Value source_of(Value value) const {
    const auto found = sources_.find(value);
    return found == sources_.end() ? value : found->second;
  }

  Made* made(Value value) {
    const auto found = made_.find(source_of(value));
    return found == made_.end() ? nullptr : &found->second;
  }

  void survey(KernelGroup& group) {
    const Value output = group.outputs.front();
    if (!group.view_offset) {
      made_[output] = {.maker = &group, .is_movable = !crossing_.contains(output)};
      for (const Value input : group.inputs) {
        if (Made* read = made(input)) read->readers.push_back(&group);
      }
      for (const Node* node : group.nodes) {
        if (node->op() == Op::kConcat) evaluators_[node].push_back(&group);
      }
      return;
    }
    const Value viewed = group.inputs.front();
    const bool is_reshape = output.element_count() == viewed.element_count();
    if (is_reshape) sources_[output] = source_of(viewed);
    if (Made* whole = made(viewed); whole != nullptr && (!is_reshape || crossing_.contains(output)))
      whole->is_movable = false;
  }

  // What the back end can take.

  bool can_write(const KernelGroup& maker, const Inset& inset) const {
    const auto element_bytes = static_cast<int64_t>(size_of(maker.outputs.front().dtype()));
    return provably_multiple_of(inset.offset * element_bytes, kKernelAlignment) &&
           (inset.spacing.is_dense() || maker.view_offset || rules_.writes_spaced(maker, inset.spacing));
  }

  /// An operand that the anchor reads through strides must stay one. Any other must be one that it computes.
  bool can_read(const KernelGroup& reader, Value value, const Spacing& spacing) const {
    const Node* anchor = reader.anchor;
    for (int operand = 0; anchor != nullptr && operand < anchor->operand_count(); ++operand) {
      const std::optional<StridedView> dense = strided_view(anchor->operand(operand), reader);
      if (!dense || source_of(dense->base) != value) continue;
      if (!rules_.reads_strided(*anchor, operand, *dense) && rules_.computes_operand(*anchor, operand)) continue;
      const std::optional<StridedView> spaced = strided_view(anchor->operand(operand), dense->base, spacing);
      if (!spaced || !rules_.reads_strided(*anchor, operand, *spaced)) return false;
    }
    return true;
  }

  bool can_lie_at(Value value, const Inset& inset) const {
    const Made& known = made_.at(value);
    const auto takes_it = [&](const KernelGroup* reader) { return can_read(*reader, value, inset.spacing); };
    return can_write(*known.maker, inset) && (inset.spacing.is_dense() || std::ranges::all_of(known.readers, takes_it));
  }

  bool can_move(Value value, const Inset& inset) const {
    const auto found = made_.find(value);
    if (found == made_.end()) return false;
    const Made& known = found->second;
    const auto can_follow = [&](Value inner) { return can_lie_at(inner, inset.of_part(made_.at(inner).inset)); };
    return known.is_movable && !known.whole && known.contents.size() <= kMostMovedParts && can_lie_at(value, inset) &&
           std::ranges::all_of(known.contents, can_follow);
  }

  // Choosing.

  /// An earlier join of the first few of `operands`, as each layer of a densely connected network has.
  Value join_at_start_of(std::span<const Value> operands, int axis) const {
    const auto found = latest_join_from_.find(operands.front());
    if (found == latest_join_from_.end() || axis_of(found->second.node()) != axis) return {};
    const Values& joined = made_.at(found->second).operands;
    const bool matches = joined.size() <= operands.size() && std::ranges::equal(joined, operands.first(joined.size()));
    return matches ? found->second : Value();
  }

  /// What `group` reads for the operand, if it does no more than reshape it.
  Value stored_form(Value operand, const KernelGroup& group) const {
    while (!reads(group, operand)) {
      if (operand.op() != Op::kReshape) return {};
      operand = operand.operand(0);
    }
    return source_of(operand);
  }

  std::vector<Part> split_into_parts(Value joined, const KernelGroup& group, const std::vector<Use>& uses,
                                     const Values& operands) const {
    const int axis = axis_of(joined.node());
    std::vector<Part> parts;
    ValueSet taken;
    Dim start = 0;
    for (size_t next = 0; next < uses.size();) {
      const auto moves = [&](Value value, const Dim& extent) {
        const Inset inset = inset_of_slab(joined, start, extent);
        const bool is_free = value && can_move(value, inset) && taken.insert(value).second;
        if (is_free) parts.push_back({uses[next], value, inset});
        return is_free;
      };
      const Value earlier = join_at_start_of(std::span(operands).subspan(next), axis);
      if (earlier && moves(earlier, earlier.dim(axis))) {
        start += earlier.dim(axis);
        next += made_.at(earlier).operands.size();
        continue;
      }
      const Dim& extent = operands[next].dim(axis);
      if (!moves(stored_form(operands[next], group), extent))
        parts.push_back({.use = uses[next], .inset = inset_of_slab(joined, start, extent), .is_copied = true});
      start += extent;
      ++next;
    }
    return parts;
  }

  /// `kernels_saved` is 1 if the concat has a kernel of its own, and 0 if its readers evaluate it.
  static bool is_worthwhile(const std::vector<Part>& parts, int kernels_saved) {
    double bytes_saved = 0;
    int64_t copies = 0;
    for (const Part& part : parts) {
      copies += part.is_copied ? 1 : 0;
      if (!part.is_copied) bytes_saved += typical_count(part.value) * static_cast<double>(size_of(part.value.dtype()));
    }
    if (copies == std::ssize(parts) || (copies > 0 && kernels_saved == 0)) return false;
    return bytes_saved >= static_cast<double>(copies - kernels_saved) * kBytesWorthAKernel;
  }

  // Joining.

  void try_join(Value joined, KernelGroup& group) {
    const bool is_stored = group.outputs.front() == joined;
    if (!is_stored && is_piece_of_concat(joined.node())) return;
    std::vector<Use> uses;
    collect_operands(joined.node(), group, uses);
    Values operands;
    for (const Use& use : uses) operands.push_back(use.user->operand(use.operand));
    std::vector<Part> parts = split_into_parts(joined, group, uses, operands);
    const auto fits = [&](const Part& part) {
      return !part.is_copied || can_write(loop_for(group, part.operand()), part.inset);
    };
    if (!is_worthwhile(parts, is_stored ? 1 : 0) || !std::ranges::all_of(parts, fits)) return;

    KernelGroup join{.nodes = {&joined.node()}, .outputs = {joined}, .view_offset = 0};
    for (Part& part : parts) {
      if (part.is_copied) part.value = add_copy(group, part);
      move_into(joined, part);
      join.inputs.push_back(part.value);
    }
    latest_join_from_[operands.front()] = joined;
    made_[joined].operands = std::move(operands);
    if (is_stored) {
      group = std::move(join);
    } else {
      made_[joined].maker = order_.emplace_back(&storage_.emplace_back(std::move(join)));
      read_from_memory(joined);
    }
  }

  Value add_copy(const KernelGroup& group, const Part& part) {
    KernelGroup& loop = *order_.emplace_back(&storage_.emplace_back(loop_for(group, part.operand())));
    name_copy(loop, part.use);
    made_[loop.outputs.front()].maker = &loop;
    return loop.outputs.front();
  }

  void move_into(Value joined, const Part& part) {
    Values moved = made_.at(part.value).contents;
    moved.push_back(part.value);
    for (const Value value : moved) {
      Made& known = made_.at(value);
      known.whole = joined;
      known.inset = part.inset.of_part(known.inset);
    }
    Values& contents = made_[joined].contents;
    contents.insert(contents.end(), moved.begin(), moved.end());
  }

  void read_from_memory(Value joined) {
    for (KernelGroup* reader : evaluators_.at(&joined.node())) {
      reader->inputs.push_back(joined);
      prune(*reader);
      made_.at(joined).readers.push_back(reader);
    }
  }

  void assign_places(KernelGroup& group) {
    if (group.view_offset) return;
    for (const Value input : group.inputs) {
      const Made* read = made(input);
      group.input_spacings.push_back(read != nullptr ? read->inset.spacing : Spacing());
    }
    const Made& known = made_.at(group.outputs.front());
    group.output_spacing = known.inset.spacing;
    if (known.whole) group.home = {known.whole, known.inset.offset};
  }

  const ValueSet& crossing_;
  const FusionRules& rules_;
  std::deque<KernelGroup>& storage_;
  std::vector<KernelGroup*> order_;
  ValueMap<Made> made_;
  ValueMap<Value> sources_;
  ValueMap<Value> latest_join_from_;  ///< By its first operand.
  std::unordered_map<const Node*, std::vector<KernelGroup*>> evaluators_;
  std::unordered_set<const Node*> tried_;
};

}  // namespace

Groups join_in_place(const Groups& groups, const ValueSet& crossing, const FusionRules& rules,
                     std::deque<KernelGroup>& storage) {
  const auto has_concat = [](const KernelGroup* group) {
    return std::ranges::count(group->nodes, Op::kConcat, &Node::op);
  };
  return std::ranges::any_of(groups, has_concat) ? Joiner(crossing, rules, storage).run(groups) : groups;
}

}  // namespace camshaft
