// Building, engines and execution contexts.
#include <camshaft/system.h>

#include "../held_engine.h"
#include "bindings.h"
#include "module.h"
#include "tensorrt/build.h"
#include "tensorrt/driver.h"
#include "tensorrt/execution.h"

namespace camshaft::python {
namespace {

using tensorrt::BoundEngine;
using tensorrt::Bounds;
using tensorrt::BoundTensor;
using tensorrt::Execution;

using ProfileParts = std::pair<std::map<std::string, Bounds>, std::map<std::string, Bounds>>;

/// It lets go without the GIL, as HeldEngine does.
template <class T>
struct Held {
  explicit Held(std::shared_ptr<T> object) : object(std::move(object)) {}
  Held(Held&&) noexcept = default;
  ~Held() {
    without_gil([this] { object.reset(); });
  }
  T* operator->() const { return object.get(); }

  std::shared_ptr<T> object;
};

tensorrt::Log log_to(nb::handle log) {
  return [log](LogLevel level, const std::string& message) {
    with_gil([&] { call_python(log, static_cast<int>(level) + 1, to_python(message)); });
  };
}

/// `methods` are read_cache, next_batch and write_cache.
tensorrt::Calibrator to_calibrator(bool takes_min_max, const nb::tuple& methods) {
  const nb::handle read = methods[0];
  const nb::handle next = methods[1];
  const nb::handle write = methods[2];
  return {.takes_min_max = takes_min_max,
          .read_cache = [read] { return with_gil([&] { return to_text(call_python(read)); }); },
          .next_batch =
              [next](const std::vector<std::string>& names) {
                std::vector<const void*> pointers;
                for (const uintptr_t address : call_back<std::vector<uintptr_t>>(next, names))
                  pointers.push_back(to_pointer(address));
                return pointers;
              },
          .write_cache = [write](const std::string& cache) { with_gil([&] { call_python(write, to_bytes(cache)); }); }};
}

/// `methods` are start, complete_step and finish.
tensorrt::ProgressMonitor to_monitor(const nb::tuple& methods) {
  const nb::handle start = methods[0];
  const nb::handle complete = methods[1];
  const nb::handle finish = methods[2];
  return {[start](const std::string& phase, int64_t steps) { call_back<void>(start, phase, steps); },
          [complete](const std::string& phase, int64_t step) { return call_back<bool>(complete, phase, step); },
          [finish](const std::string& phase) { call_back<void>(finish, phase); }};
}

nb::object build(tensorrt::Network& network, const nb::dict& given) {
  tensorrt::BuildSettings settings{.flags = nb::cast<uint32_t>(given["flags"]),
                                   .optimization_level = nb::cast<int>(given["optimization_level"]),
                                   .profiling_verbosity = nb::cast<int>(given["profiling_verbosity"]),
                                   .narrows_int64 = nb::cast<bool>(given["narrows_int64"]),
                                   .device = parse_device(to_text(given["device"])),
                                   .log = log_to(given["log"]),
                                   .poll = check_signals};
  for (const auto& [shapes, values] : nb::cast<std::vector<ProfileParts>>(given["profiles"]))
    settings.profiles.push_back({shapes, values});
  if (const auto parts = nb::cast<std::optional<ProfileParts>>(given["calibration_profile"]))
    settings.calibration_profile = {parts->first, parts->second};
  if (!given["calibrator"].is_none())
    settings.calibrator =
        to_calibrator(nb::cast<bool>(given["takes_min_max"]), nb::cast<nb::tuple>(given["calibrator"]));
  if (!given["monitor"].is_none()) settings.monitor = to_monitor(nb::cast<nb::tuple>(given["monitor"]));
  return to_python(without_gil([&] { return tensorrt::build_network(network, settings); }));
}

void bind_engine_class(nb::module_& module) {
  using Self = const Held<BoundEngine>&;
  nb::class_<BoundTensor>(module, "BoundTensor")
      .def_prop_ro("name", [](const BoundTensor& self) { return to_python(self.name); })
      .def_prop_ro("dtype", [](const BoundTensor& self) { return to_data_type(self.dtype); })
      .def_prop_ro("format", [](const BoundTensor& self) { return static_cast<int>(self.format); })
      .def_ro("is_input", &BoundTensor::is_input)
      .def_ro("is_shape_input", &BoundTensor::is_shape_input)
      .def_ro("shape", &BoundTensor::shape);
  nb::class_<Held<BoundEngine>>(module, "BoundEngine")
      .def("__init__",
           [](Held<BoundEngine>* self, const Engine& engine, nb::handle log) {
             new (self) Held<BoundEngine>(std::make_shared<BoundEngine>(engine, log_to(log)));
           })
      .def("replace", [](Self self, const Engine& engine) { without_gil([&] { self->replace(engine); }); })
      .def("name", [](Self self) { return self->notes().name; })
      .def("max_batch", [](Self self) { return self->notes().max_batch; })
      .def("profiling_verbosity", [](Self self) { return self->notes().profiling_verbosity; })
      .def("profile_count", [](Self self) { return self->profile_count(); })
      .def("tensors", [](Self self) { return self->tensors(); })
      .def("binding_names",
           [](Self self) {
             nb::list names;
             for (const std::string& name : self->binding_names()) names.append(to_python(name));
             return names;
           })
      .def("shape_bounds", [](Self self, int index, int profile) { return self->shape_bounds(index, profile); })
      .def("value_bounds", [](Self self, int index, int profile) { return self->value_bounds(index, profile); })
      .def("layer_count", [](Self self) { return self->layers().size(); })
      .def("describe_layer",
           [](Self self, int index, bool as_json) { return to_python(self->describe_layer(index, as_json)); });
}

/// The caller keeps the two functions alive.
void set_allocator(const Held<Execution>& self, int index, nb::handle allocate, nb::handle notify) {
  if (allocate.is_none()) return self->set_allocator(index, std::nullopt);
  self->set_allocator(
      index, tensorrt::OutputAllocator{[allocate](void* current, size_t bytes, size_t alignment, void* stream) {
                                         return to_pointer(call_back<uintptr_t>(allocate, to_address(current), bytes,
                                                                                alignment, to_address(stream)));
                                       },
                                       [notify](const Shape& shape) { call_back<void>(notify, shape); }});
}

void bind_execution_class(nb::module_& module) {
  using Self = const Held<Execution>&;
  nb::class_<Held<Execution>>(module, "Execution")
      .def("__init__",
           [](Held<Execution>* self, const Held<BoundEngine>& engine) {
             new (self) Held<Execution>(std::make_shared<Execution>(engine.object));
           })
      .def("profile", [](Self self) { return self->profile(); })
      .def("set_profile", [](Self self, int profile) { self->set_profile(profile); })
      .def("set_input_shape", [](Self self, int index, const Shape& shape) { self->set_input_shape(index, shape); })
      .def("set_values", [](Self self, int index, const Ints& values) { self->set_values(index, values); })
      .def("shape_of", [](Self self, int index) { return self->shape_of(index); })
      .def("strides_of", [](Self self, int index) { return self->strides_of(index); })
      .def("max_output_bytes", [](Self self, int index) { return self->max_output_bytes(index); })
      .def("unshaped_inputs", [](Self self) { return self->unshaped_inputs(); })
      .def("set_address",
           [](Self self, int index, uintptr_t address) { self->set_address(index, to_pointer(address)); })
      .def("address_of", [](Self self, int index) { return to_address(self->address_of(index)); })
      .def("set_allocator", set_allocator, nb::arg(), nb::arg().none(), nb::arg().none())
      .def("enqueue", [](Self self, uintptr_t stream,
                         int64_t batch) { without_gil([&] { self->enqueue(to_pointer(stream), batch); }); })
      .def("synchronize", [](Self self) { without_gil([&] { self->synchronize(); }); })
      .def("layer_times", [](Self self) {
        std::vector<std::pair<std::string, float>> times;
        without_gil([&] {
          self->report_times([&](const std::string& layer, float time) { times.emplace_back(layer, time); });
        });
        return times;
      });
}

}  // namespace

void bind_tensorrt_runtime(nb::module_& module) {
  bind_engine_class(module);
  bind_execution_class(module);
  module.def("build", build);
  module.def("load", [](const nb::bytes& file, const std::string& device) {
    return to_python(
        without_gil([&, bytes = view_of(file)] { return BoundEngine::load(bytes, parse_device(device)); }));
  });
  module.def("current_device", [] { return tensorrt::current_gpu() ? to_string(*tensorrt::current_gpu()) : "auto"; });
  module.def("copy_to_host", [](uintptr_t target, uintptr_t source, int64_t bytes) {
    tensorrt::read_into(Tensor(DType::kUInt8, {bytes}, to_pointer(target)), to_pointer(source));
  });
  module.def("record_event",
             [](uintptr_t event, uintptr_t stream) { tensorrt::record_event(to_pointer(event), to_pointer(stream)); });
  module.def("synchronize",
             [](uintptr_t stream) { without_gil([&] { tensorrt::synchronize_stream(to_pointer(stream)); }); });
}

void bind_tensorrt(nb::module_& module) {
  nb::module_ inner = module.def_submodule("tensorrt");
  bind_tensorrt_plugins(inner);
  bind_tensorrt_network(inner);
  bind_tensorrt_runtime(inner);
}

}  // namespace camshaft::python
