// Between ONNX's protobuf messages and the structs of syntax.h.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "onnx/external_data.h"
#include "onnx/syntax.h"

namespace onnx {
class FunctionProto;
}

namespace camshaft {

/// The newest version of ONNX's own domain whose operators the importer knows.
inline constexpr int kNewestOpset = 27;

enum class Reading : uint8_t {
  kToImport,   ///< Without the nodes that no output needs.
  kToRewrite,  ///< With all of them, and the Extras.
};

/// Parses a model, with its nodes in order and its opset at least 7. `source` names it in messages. `outputs` are as in
/// BuildOptions.
ModelSyntax read_model(std::string_view bytes, std::string_view source, ExternalData external_data,
                       Reading reading = Reading::kToImport, std::span<const std::string> outputs = {});
ModelSyntax read_model_file(const std::string& path, Reading reading = Reading::kToImport,
                            std::span<const std::string> outputs = {});
/// External data is looked for in `folder`, and refused if that is empty.
ModelSyntax read_model_bytes(std::string_view bytes, const std::string& folder, Reading reading = Reading::kToImport,
                             std::span<const std::string> outputs = {});
/// The files that hold a model's weights, even if it has faults: a part of it may yet be built.
std::vector<std::string> list_external_files(std::string_view bytes, ExternalData external_data);
FunctionSyntax read_function(onnx::FunctionProto& proto);
/// As in tensor_file.h. It also lists the file of the tensor's external data, if it has any.
NamedTensor read_tensor_file(const std::string& path, std::vector<std::string>& external_files);

/// Bytes that read_model() turns back into `model`.
std::string write_model(const ModelSyntax& model);
/// The same, but large initializers go to `data`, which the model refers to as `data_location`.
std::string write_model(const ModelSyntax& model, AtomicFile& data, const std::string& data_location);

/// Converts a model that was read to rewrite, unless its own domain has this version or a later one already.
void raise_opset(ModelSyntax& model, int opset);

/// The types of a serialized model's outputs, as far as ONNX's own inference finds them.
std::vector<TypeSyntax> infer_output_types(std::string_view bytes);

/// Whether ONNX defines this operator as a function of others.
bool has_standard_function(const NodeSyntax& node, int opset);
/// That definition, which may depend on the types of the inputs.
std::optional<FunctionSyntax> standard_function(const NodeSyntax& node, int opset,
                                                std::span<const TypeSyntax> input_types);

}  // namespace camshaft
