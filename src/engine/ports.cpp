#include "engine/ports.h"

#include <fmt/format.h>

namespace camshaft {
namespace {

IoSpec spec_of(const Port& port) {
  IoSpec spec{.name = port.name,
              .dtype = port.dtype,
              .is_sequence = port.is_sequence(),
              .is_optional = port.is_optional() || port.default_value};
  if (!port.dims) return spec;
  spec.shape.emplace();
  for (const Dim& dim : *port.dims) {
    spec.shape->push_back(dim.is_constant() ? Extent{.size = dim.value()} : Extent{.name = to_string(dim)});
  }
  return spec;
}

}  // namespace

std::vector<IoSpec> specs_of(std::span<const Port> ports) {
  std::vector<IoSpec> specs;
  for (const Port& port : ports) specs.push_back(spec_of(port));
  return specs;
}

bool is_plain_input(const Port& input) { return input.kind == Port::Kind::kTensor && input.dims; }

bool is_plain_output(const Port& output) { return output.kind == Port::Kind::kTensor; }

int parameter_count_of(const Port& input) { return (input.is_optional() ? 1 : 0) + (input.dims ? 1 : 2); }

PortValue to_port_value(const IoValue& value) {
  if (!value.has_value()) return std::nullopt;
  return value.is_tensor() ? std::vector{value.tensor()} : value.sequence();
}

IoValue to_io_value(const Port& port, PortValue value) {
  if (!value) return {};
  return port.is_sequence() ? IoValue(std::move(*value)) : IoValue(std::move(value->at(0)));
}

std::vector<Tensor> graph_arguments(const Model& model, std::span<const IoValue> inputs) {
  std::vector<Tensor> arguments;
  for (size_t i = 0; i < inputs.size(); ++i) append_arguments(model.inputs[i], to_port_value(inputs[i]), arguments);
  return arguments;
}

int index_of(std::span<const IoSpec> specs, std::string_view name, std::string_view role) {
  for (size_t i = 0; i < specs.size(); ++i) {
    if (specs[i].name == name) return static_cast<int>(i);
  }
  Diagnostic diagnostic{.cause = fmt::format("the model has no {} named \"{}\"", role, name)};
  for (const IoSpec& spec : specs) {
    diagnostic.details.push_back(fmt::format("expected: \"{}\" {}", spec.name, type_string(spec)));
  }
  diagnostic.remedy = specs.empty() ? fmt::format("name no {}s: the model has none", role) : "use the names above";
  throw Error(std::move(diagnostic));
}

std::vector<IoValue> in_input_order(std::span<const IoSpec> specs, const NamedValues& values) {
  std::vector<IoValue> ordered(specs.size());
  for (const auto& [name, value] : values) ordered[index_of(specs, name, "input")] = value;
  return ordered;
}

}  // namespace camshaft
