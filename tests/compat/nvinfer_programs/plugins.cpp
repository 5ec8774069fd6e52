// A plugin that repeats each row of its input `count` times, written to three interfaces. As a program, it is given an
// ONNX file with a node of the second and of the third. Python loads it as a library.
#include <NvOnnxParser.h>

#include <algorithm>
#include <cstring>

#include "support.h"

using namespace nvinfer1;

namespace {

int live_plugins = 0;
int initialized_plugins = 0;

struct Counted {
  Counted() { ++live_plugins; }
  Counted(const Counted&) { ++live_plugins; }
  ~Counted() { --live_plugins; }
};

/// Through the workspace, so that it must be large enough.
int32_t repeat_rows(const void* x, void* y, long rows, int count, void* workspace) {
  for (long i = 0; i < rows * count; ++i)
    std::copy_n(static_cast<const float*>(x) + i / count * 2, 2, static_cast<float*>(workspace) + i * 2);
  std::memcpy(y, workspace, rows * count * 2 * sizeof(float));
  return 0;
}

DimsExprs repeated(DimsExprs shape, int count, IExprBuilder& builder) {
  shape.d[0] = builder.operation(DimensionOperation::kPROD, *shape.d[0], *builder.constant(count));
  return shape;
}

bool is_plain(const PluginTensorDesc& tensor) {
  return tensor.type == DataType::kFLOAT && tensor.format == TensorFormat::kLINEAR;
}

template <class Interface, class Self>
struct RepeatV2 : Interface, Counted {
  const char* getPluginType() const noexcept override { return "Repeat"; }
  const char* getPluginVersion() const noexcept override { return Self::version(); }
  const char* getPluginNamespace() const noexcept override { return ""; }
  void setPluginNamespace(const char*) noexcept override {}
  int32_t getNbOutputs() const noexcept override { return 1; }
  DataType getOutputDataType(int32_t, const DataType* types, int32_t) const noexcept override { return types[0]; }
  int32_t initialize() noexcept override { return ++initialized_plugins, 0; }
  void terminate() noexcept override { --initialized_plugins; }
  size_t getSerializationSize() const noexcept override { return sizeof(state); }
  void serialize(void* buffer) const noexcept override { std::memcpy(buffer, &state, sizeof(state)); }
  Interface* clone() const noexcept override { return new Self(static_cast<const Self&>(*this)); }
  void destroy() noexcept override { delete this; }

  struct {
    int count;
    int width;  ///< Known once it is configured.
  } state = {0, 0};
};

struct Fixed : RepeatV2<IPluginV2IOExt, Fixed> {
  static const char* version() { return "1"; }
  Dims getOutputDimensions(int32_t, const Dims* inputs, int32_t) noexcept override {
    return Dims2(state.count, inputs[0].d[0]);
  }
  bool supportsFormatCombination(int32_t i, const PluginTensorDesc* all, int32_t, int32_t) const noexcept override {
    return is_plain(all[i]);
  }
  void configurePlugin(const PluginTensorDesc* in, int32_t, const PluginTensorDesc*, int32_t) noexcept override {
    state.width = in[0].dims.d[0];
  }
  size_t getWorkspaceSize(int32_t batch) const noexcept override { return batch * state.count * 2 * sizeof(float); }
  int32_t enqueue(int32_t batch, const void* const* x, void* const* y, void* workspace,
                  cudaStream_t) noexcept override {
    return state.width == 2 ? repeat_rows(x[0], y[0], batch, state.count, workspace) : 1;
  }
};

struct Dynamic : RepeatV2<IPluginV2DynamicExt, Dynamic> {
  static const char* version() { return "2"; }
  DimsExprs getOutputDimensions(int32_t, const DimsExprs* in, int32_t, IExprBuilder& builder) noexcept override {
    return repeated(in[0], state.count, builder);
  }
  bool supportsFormatCombination(int32_t i, const PluginTensorDesc* all, int32_t, int32_t) noexcept override {
    return is_plain(all[i]);
  }
  void configurePlugin(const DynamicPluginTensorDesc* in, int32_t, const DynamicPluginTensorDesc*,
                       int32_t) noexcept override {
    rows = in[0].desc.dims.d[0];
  }
  size_t getWorkspaceSize(const PluginTensorDesc*, int32_t, const PluginTensorDesc* out,
                          int32_t) const noexcept override {
    return out[0].dims.d[0] * 2 * sizeof(float);
  }
  int32_t enqueue(const PluginTensorDesc*, const PluginTensorDesc*, const void* const* x, void* const* y,
                  void* workspace, cudaStream_t) noexcept override {
    return repeat_rows(x[0], y[0], rows, state.count, workspace);
  }

  long rows = 0;
};

struct Latest : IPluginV3, IPluginV3OneCore, IPluginV3OneBuild, IPluginV3OneRuntime, Counted {
  IPluginCapability* getCapabilityInterface(PluginCapabilityType type) noexcept override {
    if (type == PluginCapabilityType::kBUILD)
      return phase == TensorRTPhase::kBUILD ? static_cast<IPluginV3OneBuild*>(this) : nullptr;
    if (type == PluginCapabilityType::kCORE) return static_cast<IPluginV3OneCore*>(this);
    return static_cast<IPluginV3OneRuntime*>(this);
  }
  IPluginV3* clone() noexcept override { return new Latest(*this); }
  IPluginV3* attachToContext(IPluginResourceContext*) noexcept override { return clone(); }
  const char* getPluginName() const noexcept override { return "Repeat"; }
  const char* getPluginVersion() const noexcept override { return "3"; }
  const char* getPluginNamespace() const noexcept override { return ""; }
  int32_t getNbOutputs() const noexcept override { return 1; }
  int32_t getOutputDataTypes(DataType* out, int32_t, const DataType* in, int32_t) const noexcept override {
    return out[0] = in[0], 0;
  }
  int32_t getOutputShapes(const DimsExprs* in, int32_t, const DimsExprs*, int32_t, DimsExprs* out, int32_t,
                          IExprBuilder& builder) noexcept override {
    return out[0] = repeated(in[0], count, builder), 0;
  }
  bool supportsFormatCombination(int32_t i, const DynamicPluginTensorDesc* all, int32_t, int32_t) noexcept override {
    return is_plain(all[i].desc);
  }
  int32_t configurePlugin(const DynamicPluginTensorDesc*, int32_t, const DynamicPluginTensorDesc*,
                          int32_t) noexcept override {
    return 0;
  }
  size_t getWorkspaceSize(const DynamicPluginTensorDesc*, int32_t, const DynamicPluginTensorDesc* out,
                          int32_t) const noexcept override {
    return out[0].max.d[0] * 2 * sizeof(float);
  }
  const PluginFieldCollection* getFieldsToSerialize() noexcept override {
    field = {"count", &count, PluginFieldType::kINT32, 1};
    return &(fields = {1, &field});
  }
  int32_t onShapeChange(const PluginTensorDesc* in, int32_t, const PluginTensorDesc*, int32_t) noexcept override {
    return rows = in[0].dims.d[0], 0;
  }
  int32_t enqueue(const PluginTensorDesc*, const PluginTensorDesc*, const void* const* x, void* const* y,
                  void* workspace, cudaStream_t) noexcept override {
    return repeat_rows(x[0], y[0], rows, count, workspace);
  }

  TensorRTPhase phase = TensorRTPhase::kBUILD;
  int count = 0;
  long rows = 0;
  PluginField field;
  PluginFieldCollection fields = {};
};

const PluginField kCountField("count", nullptr, PluginFieldType::kINT32, 1);
const PluginFieldCollection kFields = {1, &kCountField};

template <class Plugin>
struct CreatorV2 : IPluginCreator {
  const char* getPluginName() const noexcept override { return "Repeat"; }
  const char* getPluginVersion() const noexcept override { return Plugin::version(); }
  const char* getPluginNamespace() const noexcept override { return ""; }
  void setPluginNamespace(const char*) noexcept override {}
  const PluginFieldCollection* getFieldNames() noexcept override { return &kFields; }
  IPluginV2* createPlugin(const char* name, const PluginFieldCollection* given) noexcept override {
    return deserializePlugin(name, given->fields[0].data, sizeof(int));
  }
  IPluginV2* deserializePlugin(const char*, const void* data, size_t size) noexcept override {
    auto* plugin = new Plugin;
    std::memcpy(&plugin->state, data, size);
    return plugin;
  }
};

struct LatestCreator : IPluginCreatorV3One {
  const char* getPluginName() const noexcept override { return "Repeat"; }
  const char* getPluginVersion() const noexcept override { return "3"; }
  const char* getPluginNamespace() const noexcept override { return ""; }
  const PluginFieldCollection* getFieldNames() noexcept override { return &kFields; }
  IPluginV3* createPlugin(const char*, const PluginFieldCollection* given, TensorRTPhase phase) noexcept override {
    auto* plugin = new Latest;
    plugin->phase = phase;
    plugin->count = *static_cast<const int*>(given->fields[0].data);
    return plugin;
  }
};

using FixedCreator = CreatorV2<Fixed>;
using DynamicCreator = CreatorV2<Dynamic>;
REGISTER_TENSORRT_PLUGIN(FixedCreator);
REGISTER_TENSORRT_PLUGIN(DynamicCreator);
REGISTER_TENSORRT_PLUGIN(LatestCreator);

/// The program's own plugin is gone before the build, so the network must have cloned it.
ILayer* add_repeat(INetworkDefinition& network, ITensor* x, const std::string& version) {
  const int count = 2;
  const PluginField field("count", &count, PluginFieldType::kINT32, 1);
  const PluginFieldCollection fields = {1, &field};
  if (version == "3") {
    auto* creator = static_cast<IPluginCreatorV3One*>(getPluginRegistry()->getCreator("Repeat", "3"));
    return network.addPluginV3(&x, 1, nullptr, 0, *own(creator->createPlugin("", &fields, TensorRTPhase::kBUILD)));
  }
  return network.addPluginV2(
      &x, 1, *own(getPluginRegistry()->getPluginCreator("Repeat", version.c_str())->createPlugin("", &fields)));
}

void run_as_a_layer(const std::string& version) {
  Building building;
  ITensor* x = building.network->addInput("x", DataType::kFLOAT, Dims2(-1, 2));
  // It takes only float32, so it is given that in place of float16.
  ITensor* y = add_repeat(*building.network, building.network->addCast(*x, DataType::kHALF)->getOutput(0), version)
                   ->getOutput(0);
  EXPECT(y->getType() == DataType::kHALF && y->getDimensions().nbDims == (version == "1" ? 3 : 2));
  y->setName("y");
  y->setType(DataType::kFLOAT);
  building.network->markOutput(*y);
  EXPECT(building.builder->buildSerializedNetwork(*building.network, *building.config) == nullptr &&
         logger().said("add an optimization profile"));
  building.allow_rows(2);
  const auto engine = building.engine();
  const auto first = own(engine->createExecutionContext());
  const auto second = own(engine->createExecutionContext());
  for (int round = 0; round < 2; ++round) {
    EXPECT(run_rows(*first, {1, 2}) == Floats{1, 2, 1, 2});
    EXPECT(run_rows(*second, {1, 2, 3, 4}) == Floats{1, 2, 1, 2, 3, 4, 3, 4});
  }
  EXPECT(run_rows(*second, {5, 6}) == Floats{5, 6, 5, 6});
  EXPECT(initialized_plugins == (version == "3" ? 0 : 2));
}

void run_as_unknown_operators(const char* path) {
  Building building;
  EXPECT(own(nvonnxparser::createParser(*building.network, logger()))->parseFromFile(path, 0));
  EXPECT(building.network->getLayer(1)->getType() == LayerType::kPLUGIN_V3);
  building.allow_rows(2);
  const auto engine = building.engine();
  EXPECT(run_rows(*own(engine->createExecutionContext()), {1, 2}) == Floats{1, 2, 1, 2, 1, 2, 1, 2, 1, 2, 1, 2});

  const auto plan = own(engine->serialize());
  EXPECT(getPluginRegistry()->deregisterCreator(*getPluginRegistry()->getCreator("Repeat", "3")));
  EXPECT(own(createInferRuntime(logger()))->deserializeCudaEngine(plan->data(), plan->size()) == nullptr);
  EXPECT(logger().said("no creator is registered for the plugin Repeat"));
}

}  // namespace

int main(int, char** arguments) {
  for (const char* version : {"1", "2", "3"}) run_as_a_layer(version);
  run_as_unknown_operators(arguments[1]);
  EXPECT(live_plugins == 0 && initialized_plugins == 0);
}
