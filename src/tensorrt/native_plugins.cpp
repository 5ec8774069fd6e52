// Those of TensorRT's own plugins that the importer has operators for, so that programs can add them as layers.
#include <algorithm>

#include "onnx/syntax.h"
#include "tensorrt/plugin.h"

namespace camshaft::tensorrt {
namespace {

struct NativeKind {
  std::string name;
  int output_count;
  std::vector<std::string> integers;
  std::vector<std::string> reals;
};

std::vector<NativeKind> native_kinds() {
  const std::vector<std::string> batched = {"shareLocation", "backgroundLabelId", "numClasses",
                                            "topK",          "keepTopK",          "isNormalized",
                                            "clipBoxes",     "scoreBits",         "caffeSemantics"};
  return {
      {"BatchedNMSDynamic_TRT", 4, batched, {"scoreThreshold", "iouThreshold"}},
      {"BatchedNMS_TRT", 4, batched, {"scoreThreshold", "iouThreshold"}},
      {"EfficientNMS_TRT",
       4,
       {"max_output_boxes", "background_class", "score_activation", "class_agnostic", "box_coding"},
       {"score_threshold", "iou_threshold"}},
      {"ROIAlign_TRT",
       1,
       {"coordinate_transformation_mode", "mode", "output_height", "output_width", "sampling_ratio"},
       {"spatial_scale"}},
  };
}

class NativePlugin final : public Plugin {
 public:
  explicit NativePlugin(NodeSyntax node) : node_(std::move(node)) {}

  nvinfer1::LayerType layer_type() const override { return nvinfer1::LayerType::kPLUGIN_V2; }
  PluginIdentity identity() const override { return {node_.op_type, "1", ""}; }
  int output_count() const override { return static_cast<int>(node_.outputs.size()); }
  std::shared_ptr<Plugin> clone() const override { return std::make_shared<NativePlugin>(node_); }
  const NodeSyntax* node() const override { return &node_; }

  std::vector<DType> output_dtypes(const std::vector<DType>&) override { refuse(); }
  Formulas::Shapes output_shapes(const Formulas::Shapes&, const Formulas::Shapes&, Formulas&) override { refuse(); }
  bool supports(const PluginPorts&) override { refuse(); }
  size_t configure(const PluginPorts&) override { refuse(); }
  std::string serialize() override { refuse(); }
  void enqueue(const PluginPorts&, bool, void*, void*) override { refuse(); }

 private:
  [[noreturn]] void refuse() const { throw Error(node_.op_type + " runs only as a layer of a network"); }

  NodeSyntax node_;
};

class NativeCreator final : public PluginCreator {
 public:
  explicit NativeCreator(NativeKind kind) : kind_(std::move(kind)) {}

  bool is_native() const override { return true; }

  std::vector<PluginField> fields() override {
    std::vector<PluginField> all;
    for (const std::string& name : kind_.integers) all.push_back({name, nvinfer1::PluginFieldType::kINT32, 1});
    for (const std::string& name : kind_.reals) all.push_back({name, nvinfer1::PluginFieldType::kFLOAT32, 1});
    return all;
  }

  std::shared_ptr<Plugin> create(const std::string& /*layer_name*/, const std::vector<PluginField>& fields) override {
    NodeSyntax node{.op_type = kind_.name, .outputs = std::vector<std::string>(kind_.output_count)};
    for (const PluginField& field : fields) {
      const bool is_real = std::ranges::count(kind_.reals, field.name) > 0;
      if (!is_real && std::ranges::count(kind_.integers, field.name) == 0) continue;  // Such as "plugin_version".
      const std::optional<Tensor> number = field.tensor();
      if (!number || number->element_count() != 1) throw Error("the field " + field.name + " must be one number");
      node.attributes.push_back(is_real ? AttributeSyntax{field.name, to_doubles(*number)[0]}
                                        : AttributeSyntax{field.name, to_ints(*number)[0]});
    }
    return std::make_shared<NativePlugin>(std::move(node));
  }

  std::shared_ptr<Plugin> restore(const std::string& /*layer_name*/, std::string_view /*serialized*/) override {
    throw Error(kind_.name + " has no serialized form");
  }

 private:
  NativeKind kind_;
};

}  // namespace

void register_native_creators(const std::string& space) {
  for (const NativeKind& kind : native_kinds())
    register_creator({kind.name, "1", space}, std::make_shared<NativeCreator>(kind));
}

}  // namespace camshaft::tensorrt
