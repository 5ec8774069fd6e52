#pragma once

#include <stdexcept>
#include <string>
#include <vector>

namespace camshaft {

/// One obstacle. Only `cause` is always present.
struct Diagnostic {
  std::string node;                  ///< The ONNX node's name.
  std::string op_type;               ///< Its operator.
  int opset = 0;                     ///< The opset that it was read under.
  std::string cause;                 ///< What is wrong.
  std::vector<std::string> details;  ///< The node's inputs, and other evidence, a line each.
  std::string remedy;                ///< What to do next.
};

std::string to_string(const Diagnostic& diagnostic);

/// Every failure that Camshaft reports. what() shows all the diagnostics.
class Error : public std::runtime_error {
 public:
  explicit Error(std::string cause, std::string remedy = {});
  explicit Error(Diagnostic diagnostic);
  explicit Error(std::vector<Diagnostic> diagnostics);

  const std::vector<Diagnostic>& diagnostics() const { return diagnostics_; }

 private:
  std::vector<Diagnostic> diagnostics_;
};

}  // namespace camshaft
