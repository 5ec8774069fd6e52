// Translates between the public description of inputs and outputs and the model's.
#pragma once

#include <camshaft/io.h>

#include <span>
#include <string_view>
#include <vector>

#include "ir/model.h"

namespace camshaft {

std::vector<IoSpec> specs_of(std::span<const Port> ports);
/// Whether the port is exactly one of the graph's parameters or results.
bool is_plain_input(const Port& input);
bool is_plain_output(const Port& output);
/// How many of the graph's parameters an input takes.
int parameter_count_of(const Port& input);

PortValue to_port_value(const IoValue& value);
IoValue to_io_value(const Port& port, PortValue value);
/// The arguments of the model's graph, for inputs on the host in the order of its ports.
std::vector<Tensor> graph_arguments(const Model& model, std::span<const IoValue> inputs);

/// `role` is "input" or "output". Fails with the names that there are.
int index_of(std::span<const IoSpec> specs, std::string_view name, std::string_view role);
/// The values in the order of `specs`. Those that `values` lacks are empty.
std::vector<IoValue> in_input_order(std::span<const IoSpec> specs, const NamedValues& values);

}  // namespace camshaft
