#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace camshaft {

/// What a model says of where it came from.
struct ModelStamp {
  int64_t ir_version = 0;
  int64_t opset = 0;  ///< Of ONNX's own domain.
  std::string producer_name;
  std::string producer_version;
};

/// Nothing if the bytes are not a model.
std::optional<ModelStamp> read_model_stamp(std::string_view bytes);

}  // namespace camshaft
