#include "plan/segment.h"

namespace camshaft {
namespace {

class SegmentLayout {
 public:
  void add(const KernelGroup& group) {
    if (group.view_offset) {
      const Value whole = group.inputs[0];
      const Value view = group.outputs[0];
      Located located = locate(whole);
      located.place.offset_bytes += *group.view_offset * static_cast<int64_t>(size_of(whole.dtype()));
      located.is_part = located.is_part || !(view.element_count() == whole.element_count());
      located_.emplace(view, std::move(located));
      return;
    }
    Segment::Call call;
    call.group = &group;
    for (const Value input : group.inputs) {
      call.inputs.push_back(input.op() == Op::kConstant ? Segment::Place() : locate(input).place);
    }
    for (const Value output : group.outputs) call.outputs.push_back(add_buffer(output, 0).place.buffer);
    segment_.calls.push_back(std::move(call));
  }

  /// Only after every group has been added, since the imports' blocks come first.
  void add_export(Value value) {
    const auto& [place, is_part] = located_.at(value);
    export_of_.emplace(value, static_cast<int>(segment_.exports.size()));
    segment_.exports.push_back({.value = value, .place = place, .is_part = is_part});
    int& block = segment_.buffers[place.buffer].block;
    if (block != 0) return;
    segment_.lasting.push_back({.buffer = place.buffer});
    block = import_count() + static_cast<int>(segment_.lasting.size());
  }

  /// Has a kernel write straight to the program's output, if that is a whole buffer that no other output has claimed.
  void claim_for_output(Value value, int output) {
    const auto found = export_of_.find(value);
    if (found == export_of_.end()) return;
    const Segment::Export& exported = segment_.exports[found->second];
    const int position = segment_.buffers[exported.place.buffer].block - import_count() - 1;
    if (exported.is_part || position < 0 || segment_.lasting[position].output >= 0) return;
    segment_.lasting[position].output = output;
    segment_.lasting[position].output_export = found->second;
  }

  Segment finish() && { return std::move(segment_); }

 private:
  struct Located {
    Segment::Place place;
    bool is_part = false;
  };

  int import_count() const { return static_cast<int>(segment_.imports.size()); }

  const Located& locate(Value value) {
    const auto found = located_.find(value);
    if (found != located_.end()) return found->second;
    segment_.imports.push_back({.buffer = static_cast<int>(segment_.buffers.size())});
    return add_buffer(value, import_count());
  }

  const Located& add_buffer(Value value, int block) {
    const Segment::Place place{static_cast<int>(segment_.buffers.size()), 0};
    segment_.buffers.push_back({value, block});
    return located_[value] = {place, false};
  }

  Segment segment_;
  ValueMap<Located> located_;
  ValueMap<int> export_of_;
};

}  // namespace

Segment lay_out_segment(const Groups& groups, const ValueSet& crossing, const Values& outputs) {
  SegmentLayout layout;
  for (const KernelGroup* group : groups) layout.add(*group);
  for (const KernelGroup* group : groups) {
    for (const Value value : group->outputs) {
      if (crossing.contains(value)) layout.add_export(value);
    }
  }
  for (int output = 0; output < std::ssize(outputs); ++output) layout.claim_for_output(outputs[output], output);
  return std::move(layout).finish();
}

}  // namespace camshaft
