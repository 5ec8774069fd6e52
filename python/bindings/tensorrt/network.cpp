#include "tensorrt/network.h"

#include <nanobind/stl/variant.h>

#include "bindings.h"
#include "tensorrt/plugin.h"

namespace camshaft::python {
namespace {

using tensorrt::Layer;
using tensorrt::Network;
using tensorrt::NetworkTensor;

// The Python objects of a network's layers and tensors keep the network alive.
constexpr nb::rv_policy kBorrowed = nb::rv_policy::reference;

std::optional<DType> optional_dtype(std::optional<int> type) {
  return type ? std::optional(from_data_type(*type)) : std::nullopt;
}

nb::object setting_of(const Layer& layer, const std::string& name) {
  const auto convert = []<class T>(const T& value) -> nb::object {
    if constexpr (std::is_same_v<T, Tensor>)
      return nb::none();
    else
      return nb::cast(value);
  };
  return layer.node || layer.settings.contains(name) ? std::visit(convert, layer.setting(name)) : nb::none();
}

template <class T>
void set_as(Network& network, Layer& layer, const std::string& name, T value) {
  network.set(layer, name, std::move(value));
}

void bind_parts(nb::module_& module) {
  nb::class_<NetworkTensor>(module, "Tensor")
      .def_prop_rw(
          "name", [](const NetworkTensor& self) { return to_python(self.name); },
          [](NetworkTensor& self, nb::handle name) { self.name = to_text(name); })
      .def_rw("allowed_formats", &NetworkTensor::allowed_formats)
      .def_rw("dynamic_range", &NetworkTensor::dynamic_range, nb::arg().none())
      .def("is_input", &NetworkTensor::is_input)
      .def("bind_as", [](NetworkTensor& self, int type) { self.bound_dtype = from_data_type(type); });
  nb::class_<Layer>(module, "Layer")
      .def_prop_rw(
          "name", [](const Layer& self) { return to_python(self.name); },
          [](Layer& self, nb::handle name) { self.name = to_text(name); })
      .def_prop_rw(
          "precision",
          [](const Layer& self) {
            return self.precision ? std::optional(to_data_type(*self.precision)) : std::nullopt;
          },
          [](Layer& self, std::optional<int> type) { self.precision = optional_dtype(type); }, nb::arg().none())
      .def("type", [](const Layer& self) { return static_cast<int>(self.type); })
      .def("is_parsed", [](const Layer& self) { return self.node.has_value(); })
      .def(
          "inputs", [](const Layer& self) { return self.inputs; }, kBorrowed)
      .def(
          "outputs", [](const Layer& self) { return self.outputs; }, kBorrowed)
      .def("output_type",
           [](const Layer& self, int i) {
             return self.output_types.contains(i) ? std::optional(to_data_type(self.output_types.at(i))) : std::nullopt;
           })
      .def("setting", setting_of);
}

}  // namespace

void bind_tensorrt_network(nb::module_& module) {
  using Tensors = std::vector<NetworkTensor*>;
  bind_parts(module);
  nb::class_<Network>(module, "Network")
      .def("__init__", [](Network* self, uint32_t flags) { new (self) Network({.flags = flags}); })
      .def_rw("name", &Network::name)
      .def("inputs", &Network::inputs, kBorrowed)
      .def("outputs", &Network::outputs, kBorrowed)
      .def("layer_count", [](const Network& self) { return self.layers().size(); })
      .def(
          "layer", [](Network& self, size_t index) { return &self.layers().at(index); }, kBorrowed)
      .def(
          "add_input",
          [](Network& self, const std::string& name, int type, const Shape& shape) {
            return &self.add_input(name, from_data_type(type), shape);
          },
          kBorrowed)
      .def(
          "add_layer",
          [](Network& self, int type, const Tensors& inputs) {
            return &self.add_layer(static_cast<tensorrt::LayerType>(type), inputs);
          },
          kBorrowed)
      .def("add_plugin", &Network::add_plugin, kBorrowed)
      .def("add_loop", &Network::add_loop)
      .def("parse",
           [](Network& self, const nb::bytes& onnx, const nb::bytes& folder) {
             without_gil([&, bytes = view_of(onnx), path = to_text(folder)] { self.parse(bytes, path); });
           })
      .def("parse_file",
           [](Network& self, const nb::bytes& path) {
             without_gil([&, text = to_text(path)] { self.parse_file(text); });
           })
      .def("mark_output", &Network::mark_output)
      .def("unmark_output", &Network::unmark_output)
      .def("is_output", &Network::is_output)
      .def("set_integer", set_as<int64_t>)
      .def("set_real", set_as<double>)
      .def("set_text", set_as<std::string>)
      .def("set_integers", set_as<Ints>)
      .def("set_reals", set_as<std::vector<double>>)
      .def("set_weights",
           [](Network& self, Layer& layer, const std::string& name, int type, uintptr_t address, int64_t count) {
             self.set(layer, name,
                      tensorrt::weights_at(to_pointer(address), static_cast<tensorrt::DataType>(type), count));
           })
      .def("name_weights", [](Network& self, uintptr_t address,
                              const std::string& name) { return self.name_weights(to_pointer(address), name); })
      .def("set_input", &Network::set_input)
      .def(
          "set_output_type",
          [](Network& self, Layer& layer, int position, std::optional<int> type) {
            self.set_output_type(layer, position, optional_dtype(type));
          },
          nb::arg(), nb::arg(), nb::arg().none())
      .def("set_shape", &Network::set_shape)
      .def("set_dimension_name", &Network::set_dimension_name)
      .def("shape_of", &Network::shape_of)
      .def("dtype_of", [](Network& self, const NetworkTensor& tensor) { return to_data_type(self.dtype_of(tensor)); })
      .def("is_shape_tensor", &Network::is_shape_tensor);
}

}  // namespace camshaft::python
