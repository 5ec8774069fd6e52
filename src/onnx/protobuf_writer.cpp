#include <camshaft/error.h>
#include <onnx/defs/schema.h>
#include <onnx/onnx_pb.h>

#include "base/check.h"
#include "base/dtypes.h"
#include "onnx/protobuf.h"

namespace camshaft {
namespace {

std::string packed_bytes(const Tensor& tensor) {
  const std::string_view bytes(static_cast<const char*>(tensor.data()), tensor.size_bytes());
  const size_t bits = is_opaque(tensor.dtype()) ? bit_width(tensor.dtype()) : 8;
  if (bits == 8) return std::string(bytes);
  std::string packed((bytes.size() * bits + 7) / 8, '\0');
  for (size_t i = 0; i < bytes.size(); ++i) {
    packed[i * bits / 8] = static_cast<char>(packed[i * bits / 8] | bytes[i] << (i * bits % 8));
  }
  return packed;
}

void write_tensor_type(const Tensor& tensor, onnx::TensorProto& proto) {
  proto.set_data_type(static_cast<int>(tensor.dtype()));
  for (const int64_t extent : tensor.shape()) proto.add_dims(extent);
}

void write_tensor(const Tensor& tensor, onnx::TensorProto& proto) {
  write_tensor_type(tensor, proto);
  if (tensor.dtype() == DType::kString) {
    for (const std::string& text : tensor.elements<std::string>()) proto.add_string_data(text);
  } else {
    proto.set_raw_data(packed_bytes(tensor));
  }
}

void write_type(const TypeSyntax& type, onnx::TypeProto& proto) {
  if (!type.dtype) return;
  onnx::TypeProto* inner = &proto;
  if (type.is_optional) inner = inner->mutable_optional_type()->mutable_elem_type();
  if (type.is_sequence) inner = inner->mutable_sequence_type()->mutable_elem_type();
  inner->mutable_tensor_type()->set_elem_type(static_cast<int>(*type.dtype));
  if (!type.shape) return;
  onnx::TensorShapeProto& shape = *inner->mutable_tensor_type()->mutable_shape();
  for (const ExtentSyntax& extent : *type.shape) {
    auto& dim = *shape.add_dim();
    if (extent.number) dim.set_dim_value(*extent.number);
    if (!extent.name.empty()) dim.set_dim_param(extent.name);
  }
}

void write_extras(const Extras& extras, google::protobuf::MessageLite& proto) {
  check(proto.MergeFromString(extras), "extras were serialized from a message of their kind");
}

void write_value(const ValueSyntax& value, onnx::ValueInfoProto& proto) {
  write_extras(value.extras, proto);
  proto.set_name(value.name);
  if (value.extras.empty()) write_type(value.type, *proto.mutable_type());
}

using TensorWriter = std::function<void(const Tensor&, onnx::TensorProto&)>;

void write_graph(const GraphSyntax& graph, onnx::GraphProto& proto, const TensorWriter& write_weight = write_tensor);

/// Sets the field for each kind of attribute, and returns the kind.
struct AttributeWriter {
  using Proto = onnx::AttributeProto;
  using Kind = Proto::AttributeType;

  Kind operator()(std::monostate /*unsupported*/) const { return Proto::GRAPHS; }
  Kind operator()(int64_t number) const {
    proto.set_i(number);
    return Proto::INT;
  }
  Kind operator()(double number) const {
    proto.set_f(static_cast<float>(number));
    return Proto::FLOAT;
  }
  Kind operator()(const std::string& text) const {
    proto.set_s(text);
    return Proto::STRING;
  }
  Kind operator()(const Ints& numbers) const {
    for (const int64_t number : numbers) proto.add_ints(number);
    return Proto::INTS;
  }
  Kind operator()(const std::vector<double>& numbers) const {
    for (const double number : numbers) proto.add_floats(static_cast<float>(number));
    return Proto::FLOATS;
  }
  Kind operator()(const std::vector<std::string>& texts) const {
    for (const std::string& text : texts) proto.add_strings(text);
    return Proto::STRINGS;
  }
  Kind operator()(const Tensor& tensor) const {
    write_tensor(tensor, *proto.mutable_t());
    return Proto::TENSOR;
  }
  Kind operator()(const SubgraphRef& graph) const {
    write_graph(*graph, *proto.mutable_g());
    return Proto::GRAPH;
  }
  Kind operator()(const TypeSyntax& type) const {
    write_type(type, *proto.mutable_tp());
    return Proto::TYPE_PROTO;
  }
  Kind operator()(const AttributeReference& reference) const {
    proto.set_ref_attr_name(reference.name);
    return static_cast<Kind>(reference.kind);
  }

  Proto& proto;
};

void write_attribute(const AttributeSyntax& attribute, onnx::AttributeProto& proto) {
  proto.set_name(attribute.name);
  proto.set_type(std::visit(AttributeWriter{proto}, attribute.value));
}

void write_node(const NodeSyntax& node, onnx::NodeProto& proto) {
  write_extras(node.extras, proto);
  proto.set_name(node.name);
  proto.set_op_type(node.op_type);
  if (!node.domain.empty()) proto.set_domain(node.domain);
  if (!node.overload.empty()) proto.set_overload(node.overload);
  for (const std::string& name : node.inputs) proto.add_input(name);
  for (const std::string& name : node.outputs) proto.add_output(name);
  for (const AttributeSyntax& attribute : node.attributes) {
    if (attribute.value.index() != 0) write_attribute(attribute, *proto.add_attribute());
  }
}

void write_graph(const GraphSyntax& graph, onnx::GraphProto& proto, const TensorWriter& write_weight) {
  write_extras(graph.extras, proto);
  if (proto.name().empty()) proto.set_name("graph");
  for (const ValueSyntax& value : graph.annotations) write_value(value, *proto.add_value_info());
  for (const ValueSyntax& input : graph.inputs) write_value(input, *proto.add_input());
  for (const ValueSyntax& output : graph.outputs) write_value(output, *proto.add_output());
  for (const auto& [name, tensor] : graph.initializers) {
    onnx::TensorProto& initializer = *proto.add_initializer();
    initializer.set_name(name);
    write_weight(tensor, initializer);
  }
  for (const NodeSyntax& node : graph.nodes) write_node(node, *proto.add_node());
}

template <class Proto>
void write_opsets(const Opsets& opsets, Proto& proto) {
  for (const auto& [domain, version] : opsets) {
    onnx::OperatorSetIdProto& entry = *proto.add_opset_import();
    entry.set_domain(domain);
    entry.set_version(version);
  }
}

void write_function(const FunctionSyntax& function, onnx::FunctionProto& proto) {
  write_extras(function.extras, proto);
  proto.set_domain(function.domain);
  proto.set_name(function.name);
  if (!function.overload.empty()) proto.set_overload(function.overload);
  write_opsets(function.opsets, proto);
  for (const ValueSyntax& input : function.body.inputs) proto.add_input(input.name);
  for (const ValueSyntax& output : function.body.outputs) proto.add_output(output.name);
  for (const AttributeSyntax& attribute : function.defaults) write_attribute(attribute, *proto.add_attribute_proto());
  for (const NodeSyntax& node : function.body.nodes) write_node(node, *proto.add_node());
}

const onnx::OpSchema* schema_of(const NodeSyntax& node, int opset) {
  return onnx::OpSchemaRegistry::Schema(node.op_type, opset, node.domain);
}

bool build_body(const onnx::OpSchema& schema, const NodeSyntax& node, std::span<const TypeSyntax> input_types,
                onnx::FunctionProto& body) {
  onnx::NodeProto call;
  write_node(node, call);
  schema.Verify(call);
  if (!schema.HasContextDependentFunction()) {
    const onnx::FunctionProto* fixed = schema.GetFunction();
    if (fixed != nullptr) body = *fixed;
    return fixed != nullptr;
  }
  std::vector<onnx::TypeProto> types(input_types.size());
  for (size_t i = 0; i < types.size(); ++i) write_type(input_types[i], types[i]);
  return schema.BuildContextDependentFunction(onnx::FunctionBodyBuildContextImpl(call, types), body);
}

std::string serialize(const ModelSyntax& model, const TensorWriter& write_weight) {
  onnx::ModelProto proto;
  write_extras(model.extras, proto);
  // Before version 4, every initializer had to be an input too.
  proto.set_ir_version(proto.has_ir_version() ? std::max<int64_t>(proto.ir_version(), 4) : int64_t{onnx::IR_VERSION});
  write_opsets(model.opsets, proto);
  write_graph(model.graph, *proto.mutable_graph(), write_weight);
  for (const auto& entry : model.functions) write_function(entry.second, *proto.add_functions());
  if (proto.ByteSizeLong() > std::numeric_limits<int32_t>::max()) {
    throw Error("over 2 GB of weights must be written as part of an ONNX message, which cannot hold them",
                "keep them as initializers of the main graph, in external data");
  }
  return proto.SerializeAsString();
}

}  // namespace

std::string write_model(const ModelSyntax& model) { return serialize(model, write_tensor); }

std::string write_model(const ModelSyntax& model, AtomicFile& data, const std::string& data_location) {
  return serialize(model, [&](const Tensor& tensor, onnx::TensorProto& proto) {
    constexpr size_t kLeastBytes = 1024;
    constexpr size_t kAlignment = 64;
    if (tensor.size_bytes() < kLeastBytes || tensor.dtype() == DType::kString) return write_tensor(tensor, proto);
    write_tensor_type(tensor, proto);
    const auto note = [&](const char* key, const std::string& value) {
      onnx::StringStringEntryProto& entry = *proto.add_external_data();
      entry.set_key(key);
      entry.set_value(value);
    };
    const std::string bytes = packed_bytes(tensor);
    data.write(std::string((kAlignment - data.bytes_written() % kAlignment) % kAlignment, '\0'));
    proto.set_data_location(onnx::TensorProto::EXTERNAL);
    note("location", data_location);
    note("offset", std::to_string(data.bytes_written()));
    note("length", std::to_string(bytes.size()));
    data.write(bytes);
  });
}

bool has_standard_function(const NodeSyntax& node, int opset) {
  const onnx::OpSchema* schema = schema_of(node, opset);
  return schema != nullptr && (schema->HasFunction() || schema->HasContextDependentFunction());
}

std::optional<FunctionSyntax> standard_function(const NodeSyntax& node, int opset,
                                                std::span<const TypeSyntax> input_types) {
  const onnx::OpSchema* schema = schema_of(node, opset);
  if (schema == nullptr) return std::nullopt;
  onnx::FunctionProto body;
  try {
    if (!build_body(*schema, node, input_types, body)) return std::nullopt;
  } catch (const std::exception& error) {
    throw Error(error.what(), "check the model with onnx.checker, and export it again");
  }
  for (const auto& entry : schema->attributes()) {
    const onnx::AttributeProto& fallback = entry.second.default_value;
    if (fallback.type() != onnx::AttributeProto::UNDEFINED) *body.add_attribute_proto() = fallback;
  }
  return read_function(body);
}

}  // namespace camshaft
