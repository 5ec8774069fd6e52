// Cuts a model down to the few nodes that show a mismatch.
#pragma once

#include <exception>
#include <functional>
#include <string>
#include <vector>

#include "tools/model_source.h"

namespace camshaft {

struct Reduction {
  std::string onnx;
  std::vector<NamedTensor> inputs;  ///< The values that the whole model has where it was cut.
  std::vector<StepReport::OnnxNode> nodes;
  /// False if building the model anew gives right results. The nodes are then just those of the kernel at fault.
  bool reproduces = false;
  /// The model is then the smallest that was seen to show the mismatch, if any was.
  bool ran_out_of_time = false;
};

/// What a MismatchTest throws to end the search.
struct OutOfTime : std::exception {};

/// Builds a part of the model, and says whether it gives a mismatch on these inputs.
using MismatchTest = std::function<bool(const std::string& onnx, const InputSet& inputs)>;

/// Grows a part around the `suspects` until it shows the mismatch, and then drops each node that it can do without.
Reduction reduce_model(const ModelSource& source, const NamedValues& inputs,
                       const std::vector<StepReport::OnnxNode>& suspects, const MismatchTest& shows_mismatch);

}  // namespace camshaft
