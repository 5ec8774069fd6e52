// IPluginV3.

#include "plugins.h"

namespace nvinfer1::detail {
namespace {

using camshaft::DType;
using Shapes = core::Formulas::Shapes;

class PluginV3 final : public PluginAdapter {
 public:
  /// `keeps` is memory that the plugin may point into.
  PluginV3(IPluginV3& plugin, bool is_owned, std::shared_ptr<const void> keeps = nullptr)
      : keeps_(std::move(keeps)), plugin_(plugin), owner_(is_owned ? &plugin : nullptr) {}

  void* adapted() const override { return &plugin_; }
  LayerType layer_type() const override { return LayerType::kPLUGIN_V3; }
  int output_count() const override { return build().getNbOutputs(); }
  core::PluginIdentity identity() const override {
    const auto& names = capability<IPluginV3OneCore>(PluginCapabilityType::kCORE);
    return {to_text(names.getPluginName()), to_text(names.getPluginVersion()), to_text(names.getPluginNamespace())};
  }
  std::shared_ptr<Plugin> clone() const override {
    return std::make_shared<PluginV3>(*require_made(plugin_.clone(), "clone"), true, keeps_);
  }

  std::vector<DType> output_dtypes(const std::vector<DType>& inputs) override {
    std::vector<DataType> types;
    for (const DType dtype : inputs) types.push_back(core::data_type_of(dtype));
    std::vector<DataType> given(output_count());
    require_success(
        build().getOutputDataTypes(given.data(), output_count(), types.data(), static_cast<int32_t>(types.size())),
        "getOutputDataTypes");
    std::vector<DType> outputs;
    for (const DataType type : given) outputs.push_back(core::dtype_of(type));
    return outputs;
  }

  Shapes output_shapes(const Shapes& inputs, const Shapes& shape_inputs, core::Formulas& formulas) override {
    ExpressionBuilder builder(formulas);
    const std::vector<DimsExprs> shapes = builder.wrap(inputs);
    const std::vector<DimsExprs> values = builder.wrap(shape_inputs);
    std::vector<DimsExprs> outputs(output_count());
    require_success(
        build().getOutputShapes(shapes.data(), static_cast<int32_t>(shapes.size()), values.data(),
                                static_cast<int32_t>(values.size()), outputs.data(), output_count(), builder),
        "getOutputShapes");
    return builder.unwrap(outputs);
  }

  bool supports(const core::PluginPorts& ports) override {
    const Descriptions all(ports);
    for (int32_t i = 0; i < all.inputs + all.outputs; ++i) {
      if (!build().supportsFormatCombination(i, all.dynamic.data(), all.inputs, all.outputs)) return false;
    }
    return true;
  }

  size_t configure(const core::PluginPorts& ports) override {
    const Descriptions all(ports);
    const DynamicPluginTensorDesc* const inputs = all.dynamic.data();
    require_success(build().configurePlugin(inputs, all.inputs, inputs + all.inputs, all.outputs), "configurePlugin");
    auto* const aliasing = dynamic_cast<IPluginV3OneBuildV2*>(&build());
    for (int32_t i = 0; aliasing != nullptr && i < all.outputs; ++i) {
      if (aliasing->getAliasedInput(i) >= 0)
        throw Error("a plugin cannot write over its input", "let it write an output of its own");
    }
    std::vector<int32_t> tactics(std::max(build().getNbTactics(), 0));
    if (!tactics.empty())
      require_success(build().getValidTactics(tactics.data(), static_cast<int32_t>(tactics.size())), "getValidTactics");
    tactic_ = tactics.empty() ? 0 : tactics[0];
    require_success(runtime().setTactic(tactic_), "setTactic");
    return build().getWorkspaceSize(inputs, all.inputs, inputs + all.inputs, all.outputs);
  }

  std::string serialize() override {
    return core::pack_fields({copy_fields(runtime().getFieldsToSerialize(), false), tactic_});
  }

  /// The clone that runs. This plugin outlives it, since the two may share what this one owns.
  static std::shared_ptr<PluginV3> attach(const std::shared_ptr<PluginV3>& restored, int32_t tactic) {
    static IPluginResourceContext resources;
    require_success(restored->runtime().setTactic(tactic), "setTactic");
    const auto attached = std::make_shared<PluginV3>(
        *require_made(restored->runtime().attachToContext(&resources), "attachToContext"), true, restored);
    require_success(attached->runtime().setTactic(tactic), "setTactic");
    return attached;
  }

  void enqueue(const core::PluginPorts& ports, bool have_shapes_changed, void* workspace, void* stream) override {
    const Descriptions all(ports);
    const PluginTensorDesc* const outputs = all.plain.data() + all.inputs;
    if (have_shapes_changed)
      require_success(runtime().onShapeChange(all.plain.data(), all.inputs, outputs, all.outputs), "onShapeChange");
    require_success(runtime().enqueue(all.plain.data(), outputs, all.addresses.data(),
                                      all.addresses.data() + all.inputs, workspace, static_cast<cudaStream_t>(stream)),
                    "enqueue");
  }

 private:
  template <class Capability>
  Capability& capability(PluginCapabilityType type) const {
    return *static_cast<Capability*>(require_made(plugin_.getCapabilityInterface(type), "getCapabilityInterface"));
  }
  IPluginV3OneBuild& build() const { return capability<IPluginV3OneBuild>(PluginCapabilityType::kBUILD); }
  IPluginV3OneRuntime& runtime() const { return capability<IPluginV3OneRuntime>(PluginCapabilityType::kRUNTIME); }

  const std::shared_ptr<const void> keeps_;
  IPluginV3& plugin_;
  const std::unique_ptr<IPluginV3> owner_;
  int32_t tactic_ = 0;
};

class CreatorV3 final : public CreatorAdapter {
 public:
  explicit CreatorV3(IPluginCreatorV3One& creator) : creator_(creator) {}

  IPluginCreatorInterface& adapted() const override { return creator_; }
  LayerType layer_type() const override { return LayerType::kPLUGIN_V3; }
  std::vector<core::PluginField> fields() override { return copy_fields(creator_.getFieldNames(), true); }

  std::shared_ptr<core::Plugin> create(const std::string& layer,
                                       const std::vector<core::PluginField>& fields) override {
    return make(layer, fields, TensorRTPhase::kBUILD);
  }

  std::shared_ptr<core::Plugin> restore(const std::string& layer, std::string_view serialized) override {
    const auto [fields, tactic] = core::unpack_fields(serialized);
    return PluginV3::attach(make(layer, fields, TensorRTPhase::kRUNTIME), tactic);
  }

 private:
  std::shared_ptr<PluginV3> make(const std::string& layer, const std::vector<core::PluginField>& fields,
                                 TensorRTPhase phase) const {
    const auto list = std::make_shared<FieldList>(fields);
    return std::make_shared<PluginV3>(
        *require_made(creator_.createPlugin(layer.c_str(), list->collection(), phase), "createPlugin"), true, list);
  }

  IPluginCreatorV3One& creator_;
};

}  // namespace

std::shared_ptr<core::Plugin> borrow(IPluginV3& plugin) { return std::make_shared<PluginV3>(plugin, false); }
std::shared_ptr<CreatorAdapter> adapt(IPluginCreatorV3One& creator) { return std::make_shared<CreatorV3>(creator); }

}  // namespace nvinfer1::detail
