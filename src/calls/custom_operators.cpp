#include "calls/custom_operators.h"

#include <fmt/format.h>

#include <algorithm>
#include <mutex>
#include <set>

#include "base/check.h"

namespace camshaft {
namespace {

// The attributes of a custom call, which engine files hold, beside "callee".
constexpr std::string_view kVersion = "operator_version";
constexpr std::string_view kInputsGiven = "inputs_given";
constexpr std::string_view kWorkspace = "workspace_bytes";
constexpr std::string_view kOwnPrefix = "attribute:";

struct Registry {
  std::mutex mutex;
  std::map<std::string, std::shared_ptr<const CustomOperator>> operators;
};

Registry& registry() {
  static auto* const instance = new Registry;  // Never destroyed: other threads may run engines while the process ends.
  return *instance;
}

std::string callee_of(std::string_view domain, std::string_view name) {
  return fmt::format("{}::{}", domain.empty() ? "ai.onnx" : domain, name);
}

std::shared_ptr<const CustomOperator> find_callee(const std::string& callee) {
  const std::scoped_lock lock(registry().mutex);
  const auto found = registry().operators.find(callee);
  return found == registry().operators.end() ? nullptr : found->second;
}

std::optional<Problem> obstacle_to(const Node& call, const CustomOperator* custom, Device device) {
  const std::string& callee = call.attributes().text("callee");
  if (custom == nullptr) {
    return Problem{fmt::format("the engine uses the custom operator {}, which is not loaded", callee),
                   "first load its plugin, with --plugin LIBRARY or load_plugin(), or register it from Python"};
  }
  if (const int64_t version = call.attributes().integer(kVersion); version != custom->version) {
    return Problem{fmt::format("the engine was built with version {} of {}, but {} provides version {}", version,
                               callee, custom->provider, custom->version),
                   "build the engine again, or load the plugin that it was built with"};
  }
  if (device.is_cpu() && !custom->run_cpu) {
    return Problem{fmt::format("the custom operator {} has no kernel for the CPU", callee), "run the engine on a GPU"};
  }
  return std::nullopt;
}

/// The node's attributes and inputs, without memory for its results.
CustomCall start_call(const Node& node, std::span<const Tensor> operands) {
  CustomCall call;
  for (const auto& [name, value] : node.attributes()) {
    if (name.starts_with(kOwnPrefix)) call.attributes[name.substr(kOwnPrefix.size())] = node.attributes().tensor(name);
  }
  const Ints& given = node.attributes().ints(kInputsGiven);
  check(std::ranges::count(given, 1) == std::ssize(operands), "a custom call has an operand for each given input");
  auto operand = operands.begin();
  for (const int64_t is_given : given) call.inputs.push_back(is_given == 1 ? std::optional(*operand++) : std::nullopt);
  return call;
}

void require_usable(Graph& graph, const CustomSignature& signature, const CustomInference& inferred) {
  const std::string remedy = "give the custom operator inputs and attributes that it takes";
  for (const auto& [condition, cause] : inferred.requirements)
    graph.require(negation(equal(condition, 0)), {cause, remedy});
  if (std::ssize(inferred.outputs) < signature.output_count) {
    graph.fail({fmt::format("the node has {} outputs, but the operator gives {}", signature.output_count,
                            inferred.outputs.size()),
                remedy});
  }
  graph.require(at_least_zero(inferred.workspace_bytes), {"the workspace would have a negative size", remedy});
  for (const Type& type : inferred.outputs) {
    if (type.dtype == DType::kString) graph.fail({"a custom operator cannot give strings", "give numbers"});
    for (const Dim& dim : type.dims)
      graph.require(at_least_zero(dim), {"an output would have a negative extent", remedy});
  }
}

}  // namespace

void register_custom_operators(std::vector<CustomOperator> operators) {
  const std::scoped_lock lock(registry().mutex);
  auto extended = registry().operators;
  for (CustomOperator& custom : operators) {
    const std::string callee = callee_of(custom.domain, custom.name);
    std::shared_ptr<const CustomOperator>& entry = extended[callee];
    if (entry && !(entry->is_replaceable && custom.is_replaceable)) {
      throw Error(fmt::format("both {} and {} define the operator {}", entry->provider, custom.provider, callee),
                  "use only one of them in a process, or give the operators different names");
    }
    entry = std::make_shared<const CustomOperator>(std::move(custom));
  }
  registry().operators = std::move(extended);
}

std::shared_ptr<const CustomOperator> find_custom_operator(std::string_view domain, std::string_view name) {
  return find_callee(callee_of(domain, name));
}

Values add_custom_call(Graph& graph, const CustomOperator& custom, const Values& inputs, CustomAttributes attributes,
                       int output_count) {
  CustomSignature signature{.attributes = std::move(attributes), .output_count = output_count};
  Values operands;
  Ints given;
  for (const Value& input : inputs) {
    if (input && input.dtype() == DType::kString)
      graph.fail({"a custom operator cannot take strings", "give it numbers"});
    signature.inputs.push_back(input ? std::optional(input.type()) : std::nullopt);
    given.push_back(input ? 1 : 0);
    if (input) operands.push_back(input);
  }
  const CustomInference inferred = custom.infer(signature);
  require_usable(graph, signature, inferred);

  Attributes stored{{"callee", callee_of(custom.domain, custom.name)}, {"defines", Dims{}}};
  stored.set(kVersion, int64_t{custom.version});
  stored.set(kInputsGiven, given);
  stored.set(kWorkspace, Dims{inferred.workspace_bytes});
  for (const auto& [name, value] : signature.attributes) stored.set(std::string(kOwnPrefix) + name, value);
  return graph.add(Op::kCall, std::move(operands), std::move(stored), inferred.outputs).results();
}

bool is_custom_call(const Node& node) { return node.op() == Op::kCall && node.attributes().find(kVersion) != nullptr; }

bool has_device_kernel(const Node& node) {
  const auto custom = is_custom_call(node) ? find_callee(node.attributes().text("callee")) : nullptr;
  return custom && custom->run_cuda;
}

void require_custom_operators(Graph& graph, Device device) {
  std::vector<Diagnostic> diagnostics;
  std::set<std::string> seen;
  for_each_graph(graph, [&](Graph& inner) {
    for (const Node* node : inner.all_nodes()) {
      if (!is_custom_call(*node) || !seen.insert(node->attributes().text("callee")).second) continue;
      const auto problem = obstacle_to(*node, find_callee(node->attributes().text("callee")).get(), device);
      if (problem) diagnostics.push_back(diagnose(node->origin(), *problem));
    }
  });
  if (!diagnostics.empty()) throw Error(std::move(diagnostics));
}

std::vector<Tensor> run_custom_call(const Node& node, std::span<const Tensor> operands, const Bindings& bindings,
                                    const CustomAllocator& allocate, Device device, void* stream) {
  const auto custom = find_callee(node.attributes().text("callee"));
  if (const auto problem = obstacle_to(node, custom.get(), device)) throw Error(diagnose(node.origin(), *problem));
  CustomCall call = start_call(node, operands);
  for (const Type& type : node.result_types())
    call.outputs.push_back(allocate(type.dtype, bindings.evaluate(type.dims)));
  if (std::ranges::all_of(call.outputs, [](const Tensor& x) { return x.element_count() == 0; })) return call.outputs;
  call.workspace = allocate(DType::kUInt8, bindings.evaluate(node.attributes().dims(kWorkspace)));
  call.stream = stream;
  try {
    (device.is_cpu() ? custom->run_cpu : custom->run_cuda)(call);
  } catch (const Error& error) {
    const Diagnostic& first = error.diagnostics().front();
    throw Error(diagnose(node.origin(), {first.cause, first.remedy}, bindings));
  }
  return call.outputs;
}

}  // namespace camshaft
