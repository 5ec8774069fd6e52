#pragma once

#include <optional>
#include <vector>

#include "runtime/segment_instance.h"
#include "runtime/symbol_table.h"

namespace camshaft {

/// For shapes that grow by equal steps, as a decoder's do. While the device is busy with one run, the host instantiates
/// the segments for the next, and points their CUDA graphs at it.
class Forecast {
 public:
  Forecast(const Program& program, Stream& stream)
      : program_(program), stream_(stream), segments_(program.plan().segment_count) {}

  /// The instance that was made for these values of the symbols, if one was.
  std::optional<SegmentInstance> take(const Segment& segment, const SymbolTable& symbols);
  /// To be called once a run has been enqueued. `caches` hold its instances. It changes the values of the symbols.
  void prepare_next_run(SymbolTable& symbols, std::vector<ShapeCache<SegmentInstance>>& caches);

 private:
  struct Expected {
    Ints key;
    std::optional<SegmentInstance> instance;
    int runs_without_graph = 0;
  };

  void prepare(const Segment& segment, SymbolTable& symbols, SegmentInstance& latest);

  const Program& program_;
  Stream& stream_;
  std::vector<Expected> segments_;
  Ints last_values_;
};

}  // namespace camshaft
