#include "onnx/outline.h"

#include <algorithm>
#include <unordered_set>

#include "base/dtypes.h"
#include "base/text.h"
#include "onnx/model_importer.h"

namespace camshaft {
namespace {

constexpr size_t kMostItemsShown = 12;
constexpr size_t kMostCharactersShown = 200;

struct AttributePrinter {
  std::string operator()(int64_t number) const { return std::to_string(number); }
  std::string operator()(double number) const { return fmt::format("{}", static_cast<float>(number)); }
  std::string operator()(const std::string& text) const {
    return text.size() > kMostCharactersShown ? text.substr(0, kMostCharactersShown) + "..." : text;
  }
  std::string operator()(const Tensor& tensor) const { return describe(tensor.dtype(), tensor.shape()); }
  std::string operator()(const SubgraphRef& graph) const { return fmt::format("{} nodes", graph->nodes.size()); }
  template <class T>
  std::string operator()(const std::vector<T>& items) const {
    const auto shown = std::span(items).first(std::min(items.size(), kMostItemsShown));
    return fmt::format("[{}{}]", join(shown, ", ", *this), shown.size() < items.size() ? ", ..." : "");
  }
  std::string operator()(const auto& /*other*/) const { return "..."; }
};

std::string operator_of(const NodeSyntax& node) {
  return node.domain.empty() ? node.op_type : node.domain + "." + node.op_type;
}

std::string type_of(const OnnxValue& value) {
  const std::string content = value.tensor() != nullptr ? to_string(value.tensor()->type())
                                                        : fmt::format("sequence of {}", short_name_of(value.dtype()));
  return value.is_present ? "optional " + content : content;
}

class Outliner {
 public:
  explicit Outliner(const ModelSyntax& model) {
    for (const auto& [domain, version] : model.opsets) outline_.opsets[domain.empty() ? "ai.onnx" : domain] = version;
    std::unordered_set<std::string_view> weights;
    for (const NamedTensor& weight : model.graph.initializers) weights.insert(weight.name);
    for (const ValueSyntax& input : model.graph.inputs) {
      if (!weights.contains(input.name)) outline_.inputs.push_back({input.name});
    }
    for (const ValueSyntax& output : model.graph.outputs) outline_.outputs.push_back({output.name});
    for (const NodeSyntax& node : model.graph.nodes) add(node);
  }

  ModelOutline import(ModelSyntax model) && {
    try {
      import_model(std::move(model), [&](const Scope& scope) { fill_in_types(scope); });
    } catch (const Error& error) {
      outline_.obstacles = error.diagnostics();
    }
    return std::move(outline_);
  }

 private:
  void add(const NodeSyntax& syntax) {
    ModelOutline::Node node{.name = syntax.name, .op_type = operator_of(syntax)};
    for (const std::string* input : names_used_by(syntax)) {
      if (!input->empty()) node.inputs.push_back({*input});
    }
    for (const std::string& output : syntax.outputs) {
      if (!output.empty()) node.outputs.push_back({output});
    }
    for (const auto& [name, value] : syntax.attributes)
      node.attributes.emplace_back(name, std::visit(AttributePrinter(), value));
    count(syntax, node.inner_nodes);
    outline_.nodes.push_back(std::move(node));
  }

  void count(const NodeSyntax& node, std::vector<std::string>& inner_nodes) {
    ++outline_.operator_counts[operator_of(node)];
    for (const AttributeSyntax& attribute : node.attributes) {
      const auto* subgraph = std::get_if<SubgraphRef>(&attribute.value);
      if (subgraph == nullptr) continue;
      for (const NodeSyntax& inner : (*subgraph)->nodes) {
        inner_nodes.push_back(inner.name);
        count(inner, inner_nodes);
      }
    }
  }

  void fill_in_types(const Scope& scope) {
    const auto fill_in = [&](std::vector<ModelOutline::Value>& values) {
      for (auto& [name, type] : values) {
        const OnnxValue* value = scope.find(name);
        if (value != nullptr && !value->is_omitted()) type = type_of(*value);
      }
    };
    fill_in(outline_.inputs);
    fill_in(outline_.outputs);
    for (ModelOutline::Node& node : outline_.nodes) {
      fill_in(node.inputs);
      fill_in(node.outputs);
    }
  }

  ModelOutline outline_;
};

ModelOutline outline_of(ModelSyntax model) {
  Outliner outliner(model);
  return std::move(outliner).import(std::move(model));
}

}  // namespace

ModelOutline outline_onnx_file(const std::string& path, std::span<const std::string> outputs) {
  return outline_of(read_model_file(path, Reading::kToImport, outputs));
}

ModelOutline outline_onnx_bytes(std::string_view bytes, const std::string& folder,
                                std::span<const std::string> outputs) {
  return outline_of(read_model_bytes(bytes, folder, Reading::kToImport, outputs));
}

}  // namespace camshaft
