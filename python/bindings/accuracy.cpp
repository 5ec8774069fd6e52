// What camshaft._accuracy needs for verify() and for builds from sample inputs.
#include <nanobind/stl/string.h>

#include "engine/ports.h"
#include "numpy_arrays.h"
#include "tools/keep_fp32.h"
#include "tools/verification.h"

namespace camshaft::python {
namespace {

/// `source` is (path, bytes, data folder), and outlives the result.
ModelSource to_source(const nb::tuple& source, const BuildOptions& options) {
  return {to_text(source[0]), view_of(nb::borrow<nb::bytes>(source[1])), to_text(source[2]), options.outputs};
}

/// Copies arrays, or lists of them for sequences, out of a dict by name.
NamedValues to_values(const nb::dict& given, std::span<const IoSpec> specs, std::string_view role) {
  NamedValues values;
  std::vector<nb::object> owners;
  for (const auto [name, value] : given) {
    const IoSpec& spec = specs[index_of(specs, to_text(name), role)];
    if (value.is_none()) continue;
    const auto copy = [&](nb::handle array) { return copy_of(tensor_from_numpy(array, spec, owners)); };
    std::vector<Tensor> elements;
    if (spec.is_sequence) {
      for (const nb::handle element : value) elements.push_back(copy(element));
    }
    values[spec.name] = spec.is_sequence ? IoValue(std::move(elements)) : IoValue(copy(value));
  }
  return values;
}

void keep_in_fp32(BuildOptions& options, const nb::list& patterns) {
  for (const nb::handle pattern : patterns) options.keep_fp32.push_back(to_text(pattern));
}

nb::dict reasons_to_keep(const nb::tuple& source, const BuildOptions& options, const RuntimeOptions& runtime,
                         const nb::list& samples, double max_error) {
  const ModelSource model = to_source(source, options);
  const std::vector<IoSpec> specs = specs_of(model.import().inputs);
  std::vector<InputSet> sets;
  for (const nb::handle sample : samples) {
    sets.push_back(in_input_order(specs, to_values(nb::cast<nb::dict>(sample), specs, "input")));
  }
  const KeptNodes kept = without_gil([&] { return choose_kept_nodes(model, options, runtime, sets, max_error); });
  nb::dict reasons;
  for (const KeptNode& node : kept.nodes) reasons[to_python(node.name)] = to_python(node.reason);
  return reasons;
}

/// Gives the report as JSON and as text. `shapes` is there for its hints alone.
nb::tuple verify(const Engine& engine, const nb::tuple& source, const RuntimeOptions& runtime,
                 const BuildOptions& shapes, const nb::dict& inputs, const nb::dict& expected, double tolerance,
                 bool traces_always, const nb::bytes& reduced_path, double reduce_limit_seconds) {
  const ModelSource model = to_source(source, engine.build_options());
  const VerifyOptions options{.inputs = to_values(inputs, engine.inputs(), "input"),
                              .shapes = shapes.shapes,
                              .expected = to_values(expected, engine.outputs(), "output"),
                              .tolerance = tolerance,
                              .traces_always = traces_always,
                              .reduced_path = to_text(reduced_path),
                              .reduce_limit_seconds = reduce_limit_seconds,
                              .runtime = runtime};
  const Verification verification = without_gil([&] { return verify_engine(engine, model, options); });
  return nb::make_tuple(to_python(to_json(verification)), to_python(to_string(verification)));
}

}  // namespace

void bind_accuracy(nb::module_& module) {
  const nb::class_<Engine> native_engine(module, "NativeEngine");
  module.def("keep_in_fp32", keep_in_fp32);
  module.def("choose_kept_nodes", reasons_to_keep);
  module.def("verify_engine", verify);
}

}  // namespace camshaft::python
