// From a file's bytes to protobuf's messages.
#pragma once

#include <onnx/onnx_pb.h>

#include <string_view>

namespace camshaft {

/// Whether `bytes` are such a message, in the binary format.
bool parse_message(std::string_view bytes, google::protobuf::MessageLite& message);

/// Reads any of the formats that onnx.save writes: binary, ONNX's text syntax, textproto and JSON. The contents tell
/// them apart. Otherwise it fails with what the bytes are, which `source` names.
onnx::ModelProto parse_model(std::string_view bytes, std::string_view source);

}  // namespace camshaft
