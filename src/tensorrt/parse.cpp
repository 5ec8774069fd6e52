// Fills a network from an ONNX model, with a layer for each node.
#include <fmt/format.h>

#include <filesystem>
#include <unordered_map>

#include "base/files.h"
#include "onnx/model_importer.h"
#include "onnx/protobuf.h"
#include "onnx/registry.h"
#include "tensorrt/assemble.h"
#include "tensorrt/lowering.h"
#include "tensorrt/network.h"
#include "tensorrt/plugin.h"

namespace camshaft::tensorrt {
namespace {

constexpr std::pair<LayerType, std::string_view> kOperators[] = {
    {LayerType::kCONVOLUTION, "Conv"},
    {LayerType::kDECONVOLUTION, "ConvTranspose"},
    {LayerType::kMATRIX_MULTIPLY, "MatMul Gemm"},
    {LayerType::kACTIVATION, "Relu LeakyRelu Sigmoid Tanh Clip Gelu Elu Selu Softplus Softsign HardSigmoid HardSwish"},
    {LayerType::kPOOLING, "MaxPool AveragePool GlobalAveragePool GlobalMaxPool"},
    {LayerType::kELEMENTWISE, "Add Sub Mul Div Pow Min Max Sum And Or Xor Equal Greater Less"},
    {LayerType::kUNARY, "Sqrt Exp Log Erf Neg Abs Reciprocal Sin Cos Floor Ceil Round Sign Not"},
    {LayerType::kREDUCE, "ReduceMean ReduceSum ReduceMax ReduceMin ReduceProd"},
    {LayerType::kSOFTMAX, "Softmax"},
    {LayerType::kNORMALIZATION, "LayerNormalization InstanceNormalization GroupNormalization"},
    {LayerType::kSCALE, "BatchNormalization"},
    {LayerType::kSHUFFLE, "Reshape Transpose Flatten Squeeze Unsqueeze"},
    {LayerType::kCONCATENATION, "Concat"},
    {LayerType::kCONSTANT, "Constant"},
    {LayerType::kIDENTITY, "Identity"},
    {LayerType::kSHAPE, "Shape"},
    {LayerType::kCAST, "Cast"},
    {LayerType::kGATHER, "Gather GatherElements GatherND"},
    {LayerType::kSCATTER, "ScatterElements ScatterND"},
    {LayerType::kSLICE, "Slice Split Expand Pad Tile"},
    {LayerType::kRESIZE, "Resize Upsample"},
    {LayerType::kSELECT, "Where"},
    {LayerType::kFILL, "Range ConstantOfShape"},
    {LayerType::kTOPK, "TopK ArgMax ArgMin"},
    {LayerType::kQUANTIZE, "QuantizeLinear"},
    {LayerType::kDEQUANTIZE, "DequantizeLinear"},
    {LayerType::kPARAMETRIC_RELU, "PRelu"},
    {LayerType::kEINSUM, "Einsum"},
    {LayerType::kGRID_SAMPLE, "GridSample"},
    {LayerType::kNON_ZERO, "NonZero"},
    {LayerType::kNMS, "NonMaxSuppression"},
    {LayerType::kLOOP_OUTPUT, "Loop Scan"},
};

LayerType layer_type_of(const NodeSyntax& node) {
  for (const auto& [type, names] : kOperators) {
    if (fmt::format(" {} ", names).find(" " + node.op_type + " ") != std::string::npos) return type;
  }
  return LayerType::kPLUGIN;
}

template <class T>
const T* find_attribute(const NodeSyntax& node, std::string_view name) {
  const auto found = std::ranges::find(node.attributes, name, &AttributeSyntax::name);
  return found == node.attributes.end() ? nullptr : std::get_if<T>(&found->value);
}

/// Null if ONNX or the model defines the operator, or no plugin of its name is registered.
std::shared_ptr<PluginCreator> creator_for(const NodeSyntax& node, const ModelSyntax& model) {
  const auto* version = find_attribute<std::string>(node, "plugin_version");
  const auto* space = find_attribute<std::string>(node, "plugin_namespace");
  const auto creator = find_creator({node.op_type, version ? *version : "1", space ? *space : ""});
  if (!creator || creator->is_native() || find_function(model.functions, node) != nullptr) return nullptr;
  const int opset = opset_of(node, model.opsets);
  const OnnxOperator* row = find_operator(node.domain, node.op_type, opset);
  const bool is_standard = row != nullptr ? row->domain != kAnyDomain : has_standard_function(node, opset);
  return is_standard ? nullptr : creator;
}

/// Integers go as int32 and reals as float32, unless the creator asks for the wider type.
PluginField field_of(const NodeSyntax& node, const PluginField& wanted) {
  using nvinfer1::PluginFieldType;
  const DType integer = wanted.type == PluginFieldType::kINT64 ? DType::kInt64 : DType::kInt32;
  const DType real = wanted.type == PluginFieldType::kFLOAT64 ? DType::kFloat64 : DType::kFloat32;
  const std::string& name = wanted.name;
  if (const auto* x = find_attribute<int64_t>(node, name))
    return PluginField::of(name, tensor_of_ints(integer, {1}, {x, 1}));
  if (const auto* x = find_attribute<double>(node, name))
    return PluginField::of(name, tensor_of_doubles(real, {1}, {x, 1}));
  if (const auto* x = find_attribute<Ints>(node, name))
    return PluginField::of(name, tensor_of_ints(integer, {std::ssize(*x)}, *x));
  if (const auto* x = find_attribute<std::vector<double>>(node, name))
    return PluginField::of(name, tensor_of_doubles(real, {std::ssize(*x)}, *x));
  if (const auto* x = find_attribute<Tensor>(node, name)) return PluginField::of(name, *x);
  if (const auto* x = find_attribute<std::string>(node, name))
    return {name, PluginFieldType::kCHAR, std::ssize(*x), *x};
  throw Error(fmt::format("node \"{}\" has an attribute \"{}\" of a kind that plugins cannot take", node.name, name),
              "use numbers, lists of numbers, strings or tensors");
}

std::shared_ptr<Plugin> plugin_for(const NodeSyntax& node, PluginCreator& creator) {
  std::vector<PluginField> fields;
  for (const PluginField& wanted : creator.fields()) {
    if (std::ranges::count(node.attributes, wanted.name, &AttributeSyntax::name) > 0)
      fields.push_back(field_of(node, wanted));
  }
  std::shared_ptr<Plugin> plugin = creator.create(node.name, fields);
  if (plugin->output_count() != std::ssize(node.outputs)) {
    throw Error(Diagnostic{.node = node.name,
                           .op_type = node.op_type,
                           .cause = fmt::format("the node has {} outputs, and its plugin gives {}", node.outputs.size(),
                                                plugin->output_count())});
  }
  return plugin;
}

/// Those that the attribute lists go last.
void move_shape_inputs(const NodeSyntax& node, Layer& layer) {
  const Ints* listed = find_attribute<Ints>(node, "tensorrt_plugin_shape_input_indices");
  std::vector<NetworkTensor*> data;
  std::vector<NetworkTensor*> shapes;
  for (int64_t i = 0; i < std::ssize(layer.inputs); ++i) {
    if (layer.inputs[i] != nullptr)
      (listed != nullptr && std::ranges::count(*listed, i) > 0 ? shapes : data).push_back(layer.inputs[i]);
  }
  layer.settings["shape_input_count"] = std::ssize(shapes);
  layer.inputs = std::move(data);
  layer.inputs.insert(layer.inputs.end(), shapes.begin(), shapes.end());
}

}  // namespace

void Network::take_model(ModelSyntax model) {
  std::unordered_map<std::string, NetworkTensor*> named;
  const auto define = [&](const std::string& onnx_name, Layer* producer) {
    NetworkTensor* tensor = named[onnx_name] = &add_tensor(onnx_name, producer);
    tensor->onnx_name = onnx_name;
    return tensor;
  };
  const auto find = [&](const std::string& onnx_name) {
    const auto found = named.find(onnx_name);
    if (found == named.end()) throw Error(undefined_name(onnx_name).cause, undefined_name(onnx_name).remedy);
    return found->second;
  };
  for (const auto& [onnx_name, tensor] : model.graph.initializers) define(onnx_name, nullptr)->constant = tensor;
  for (const ValueSyntax& input : model.graph.inputs) {
    if (!named.contains(input.name)) inputs_.emplace_back(define(input.name, nullptr))->declared = input.type;
  }
  for (NodeSyntax& node : model.graph.nodes) {
    const bool is_unnamed = !node.outputs.empty() && node.name == node.outputs[0];
    Layer& layer = layers_.emplace_back(
        Layer{.type = layer_type_of(node), .name = is_unnamed ? node.op_type + "_" + node.name : node.name});
    for (const std::string& input : node.inputs) layer.inputs.push_back(input.empty() ? nullptr : find(input));
    for (const std::string* used : names_used_by(node)) {
      const bool is_input = used >= node.inputs.data() && used < node.inputs.data() + node.inputs.size();
      if (!is_input) layer.captures.push_back(find(*used));
    }
    for (const std::string& output : node.outputs)
      layer.outputs.push_back(output.empty() ? nullptr : define(output, &layer));
    if (const std::shared_ptr<PluginCreator> creator = creator_for(node, model)) {
      layer.plugin = plugin_for(node, *creator);
      layer.type = layer.plugin->layer_type();
      move_shape_inputs(node, layer);
    } else {
      layer.node = std::move(node);
    }
  }
  for (const ValueSyntax& output : model.graph.outputs) {
    NetworkTensor& tensor = *find(output.name);
    if (!tensor.is_input()) tensor.declared = output.type;
    mark_output(tensor);
  }
  opsets_ = std::move(model.opsets);
  functions_ = std::move(model.functions);
}

void Network::parse(std::string_view onnx, const std::string& data_folder) {
  ModelSyntax model = read_model_bytes(onnx, data_folder, Reading::kToRewrite);
  lowering_.reset();
  inputs_.clear();
  outputs_.clear();
  options_.has_implicit_batch = false;
  try {
    take_model(std::move(model));
    const Model imported = import_model(assemble(*this, {}).model);
    for (size_t i = 0; i < outputs_.size(); ++i) outputs_[i]->declared->dtype = imported.outputs[i].dtype;
  } catch (const Error&) {
    inputs_.clear();
    outputs_.clear();
    throw;
  }
}

void Network::parse_file(const std::string& path) {
  parse(map_file(path).bytes, std::filesystem::absolute(path).parent_path());
}

}  // namespace camshaft::tensorrt
