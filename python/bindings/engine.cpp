// camshaft._core.Engine, which camshaft.Engine wraps.
#include <camshaft/camshaft.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "engine/planned_engine.h"
#include "engine/ports.h"
#include "exchange.h"
#include "given_outputs.h"
#include "inspect.h"
#include "ir/row_independence.h"
#include "numpy_arrays.h"
#include "onnx/import.h"
#include "passes/absorb_quantization.h"
#include "raw_context.h"
#include "sequence.h"

namespace camshaft::python {
namespace {

nb::list describe(const std::vector<IoSpec>& specs) {
  const nb::object spec_type = package_attribute("_records", "IoSpec");
  nb::list described;
  for (const IoSpec& spec : specs) {
    nb::list extents;
    for (const Extent& extent : spec.shape.value_or(std::vector<Extent>{})) {
      extents.append(extent.size < 0 ? nb::object(to_python(extent.name)) : nb::int_(extent.size));
    }
    described.append(spec_type(to_python(spec.name), numpy_dtype(spec.dtype),
                               spec.shape ? nb::object(nb::tuple(extents)) : nb::none(), spec.is_sequence,
                               spec.is_optional, spec.is_read_on_host));
  }
  return described;
}

nb::list describe(const std::vector<StepReport>& steps) {
  const nb::object step_type = package_attribute("_records", "Step");
  nb::list described;
  for (const StepReport& step : steps) {
    nb::list nodes;
    for (const auto& [name, op_type] : step.nodes) nodes.append(nb::make_tuple(to_python(name), to_python(op_type)));
    described.append(step_type(step.kind, step.depth, to_python(step.operation), to_python(step.results),
                               nb::tuple(nodes), to_python(step.tactic), step.calls, step.milliseconds, step.bytes,
                               step.flops, step.floor_milliseconds, step.precision, nb::tuple(nb::cast(step.reads))));
  }
  return described;
}

class PythonEngine {
 public:
  explicit PythonEngine(const Engine& engine)
      : pool_(std::make_shared<ContextPool>(engine)), inputs_(engine.inputs()), outputs_(engine.outputs()) {}

  const Engine& engine() const { return pool_->engine(); }
  PythonSequence start() const { return PythonSequence(pool_); }
  void synchronize() { pool_->synchronize(); }
  size_t peak_memory_bytes() const { return engine().weight_bytes() + pool_->peak_memory_bytes(); }

  nb::dict run(nb::handle given, std::optional<uintptr_t> stream, nb::handle given_outputs) {
    Exchange exchange(to_stream(stream));
    std::vector<IoValue> inputs = exchange.take_inputs(given, inputs_, spare_inputs_.take());
    const GivenOutputs into(given_outputs, outputs_, exchange.borrowings());
    const auto outputs = call(exchange, [&](Context& context) { return into.run(engine(), context, inputs); });
    nb::dict by_name = exchange.give_outputs(outputs, outputs_, pool_);
    into.add_to(by_name);
    spare_inputs_.keep(std::move(inputs));
    return by_name;
  }

  nb::list profile(nb::handle given, int repeats) {
    Exchange exchange;
    const std::vector<IoValue> inputs = exchange.take_inputs(given, inputs_);
    return describe(call(exchange, [&](Context& context) { return context.profile(inputs, repeats); }));
  }

 private:
  /// Calls `work(context)` without the GIL, on the stream that the exchange's arrays belong to.
  template <class Work>
  auto call(Exchange& exchange, const Work& work) -> std::invoke_result_t<Work, Context&> {
    Borrowings& borrowings = exchange.borrowings();
    ContextPool::Lease lease(*pool_, borrowings.stream);
    exchange.set_producer(lease.context());
    auto result = without_gil([&] { return work(*lease.context()); });
    if (borrowings.crosses_streams) lease.keep_until_work_ends(std::move(borrowings.owners));
    return result;
  }

  std::shared_ptr<ContextPool> pool_;
  NamedPorts inputs_;
  NamedPorts outputs_;
  SpareValues spare_inputs_;
};

/// `progress`, a callable or None, outlives the callback.
ProgressCallback reporting_to(nb::handle progress) {
  return [progress](std::string_view stage, int64_t done, int64_t total) {
    check_signals();
    if (!progress.is_none()) with_gil([&] { call_python(progress, stage, done, total); });
  };
}

PythonEngine refit(const PythonEngine& self, const nb::dict& arrays, nb::handle progress) {
  std::vector<nb::object> owners;
  std::map<std::string, Tensor> weights;
  for (const auto [name, array] : arrays)
    weights[to_text(name)] = tensor_from_numpy(array, {.name = to_text(name)}, owners);
  return PythonEngine(without_gil([&] { return self.engine().refit(weights, reporting_to(progress)); }));
}

PythonEngine refit_from_model(const PythonEngine& self, const nb::bytes& path, const nb::bytes& onnx,
                              const nb::bytes& data_folder, nb::handle progress) {
  return PythonEngine(without_gil([&, name = to_text(path), bytes = view_of(onnx), folder = to_text(data_folder)] {
    return name.empty() ? self.engine().refit_from_bytes(bytes, folder, reporting_to(progress))
                        : self.engine().refit_from_onnx(name, reporting_to(progress));
  }));
}

RuntimeOptions runtime_options(std::string_view device, int threads, bool specialize, nb::handle progress) {
  RuntimeOptions options{
      .threads = threads, .specialize_repeated_shapes = specialize, .progress = reporting_to(progress)};
  set_device(options, device);
  return options;
}

BuildOptions build_options(std::string_view precision, const nb::list& hints, int effort, double tuning_limit) {
  BuildOptions options{.precision = parse_precision(precision), .effort = effort, .tuning_limit_seconds = tuning_limit};
  for (const nb::handle given : hints) {
    ShapeHint& hint = options.shapes.emplace_back();
    for (const auto [name, shape] : nb::cast<nb::dict>(given)) hint[to_text(name)] = nb::cast<Shape>(shape);
  }
  return options;
}

void bind_factories(nb::module_& module) {
  nb::class_<RuntimeOptions>(module, "RuntimeOptions")
      .def(nb::new_(&runtime_options), nb::arg("device"), nb::arg("threads"), nb::arg("specialize"),
           nb::arg("progress").none())
      .def_rw("check_overflow", &RuntimeOptions::check_overflow);
  nb::class_<BuildOptions>(module, "BuildOptions")
      .def(nb::new_(&build_options))
      .def_rw("notes", &BuildOptions::notes)
      .def_rw("state", &BuildOptions::state)
      .def_rw("refittable", &BuildOptions::refittable)
      .def_rw("overridable", &BuildOptions::overridable)
      .def_rw("finds_state", &BuildOptions::finds_state)
      .def("choose_weights",
           [](BuildOptions& options, std::string_view name) { options.weights = parse_weight_format(name); })
      .def("choose_outputs", [](BuildOptions& options, const nb::list& names) { options.outputs = to_texts(names); });

  module.def("build", [](const nb::bytes& path, const BuildOptions& build, const RuntimeOptions& runtime) {
    return PythonEngine(without_gil([&, name = to_text(path)] { return Engine::build(name, build, runtime); }));
  });
  module.def("build_from_bytes", [](const nb::bytes& onnx, const BuildOptions& build, const RuntimeOptions& runtime,
                                    const nb::bytes& data_folder) {
    return PythonEngine(without_gil([&, bytes = view_of(onnx), folder = to_text(data_folder)] {
      return Engine::build_from_bytes(bytes, build, runtime, folder);
    }));
  });
  module.def("describe_model", [](const nb::bytes& onnx, const nb::bytes& data_folder) {
    const Model model = without_gil(
        [bytes = view_of(onnx), folder = to_text(data_folder)] { return import_onnx_bytes(bytes, folder); });
    return nb::make_tuple(describe(specs_of(model.inputs)), describe(specs_of(model.outputs)),
                          is_quantized(*model.graph));
  });
  module.def("is_engine_file", [](const nb::bytes& path) { return is_engine_file(to_text(path)); });
  module.def("load", [](const nb::bytes& path, const RuntimeOptions& runtime) {
    return PythonEngine(without_gil([&, name = to_text(path)] { return Engine::load(name, runtime); }));
  });
  module.def("load_from_bytes", [](const nb::bytes& file, const RuntimeOptions& runtime) {
    return PythonEngine(without_gil([&, bytes = view_of(file)] { return Engine::load_from_bytes(bytes, runtime); }));
  });
}

}  // namespace

nb::object to_python(const Engine& engine) { return nb::cast(PythonEngine(engine)); }

void bind_engine(nb::module_& module) {
  using Self = const PythonEngine&;
  nb::class_<PythonEngine>(module, "Engine")
      .def("run", &PythonEngine::run, nb::arg("inputs").none(), nb::arg("stream").none(), nb::arg("outputs").none())
      .def("profile", &PythonEngine::profile)
      .def("peak_memory_bytes", &PythonEngine::peak_memory_bytes)
      .def("native", [](Self self) { return self.engine(); })
      .def("synchronize", &PythonEngine::synchronize)
      .def("wait_for_tuning", [](Self self) { without_gil([&] { self.engine().wait_for_tuning(); }); })
      .def("save", [](Self self,
                      const nb::bytes& path) { without_gil([&, name = to_text(path)] { self.engine().save(name); }); })
      .def("to_bytes",
           [](Self self) {
             const std::string bytes = without_gil([&] { return self.engine().to_bytes(); });
             return nb::bytes(bytes.data(), bytes.size());
           })
      .def("inputs", [](Self self) { return describe(self.engine().inputs()); })
      .def("outputs", [](Self self) { return describe(self.engine().outputs()); })
      .def("weights", [](Self self) { return describe(self.engine().weights()); })
      .def("refittable", [](Self self) { return self.engine().build_options().refittable; })
      .def("refit", &refit, nb::arg("arrays"), nb::arg("progress").none())
      .def("refit_from_model", &refit_from_model, nb::arg("path"), nb::arg("onnx"), nb::arg("data_folder"),
           nb::arg("progress").none())
      .def("placement",
           [](Self self) {
             const RuntimeOptions placement = planned_of(self.engine()).placement();
             return nb::make_tuple(placement.threads, placement.specialize_repeated_shapes);
           })
      .def("steps", [](Self self) { return describe(self.engine().steps()); })
      .def("sequence_steps", [](Self self) { return describe(self.engine().sequence_steps()); })
      .def("notes", [](Self self) { return self.engine().build_options().notes; })
      .def("state", [](Self self) { return self.engine().build_options().state; })
      .def("start", &PythonEngine::start)
      .def("output_shapes",
           [](Self self, const std::vector<Shape>& shapes) { return self.engine().output_shapes(shapes); })
      .def("raw_context", [](Self self) { return RawContext(self.engine()); })
      .def("row_dependence",
           [](Self self) {
             const std::optional<std::string> obstacle = find_row_dependence(planned_of(self.engine()).model());
             return obstacle ? nb::object(to_python(*obstacle)) : nb::none();
           })
      .def("precision", [](Self self) { return name_of(self.engine().build_options().precision); })
      .def("device", [](Self self) { return self.engine().device_name(); });
  nb::class_<PythonSequence>(module, "NativeSequence")
      .def("run", &PythonSequence::run, nb::arg("inputs").none(), nb::arg("stream").none())
      .def("reset", &PythonSequence::reset)
      .def("state", &PythonSequence::state);
  bind_raw_context(module);
  bind_factories(module);
  bind_inspect(module);
}

}  // namespace camshaft::python
