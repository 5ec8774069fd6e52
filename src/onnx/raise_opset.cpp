#include <camshaft/error.h>
#include <fmt/format.h>
#include <onnx/version_converter/convert.h>

#include "onnx/parse_model.h"
#include "onnx/protobuf.h"

namespace camshaft {

void raise_opset(ModelSyntax& model, int opset) {
  const auto own = model.opsets.find("");
  if (own == model.opsets.end() || own->second >= opset) return;
  if (!model.functions.empty()) {
    throw Error(fmt::format("the model has functions of opset {}, and the result needs opset {}", own->second, opset),
                "export the model again with that opset, or without functions");
  }
  // Large weights would not fit the message, and no conversion reads them.
  constexpr size_t kMostBytesShown = 4096;
  ModelSyntax outline = model;
  std::vector<NamedTensor> weights;
  std::erase_if(outline.graph.initializers, [&](const NamedTensor& weight) {
    if (weight.tensor.size_bytes() <= kMostBytesShown) return false;
    TypeSyntax type{.dtype = weight.tensor.dtype(), .shape = std::vector<ExtentSyntax>()};
    for (const int64_t extent : weight.tensor.shape()) type.shape->push_back({.number = extent});
    outline.graph.inputs.push_back({weight.name, type});
    weights.push_back(weight);
    return true;
  });

  onnx::ModelProto proto = parse_model(write_model(outline), "the model");
  try {
    proto = onnx::version_conversion::ConvertVersion(proto, opset);
  } catch (const std::exception& error) {
    throw Error(fmt::format("the result needs opset {}, and ONNX's version converter could not bring the model there "
                            "from opset {}: {}",
                            opset, own->second, error.what()),
                "export the model again with that opset");
  }
  constexpr int kFirstOpsetOfInt4 = 21;
  constexpr int kFirstOpsetOfFloat8 = 19;
  const int64_t needed = opset >= kFirstOpsetOfInt4 ? 10 : opset >= kFirstOpsetOfFloat8 ? 9 : 7;
  proto.set_ir_version(std::max(proto.ir_version(), needed));
  ModelSyntax raised = read_model_bytes(proto.SerializeAsString(), "", Reading::kToRewrite);
  raised.graph.inputs = model.graph.inputs;
  raised.graph.outputs = model.graph.outputs;
  raised.graph.initializers.insert(raised.graph.initializers.end(), weights.begin(), weights.end());
  raised.external_files = model.external_files;
  model = std::move(raised);
}

}  // namespace camshaft
