#include "onnx/model_stamp.h"

#include <onnx/onnx_pb.h>

#include <climits>

namespace camshaft {

std::optional<ModelStamp> read_model_stamp(std::string_view bytes) {
  onnx::ModelProto model;
  if (bytes.size() > INT_MAX || !model.ParseFromArray(bytes.data(), static_cast<int>(bytes.size())) ||
      !model.has_graph()) {
    return std::nullopt;
  }
  ModelStamp stamp{model.ir_version(), 0, model.producer_name(), model.producer_version()};
  for (const onnx::OperatorSetIdProto& opset : model.opset_import()) {
    if (opset.domain().empty() || opset.domain() == "ai.onnx") stamp.opset = opset.version();
  }
  return stamp;
}

}  // namespace camshaft
