// What camshaft.inspect() needs. Reports cross as JSON text.
#include "inspect.h"

#include <camshaft/context.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>

#include <nlohmann/json.hpp>

#include "engine/generated_inputs.h"
#include "engine/ports.h"
#include "exchange.h"
#include "tools/inspection.h"

namespace camshaft::python {
namespace {

std::vector<StepReport> profile_on_generated_inputs(const Engine& engine) {
  const std::vector<ShapeHint>& hints = engine.build_options().shapes;
  NamedValues values;
  generate_missing_inputs(engine.inputs(), hints.empty() ? ShapeHint() : hints.front(), values);
  return Context(engine).profile(in_input_order(engine.inputs(), values));
}

std::vector<StepReport> profile_on(const Engine& engine, nb::handle given) {
  Exchange exchange;
  const std::vector<IoValue> inputs = exchange.take_inputs(given, NamedPorts(engine.inputs()));
  Context context(engine);
  if (const StreamChoice stream = exchange.borrowings().stream) context.set_stream(*stream);
  return without_gil([&] { return context.profile(inputs); });
}

/// The model is the file `path`, or else the bytes `onnx`, or else there is only the engine.
std::string inspect_to_json(const std::optional<nb::bytes>& path, const std::optional<nb::bytes>& onnx,
                            const nb::bytes& data_folder, const nb::list& outputs, nb::handle engine, bool profile,
                            nb::handle inputs) {
  Inspection inspection;
  const std::string name = path ? to_text(*path) : "model";
  if (path) inspection.outline = outline_onnx_file(name, to_texts(outputs));
  if (onnx) inspection.outline = outline_onnx_bytes(view_of(*onnx), to_text(data_folder), to_texts(outputs));
  if (!engine.is_none()) {
    const Engine& built = inspection.engine.emplace(nb::cast<const Engine&>(engine));
    inspection.steps = !inputs.is_none() ? profile_on(built, inputs)
                       : profile         ? without_gil([&] { return profile_on_generated_inputs(built); })
                                         : built.steps();
  }
  return json_of(inspection, name).dump(-1, ' ', false, Json::error_handler_t::replace);
}

std::string page_from_json(const std::string& inspection, const std::optional<std::string>& verification) {
  Json report = Json::parse(inspection);
  if (verification) report["verification"] = parse_verification(*verification);
  return inspection_page(report);
}

}  // namespace

void bind_inspect(nb::module_& module) {
  using nb::arg;
  module.def("inspect", inspect_to_json, arg("path").none(), arg("onnx").none(), arg("data_folder"), arg("outputs"),
             arg("engine").none(), arg("profile"), arg("inputs").none());
  module.def("inspection_page", page_from_json, arg("inspection"), arg("verification").none());
}

}  // namespace camshaft::python
