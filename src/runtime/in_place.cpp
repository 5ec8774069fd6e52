#include "runtime/in_place.h"

#include <algorithm>

#include "plan/rounds.h"

namespace camshaft {
namespace {

bool writes(const Segment::Call& call, int buffer) {
  return std::ranges::count(call.outputs, buffer, &Segment::Place::buffer) > 0;
}

bool reads(const Segment::Call& call, int buffer) {
  return std::ranges::count(call.inputs, buffer, &Segment::Place::buffer) > 0;
}

/// Whether the group is a scatter into `input`, which it reads for nothing else.
bool updates(const KernelGroup& group, Value input) {
  if (group.anchor == nullptr || group.anchor->op() != Op::kScatter) return false;
  const Node* reader = group.anchor;
  const auto is_read_once = [&](Value value) {
    const auto is_inside = [&](const Use& use) { return std::ranges::count(group.nodes, use.user) > 0; };
    return std::ranges::count_if(value.uses(), is_inside) == 1;
  };
  for (; is_read_once(reader->operand(0)); reader = &reader->operand(0).node()) {
    if (reader->operand(0) == input) return group.outputs.front() == group.anchor->result();
    if (reader->operand(0).op() != Op::kReshape) break;
  }
  return false;
}

/// Whether each element of the group's output needs only the element of `input` that has the same bytes' positions.
bool is_elementwise_in(const KernelGroup& group, Value input) {
  if (group.anchor != nullptr || size_of(input.dtype()) != size_of(group.outputs.front().dtype())) return false;
  return keeps_positions(group, input);
}

bool reads_where_it_writes(const Segment::Call& call, int buffer) {
  const KernelGroup& group = *call.group;
  if (group.home) return false;
  for (size_t slot = 0; slot < call.inputs.size(); ++slot) {
    const Segment::Place& place = call.inputs[slot];
    if (place.buffer != buffer) continue;
    const bool lies_alike = place.offset_bytes == 0 && group.input_spacing(slot).is_dense();
    if (!lies_alike || !(is_elementwise_in(group, group.inputs[slot]) || updates(group, group.inputs[slot])))
      return false;
  }
  return true;
}

/// Whether the data that `writer` needs, however indirectly, has every other reader of `imported` end before it starts.
bool follows_other_readers(const Segment& segment, const SegmentInstance& instance, size_t writer, int imported,
                           bool side_by_side) {
  std::vector<bool> is_needed(segment.calls.size());
  for (size_t step = instance.launched.size(); step-- > 0;) {
    const Segment::Call& call = *instance.launched[step].call;
    if (step == writer || (step < writer && (!side_by_side || is_needed[&call - segment.calls.data()]))) {
      for (const int earlier : call.reads) is_needed[earlier] = true;
    } else if (reads(call, imported)) {
      return false;
    }
  }
  return true;
}

}  // namespace

Sharing find_sharing(const Segment& segment, const SegmentInstance& instance, int imported, int written,
                     bool side_by_side) {
  const auto is_view_of_it = [&](const Segment::Export& exported) { return exported.place.buffer == imported; };
  if (std::ranges::any_of(segment.exports, is_view_of_it)) return Sharing::kNone;
  Sharing sharing = Sharing::kAnyOverlap;
  for (size_t step = 0; step < instance.launched.size(); ++step) {
    const Segment::Call& call = *instance.launched[step].call;
    if (!writes(call, written)) continue;
    if (!follows_other_readers(segment, instance, step, imported, side_by_side)) return Sharing::kNone;
    if (!reads(call, imported)) continue;
    if (!reads_where_it_writes(call, imported)) return Sharing::kNone;
    sharing = Sharing::kSameStart;
  }
  return sharing;
}

}  // namespace camshaft
