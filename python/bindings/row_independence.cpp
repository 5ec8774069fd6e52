// Tells camshaft.serving whether requests may share a run.
#include "ir/row_independence.h"

#include <nanobind/stl/optional.h>

#include "engine/engine_file.h"
#include "python.h"

namespace camshaft::python {
namespace {

std::optional<nb::str> row_dependence(const nb::bytes& engine) {
  // The reader wants the file aligned as a tensor is.
  const Tensor copy(DType::kUInt8, {static_cast<int64_t>(engine.size())});
  char* const bytes = static_cast<char*>(copy.data());
  view_of(engine).copy(bytes, engine.size());
  const EngineFile file = read_engine_file({{bytes, engine.size()}, copy.owner()}, "the data");
  const std::optional<std::string> obstacle = find_row_dependence(file.model);
  return obstacle ? std::optional(to_python(*obstacle)) : std::nullopt;
}

}  // namespace

void bind_row_independence(nb::module_& module) { module.def("row_dependence", row_dependence); }

}  // namespace camshaft::python
