// A plugin's layer. It settles the plugin's types and shapes, and at a build configures and serializes a clone.
#include <algorithm>

#include "ir/builder.h"
#include "tensorrt/layers/writer.h"
#include "tensorrt/plugin_calls.h"

namespace camshaft::tensorrt {
namespace {

using Conversion = DType (*)(DType);

/// The inputs' own types first.
constexpr Conversion kConversions[] = {
    [](DType dtype) { return dtype; },
    [](DType dtype) { return dtype == DType::kInt64 ? DType::kInt32 : dtype; },
    [](DType dtype) { return is_float(dtype)          ? DType::kFloat32
                             : dtype == DType::kInt64 ? DType::kInt32
                                                      : dtype; },
    [](DType dtype) { return is_float(dtype)          ? DType::kFloat16
                             : dtype == DType::kInt64 ? DType::kInt32
                                                      : dtype; },
};

/// The extents of the network's inputs, at the least, usual or greatest shapes of each profile.
std::vector<Bindings> bindings_at(LayerWriter& w, size_t bound) {
  Lowering& lowering = w.lowering();
  std::vector<Bindings> all(std::max<size_t>(lowering.target().profiles->size(), 1));
  for (size_t i = 0; i < all.size(); ++i) {
    for (const NetworkTensor* input : lowering.network().inputs()) {
      const Value value = lowering.value_of(*input);
      Shape shape(w.hidden_axes(), bound == 0 ? 1 : lowering.target().max_batch);
      if (i < lowering.target().profiles->size()) {
        const auto& shapes = (*lowering.target().profiles)[i].shapes;
        if (const auto found = shapes.find(input->name); found != shapes.end()) shape = found->second[bound];
      }
      for (int axis = 0; value && axis < std::min<int64_t>(value.rank(), std::ssize(shape)); ++axis) {
        if (value.dim(axis).is_symbol()) all[i].bind(value.dim(axis), shape[axis]);
      }
    }
  }
  return all;
}

PluginPorts::Port port_of(LayerWriter& w, const Dims& dims) {
  PluginPorts::Port port;
  for (const Dim& dim : dims) port.shape.push_back(dim.constant().value_or(-1));
  port.bounds.fill(port.shape);
  for (size_t bound = 0; w.lowering().target().profiles != nullptr && bound < port.bounds.size(); ++bound) {
    const std::vector<Bindings> profiles = bindings_at(w, bound);
    for (size_t axis = 0; axis < dims.size(); ++axis) {
      Ints sizes;
      for (const Bindings& bindings : profiles) {
        const Interval range = bindings.apply_to(dims[axis]).bounds();
        if (range.max >= kMaxExtent) w.fail("a plugin needs bounds for its shapes", "add an optimization profile");
        sizes.push_back(bound == 0 ? range.min : range.max);
      }
      port.bounds[bound][axis] = bound == 0 ? std::ranges::min(sizes) : bound == 1 ? sizes[0] : std::ranges::max(sizes);
    }
  }
  return port;
}

Formulas::Shapes infer_shapes(LayerWriter& w, Plugin& plugin, const Operands& inputs, Formulas& formulas) {
  Formulas::Shapes shapes(inputs.size());
  for (int i = 0; i < std::ssize(inputs); ++i) {
    for (int axis = 0; axis < inputs[i].rank(); ++axis) {
      const std::optional<int64_t> size = inputs[i].dim(axis).constant();
      shapes[i].push_back(size ? formulas.constant(*size) : formulas.extent(i, axis));
    }
  }
  Formulas::Shapes values;
  for (auto i = static_cast<int>(inputs.size()); i < std::ssize(w.layer().inputs); ++i) {
    const std::optional<Ints> numbers = known_ints(w.shape_input(i));
    if (!numbers) w.fail("a plugin's shape inputs must be the same in every run");
    values.emplace_back();
    for (const int64_t number : *numbers) values.back().push_back(formulas.constant(number));
  }
  return plugin.output_shapes(shapes, values, formulas);
}

/// Gives the outputs' types for the inputs' own, and leaves in `ports` the types that the plugin takes.
std::vector<DType> negotiate_types(Plugin& plugin, const Operands& inputs, PluginPorts& ports) {
  std::vector<DType> natural;
  for (const Conversion convert : kConversions) {
    std::vector<DType> dtypes;
    for (const Operand& input : inputs) dtypes.push_back(convert(input.dtype()));
    const std::vector<DType> outputs = plugin.output_dtypes(dtypes);
    if (natural.empty()) natural = outputs;
    for (const DType dtype : outputs) dtypes.push_back(dtype);
    for (const bool converts_outputs : {false, true}) {
      for (size_t i = 0; i < dtypes.size(); ++i)
        ports.all.at(i).dtype = converts_outputs ? convert(dtypes[i]) : dtypes[i];
      if (!plugin.supports(ports)) continue;
      for (size_t i = 0; i < outputs.size(); ++i) natural[i] = is_float(outputs[i]) ? natural[i] : outputs[i];
      return natural;
    }
  }
  throw Error("the plugin supports no linear format for these inputs", "let it take kLINEAR tensors of their types");
}

Operands call_plugin(LayerWriter& w) {
  const Layer& layer = w.layer();
  Operands inputs;
  for (int i = 0; i < std::ssize(layer.inputs) - w.integer("shape_input_count"); ++i)
    inputs.push_back(w.batched(w.input(i)));
  if (const NodeSyntax* node = layer.plugin->node())
    return w.op({.op_type = node->op_type, .attributes = node->attributes}, inputs, layer.plugin->output_count());

  const std::shared_ptr<Plugin> plugin = layer.plugin->clone();
  PluginCall call{.identity = layer.plugin->identity(), .layer_name = layer.name};
  call.shapes = infer_shapes(w, *plugin, inputs, call.formulas);
  PluginPorts ports{.input_count = static_cast<int>(inputs.size())};
  std::vector<Dims> input_dims;
  for (const Operand& input : inputs) ports.all.push_back(port_of(w, input_dims.emplace_back(input.value.dims())));
  const Dims values = Formulas::evaluate(call.formulas.record(), input_dims);
  for (const Ints& shape : call.shapes) {
    Dims dims;
    for (const Formulas::Formula formula : shape) dims.push_back(values.at(formula));
    ports.all.push_back(port_of(w, dims));
  }
  const std::vector<DType> natural = negotiate_types(*plugin, inputs, ports);
  for (size_t i = 0; i < ports.all.size(); ++i) {
    if (i < inputs.size())
      inputs[i] = w.cast(inputs[i], ports.all[i].dtype);
    else
      call.dtypes.push_back(ports.all[i].dtype);
  }
  const Lowering::Target& target = w.lowering().target();
  if (target.profiles != nullptr) {
    call.workspace_bytes = plugin->configure(ports);
    call.serialized = plugin->serialize();
  }
  // Only a build lets it run, so constant inputs are not folded through a plugin that is not configured.
  const bool is_on_gpu = target.is_on_gpu || target.profiles == nullptr;
  Operands outputs = w.op(node_of(call, w.key(), is_on_gpu), inputs, plugin->output_count());
  for (size_t i = 0; i < outputs.size(); ++i) outputs[i] = w.cast(outputs[i], natural[i]);
  return outputs;
}

Operands write_plugin(LayerWriter& w) {
  try {
    return call_plugin(w);
  } catch (const Error& error) {
    const Diagnostic& first = error.diagnostics().front();
    if (!first.node.empty()) throw;
    w.fail(first.cause, first.remedy);
  }
}

}  // namespace

LayerKinds plugin_layers() {
  return {{LayerType::kPLUGIN_V2, "PluginV2", write_plugin, {}, 0},
          {LayerType::kPLUGIN_V3, "PluginV3", write_plugin, {}, 0}};
}

}  // namespace camshaft::tensorrt
