// What camshaft._accuracy needs for verify(), quantize() and builds from sample inputs.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>

#include "engine/ports.h"
#include "held_engine.h"
#include "numpy_arrays.h"
#include "tools/input_files.h"
#include "tools/keep_fp32.h"
#include "tools/quantize/quantizer.h"
#include "tools/source_files.h"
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

/// `given` is (samples, the method for ranges, the error bound, a cache), and outlives the result. The samples are a
/// folder's path as bytes, or a sequence of dicts, which is asked for one at a time.
Calibration to_calibration(const nb::tuple& given, const ModelSource& model) {
  Calibration calibration{.ranges = parse_range_method(to_text(given[1])),
                          .max_error = nb::cast<double>(given[2]),
                          .cache = std::string(view_of(nb::borrow<nb::bytes>(given[3])))};
  const nb::handle samples = given[0].ptr();
  const std::vector<IoSpec> specs = specs_of(without_gil([&] { return model.import(); }).inputs);
  if (nb::isinstance<nb::bytes>(samples)) {
    const std::vector<std::string> paths = list_samples(to_text(samples));
    calibration.sample_count = paths.size();
    calibration.read_sample = [paths, specs](size_t i) {
      return read_sample(paths[i], specs, [](const std::string&) {});
    };
    return calibration;
  }
  calibration.sample_count = nb::len(samples);
  calibration.read_sample = [samples, specs](size_t i) {
    return with_gil([&] {
      const nb::object sample = call_python(package_attribute("_engine", "_sample_at"), samples, i);
      return to_values(nb::cast<nb::dict>(sample), specs, "input");
    });
  };
  return calibration;
}

nb::dict reasons_to_keep(const nb::tuple& source, const BuildOptions& options, const RuntimeOptions& runtime,
                         const nb::tuple& given) {
  const ModelSource model = to_source(source, options);
  const Calibration samples = to_calibration(given, model);
  const std::vector<IoSpec> specs = specs_of(model.import().inputs);
  std::vector<InputSet> sets;
  for (size_t i = 0; i < samples.sample_count; ++i) sets.push_back(in_input_order(specs, samples.read_sample(i)));
  const KeptNodes kept =
      without_gil([&] { return choose_kept_nodes(model, options, runtime, sets, samples.max_error); });
  nb::dict reasons;
  for (const KeptNode& node : kept.nodes) reasons[to_python(node.name)] = to_python(node.reason);
  return reasons;
}

/// The fields of camshaft.Quantization.
nb::tuple describe(const QuantizationReport& report) {
  nb::list quantized;
  nb::dict kept_wide;
  for (const QuantizationReport::Layer& layer : report.layers) {
    if (layer.reason.empty()) {
      quantized.append(to_python(layer.name));
    } else {
      kept_wide[to_python(layer.name)] = to_python(layer.reason);
    }
  }
  const nb::object ranges = report.ranges ? nb::object(to_python(name_of(*report.ranges))) : nb::none();
  return nb::make_tuple(nb::tuple(quantized), kept_wide, report.error, ranges,
                        nb::bytes(report.cache.data(), report.cache.size()));
}

nb::tuple quantize(const nb::tuple& source, const nb::bytes& output, const BuildOptions& options,
                   const RuntimeOptions& runtime, const nb::tuple& given) {
  const ModelSource model = to_source(source, options);
  const Calibration calibration = to_calibration(given, model);
  const std::string path = to_text(output);
  if (nb::isinstance<nb::bytes>(given[0])) {
    for (const std::string& sample : list_samples(to_text(given[0]))) refuse_to_replace(path, {{{sample, "a sample"}}});
  }
  return describe(without_gil([&] { return quantize_model(model, path, options, calibration, runtime); }));
}

nb::tuple calibrate(const nb::tuple& source, const BuildOptions& options, const RuntimeOptions& runtime,
                    const nb::tuple& given) {
  const ModelSource model = to_source(source, options);
  const Calibration calibration = to_calibration(given, model);
  const CalibratedEngine built = without_gil([&] { return build_calibrated(model, options, calibration, runtime); });
  return nb::make_tuple(to_python(built.engine), describe(built.report));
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
  module.def("quantize", quantize);
  module.def("build_calibrated", calibrate);
  module.def("verify_engine", verify);
}

}  // namespace camshaft::python
