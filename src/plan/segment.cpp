#include "plan/segment.h"

namespace camshaft {
namespace {

class SegmentLayout {
 public:
  void add(const KernelGroup& group) {
    if (group.view_offset) return add_view(group);
    Segment::Call call;
    call.group = &group;
    for (const Value input : group.inputs) {
      call.inputs.push_back(input.op() == Op::kConstant ? Segment::Place() : read(input, call.reads));
    }
    for (const Value output : group.outputs) {
      const bool is_inset = group.home && call.outputs.empty();
      call.outputs.push_back(is_inset ? place_at(*group.home) : Segment::Place{add_buffer(output, 0), 0});
      located_[output] = {call.outputs.back(), {static_cast<int>(segment_.calls.size())}};
    }
    segment_.calls.push_back(std::move(call));
  }

  /// Only after every group has been added, since the imports' blocks come first.
  void add_export(Value value) {
    const Segment::Place& place = located_.at(value).place;
    const bool is_part = value.element_count() != segment_.buffers[place.buffer].value.element_count();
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
    std::vector<int> writers;  ///< Calls.
  };

  static Dim bytes_in(const Dim& elements, Value value) {
    return elements * static_cast<int64_t>(size_of(value.dtype()));
  }

  int import_count() const { return static_cast<int>(segment_.imports.size()); }

  void add_view(const KernelGroup& group) {
    Located view{locate(group.inputs.front()).place};
    view.place.offset_bytes += bytes_in(*group.view_offset, group.outputs.front());
    for (const Value input : group.inputs) read(input, view.writers);
    located_.emplace(group.outputs.front(), std::move(view));
  }

  const Segment::Place& read(Value value, std::vector<int>& writers) {
    const Located& located = locate(value);
    writers.insert(writers.end(), located.writers.begin(), located.writers.end());
    return located.place;
  }

  const Located& locate(Value value) {
    const auto found = located_.find(value);
    if (found != located_.end()) return found->second;
    segment_.imports.push_back({.buffer = static_cast<int>(segment_.buffers.size())});
    return located_[value] = {{add_buffer(value, import_count()), 0}};
  }

  Segment::Place place_at(const KernelGroup::Home& home) {
    const auto [entry, is_new] = shared_buffers_.try_emplace(home.whole);
    if (is_new) entry->second = add_buffer(home.whole, 0);
    return {entry->second, bytes_in(home.offset, home.whole)};
  }

  int add_buffer(Value value, int block) {
    segment_.buffers.push_back({value, block});
    return static_cast<int>(segment_.buffers.size()) - 1;
  }

  Segment segment_;
  ValueMap<Located> located_;
  ValueMap<int> shared_buffers_;  ///< Of the concats that are joined in place.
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
