// When a segment may write a result over a value that it reads.
#pragma once

#include "runtime/segment_instance.h"

namespace camshaft {

/// How the buffer `written` may share memory with the buffer `imported`, given that no later task reads that.
/// Without `side_by_side`, each step ends before the next starts.
Sharing find_sharing(const Segment& segment, const SegmentInstance& instance, int imported, int written,
                     bool side_by_side);

}  // namespace camshaft
