#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace camshaft {

/// One piece of an engine's work. The wording of its texts is for people, and may change.
struct StepReport {
  struct OnnxNode {
    std::string name;
    std::string op_type;
  };

  /// "kernel" runs on the engine's device, and "view" costs nothing. "shape" is arithmetic on shapes, "host" is work on
  /// data that only the host can do, "control" is an If or Loop, and "read_dim" turns data into a size.
  std::string kind;
  int depth = 0;                ///< How many Ifs and Loops enclose it.
  std::string operation;        ///< Such as "conv + add + max".
  std::string results;          ///< Their types.
  std::vector<OnnxNode> nodes;  ///< What it does the work of.
  std::string precision;   ///< The element type of a product's or convolution's operands, or else of its first result.
  std::vector<int> reads;  ///< The steps whose results it needs, by position in the same list.

  /// How a kernel ran. Outside a profile, only a GPU's kernels have one: the first that they will try.
  std::string tactic;

  // Only a profile has these. A step in a loop gives its total over all trips.
  int64_t calls = 0;
  double milliseconds = 0;
  double bytes = 0;  ///< Read and written, counting each element once.
  double flops = 0;  ///< Of products, convolutions and attention, a multiply-add being two.
  /// The time that those would take at the device's peak bandwidth or arithmetic rate, whichever is longer. 0 if the
  /// rates are unknown. A step whose data is in cache can beat it.
  double floor_milliseconds = 0;
};

}  // namespace camshaft
