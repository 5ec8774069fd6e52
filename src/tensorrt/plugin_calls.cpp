#include "tensorrt/plugin_calls.h"

#include <fmt/format.h>

#include <utility>

#include "calls/custom_operators.h"

namespace camshaft::tensorrt {
namespace {

constexpr const char* kDomain = "tensorrt";
constexpr const char* kOnGpu = "PluginOnGpu";
constexpr const char* kOnCpu = "PluginOnCpu";

thread_local PluginInstances* current_instances = nullptr;

const std::string& text_of(const CustomAttributes& attributes, const std::string& name) {
  return attributes.at(name).elements<std::string>()[0];
}

CustomInference infer(const CustomSignature& signature) {
  std::vector<Dims> inputs;
  for (const std::optional<Type>& input : signature.inputs) inputs.push_back(input.value().dims);
  const auto ints = [&](const std::string& name) { return to_ints(signature.attributes.at(name)); };
  const Dims values = Formulas::evaluate(ints("formulas"), inputs);
  CustomInference inferred{.workspace_bytes = ints("workspace_bytes").at(0)};
  for (const int64_t dtype : ints("dtypes")) {
    Dims dims;
    for (const int64_t formula : ints(fmt::format("shape{}", inferred.outputs.size())))
      dims.push_back(values.at(formula));
    inferred.outputs.push_back({dtype_numbered(dtype).value(), dims});
  }
  return inferred;
}

CustomInference checked_infer(const CustomSignature& signature) {
  try {
    return infer(signature);
  } catch (const Error&) {
    throw;
  } catch (const std::exception&) {
    throw Error("the node lacks the attributes of a plugin", "leave the domain \"tensorrt\" to Camshaft");
  }
}

void run(const CustomCall& call) {
  static auto* const shared = new PluginInstances;  // Never destroyed: the plugins' libraries may be gone by then.
  PluginInstances& instances = current_instances != nullptr ? *current_instances : *shared;
  const std::scoped_lock lock(instances.mutex);
  const CustomAttributes& attributes = call.attributes;
  PluginInstances::Instance& instance = instances.by_key[text_of(attributes, "key")];
  if (!instance.plugin) {
    const PluginIdentity identity{text_of(attributes, "name"), text_of(attributes, "version"),
                                  text_of(attributes, "namespace")};
    const Tensor& serialized = attributes.at("serialized");
    instance.plugin = require_creator(identity)->restore(
        text_of(attributes, "layer"), {static_cast<const char*>(serialized.data()), serialized.size_bytes()});
  }
  PluginPorts ports{.input_count = static_cast<int>(call.inputs.size())};
  std::vector<Shape> shapes;
  const auto add = [&](const Tensor& x) {
    ports.all.push_back({x.dtype(), shapes.emplace_back(x.shape()), {x.shape(), x.shape(), x.shape()}, x.data()});
  };
  for (const std::optional<Tensor>& input : call.inputs) add(*input);
  for (const Tensor& output : call.outputs) add(output);
  const bool have_changed = shapes != std::exchange(instance.shapes, {});
  instance.plugin->enqueue(ports, have_changed, call.workspace.data(), call.stream);
  instance.shapes = std::move(shapes);
}

}  // namespace

void register_plugin_operators() {
  static std::once_flag once;
  std::call_once(once, [] {
    const std::string provider = "TensorRT's plugin registry";
    register_custom_operators(
        {{.domain = kDomain, .name = kOnGpu, .provider = provider, .infer = checked_infer, .run_cuda = run},
         {.domain = kDomain, .name = kOnCpu, .provider = provider, .infer = checked_infer, .run_cpu = run}});
  });
}

NodeSyntax node_of(const PluginCall& call, const std::string& key, bool is_on_gpu) {
  register_plugin_operators();
  const Tensor serialized(DType::kUInt8, {std::ssize(call.serialized)});
  call.serialized.copy(static_cast<char*>(serialized.data()), call.serialized.size());
  const auto& [name, version, space] = call.identity;
  Ints dtypes;
  for (const DType dtype : call.dtypes) dtypes.push_back(static_cast<int64_t>(dtype));
  NodeSyntax node{.domain = kDomain,
                  .op_type = is_on_gpu ? kOnGpu : kOnCpu,
                  .attributes = {{"name", name},
                                 {"version", version},
                                 {"namespace", space},
                                 {"layer", call.layer_name},
                                 {"key", fmt::format("{} {} {} {} {:x}", key, name, version, space,
                                                     std::hash<std::string>()(call.serialized))},
                                 {"serialized", serialized},
                                 {"dtypes", dtypes},
                                 {"formulas", call.formulas.record()},
                                 {"workspace_bytes", static_cast<int64_t>(call.workspace_bytes)}}};
  for (size_t i = 0; i < call.shapes.size(); ++i)
    node.attributes.push_back({fmt::format("shape{}", i), call.shapes[i]});
  return node;
}

PluginInstances::Use::Use(PluginInstances& instances) : outer_(std::exchange(current_instances, &instances)) {}
PluginInstances::Use::~Use() { current_instances = outer_; }

}  // namespace camshaft::tensorrt
