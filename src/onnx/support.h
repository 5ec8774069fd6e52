#pragma once

#include <camshaft/error.h>

#include <map>
#include <string>
#include <vector>

#include "onnx/syntax.h"

namespace camshaft {

/// Finds the operators that cannot be imported, wherever they are: in dead branches and deferred nodes too.
class SupportCheck {
 public:
  explicit SupportCheck(const Functions& functions) : functions_(functions) {}

  /// Whether the node, its subgraphs and the functions that they call hold only known operators.
  bool admits(const NodeSyntax& node, const Opsets& opsets, int depth = 0);
  /// One for each operator that was not admitted.
  std::vector<Diagnostic> diagnostics() const;

 private:
  struct Refusal {
    Diagnostic diagnostic;
    int count = 0;
  };
  enum class Verdict : uint8_t { kOpen, kAdmitted, kRefused };

  bool admits(const GraphSyntax& graph, const Opsets& opsets, int depth);
  bool admits_call(const FunctionSyntax& function, const NodeSyntax& call, int depth);
  void refuse(const NodeSyntax& node, int opset, std::string cause, std::string remedy);

  const Functions& functions_;
  std::map<const FunctionSyntax*, Verdict> verdicts_;
  std::map<std::string, Refusal> refusals_;
};

}  // namespace camshaft
