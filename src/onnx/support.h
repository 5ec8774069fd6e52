#pragma once

#include <camshaft/error.h>

#include <map>
#include <string>
#include <vector>

#include "onnx/syntax.h"

namespace camshaft {

/// Finds the operators that cannot be imported, wherever they are: in dead branches and deferred nodes too.
/// The model has passed check_inlined_size(), which bounds the recursion here.
class SupportCheck {
 public:
  explicit SupportCheck(const Functions& functions) : functions_(functions) {}

  /// Whether the node, its subgraphs and the functions that they call hold only known operators.
  bool admits(const NodeSyntax& node, const Opsets& opsets);
  /// One for each operator that was not admitted.
  std::vector<Diagnostic> diagnostics() const;

 private:
  struct Refusal {
    Diagnostic diagnostic;
    int count = 0;
  };

  bool admits(const GraphSyntax& graph, const Opsets& opsets);
  bool admits(const FunctionSyntax& function);
  void refuse(const NodeSyntax& node, int opset);

  const Functions& functions_;
  std::map<const FunctionSyntax*, bool> verdicts_;
  std::map<std::string, Refusal> refusals_;
};

}  // namespace camshaft
