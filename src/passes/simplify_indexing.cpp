#include <algorithm>

#include "ir/builder.h"
#include "passes/passes.h"
#include "passes/queries.h"
#include "passes/rearrange.h"
#include "passes/section.h"

namespace camshaft {
namespace {

/// Rules that scan a concat's parts leave longer ones alone, which keeps the time linear.
constexpr int kMaxConcatParts = 128;

bool is_slice_of(Value root, Op op) { return root.op() == Op::kSlice && root.operand(0).op() == op; }

/// Longer steps could overflow the arithmetic on positions.
bool has_short_steps(const Section& section) {
  return std::ranges::all_of(section.steps, [](int64_t step) { return step > -(1 << 20) && step < 1 << 20; });
}

/// The lowest position that a section takes on an axis, and the one after the highest.
std::pair<Dim, Dim> span_of(const Section& section, int axis) {
  const Dim& first = section.starts[axis];
  const Dim last = first + (section.sizes[axis] - 1) * section.steps[axis];
  return section.steps[axis] > 0 ? std::pair(first, last + 1) : std::pair(last, first + 1);
}

Outcome drop_idle_indexing(Rewriter& rewriter, Value root) {
  const Op op = root.op();
  const bool may_idle = op == Op::kBroadcast || op == Op::kPad || op == Op::kConcat || op == Op::kSlice;
  if (!may_idle || root.operand(0).dims() != root.dims()) return Outcome::no_match();
  for (int axis = 0; op == Op::kSlice && axis < root.rank(); ++axis) {
    if (!Section::of(root).keeps_axis(axis, root.dim(axis))) return Outcome::no_match();
  }
  return rewriter.replace(root, root.operand(0));
}

Outcome join_broadcasts(Rewriter& rewriter, Value root) {
  if (root.op() != Op::kBroadcast || root.operand(0).op() != Op::kBroadcast) return Outcome::no_match();
  return rewriter.replace(root, expanded(root.operand(0), root.dims()));
}

/// f(broadcast(x), broadcast(y))  ->  broadcast(f(x, y))
Outcome map_before_broadcasting(Rewriter& rewriter, Value root) {
  if (root.op() != Op::kMap) return Outcome::no_match();
  Dims dims(root.rank(), 1);
  for (const Value operand : root.node().operands()) {
    if (operand.op() != Op::kBroadcast) return Outcome::no_match();
    for (int axis = 0; axis < root.rank(); ++axis) {
      const Dim& extent = operand.operand(0).dim(axis);
      if (extent != Dim(1)) dims[axis] = dims[axis] == Dim(1) || dims[axis] == extent ? extent : root.dim(axis);
    }
  }
  if (dims == root.dims()) return Outcome::no_match();
  Values operands;
  for (const Value operand : root.node().operands()) operands.push_back(expanded(operand.operand(0), dims));
  return rewriter.replace(root, expanded(rebuild(root.node(), operands, dims), root.dims()));
}

Outcome join_slices(Rewriter& rewriter, Value root) {
  if (!is_slice_of(root, Op::kSlice)) return Outcome::no_match();
  const Section inner = Section::of(root.operand(0));
  Section joined = Section::of(root);
  if (!has_short_steps(inner) || !has_short_steps(joined)) return Outcome::no_match();
  for (int axis = 0; axis < root.rank(); ++axis) {
    joined.starts[axis] = inner.starts[axis] + joined.starts[axis] * inner.steps[axis];
    joined.steps[axis] *= inner.steps[axis];
  }
  return rewriter.replace(root, slice(root.operand(0).operand(0), joined));
}

Outcome slice_before_broadcasting(Rewriter& rewriter, Value root) {
  if (!is_slice_of(root, Op::kBroadcast)) return Outcome::no_match();
  const Value broadcast = root.operand(0);
  const Value x = broadcast.operand(0);
  const Section wanted = Section::of(root);
  Section section = Section::whole(x.dims());
  for (int axis = 0; axis < root.rank(); ++axis) {
    if (x.dim(axis) == Dim(1) || wanted.keeps_axis(axis, broadcast.dim(axis))) continue;
    if (x.dim(axis) != broadcast.dim(axis)) return Outcome::declined("the axis may or may not repeat");
    section.copy_axis(axis, wanted, axis);
  }
  return rewriter.replace(root, expanded(slice(x, section), root.dims()));
}

/// Drops the parts of a concat that a slice does not reach.
Outcome slice_concat_parts(Rewriter& rewriter, Value root) {
  if (!is_slice_of(root, Op::kConcat)) return Outcome::no_match();
  const Value whole = root.operand(0);
  Section section = Section::of(root);
  if (whole.node().operand_count() > kMaxConcatParts || !has_short_steps(section)) return Outcome::no_match();

  const int axis = axis_of(whole.node());
  const auto [low, high] = span_of(section, axis);
  std::span<const Value> parts = whole.node().operands();
  Dim begin = 0;
  Dim end = whole.dim(axis);
  for (; parts.size() > 1 && provably_le(begin + parts.front().dim(axis), low); parts = parts.subspan(1)) {
    begin += parts.front().dim(axis);
  }
  for (; parts.size() > 1 && provably_le(high, end - parts.back().dim(axis)); parts = parts.first(parts.size() - 1)) {
    end = end - parts.back().dim(axis);
  }
  if (parts.size() == whole.node().operands().size() || (parts.size() > 1 && !whole.has_one_use())) {
    return Outcome::no_match();
  }
  section.starts[axis] = section.starts[axis] - begin;
  return rewriter.replace(root, slice(concat({parts.begin(), parts.end()}, axis), section));
}

/// A slice that takes none of the padding needs no pad.
Outcome slice_within_pad(Rewriter& rewriter, Value root) {
  if (!is_slice_of(root, Op::kPad)) return Outcome::no_match();
  const Value x = root.operand(0).operand(0);
  const Dims& before = root.operand(0).node().attributes().dims("before");
  Section section = Section::of(root);
  if (!has_short_steps(section)) return Outcome::no_match();
  for (int axis = 0; axis < root.rank(); ++axis) {
    if (x.dim(axis) == root.operand(0).dim(axis)) continue;
    section.starts[axis] = section.starts[axis] - before[axis];
    const auto [low, high] = span_of(section, axis);
    if (!provably_le(0, low) || !provably_le(high, x.dim(axis))) return Outcome::no_match();
  }
  return rewriter.replace(root, slice(x, section));
}

/// Takes the parts of inner concats along the same axis, and drops empty parts.
Outcome flatten_concat(Rewriter& rewriter, Value root) {
  if (root.op() != Op::kConcat || root.node().operand_count() > kMaxConcatParts) return Outcome::no_match();
  const int axis = axis_of(root.node());
  Values parts;
  for (const Value part : root.node().operands()) {
    if (part.op() == Op::kConcat && axis_of(part.node()) == axis && part.has_one_use() &&
        part.node().operand_count() + root.node().operand_count() <= kMaxConcatParts) {
      parts.insert(parts.end(), part.node().operands().begin(), part.node().operands().end());
    } else if (part.dim(axis) != Dim(0)) {
      parts.push_back(part);
    }
  }
  if (parts.empty() || parts == root.node().operands()) return Outcome::no_match();
  return rewriter.replace(root, rebuild(root.node(), parts, root.dims()));
}

/// What two slices take together, if the second goes on along `axis` from where the first ends.
std::optional<Section> joined_sections(Value first, Value second, int axis) {
  if (first.op() != Op::kSlice || second.op() != Op::kSlice || first.operand(0) != second.operand(0))
    return std::nullopt;
  Section section = Section::of(first);
  Section following = section;
  following.starts[axis] += section.sizes[axis];
  following.sizes[axis] = second.dim(axis);
  if (section.steps[axis] != 1 || following != Section::of(second)) return std::nullopt;
  section.sizes[axis] += second.dim(axis);
  return section;
}

/// concat(x[a:b], x[b:c], y)  ->  concat(x[a:c], y), as after a Split of which every part is kept.
Outcome join_neighbouring_slices(Rewriter& rewriter, Value root) {
  if (root.op() != Op::kConcat || root.node().operand_count() > kMaxConcatParts) return Outcome::no_match();
  Values parts = root.node().operands();
  for (auto part = parts.begin(); part + 1 < parts.end(); ++part) {
    const std::optional<Section> section = joined_sections(part[0], part[1], axis_of(root.node()));
    if (!section) continue;
    *part = slice(part->operand(0), *section);
    parts.erase(part + 1);
    return rewriter.replace(root, rebuild(root.node(), parts, root.dims()));
  }
  return Outcome::no_match();
}

bool is_gather_along_one_axis(Value root) { return root.op() == Op::kGather && root.node().operand_count() == 2; }

/// gather(x, broadcast(index))  ->  broadcast(gather(x, index))
Outcome gather_before_broadcasting(Rewriter& rewriter, Value root) {
  if (!is_gather_along_one_axis(root) || root.operand(1).op() != Op::kBroadcast) return Outcome::no_match();
  const Value index = root.operand(1).operand(0);
  // With nothing to gather no index is read, so none can be out of range.
  if (root.element_count() == Dim(0)) return Outcome::no_match();
  if (!provably_le(1, root.operand(0).dim(axis_of(root.node()))) && !provably_le(1, root.operand(1).element_count())) {
    return Outcome::declined("the axis and the indices may both be empty");
  }
  Dims dims = root.dims();
  std::ranges::copy(index.dims(), dims.begin() + axis_of(root.node()));
  return rewriter.replace(root, expanded(rebuild(root.node(), {root.operand(0), index}, dims), root.dims()));
}

/// The common difference of positions that are all counted from the same end.
std::optional<int64_t> step_of(const Ints& positions) {
  const auto is_unusable = [&](int64_t position) {
    return position < -kMaxExtent || position > kMaxExtent || (position < 0) != (positions[0] < 0);
  };
  if (positions.empty() || std::ranges::any_of(positions, is_unusable)) return std::nullopt;
  const int64_t step = positions.size() == 1 ? 1 : positions[1] - positions[0];
  const auto is_other_step = [&](int64_t a, int64_t b) { return b - a != step; };
  return std::ranges::adjacent_find(positions, is_other_step) == positions.end() ? std::optional(step) : std::nullopt;
}

/// A gather at evenly spaced constant positions is a slice.
Outcome gather_as_slice(Rewriter& rewriter, Value root) {
  if (!is_gather_along_one_axis(root) || root.operand(1).op() != Op::kConstant) return Outcome::no_match();
  const Ints positions = to_ints(*constant_of(root.operand(1)));
  const std::optional<int64_t> step = step_of(positions);
  if (!step) return Outcome::no_match();

  const Value x = root.operand(0);
  const int axis = axis_of(root.node());
  const auto [lowest, highest] = std::ranges::minmax(positions);
  const int64_t extent_needed = lowest < 0 ? -lowest : highest + 1;
  const Dim fits = less_equal(extent_needed, x.dim(axis));
  if (fits == Dim(0)) return Outcome::declined("an index is out of range, which is an error only if it runs");
  rewriter.graph().require(fits,
                           {.cause = "index " + std::to_string(lowest < 0 ? lowest : highest) + " is out of range",
                            .remedy = "give the indexed axis at least " + std::to_string(extent_needed) + " elements"});

  const Dim start = lowest < 0 ? x.dim(axis) + positions[0] : Dim(positions[0]);
  if (*step != 0) {
    return rewriter.replace(root, reshaped(slice_axis(x, axis, start, std::ssize(positions), *step), root.dims()));
  }
  Dims once = root.dims();
  std::fill_n(once.begin() + axis, root.operand(1).rank(), Dim(1));
  return rewriter.replace(root, expanded(reshaped(slice_axis(x, axis, start, 1), once), root.dims()));
}

}  // namespace

Rules simplify_indexing() {
  return {
      {"simplify_rearrangement", simplify_rearrangement},
      {"drop_idle_indexing", drop_idle_indexing},
      {"join_broadcasts", join_broadcasts},
      {"map_before_broadcasting", map_before_broadcasting},
      {"join_slices", join_slices},
      {"slice_before_broadcasting", slice_before_broadcasting},
      {"slice_concat_parts", slice_concat_parts},
      {"slice_within_pad", slice_within_pad},
      {"flatten_concat", flatten_concat},
      {"join_neighbouring_slices", join_neighbouring_slices},
      {"gather_before_broadcasting", gather_before_broadcasting},
      {"gather_as_slice", gather_as_slice},
  };
}

}  // namespace camshaft
