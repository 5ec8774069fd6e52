#include <camshaft/error.h>

#include "base/check.h"
#include "base/text.h"

namespace camshaft {
namespace {

std::string describe_all(const std::vector<Diagnostic>& diagnostics) {
  const std::string all = join(diagnostics, "\n", [](const Diagnostic& one) { return to_string(one); });
  return diagnostics.size() > 1 ? fmt::format("{} problems:\n{}", diagnostics.size(), all) : all;
}

}  // namespace

std::string to_string(const Diagnostic& diagnostic) {
  std::string text;
  if (!diagnostic.op_type.empty()) {
    const std::string opset = diagnostic.opset > 0 ? fmt::format(", opset {}", diagnostic.opset) : "";
    text = fmt::format("node \"{}\" ({}{}): ", diagnostic.node, diagnostic.op_type, opset);
  }
  text += diagnostic.cause;
  for (const std::string& detail : diagnostic.details) text += "\n  " + detail;
  if (!diagnostic.remedy.empty()) text += "\n  remedy: " + diagnostic.remedy;
  return text;
}

Error::Error(std::string cause, std::string remedy)
    : Error(Diagnostic{.cause = std::move(cause), .remedy = std::move(remedy)}) {}

Error::Error(Diagnostic diagnostic) : Error(std::vector<Diagnostic>{std::move(diagnostic)}) {}

Error::Error(std::vector<Diagnostic> diagnostics)
    : std::runtime_error(describe_all(diagnostics)), diagnostics_(std::move(diagnostics)) {}

void fail_internal(std::string_view what, std::source_location where) {
  const std::string_view path = where.file_name();
  throw Error(fmt::format("a fault in Camshaft: expected that {} ({}:{})", what, path.substr(path.rfind('/') + 1),
                          where.line()),
              "please report this, with the model if you can");
}

}  // namespace camshaft
