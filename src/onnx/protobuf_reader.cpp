#include <camshaft/error.h>
#include <fmt/format.h>
#include <onnx/onnx_pb.h>
#include <onnx/shape_inference/implementation.h>
#include <onnx/version_converter/convert.h>

#include <algorithm>
#include <charconv>
#include <cstring>
#include <unordered_set>

#include "base/dtypes.h"
#include "base/limits.h"
#include "base/log.h"
#include "base/work.h"
#include "onnx/choose_outputs.h"
#include "onnx/model_limits.h"
#include "onnx/packed_elements.h"
#include "onnx/parse_model.h"
#include "onnx/protobuf.h"

namespace camshaft {
namespace {

constexpr int kOldestOpset = 7;

[[noreturn]] void fail_tensor(const onnx::TensorProto& proto, std::string_view fault) {
  throw Error(fmt::format("tensor \"{}\" {}", proto.name(), fault), "the file is damaged: export or download it again");
}

std::string type_name(int number) {
  return onnx::TensorProto::DataType_IsValid(number) ? std::string(onnx::TensorProto::DataType_Name(number))
                                                     : fmt::format("number {}", number);
}

DType dtype_of(const onnx::TensorProto& proto) {
  if (const std::optional<DType> dtype = dtype_numbered(proto.data_type())) return *dtype;
  throw Error(
      fmt::format("tensor \"{}\" has the unsupported element type {}", proto.name(), type_name(proto.data_type())),
      "store it as a real type; a complex number can be a last axis of two");
}

/// Bounded so that its size in bits cannot overflow.
uint64_t count_elements(const Shape& shape, const onnx::TensorProto& proto) {
  constexpr int64_t kLimit = int64_t{1} << 56;
  check_rank(proto.name(), shape.size());
  int64_t nonzero_product = 1;
  for (const int64_t extent : shape) {
    if (extent < 0 || extent > kLimit / nonzero_product) fail_tensor(proto, "has an impossible shape");
    nonzero_product *= std::max<int64_t>(extent, 1);
  }
  return std::ranges::count(shape, 0) > 0 ? 0 : nonzero_product;
}

/// Bits an element in the file, where types of under eight are packed.
uint64_t stored_bits(DType dtype) { return is_opaque(dtype) ? bit_width(dtype) : size_of(dtype) * 8; }

Tensor tensor_of_bytes(DType dtype, const Shape& shape, const SharedBytes& stored) {
  if (is_packed(dtype)) return unpack_elements(dtype, shape, stored.bytes.data());
  const bool is_aligned = reinterpret_cast<uintptr_t>(stored.bytes.data()) % size_of(dtype) == 0;
  if (dtype != DType::kBool && is_aligned && !stored.bytes.empty()) {
    return {dtype, shape, const_cast<char*>(stored.bytes.data()), stored.owner};
  }
  const Tensor tensor(dtype, shape);
  const std::span<uint8_t> bytes(static_cast<uint8_t*>(tensor.data()), tensor.size_bytes());
  if (dtype == DType::kBool) {
    std::ranges::transform(stored.bytes, bytes.begin(), [](char byte) { return byte != 0; });
  } else {
    std::ranges::copy(stored.bytes, reinterpret_cast<char*>(bytes.data()));
  }
  return tensor;
}

/// The low `width` bytes of each number of a typed field.
template <class Field>
std::string low_bytes(const Field& field, size_t width) {
  std::string bytes(field.size() * width, '\0');
  for (int i = 0; i < field.size(); ++i) std::memcpy(&bytes[i * width], &field[i], width);
  return bytes;
}

/// Moves the elements out of `proto`, so that a large model is not held twice.
SharedBytes take_bytes(onnx::TensorProto& proto, DType dtype) {
  const auto take = [&]() -> std::string {
    if (proto.has_raw_data()) return std::move(*proto.mutable_raw_data());
    switch (dtype) {
      case DType::kFloat32: return low_bytes(proto.float_data(), 4);
      case DType::kFloat64: return low_bytes(proto.double_data(), 8);
      case DType::kInt64: return low_bytes(proto.int64_data(), 8);
      case DType::kUInt32:
      case DType::kUInt64: return low_bytes(proto.uint64_data(), size_of(dtype));
      default: return low_bytes(proto.int32_data(), size_of(dtype));
    }
  };
  const auto owner = std::make_shared<const std::string>(take());
  return {*owner, owner};
}

Tensor read_strings(const onnx::TensorProto& proto, const Shape& shape, uint64_t count) {
  if (count != static_cast<uint64_t>(proto.string_data_size())) {
    fail_tensor(proto, fmt::format("declares {} strings but holds {}", count, proto.string_data_size()));
  }
  const Tensor tensor(DType::kString, shape);
  std::ranges::copy(proto.string_data(), tensor.elements<std::string>().begin());
  return tensor;
}

void read_tensor_type(const onnx::TypeProto::Tensor& proto, TypeSyntax& type) {
  type.dtype = dtype_numbered(proto.elem_type());
  if (!type.dtype && proto.elem_type() != 0)
    type.unsupported = "a tensor of element type " + type_name(proto.elem_type());
  if (!proto.has_shape()) return;
  type.shape.emplace();
  for (const auto& dim : proto.shape().dim()) {
    // Some exporters write -1 or "?" for an extent that they know nothing about.
    const bool is_number = dim.has_dim_value() && dim.dim_value() >= 0;
    const bool is_named = dim.dim_param() != "?" && dim.dim_param() != "-1" && dim.dim_param() != "None";
    type.shape->push_back({is_number ? std::optional(dim.dim_value()) : std::nullopt, is_named ? dim.dim_param() : ""});
  }
}

TypeSyntax read_type(const onnx::TypeProto& proto) {
  TypeSyntax type;
  type.is_optional = proto.has_optional_type();
  const onnx::TypeProto& content = type.is_optional ? proto.optional_type().elem_type() : proto;
  type.is_sequence = content.has_sequence_type();
  const onnx::TypeProto& element = type.is_sequence ? content.sequence_type().elem_type() : content;
  if (element.has_tensor_type()) {
    read_tensor_type(element.tensor_type(), type);
  } else if (element.value_case() != onnx::TypeProto::VALUE_NOT_SET) {
    type.unsupported = "a map, a sparse tensor or a nested sequence";
  }
  return type;
}

std::string domain_name(const std::string& domain) { return domain == "ai.onnx" ? "" : domain; }

template <class Field>
Opsets read_opsets(const Field& imports) {
  Opsets opsets;
  for (const auto& entry : imports) {
    opsets[domain_name(entry.domain())] = static_cast<int>(std::clamp<int64_t>(entry.version(), 0, 1 << 20));
  }
  return opsets;
}

/// Takes the tensors out of the messages that it reads.
class Reader {
 public:
  explicit Reader(ExternalData external_data = {}, Reading reading = Reading::kToImport)
      : external_data_(std::move(external_data)), keeps_all_(reading == Reading::kToRewrite) {}

  ModelSyntax read_model(onnx::ModelProto& proto) {
    ModelSyntax model{.opsets = read_opsets(proto.opset_import()), .graph = read_graph(*proto.mutable_graph())};
    for (auto& function_proto : *proto.mutable_functions()) {
      FunctionSyntax function = read_function(function_proto);
      function.opsets.insert(model.opsets.begin(), model.opsets.end());
      const std::string key = function_key(function.domain, function.name, function.overload);
      model.functions[key] = std::move(function);
    }
    throw_faults();
    check_inlined_size(model);
    model.external_files = external_data_.paths();
    model.extras = extras_of(proto, {"graph", "functions", "opset_import", "training_info"});
    return model;
  }

  Tensor read_tensor(onnx::TensorProto& proto) {
    const DType dtype = dtype_of(proto);
    const Shape shape(proto.dims().begin(), proto.dims().end());
    const uint64_t count = count_elements(shape, proto);
    if (dtype == DType::kString) return read_strings(proto, shape, count);
    const uint64_t size = (count * stored_bits(dtype) + 7) / 8;
    const bool is_external = proto.data_location() == onnx::TensorProto::EXTERNAL;
    const SharedBytes stored = is_external ? external_bytes(proto, size) : take_bytes(proto, dtype);
    if (stored.bytes.size() != size) {
      fail_tensor(proto, fmt::format("is declared as {}, which takes {} bytes, but holds {}", describe(dtype, shape),
                                     size, stored.bytes.size()));
    }
    return tensor_of_bytes(dtype, shape, stored);
  }

  GraphSyntax read_graph(onnx::GraphProto& proto) {
    if (proto.node_size() > kMaxOnnxNodes) throw too_many_nodes();
    GraphSyntax graph;
    for (const auto& input : proto.input()) graph.inputs.push_back(read_value(input));
    for (const auto& output : proto.output()) graph.outputs.push_back(read_value(output));
    for (auto& tensor : *proto.mutable_initializer()) {
      noting_faults([&] { graph.initializers.push_back({tensor.name(), read_tensor(tensor)}); });
    }
    for (auto& sparse : *proto.mutable_sparse_initializer()) {
      noting_faults([&] { graph.initializers.push_back({sparse.values().name(), read_sparse(sparse)}); });
    }
    for (auto& node : *proto.mutable_node()) graph.nodes.push_back(read_node(node));
    put_in_order(graph);
    graph.extras = extras_of(proto, {"input", "output", "initializer", "sparse_initializer", "node", "value_info"});
    return graph;
  }

  FunctionSyntax read_function(onnx::FunctionProto& proto) {
    FunctionSyntax function{.domain = domain_name(proto.domain()),
                            .name = proto.name(),
                            .overload = proto.overload(),
                            .opsets = read_opsets(proto.opset_import())};
    for (const std::string& name : proto.input()) function.body.inputs.push_back({.name = name});
    for (const std::string& name : proto.output()) function.body.outputs.push_back({.name = name});
    for (auto& attribute : *proto.mutable_attribute_proto()) function.defaults.push_back(read_attribute(attribute));
    for (auto& node : *proto.mutable_node()) function.body.nodes.push_back(read_node(node));
    put_in_order(function.body);
    function.extras = extras_of(proto, {"input", "output", "attribute_proto", "node", "opset_import"});
    return function;
  }

  const std::vector<std::string>& external_files() const { return external_data_.paths(); }

  void throw_faults() const {
    if (!faults_.empty()) throw Error(faults_);
  }

 private:
  /// Reading goes on, so that one attempt lists every damaged tensor and absent file.
  template <class Action>
  void noting_faults(const Action& action) {
    constexpr size_t kMostFaults = 20;
    try {
      action();
    } catch (const Error& error) {
      const Diagnostic& fault = error.diagnostics().front();
      const bool is_new = std::ranges::find(faults_, fault.cause, &Diagnostic::cause) == faults_.end();
      if (is_new && faults_.size() < kMostFaults) faults_.push_back(fault);
    }
  }

  void put_in_order(GraphSyntax& graph) {
    noting_faults([&] { order_nodes(graph); });
    if (!keeps_all_) remove_unused_nodes(graph);
  }

  /// Clears the fields that have been read, and gives the rest.
  Extras extras_of(google::protobuf::Message& proto, std::initializer_list<const char*> read_fields) const {
    if (!keeps_all_) return {};
    for (const char* name : read_fields) {
      proto.GetReflection()->ClearField(&proto, proto.GetDescriptor()->FindFieldByName(name));
    }
    return proto.SerializeAsString();
  }

  ValueSyntax read_value(const onnx::ValueInfoProto& proto) const {
    return {proto.name(), read_type(proto.type()), keeps_all_ ? proto.SerializeAsString() : Extras()};
  }

  SharedBytes external_bytes(const onnx::TensorProto& proto, uint64_t size) {
    std::string location;
    uint64_t offset = 0;
    for (const auto& entry : proto.external_data()) {
      const std::string& text = entry.value();
      if (entry.key() == "location") location = text;
      if (entry.key() != "offset" && entry.key() != "length") continue;
      const auto [end, error] =
          std::from_chars(text.data(), text.data() + text.size(), entry.key() == "offset" ? offset : size);
      if (error != std::errc() || end != text.data() + text.size()) {
        fail_tensor(proto, fmt::format("has the external {} \"{}\"", entry.key(), text));
      }
    }
    if (location.empty()) fail_tensor(proto, "is marked as external, but names no file");
    return external_data_.read(proto.name(), location, offset, size);
  }

  Tensor read_sparse(onnx::SparseTensorProto& proto) {
    const Shape shape(proto.dims().begin(), proto.dims().end());
    const uint64_t count = count_elements(shape, proto.values());
    const Tensor values = read_tensor(*proto.mutable_values());
    const Tensor indices = read_tensor(*proto.mutable_indices());
    const bool has_coordinates = indices.rank() == 2;
    const Shape extents = has_coordinates ? shape : Shape{static_cast<int64_t>(count)};
    const size_t width = size_of(values.dtype());
    if (values.dtype() == DType::kString || indices.dtype() != DType::kInt64 ||
        indices.element_count() != values.element_count() * std::ssize(extents)) {
      fail_tensor(proto.values(), "is not a sparse tensor of numbers");
    }
    if (count * width > kMaxDensifiedBytes - densified_bytes_) {
      throw Error(fmt::format("with \"{}\", the sparse tensors take over {} GiB, the limit, when they are made dense",
                              proto.values().name(), kMaxDensifiedBytes >> 30),
                  "store them as dense tensors, in external data");
    }
    densified_bytes_ += count * width;
    const Tensor dense = zero_tensor(values.dtype(), shape);
    const int64_t* index = indices.elements<int64_t>().data();
    for (int64_t i = 0; i < values.element_count(); ++i) {
      int64_t offset = 0;
      for (const int64_t extent : extents) {
        if (*index < 0 || *index >= extent) fail_tensor(proto.values(), "has a sparse index outside its shape");
        offset = offset * extent + *index++;
      }
      std::memcpy(static_cast<char*>(dense.data()) + offset * width, static_cast<char*>(values.data()) + i * width,
                  width);
    }
    return dense;
  }

  /// Files older than IR version 2 do not say which field is set.
  static onnx::AttributeProto::AttributeType kind_of(const onnx::AttributeProto& proto) {
    using Proto = onnx::AttributeProto;
    if (proto.type() != Proto::UNDEFINED) return proto.type();
    if (proto.has_i()) return Proto::INT;
    if (proto.has_f()) return Proto::FLOAT;
    if (proto.has_s()) return Proto::STRING;
    if (proto.has_t()) return Proto::TENSOR;
    if (proto.has_g()) return Proto::GRAPH;
    if (proto.floats_size() > 0) return Proto::FLOATS;
    return proto.strings_size() > 0 ? Proto::STRINGS : Proto::INTS;
  }

  decltype(AttributeSyntax::value) read_attribute_value(onnx::AttributeProto& proto) {
    using Proto = onnx::AttributeProto;
    if (!proto.ref_attr_name().empty()) return AttributeReference{proto.ref_attr_name(), proto.type()};
    switch (kind_of(proto)) {
      case Proto::INT: return int64_t{proto.i()};
      case Proto::FLOAT: return double{proto.f()};
      case Proto::STRING: return proto.s();
      case Proto::INTS: return Ints(proto.ints().begin(), proto.ints().end());
      case Proto::FLOATS: return std::vector<double>(proto.floats().begin(), proto.floats().end());
      case Proto::STRINGS: return std::vector<std::string>(proto.strings().begin(), proto.strings().end());
      case Proto::TENSOR: return read_tensor(*proto.mutable_t());
      case Proto::SPARSE_TENSOR: return read_sparse(*proto.mutable_sparse_tensor());
      case Proto::GRAPH: return std::make_shared<const GraphSyntax>(read_graph(*proto.mutable_g()));
      case Proto::TYPE_PROTO: return read_type(proto.tp());
      default: return std::monostate();
    }
  }

  AttributeSyntax read_attribute(onnx::AttributeProto& proto) {
    AttributeSyntax attribute{.name = proto.name()};
    noting_faults([&] { attribute.value = read_attribute_value(proto); });
    return attribute;
  }

  NodeSyntax read_node(onnx::NodeProto& proto) {
    count_work(kStepsPerNode);
    NodeSyntax node{.name = proto.name().empty() && proto.output_size() > 0 ? proto.output(0) : proto.name(),
                    .domain = domain_name(proto.domain()),
                    .op_type = proto.op_type(),
                    .overload = proto.overload(),
                    .inputs = {proto.input().begin(), proto.input().end()},
                    .outputs = {proto.output().begin(), proto.output().end()}};
    for (auto& attribute : *proto.mutable_attribute()) node.attributes.push_back(read_attribute(attribute));
    // Attributes of the kinds that have no struct stay among the extras.
    for (int i = keeps_all_ ? proto.attribute_size() - 1 : -1; i >= 0; --i) {
      if (node.attributes[i].value.index() != 0) proto.mutable_attribute()->DeleteSubrange(i, 1);
    }
    node.extras = extras_of(proto, {"name", "domain", "op_type", "overload", "input", "output"});
    return node;
  }

  ExternalData external_data_;
  bool keeps_all_;
  uint64_t densified_bytes_ = 0;
  std::vector<Diagnostic> faults_;
};

/// Before opset 7 a vector of slopes lies along the channels. The converter does not carry that over.
void mark_channel_slopes(onnx::GraphProto& graph) {
  for (onnx::NodeProto& node : *graph.mutable_node()) {
    if (node.op_type() != "PRelu") continue;
    onnx::AttributeProto& mark = *node.add_attribute();
    mark.set_name("channel_slopes");
    mark.set_i(1);
  }
}

/// ONNX 1.22's converter crashes on an output that nothing defines.
void require_defined_outputs(const onnx::GraphProto& graph) {
  std::unordered_set<std::string_view> defined;
  for (const auto& input : graph.input()) defined.insert(input.name());
  for (const auto& initializer : graph.initializer()) defined.insert(initializer.name());
  for (const auto& node : graph.node()) defined.insert(node.output().begin(), node.output().end());
  for (const auto& output : graph.output()) {
    if (output.name().empty() || !defined.contains(output.name())) {
      throw Error(fmt::format("nothing defines the output \"{}\"", output.name()));
    }
  }
}

void settle_opset(onnx::ModelProto& proto, std::string_view source) {
  if (proto.opset_import_size() == 0) {
    if (proto.ir_version() >= 3) {
      throw Error(fmt::format("{} imports no opset, so it is truncated or incomplete", source),
                  "download or export the model again");
    }
    proto.add_opset_import()->set_version(1);
  }
  const Opsets opsets = read_opsets(proto.opset_import());
  const auto own = opsets.find("");
  if (own == opsets.end()) return;
  if (own->second > kNewestOpset) {
    log_message(LogLevel::kWarning, fmt::format("{} uses opset {}; its operators are read as opset {} defines them",
                                                source, own->second, kNewestOpset));
  }
  if (own->second >= kOldestOpset) return;
  try {
    require_defined_outputs(proto.graph());
    // Before IR version 4 the converter insists that each initializer is an input too, which exporters often forgot.
    proto.set_ir_version(std::max<int64_t>(proto.ir_version(), 4));
    // The converter decides how to rewrite a broadcast from the shapes.
    onnx::shape_inference::InferShapes(proto);
    proto = onnx::version_conversion::ConvertVersion(proto, kOldestOpset);
    mark_channel_slopes(*proto.mutable_graph());
  } catch (const std::exception& error) {
    throw Error(fmt::format("{} uses opset {}, and ONNX's version converter could not bring it to opset {}: {}", source,
                            own->second, kOldestOpset, error.what()),
                "export the model again with a newer opset");
  }
}

}  // namespace

ModelSyntax read_model(std::string_view bytes, std::string_view source, ExternalData external_data, Reading reading,
                       std::span<const std::string> outputs) {
  onnx::ModelProto proto = parse_model(bytes, source);
  std::unordered_set<std::string> needed;
  if (!outputs.empty()) needed = choose_outputs(*proto.mutable_graph(), outputs);
  settle_opset(proto, source);
  ModelSyntax model = Reader(std::move(external_data), reading).read_model(proto);
  if (!outputs.empty()) release_inputs(model.graph, needed);
  return model;
}

ModelSyntax read_model_file(const std::string& path, Reading reading, std::span<const std::string> outputs) {
  const SharedBytes file = map_file(path);
  return read_model(file.bytes, fmt::format("\"{}\"", path), ExternalData::beside(path), reading, outputs);
}

ModelSyntax read_model_bytes(std::string_view bytes, const std::string& folder, Reading reading,
                             std::span<const std::string> outputs) {
  return read_model(bytes, "the given data", folder.empty() ? ExternalData() : ExternalData::in_folder(folder), reading,
                    outputs);
}

std::vector<std::string> list_external_files(std::string_view bytes, ExternalData external_data) {
  onnx::ModelProto proto = parse_model(bytes, "the model");
  Reader reader(std::move(external_data));
  reader.read_graph(*proto.mutable_graph());
  for (auto& function : *proto.mutable_functions()) reader.read_function(function);
  return reader.external_files();
}

std::vector<TypeSyntax> infer_output_types(std::string_view bytes) {
  onnx::ModelProto proto = parse_model(bytes, "the deferred part");
  try {
    onnx::shape_inference::InferShapes(proto);
  } catch (const std::exception& error) {
    // What is wrong is reported when the part is imported, with its node.
    log_message(LogLevel::kDebug, fmt::format("ONNX's type inference stopped: {}", error.what()));
  }
  std::vector<TypeSyntax> types;
  for (const auto& output : proto.graph().output()) types.push_back(read_type(output.type()));
  return types;
}

FunctionSyntax read_function(onnx::FunctionProto& proto) {
  Reader reader;
  FunctionSyntax function = reader.read_function(proto);
  reader.throw_faults();
  return function;
}

NamedTensor read_tensor_file(const std::string& path) {
  std::vector<std::string> external_files;
  return read_tensor_file(path, external_files);
}

NamedTensor read_tensor_file(const std::string& path, std::vector<std::string>& external_files) {
  onnx::TensorProto proto;
  if (!parse_message(map_file(path).bytes, proto) || proto.data_type() == 0) {
    throw Error(fmt::format("\"{}\" is not a serialized ONNX tensor", path),
                "write it with onnx.save_tensor, or pass a .npy file");
  }
  Reader reader(ExternalData::beside(path));
  const Tensor tensor = reader.read_tensor(proto);
  external_files = reader.external_files();
  return {proto.name(), tensor};
}

}  // namespace camshaft
