// IPluginV2 and the three interfaces that derive from it.
#include <algorithm>

#include "plugins.h"

namespace nvinfer1::detail {
namespace {

using camshaft::DType;
using Shapes = core::Formulas::Shapes;

Dims without_batch(const Dims& dims) {
  if (dims.nbDims == 0) throw Error("the plugin takes a batch, and its input is a scalar");
  return to_dims({dims.d + 1, dims.d + dims.nbDims});
}

class PluginV2 final : public PluginAdapter {
 public:
  /// `keeps` is memory that the plugin may point into.
  PluginV2(IPluginV2& plugin, bool is_owned, std::shared_ptr<const void> keeps = nullptr)
      : plugin_(plugin), is_owned_(is_owned), keeps_(std::move(keeps)) {}
  PluginV2(const PluginV2&) = delete;
  PluginV2& operator=(const PluginV2&) = delete;
  ~PluginV2() override {
    if (is_attached_) extended_->detachFromContext();
    if (is_initialized_) plugin_.terminate();
    if (is_owned_) plugin_.destroy();
  }

  void* adapted() const override { return &plugin_; }
  LayerType layer_type() const override { return LayerType::kPLUGIN_V2; }
  int output_count() const override { return plugin_.getNbOutputs(); }
  core::PluginIdentity identity() const override {
    return {to_text(plugin_.getPluginType()), to_text(plugin_.getPluginVersion()),
            to_text(plugin_.getPluginNamespace())};
  }
  std::shared_ptr<Plugin> clone() const override {
    return std::make_shared<PluginV2>(*require_made(plugin_.clone(), "clone"), true, keeps_);
  }

  std::vector<DType> output_dtypes(const std::vector<DType>& inputs) override {
    std::vector<DataType> types;
    for (const DType dtype : inputs) types.push_back(core::data_type_of(dtype));
    std::vector<DType> outputs(output_count(), inputs.empty() ? DType::kFloat32 : inputs[0]);
    for (int32_t i = 0; extended_ != nullptr && i < output_count(); ++i)
      outputs[i] = core::dtype_of(extended_->getOutputDataType(i, types.data(), static_cast<int32_t>(types.size())));
    return outputs;
  }

  Shapes output_shapes(const Shapes& inputs, const Shapes& /*shape_inputs*/, core::Formulas& formulas) override {
    if (dynamic_ == nullptr) return fixed_shapes(inputs, formulas);
    ExpressionBuilder builder(formulas);
    const std::vector<DimsExprs> given = builder.wrap(inputs);
    std::vector<DimsExprs> outputs(output_count());
    for (int32_t i = 0; i < output_count(); ++i)
      outputs[i] = dynamic_->getOutputDimensions(i, given.data(), static_cast<int32_t>(given.size()), builder);
    return builder.unwrap(outputs);
  }

  bool supports(const core::PluginPorts& ports) override {
    const Descriptions all = describe(ports);
    for (int32_t i = 0; i < all.inputs + all.outputs; ++i) {
      const bool is_supported =
          dynamic_ != nullptr ? dynamic_->supportsFormatCombination(i, all.plain.data(), all.inputs, all.outputs)
          : typed_ != nullptr ? typed_->supportsFormatCombination(i, all.plain.data(), all.inputs, all.outputs)
                              : plugin_.supportsFormat(all.plain[0].type, TensorFormat::kLINEAR);
      if (!is_supported) return false;
    }
    return true;
  }

  size_t configure(const core::PluginPorts& ports) override {
    Descriptions all = describe(ports);
    if (dynamic_ == nullptr) {
      const auto batch = static_cast<int32_t>(ports.all[0].bounds[2][0]);
      configure_fixed(all, batch);
      initialize();
      return plugin_.getWorkspaceSize(batch);
    }
    dynamic_->configurePlugin(all.dynamic.data(), all.inputs, all.dynamic.data() + all.inputs, all.outputs);
    initialize();
    for (size_t i = 0; i < all.plain.size(); ++i) all.plain[i].dims = all.dynamic[i].max;
    return dynamic_->getWorkspaceSize(all.plain.data(), all.inputs, all.plain.data() + all.inputs, all.outputs);
  }

  std::string serialize() override {
    std::string bytes(plugin_.getSerializationSize(), '\0');
    plugin_.serialize(bytes.data());
    return bytes;
  }

  void attach() {
    initialize();
    is_attached_ = extended_ != nullptr;
    if (is_attached_) extended_->attachToContext(nullptr, nullptr, nullptr);
  }

  void enqueue(const core::PluginPorts& ports, bool have_shapes_changed, void* workspace, void* raw_stream) override {
    const Descriptions all(ports);
    auto* const stream = static_cast<cudaStream_t>(raw_stream);
    void* const* const inputs = all.addresses.data();
    if (dynamic_ == nullptr) {
      const auto batch = static_cast<int32_t>(ports.all[0].shape[0]);
      return require_success(plugin_.enqueue(batch, inputs, inputs + all.inputs, workspace, stream), "enqueue");
    }
    if (have_shapes_changed)
      dynamic_->configurePlugin(all.dynamic.data(), all.inputs, all.dynamic.data() + all.inputs, all.outputs);
    require_success(dynamic_->enqueue(all.plain.data(), all.plain.data() + all.inputs, inputs, inputs + all.inputs,
                                      workspace, stream),
                    "enqueue");
  }

 private:
  void initialize() {
    require_success(plugin_.initialize(), "initialize");
    is_initialized_ = true;
  }

  Descriptions describe(const core::PluginPorts& ports) const {
    Descriptions all(ports);
    for (PluginTensorDesc& description : all.plain)
      description.dims = dynamic_ != nullptr ? description.dims : without_batch(description.dims);
    return all;
  }

  Shapes fixed_shapes(const Shapes& inputs, core::Formulas& formulas) {
    std::vector<Dims> given;
    for (const auto& input : inputs) {
      Shape shape;
      for (const core::Formulas::Formula formula : input) shape.push_back(formulas.constant_of(formula).value_or(-1));
      if (std::ranges::count(to_shape(given.emplace_back(without_batch(to_dims(shape)))), -1) > 0)
        throw Error("only the batch of this plugin's inputs may vary", "derive it from IPluginV2DynamicExt");
    }
    if (inputs.empty()) throw Error("the plugin needs an input, for its batch");
    Shapes outputs(output_count(), {inputs[0][0]});
    for (int32_t i = 0; i < output_count(); ++i) {
      for (const int64_t size :
           to_shape(plugin_.getOutputDimensions(i, given.data(), static_cast<int32_t>(given.size()))))
        outputs[i].push_back(formulas.constant(size));
    }
    return outputs;
  }

  void configure_fixed(const Descriptions& all, int32_t batch) {
    if (typed_ != nullptr)
      return typed_->configurePlugin(all.plain.data(), all.inputs, all.plain.data() + all.inputs, all.outputs);
    std::vector<Dims> dims;
    std::vector<DataType> types;
    for (const PluginTensorDesc& description : all.plain) {
      dims.push_back(description.dims);
      types.push_back(description.type);
    }
    const Dims* const outputs = dims.data() + all.inputs;
    if (extended_ == nullptr)
      return plugin_.configureWithFormat(dims.data(), all.inputs, outputs, all.outputs, types[0], TensorFormat::kLINEAR,
                                         batch);
    const auto none_broadcast = std::make_unique<bool[]>(dims.size());
    extended_->configurePlugin(dims.data(), all.inputs, outputs, all.outputs, types.data(), types.data() + all.inputs,
                               none_broadcast.get(), none_broadcast.get(), TensorFormat::kLINEAR, batch);
  }

  IPluginV2& plugin_;
  IPluginV2Ext* const extended_ = dynamic_cast<IPluginV2Ext*>(&plugin_);
  IPluginV2IOExt* const typed_ = dynamic_cast<IPluginV2IOExt*>(&plugin_);
  IPluginV2DynamicExt* const dynamic_ = dynamic_cast<IPluginV2DynamicExt*>(&plugin_);
  const bool is_owned_;
  const std::shared_ptr<const void> keeps_;
  bool is_initialized_ = false;
  bool is_attached_ = false;
};

class CreatorV2 final : public CreatorAdapter {
 public:
  explicit CreatorV2(IPluginCreator& creator) : creator_(creator) {}

  IPluginCreatorInterface& adapted() const override { return creator_; }
  std::vector<core::PluginField> fields() override { return copy_fields(creator_.getFieldNames(), true); }

  std::shared_ptr<core::Plugin> create(const std::string& layer,
                                       const std::vector<core::PluginField>& fields) override {
    const auto list = std::make_shared<FieldList>(fields);
    return own(require_made(creator_.createPlugin(layer.c_str(), list->collection()), "createPlugin"), list);
  }

  std::shared_ptr<core::Plugin> restore(const std::string& layer, std::string_view serialized) override {
    const auto bytes = std::make_shared<std::vector<char>>(serialized.begin(), serialized.end());
    const auto plugin =
        own(require_made(creator_.deserializePlugin(layer.c_str(), bytes->data(), bytes->size()), "deserializePlugin"),
            bytes);
    plugin->attach();
    return plugin;
  }

 private:
  std::shared_ptr<PluginV2> own(IPluginV2* plugin, std::shared_ptr<const void> keeps) const {
    const char* const space = creator_.getPluginNamespace();
    plugin->setPluginNamespace(space != nullptr ? space : "");
    return std::make_shared<PluginV2>(*plugin, true, std::move(keeps));
  }

  IPluginCreator& creator_;
};

}  // namespace

std::shared_ptr<core::Plugin> borrow(IPluginV2& plugin) {
  const std::shared_ptr<core::Plugin> native = native_plugin_in(plugin);
  return native ? native : std::make_shared<PluginV2>(plugin, false);
}
std::shared_ptr<CreatorAdapter> adapt(IPluginCreator& creator) { return std::make_shared<CreatorV2>(creator); }

}  // namespace nvinfer1::detail
