#include "base/dtypes.h"
#include "base/text.h"
#include "ir/graph.h"

namespace camshaft {
namespace {

constexpr std::string_view kCombinerNames[] = {"replace", "sum", "product", "min", "max", "mean", "argmin", "argmax"};

struct AttributeText {
  std::string operator()(int64_t value) const { return std::to_string(value); }
  std::string operator()(double value) const { return fmt::format("{}", value); }
  std::string operator()(const std::string& text) const { return fmt::format("{:?}", text.substr(0, 60)); }
  std::string operator()(const Ints& ints) const { return "[" + join(ints) + "]"; }
  std::string operator()(const Dims& dims) const { return to_string(std::span(dims)); }
  std::string operator()(const Tensor& tensor) const {
    if (tensor.element_count() > 8 || tensor.dtype() == DType::kString || is_opaque(tensor.dtype())) return "...";
    return "[" + (is_float(tensor.dtype()) ? join(to_doubles(tensor)) : join(to_ints(tensor))) + "]";
  }
};

std::string name_of(Value value) {
  return value.index() == 0 ? fmt::format("%{}", value.node().id())
                            : fmt::format("%{}.{}", value.node().id(), value.index());
}

std::string names_of(const Values& values) {
  return join(values, ", ", [](Value value) { return name_of(value); });
}

void print(const Graph& graph, const std::string& indent, std::string& text) {
  for (const Node* node : graph.ordered_nodes()) {
    text += indent + to_string(*node) + "\n";
    for (const auto& region : node->regions()) print(*region, indent + "    ", text);
  }
  for (const Guard& guard : graph.guards()) text += fmt::format("{}require {}\n", indent, guard.condition);
  text += fmt::format("{}return {}\n", indent, names_of(graph.results()));
}

}  // namespace

std::string to_string(const Type& type) {
  return std::string(short_name_of(type.dtype)) + to_string(std::span(type.dims));
}

std::string to_string(const Node& node) {
  const std::string_view name = node.op() == Op::kMap ? info_of(function_of(node)).name : name_of(node.op());
  std::string text = fmt::format("%{} = {}({})", node.id(), name, names_of(node.operands()));
  for (const auto& [key, value] : node.attributes()) {
    if (key == "combiner") {
      text += fmt::format(" combiner={}", kCombinerNames[static_cast<int>(combiner_of(node))]);
    } else if (key != "function") {
      text += fmt::format(" {}={}", key, std::visit(AttributeText(), value));
    }
  }
  return text + " : " + join(node.result_types(), ", ", [](const Type& type) { return to_string(type); });
}

std::string to_string(const Graph& graph) {
  std::string text;
  print(graph, "", text);
  return text;
}

}  // namespace camshaft
