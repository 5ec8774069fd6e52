// The plugin registry, and plugins written in Python as the library's own.
#include "bindings.h"
#include "tensorrt/plugin.h"

namespace camshaft::python {
namespace {

using tensorrt::Formulas;
using tensorrt::Plugin;
using tensorrt::PluginCreator;
using tensorrt::PluginField;
using tensorrt::PluginPorts;

using Identity = std::tuple<std::string, std::string, std::string>;
using Field = std::tuple<std::string, int, int64_t, nb::bytes>;

tensorrt::PluginIdentity from_python(const Identity& identity) {
  return std::make_from_tuple<tensorrt::PluginIdentity>(identity);
}

std::vector<PluginField> from_python(const std::vector<Field>& fields) {
  std::vector<PluginField> all;
  for (const auto& [name, type, length, bytes] : fields)
    all.push_back({name, static_cast<nvinfer1::PluginFieldType>(type), length, std::string(view_of(bytes))});
  return all;
}

std::vector<Field> to_fields(const std::vector<PluginField>& fields) {
  std::vector<Field> all;
  for (const auto& [name, type, length, bytes] : fields)
    all.emplace_back(name, static_cast<int>(type), length, to_bytes(bytes));
  return all;
}

std::vector<std::tuple<int, Shape, tensorrt::Bounds, uintptr_t>> to_ports(const PluginPorts& ports) {
  std::vector<std::tuple<int, Shape, tensorrt::Bounds, uintptr_t>> all;
  for (const auto& [dtype, shape, bounds, address] : ports.all)
    all.emplace_back(to_data_type(dtype), shape, bounds, to_address(address));
  return all;
}

/// An object of _plugin_adapters.py, which any thread may call or let go of.
class Adapted {
 public:
  explicit Adapted(nb::object adapter) : adapter_(std::move(adapter)) {}
  Adapted(const Adapted&) = delete;
  Adapted& operator=(const Adapted&) = delete;
  ~Adapted() {
    with_gil([this] { adapter_.reset(); });
  }

  const nb::object& adapter() const { return adapter_; }

 protected:
  template <class Result, class... Arguments>
  Result call(const char* method, const Arguments&... arguments) const {
    return with_gil([&] { return call_back<Result>(nb::getattr(adapter_, method), arguments...); });
  }

 private:
  nb::object adapter_;
};

class PythonPlugin final : public Plugin, public Adapted {
 public:
  using Adapted::Adapted;

  nvinfer1::LayerType layer_type() const override { return static_cast<nvinfer1::LayerType>(call<int>("layer_type")); }
  tensorrt::PluginIdentity identity() const override { return from_python(call<Identity>("identity")); }
  int output_count() const override { return call<int>("output_count"); }
  std::shared_ptr<Plugin> clone() const override {
    return with_gil([&] { return std::make_shared<PythonPlugin>(call<nb::object>("clone")); });
  }

  std::vector<DType> output_dtypes(const std::vector<DType>& inputs) override {
    std::vector<int> types;
    for (const DType dtype : inputs) types.push_back(to_data_type(dtype));
    std::vector<DType> outputs;
    for (const int type : call<std::vector<int>>("output_dtypes", types)) outputs.push_back(from_data_type(type));
    return outputs;
  }
  Formulas::Shapes output_shapes(const Formulas::Shapes& inputs, const Formulas::Shapes& shape_inputs,
                                 Formulas& formulas) override {
    // Python gets a copy, since a plugin may keep its expressions.
    auto [shapes, extended] =
        call<std::pair<Formulas::Shapes, Formulas>>("output_shapes", inputs, shape_inputs, formulas);
    formulas = std::move(extended);
    return shapes;
  }
  bool supports(const PluginPorts& ports) override {
    return call<bool>("supports", to_ports(ports), ports.input_count);
  }
  size_t configure(const PluginPorts& ports) override {
    return call<size_t>("configure", to_ports(ports), ports.input_count);
  }
  std::string serialize() override {
    return with_gil([&] { return to_text(call<nb::bytes>("serialize")); });
  }
  void enqueue(const PluginPorts& ports, bool have_shapes_changed, void* workspace, void* stream) override {
    call<void>("enqueue", to_ports(ports), ports.input_count, have_shapes_changed, to_address(workspace),
               to_address(stream));
  }
};

class PythonCreator final : public PluginCreator, public Adapted {
 public:
  using Adapted::Adapted;

  std::vector<PluginField> fields() override {
    return with_gil([&] { return from_python(call<std::vector<Field>>("fields")); });
  }
  std::shared_ptr<Plugin> create(const std::string& layer, const std::vector<PluginField>& fields) override {
    return with_gil(
        [&] { return std::make_shared<PythonPlugin>(call<nb::object>("create", layer, to_fields(fields))); });
  }
  std::shared_ptr<Plugin> restore(const std::string& layer, std::string_view serialized) override {
    return with_gil(
        [&] { return std::make_shared<PythonPlugin>(call<nb::object>("restore", layer, to_bytes(serialized))); });
  }
};

}  // namespace

void bind_tensorrt_plugins(nb::module_& module) {
  nb::class_<Formulas>(module, "Formulas")
      .def("constant", &Formulas::constant)
      .def("constant_of", &Formulas::constant_of)
      .def("combine", [](Formulas& self, int operation, int64_t a, int64_t b) {
        return self.combine(static_cast<nvinfer1::DimensionOperation>(operation), a, b);
      });
  nb::class_<Plugin>(module, "Plugin")
      .def("output_count", &Plugin::output_count)
      .def("identity", [](const Plugin& self) {
        const auto [name, version, space] = self.identity();
        return Identity(name, version, space);
      });
  nb::class_<PluginCreator>(module, "PluginCreator")
      .def("layer_type", [](const PluginCreator& self) { return static_cast<int>(self.layer_type()); })
      .def("fields", [](PluginCreator& self) { return to_fields(self.fields()); })
      .def("create", [](PluginCreator& self, const std::string& layer,
                        const std::vector<Field>& fields) { return self.create(layer, from_python(fields)); })
      .def("adapter", [](const PluginCreator& self) {
        const auto* own = dynamic_cast<const PythonCreator*>(&self);
        return own != nullptr ? own->adapter() : nb::none();
      });

  module.def("adapt_plugin", [](const nb::object& adapter) -> std::shared_ptr<Plugin> {
    return std::make_shared<PythonPlugin>(adapter);
  });
  module.def("register_creator", [](const Identity& identity, const nb::object& adapter) {
    return tensorrt::register_creator(from_python(identity), std::make_shared<PythonCreator>(adapter));
  });
  module.def("deregister_creator",
             [](const Identity& identity) { return tensorrt::deregister_creator(from_python(identity)); });
  module.def("register_native_creators", tensorrt::register_native_creators);
  module.def("all_creators", [] {
    std::map<Identity, std::shared_ptr<PluginCreator>> all;
    for (const auto& [identity, creator] : tensorrt::all_creators())
      all[{identity.name, identity.version, identity.space}] = creator;
    return all;
  });
  module.def("pack_fields", [](const std::vector<Field>& fields, int tactic) {
    return to_bytes(tensorrt::pack_fields({from_python(fields), tactic}));
  });
  module.def("unpack_fields", [](const nb::bytes& packed) {
    const auto [fields, tactic] = tensorrt::unpack_fields(view_of(packed));
    return std::pair(to_fields(fields), tactic);
  });
}

}  // namespace camshaft::python
