#pragma once

#include <camshaft/error.h>

#include <string_view>

namespace camshaft {

/// Says what `bytes` are, given that they did not parse as an ONNX model. `source` names them in the message.
Error explain_wrong_file(std::string_view bytes, std::string_view source);

}  // namespace camshaft
