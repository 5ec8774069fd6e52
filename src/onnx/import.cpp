#include "onnx/import.h"

#include <fmt/format.h>

#include <algorithm>
#include <unordered_set>

#include "base/check.h"
#include "base/work.h"
#include "ir/builder.h"
#include "onnx/deferral.h"
#include "onnx/model_importer.h"
#include "onnx/model_limits.h"
#include "onnx/protobuf.h"
#include "onnx/support.h"
#include "reference/folding_allowance.h"

namespace camshaft {
namespace {

constexpr size_t kMostDiagnostics = 50;

Port::Kind kind_of(const TypeSyntax& type) {
  if (type.is_optional) return type.is_sequence ? Port::Kind::kOptionalSequence : Port::Kind::kOptionalTensor;
  return type.is_sequence ? Port::Kind::kSequence : Port::Kind::kTensor;
}

uint64_t total_bytes(std::span<const Tensor> tensors) {
  uint64_t bytes = 0;
  for (const Tensor& tensor : tensors) bytes += tensor.size_bytes();
  return bytes;
}

/// Imports a model's main graph: its inputs, by one of the two `declare` functions, and then the rest.
class ModelImporter {
 public:
  explicit ModelImporter(ModelSyntax syntax) : syntax_(std::move(syntax)) {
    for (const auto& [name, tensor] : syntax_.graph.initializers) scope_.define(name, {constant(graph(), tensor)});
  }

  void declare_inputs() {
    std::unordered_set<std::string_view> seen;
    for (const ValueSyntax& input : syntax_.graph.inputs) {
      // An input with an initializer is a weight: older exporters had to list them all.
      if (!seen.insert(input.name).second || scope_.find(input.name) != nullptr) continue;
      if (!input.type.dtype) {
        refuse_type("input", input);
        continue;
      }
      const Types types = parameter_types(input);
      Values parameters;
      for (const Type& type : types) parameters.push_back(graph().add_parameter(type));
      const bool is_ranked = !input.type.is_sequence && input.type.shape;
      model_.inputs.push_back({input.name, kind_of(input.type), *input.type.dtype,
                               is_ranked ? std::optional(types.back().dims) : std::nullopt, input.default_value});
      define_input(input, std::move(parameters));
    }
  }

  void declare_deferred_inputs(const Deferred& deferred, std::span<const Tensor> results) {
    constexpr std::string_view kMatching = "a deferred part takes the results and the weights";
    const std::vector<ValueSyntax>& inputs = syntax_.graph.inputs;
    check(results.size() == deferred.needs.size() && deferred.weights.size() <= inputs.size(), kMatching);
    const size_t fed_count = inputs.size() - deferred.weights.size();
    size_t next = 0;
    for (const ValueSyntax& input : std::span(inputs).first(fed_count)) {
      check(input.type.dtype.has_value(), kMatching);
      Values values;
      for (Type& type : parameter_types(input)) {
        check(next < results.size() && results[next].dtype() == type.dtype && results[next].rank() == type.rank(),
              kMatching);
        const Deferred::Need need = deferred.needs[next];
        const Tensor& result = results[next++];
        if (need != Deferred::Need::kNothing) type.dims = to_dims(result.shape());
        model_.inputs.push_back({input.name, Port::Kind::kTensor, type.dtype, type.dims});
        const Value parameter = graph().add_parameter(type);
        values.push_back(need == Deferred::Need::kValue ? constant(graph(), copy_of(result)) : parameter);
      }
      define_input(input, std::move(values));
    }
    check(next == results.size(), kMatching);
    for (size_t i = 0; i < deferred.weights.size(); ++i) {
      scope_.define(inputs[fed_count + i].name, {constant(graph(), deferred.weights[i])});
    }
  }

  Model import(const std::function<void(const Scope&)>& look = {}) {
    SupportCheck support(syntax_.functions);
    for (const NodeSyntax& node : syntax_.graph.nodes) {
      if (!support.admits(node, syntax_.opsets) || !import_node(node))
        failed_.insert(node.outputs.begin(), node.outputs.end());
    }
    if (look) look(scope_);
    check_outputs();
    std::vector<Diagnostic> diagnostics = support.diagnostics();
    diagnostics.insert(diagnostics.end(), diagnostics_.begin(), diagnostics_.end());
    if (diagnostics.size() > kMostDiagnostics) {
      const size_t rest = diagnostics.size() - kMostDiagnostics;
      diagnostics.resize(kMostDiagnostics);
      diagnostics.push_back({.cause = fmt::format("{} more obstacles are not shown", rest)});
    }
    if (!diagnostics.empty()) throw Error(std::move(diagnostics));
    model_.graph = region_.finish(make_outputs());
    return std::move(model_);
  }

 private:
  Graph& graph() const { return region_.graph(); }

  void refuse_type(std::string_view role, const ValueSyntax& value) {
    const std::string& what = value.type.unsupported;
    diagnostics_.push_back(
        {.cause = fmt::format("{} \"{}\" {}", role, value.name, what.empty() ? "has no element type" : "is " + what),
         .remedy = "declare it as a tensor of a real type, a sequence of such tensors, or an optional of either"});
    failed_.insert(value.name);
  }

  Dim input_dim(const ValueSyntax& input, size_t axis) {
    const ExtentSyntax& extent = (*input.type.shape)[axis];
    if (extent.number && *extent.number > kMaxExtent) {
      throw Error(fmt::format("input \"{}\" declares the impossible extent {}", input.name, *extent.number),
                  "give that axis a name, so that it takes any size");
    }
    if (extent.number) return *extent.number;
    if (extent.name.empty()) return Dim::symbol(fmt::format("{}.{}", input.name, axis));
    // The placeholder of an empty optional must not speak for the other inputs.
    if (input.type.is_optional) return Dim::symbol(extent.name);
    const auto found = symbols_.find(extent.name);
    return found != symbols_.end() ? found->second : symbols_[extent.name] = Dim::symbol(extent.name);
  }

  /// The tensors that an input stands as. See Port.
  Types parameter_types(const ValueSyntax& input) {
    const auto symbol = [&](std::string_view part) { return Dim::symbol(fmt::format("{}.{}", input.name, part)); };
    Types types;
    if (input.type.shape) check_rank(input.name, input.type.shape->size());
    if (input.type.is_optional) types.push_back({DType::kBool, {}});
    if (input.type.is_sequence || !input.type.shape) {
      types.push_back({*input.type.dtype, {symbol("size")}});
      types.push_back(
          {DType::kInt64, input.type.is_sequence ? Dims{symbol("length"), symbol("rank")} : Dims{symbol("rank")}});
      return types;
    }
    Dims dims;
    for (size_t axis = 0; axis < input.type.shape->size(); ++axis) dims.push_back(input_dim(input, axis));
    types.push_back({*input.type.dtype, std::move(dims)});
    return types;
  }

  PackedSequence sequence_input(const ValueSyntax& input, Value data, Value table) {
    if (!input.type.shape) return {data, table};
    const int64_t rank = std::ssize(*input.type.shape);
    graph().require(either(equal(table.dim(0), 0), equal(table.dim(1), rank)),
                    {.cause = fmt::format("input \"{}\" is a sequence of tensors of rank {}", input.name, rank),
                     .remedy = "give it tensors of that rank"});
    return {data, table, SharedDims(rank)};
  }

  void define_input(const ValueSyntax& input, Values tensors) {
    OnnxValue value{.is_present = input.type.is_optional ? tensors.front() : Value()};
    const Value last = tensors.back();
    if (input.type.is_sequence) {
      value.content = sequence_input(input, tensors[tensors.size() - 2], last);
    } else if (input.type.shape) {
      value.content = last;
    } else if (last.dim(0).is_constant()) {
      value.content = reshape(tensors[tensors.size() - 2], read_dims(last, {0, kMaxExtent}, input.name));
    } else {
      deferral_.add_unranked(input, std::move(tensors));
      return;
    }
    scope_.define(input.name, std::move(value));
  }

  bool is_defined(const std::string& name) const {
    return scope_.find(name) != nullptr || deferral_.holds(name) || failed_.contains(name);
  }

  /// False if the node failed, or reads from one that did.
  bool import_node(const NodeSyntax& node) {
    bool is_blocked = false;
    bool must_wait = false;
    for (const std::string* name : names_used_by(node)) {
      if (!is_defined(*name)) {
        const Origin origin{.name = node.name, .op_type = node.op_type, .opset = opset_of(node, syntax_.opsets)};
        diagnostics_.push_back(diagnose(std::make_shared<Origin>(origin), undefined_name(*name)));
        failed_.insert(*name);
      }
      is_blocked = is_blocked || failed_.contains(*name);
      must_wait = must_wait || deferral_.holds(*name);
    }
    if (is_blocked) return false;
    if (must_wait) {
      deferral_.add(node);
      return true;
    }
    try {
      scope_.import_node(node);
      return true;
    } catch (const Undecided& undecided) {
      return deferral_.try_add(node, undecided.request()) || note(undecided);
    } catch (const Error& error) {
      return note(error);
    }
  }

  bool note(const Error& error) {
    diagnostics_.insert(diagnostics_.end(), error.diagnostics().begin(), error.diagnostics().end());
    return false;
  }

  void check_outputs() {
    if (syntax_.graph.outputs.empty()) {
      diagnostics_.push_back(
          {.cause = "the graph has no outputs", .remedy = "mark the tensors that you want as outputs"});
    }
    for (const ValueSyntax& output : syntax_.graph.outputs) {
      if (failed_.contains(output.name)) continue;
      const OnnxValue* value = scope_.find(output.name);
      if (!is_defined(output.name)) {
        diagnostics_.push_back(diagnose(nullptr, undefined_name(output.name)));
      } else if (value != nullptr && output.type.dtype && value->is_sequence() != output.type.is_sequence) {
        const auto kind = [](bool is_sequence) { return is_sequence ? "sequence" : "tensor"; };
        diagnostics_.push_back(
            diagnose(nullptr, invalid_model(fmt::format("output \"{}\" is declared as a {}, but is a {}", output.name,
                                                        kind(output.type.is_sequence), kind(value->is_sequence())))));
      }
    }
  }

  /// The file's word counts for whether an output is optional, and for what cannot be inferred yet.
  TypeSyntax output_type(const ValueSyntax& output) const {
    const OnnxValue* value = scope_.find(output.name);
    TypeSyntax type = value != nullptr ? type_syntax_of(*value) : output.type;
    if (output.type.dtype) type.is_optional = output.type.is_optional;
    return type;
  }

  /// Fills in the output ports and the deferred part, and returns the graph's results.
  Values make_outputs() {
    std::vector<ValueSyntax> outputs;
    for (const ValueSyntax& output : syntax_.graph.outputs) outputs.push_back({output.name, output_type(output)});
    Values results;
    if (std::ranges::any_of(outputs, [&](const ValueSyntax& output) { return deferral_.holds(output.name); })) {
      model_.deferred = deferral_.finish(syntax_, outputs, results);
    }
    for (const ValueSyntax& output : outputs) {
      const OnnxValue* value = scope_.find(output.name);
      const bool is_ranked = value != nullptr && value->tensor() != nullptr;
      model_.outputs.push_back({output.name, kind_of(output.type), output.type.dtype.value(),
                                is_ranked ? std::optional(value->tensor()->dims()) : std::nullopt});
    }
    if (model_.deferred) return results;
    for (const ValueSyntax& output : outputs) {
      const OnnxValue& value = *scope_.find(output.name);
      Layout layout = port_layout(value);
      layout.is_optional = output.type.is_optional;
      const Values tensors = flatten(graph(), value, layout);
      results.insert(results.end(), tensors.begin(), tensors.end());
    }
    return results;
  }

  const ModelSyntax syntax_;
  Region region_;
  Scope scope_{region_, syntax_.opsets, syntax_.functions};
  Deferral deferral_{scope_};
  std::unordered_map<std::string, Dim> symbols_;
  std::unordered_set<std::string> failed_;
  std::vector<Diagnostic> diagnostics_;
  Model model_;
};

}  // namespace

Model import_model(ModelSyntax syntax, const std::function<void(const Scope&)>& look) {
  Model model;
  run_interruptibly([&] {
    const FoldingAllowance allowance(weight_bytes(syntax.graph));
    ModelImporter importer(std::move(syntax));
    importer.declare_inputs();
    model = importer.import(look);
  });
  return model;
}

Model import_onnx_file(const std::string& path, std::span<const std::string> outputs) {
  return import_model(read_model_file(path, Reading::kToImport, outputs));
}

Model import_onnx_bytes(std::string_view bytes, const std::string& folder) {
  return import_model(read_model_bytes(bytes, folder, Reading::kToImport, {}));
}

Model import_deferred(const Deferred& deferred, std::span<const Tensor> results) {
  Model model;
  run_interruptibly([&] {
    const FoldingAllowance allowance(total_bytes(deferred.weights) + total_bytes(results));
    ModelImporter importer(read_model(deferred.onnx, "the engine's deferred part", {}));
    importer.declare_deferred_inputs(deferred, results);
    model = importer.import();
  });
  return model;
}

std::vector<PortValue> interpret_model(const Model& model, std::span<const PortValue> inputs) {
  check(inputs.size() == model.inputs.size(), "each input has a value");
  Tensors tensors;
  for (size_t i = 0; i < inputs.size(); ++i) append_arguments(model.inputs[i], inputs[i], tensors);
  tensors = interpret(*model.graph, tensors);
  Model rest;
  for (const Model* part = &model; part->deferred; part = &rest) {
    rest = import_deferred(*part->deferred, tensors);
    tensors = interpret(*rest.graph, tensors);
  }
  std::vector<PortValue> outputs;
  std::span<const Tensor> unread = tensors;
  for (const Port& output : model.outputs) {
    outputs.push_back(output_value(output, unread.first(result_count_of(output))));
    unread = unread.subspan(result_count_of(output));
  }
  return outputs;
}

}  // namespace camshaft
