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

/// Parses a model, with its nodes in order and its opset at least 7. `source` names it in messages.
ModelSyntax read_model(std::string_view bytes, std::string_view source, ExternalData external_data);
FunctionSyntax read_function(onnx::FunctionProto& proto);

/// Bytes that read_model() turns back into `model`.
std::string write_model(const ModelSyntax& model);

/// Whether ONNX defines this operator as a function of others.
bool has_standard_function(const NodeSyntax& node, int opset);
/// That definition, which may depend on the types of the inputs.
std::optional<FunctionSyntax> standard_function(const NodeSyntax& node, int opset,
                                                std::span<const TypeSyntax> input_types);

}  // namespace camshaft
