// Where two numbers are nearly tied, rounding decides which is larger, and rows swap, appear or vanish. An engine is
// right there if the numbers that it decided on are near the model's, and it decided as the model would on those.
#pragma once

#include <map>
#include <string>

#include "tools/engine_run.h"

namespace camshaft {

/// The numbers on which one run of an engine sorted, suppressed, took an argmax or compared, and the levels that it
/// rounded numbers to.
class Decisions {
 public:
  Decisions(const EngineRun& run, double tolerance);

  bool is_empty() const { return operands_.empty() && levels_.empty(); }
  /// As camshaft::evaluate(), but a decision is taken on the engine's numbers if they are within the tolerance.
  Tensors evaluate(const Node& node, std::span<const Tensor> operands, Bindings& bindings) const;
  /// The outputs of `model`, which defers nothing, with every node so evaluated.
  std::vector<IoValue> outputs_of(const Model& model, const InputSet& inputs) const;

 private:
  std::optional<Tensor> engines_version(const std::string& node, const Tensor& operand) const;
  Tensor engines_levels(const std::string& node, std::span<const Tensor> operands, const Tensor& levels) const;

  std::multimap<std::string, Tensor> levels_;    ///< By the ONNX nodes that went into them.
  std::multimap<std::string, Tensor> operands_;  ///< By the ONNX node that decides.
  double tolerance_;
};

}  // namespace camshaft
