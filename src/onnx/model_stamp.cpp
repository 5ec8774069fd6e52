#include "onnx/model_stamp.h"

#include <fmt/format.h>

#include "base/files.h"
#include "onnx/parse_model.h"

namespace camshaft {

ModelStamp read_model_stamp(const std::string& path) {
  const onnx::ModelProto model = parse_model(map_file(path).bytes, fmt::format("\"{}\"", path));
  ModelStamp stamp{model.ir_version(), 0, model.producer_name(), model.producer_version()};
  for (const onnx::OperatorSetIdProto& opset : model.opset_import()) {
    if (opset.domain().empty() || opset.domain() == "ai.onnx") stamp.opset = opset.version();
  }
  return stamp;
}

}  // namespace camshaft
