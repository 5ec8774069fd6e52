#pragma once

#include <cstdint>
#include <string>

namespace camshaft {

/// What a model says of where it came from.
struct ModelStamp {
  int64_t ir_version = 0;
  int64_t opset = 0;  ///< Of ONNX's own domain.
  std::string producer_name;
  std::string producer_version;
};

/// Fails with what the file is, if it is not a model.
ModelStamp read_model_stamp(const std::string& path);

}  // namespace camshaft
