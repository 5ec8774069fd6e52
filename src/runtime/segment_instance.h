// Lays a segment out in bytes, and schedules it, for each shape that is met.
#pragma once

#include <map>
#include <memory>
#include <vector>

#include "plan/tasks.h"

namespace camshaft {

/// How one buffer's memory may lie on another's.
enum class Sharing : uint8_t { kNone, kSameStart, kAnyOverlap };

/// A segment at one value of its symbols.
struct SegmentInstance {
  struct Export {
    Shape shape;
    size_t bytes = 0;
    Address address;
  };
  /// What one step of the schedule does.
  struct Launched {
    const Segment::Call* call = nullptr;
    std::shared_ptr<const Launch> launch;
  };
  std::unique_ptr<Schedule> schedule;  ///< Null if there is nothing to run.
  std::vector<Launched> launched;
  size_t arena_bytes = 0;
  std::vector<size_t> import_bytes;
  std::vector<size_t> lasting_bytes;
  std::vector<Export> exports;
  int runs = 0;
  /// By imported and written buffer, for the pairs that callers have laid on each other.
  std::map<std::pair<int, int>, Sharing> sharings;
};

/// With `leaves_room`, small buffers get more than they need, so that slowly growing shapes seldom move any.
SegmentInstance instantiate(const Segment& segment, const Program& program, const Bindings& bindings, Stream& stream,
                            bool leaves_room);

/// Fails if no memory could hold such a tensor.
size_t bytes_of(DType dtype, const Shape& shape);

}  // namespace camshaft
