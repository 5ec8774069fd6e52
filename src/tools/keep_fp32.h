// Finds, from sample inputs, the nodes that half precision does not suit.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "tools/model_source.h"

namespace camshaft {

struct KeptNode {
  std::string name;
  std::string op_type;
  std::string reason;
};

struct KeptNodes {
  /// To be added to BuildOptions::keep_fp32, beside what that holds already.
  std::vector<KeptNode> nodes;
  /// The largest relative L2 error of an output on the samples, with those nodes kept.
  double error = 0;
};

/// Keeps in fp32 the nodes whose values leave half precision's range on the samples, and then as few others as it finds
/// will bring the error within `max_error`. Fails if none would. A bound of 0 stands for default_tolerance().
KeptNodes choose_kept_nodes(const ModelSource& source, BuildOptions options, const RuntimeOptions& runtime,
                            std::span<const InputSet> samples, double max_error);

}  // namespace camshaft
