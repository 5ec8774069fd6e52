#include "host_graph.h"

#include <camshaft/error.h>
#include <fmt/format.h>

#include <algorithm>
#include <cstring>

#include "base/dtypes.h"
#include "onnx/packed_elements.h"
#include "ort.h"

namespace camshaft::ort {
namespace {

void expect(const Ort::Status& status) {
  if (!status.IsOK()) throw Error(status.GetErrorMessage());
}

/// Anything but a tensor comes out without an element type.
TypeSyntax read_type(Ort::ConstValueInfo value) {
  const OrtTypeInfo* declared = nullptr;
  if (!Ort::Status(Ort::GetApi().GetValueInfoTypeInfo(value, &declared)).IsOK() || declared == nullptr) return {};
  const Ort::ConstTypeInfo info(declared);
  if (info.GetONNXType() != ONNX_TYPE_TENSOR) return {};
  const Ort::ConstTensorTypeAndShapeInfo tensor = info.GetTensorTypeAndShapeInfo();
  TypeSyntax type{.dtype = dtype_numbered(tensor.GetElementType())};
  if (!tensor.HasShape()) return type;
  const std::vector<int64_t> sizes = tensor.GetShape();
  const std::vector<const char*> names = tensor.GetSymbolicDimensions();
  type.shape.emplace();
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    type.shape->push_back(sizes[axis] >= 0 ? ExtentSyntax{.number = sizes[axis]} : ExtentSyntax{.name = names[axis]});
  }
  return type;
}

/// The result refers to the value's elements where it can, and `owner` may keep those alive.
Tensor read_tensor(Ort::ConstValue value, std::shared_ptr<const void> owner = nullptr) {
  const Ort::TensorTypeAndShapeInfo info = value.GetTensorTypeAndShapeInfo();
  const std::optional<DType> dtype = dtype_numbered(info.GetElementType());
  if (!dtype || *dtype == DType::kString) throw Error("it has a constant that holds neither real numbers nor booleans");
  const auto* data = static_cast<const uint8_t*>(value.GetTensorRawData());
  if (is_packed(*dtype)) return unpack_elements(*dtype, info.GetShape(), data);
  return {*dtype, info.GetShape(), const_cast<uint8_t*>(data), std::move(owner)};
}

Tensor read_initializer(Ort::ConstValueInfo info) {
  Ort::ConstValue value{nullptr};
  expect(info.GetInitializer(value));
  return read_tensor(value);
}

template <class T>
T single(Ort::ConstOpAttr attribute) {
  T value{};
  expect(attribute.GetValue(value));
  return value;
}

template <class T>
std::vector<T> several(Ort::ConstOpAttr attribute) {
  std::vector<T> values;
  expect(attribute.GetValueArray(values));
  return values;
}

decltype(AttributeSyntax::value) read_attribute(Ort::ConstOpAttr attribute) {
  switch (attribute.GetType()) {
    case ORT_OP_ATTR_INT: return single<int64_t>(attribute);
    case ORT_OP_ATTR_FLOAT: return double{single<float>(attribute)};
    case ORT_OP_ATTR_STRING: return single<std::string>(attribute);
    case ORT_OP_ATTR_INTS: return several<int64_t>(attribute);
    case ORT_OP_ATTR_STRINGS: return several<std::string>(attribute);
    case ORT_OP_ATTR_FLOATS: {
      const std::vector<float> numbers = several<float>(attribute);
      return std::vector<double>(numbers.begin(), numbers.end());
    }
    case ORT_OP_ATTR_TENSOR: {
      const auto value = std::make_shared<Ort::Value>();
      expect(attribute.GetTensorAttributeAsOrtValue(*value));
      return read_tensor(value->GetConst(), value);
    }
    default: throw Error(fmt::format("its attribute {} is of a kind that a provider cannot read", attribute.GetName()));
  }
}

std::vector<std::string> names_of(const std::vector<Ort::ConstValueInfo>& values) {
  std::vector<std::string> names;
  names.reserve(values.size());
  for (const Ort::ConstValueInfo& value : values) names.push_back(value != nullptr ? value.GetName() : "");
  return names;
}

/// A node without its attributes.
NodeSyntax read_outline(Ort::ConstNode node) {
  NodeSyntax outline{.name = node.GetName(),
                     .domain = node.GetDomain(),
                     .op_type = node.GetOperatorType(),
                     .inputs = names_of(node.GetInputs()),
                     .outputs = names_of(node.GetOutputs())};
  if (outline.name.empty()) outline.name = fmt::format("{}#{}", outline.op_type, node.GetId());
  return outline;
}

SubgraphRef read_subgraph(Ort::ConstGraph graph);

std::vector<AttributeSyntax> read_attributes(Ort::ConstNode node) {
  std::vector<AttributeSyntax> attributes;
  for (const Ort::ConstOpAttr& attribute : node.GetAttributes()) {
    if (attribute.GetType() != ORT_OP_ATTR_GRAPH)
      attributes.push_back({attribute.GetName(), read_attribute(attribute)});
  }
  for (const auto& [name, graph] : node.GetSubgraphs()) attributes.push_back({name, read_subgraph(graph)});
  // They come out of a hash table, and the engine cache needs the same bytes each time.
  std::ranges::sort(attributes, {}, &AttributeSyntax::name);
  return attributes;
}

SubgraphRef read_subgraph(Ort::ConstGraph graph) {
  const auto syntax = std::make_shared<GraphSyntax>();
  for (const auto& input : graph.GetInputs()) syntax->inputs.push_back({input.GetName(), read_type(input)});
  for (const auto& output : graph.GetOutputs()) syntax->outputs.push_back({output.GetName(), read_type(output)});
  for (const auto& weight : graph.GetInitializers()) {
    syntax->initializers.push_back({weight.GetName(), read_initializer(weight)});
  }
  std::ranges::sort(syntax->initializers, {}, &NamedTensor::name);
  for (const Ort::ConstNode& node : graph.GetNodes()) {
    syntax->nodes.emplace_back(read_outline(node)).attributes = read_attributes(node);
  }
  return syntax;
}

std::vector<Ort::ConstValueInfo> values_around(Ort::ConstNode node) {
  std::vector<Ort::ConstValueInfo> values = node.GetInputs();
  for (const auto& more : {node.GetImplicitInputs(), node.GetOutputs()}) {
    values.insert(values.end(), more.begin(), more.end());
  }
  std::erase_if(values, [](const Ort::ConstValueInfo& value) { return value == nullptr; });
  return values;
}

void add_node(HostGraph& graph, Ort::ConstNode node) {
  HostNode& added = graph.nodes.emplace_back(HostNode{.syntax = read_outline(node)});
  added.reads = names_of(node.GetImplicitInputs());
  added.reads.insert(added.reads.begin(), added.syntax.inputs.begin(), added.syntax.inputs.end());
  std::erase(added.reads, "");
  try {
    added.syntax.attributes = read_attributes(node);
    for (const Ort::ConstValueInfo& value : values_around(node)) {
      graph.types[value.GetName()] = read_type(value);
      if (value.IsConstantInitializer()) graph.constants[value.GetName()] = read_initializer(value);
    }
  } catch (const std::exception& error) {
    added.obstacle = error.what();
  }
}

}  // namespace

HostGraph read_graph(const OrtGraph& graph) {
  const Ort::ConstGraph source(&graph);
  HostGraph result;
  for (const auto& [domain, version] : source.GetOperatorSets()) result.opsets[domain] = static_cast<int>(version);
  for (const Ort::ConstNode& node : source.GetNodes()) add_node(result, node);
  for (const Ort::ConstValueInfo& output : source.GetOutputs()) result.outputs.insert(output.GetName());
  return result;
}

}  // namespace camshaft::ort
