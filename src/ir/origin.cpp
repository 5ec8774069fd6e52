#include "ir/origin.h"

#include "base/text.h"

namespace camshaft {
namespace {

std::string describe(const Origin::Input& input, const Bindings& bindings) {
  Dims symbols;
  for (const Dim& dim : input.type.dims) collect_symbols(dim, symbols);
  std::erase_if(symbols, [&](const Dim& symbol) { return !bindings.find(symbol); });
  const std::string values =
      join(symbols, ", ", [&](const Dim& symbol) { return fmt::format("{} = {}", symbol, bindings.evaluate(symbol)); });
  return fmt::format("input {}: \"{}\" {}{}{}", input.position, input.name, to_string(input.type),
                     values.empty() ? "" : ", with ", values);
}

}  // namespace

Diagnostic diagnose(const OriginRef& origin, const Problem& problem, const Bindings& bindings) {
  Diagnostic diagnostic{.cause = problem.cause, .remedy = problem.remedy};
  if (!origin) return diagnostic;
  diagnostic.node = origin->name;
  diagnostic.op_type = origin->op_type;
  diagnostic.opset = origin->opset;
  for (const Origin::Input& input : origin->inputs) diagnostic.details.push_back(describe(input, bindings));
  return diagnostic;
}

void enforce(const Guard& guard, const Bindings& bindings) {
  if (bindings.evaluate(guard.condition) == 0) throw Error(diagnose(guard.origin, guard.problem, bindings));
}

}  // namespace camshaft
