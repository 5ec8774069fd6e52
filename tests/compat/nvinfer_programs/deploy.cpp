// Builds and runs y = relu(x * w), where w is (1, -1), from the ONNX file that it is given and layer by layer.
#include <NvInferPlugin.h>
#include <NvOnnxParser.h>

#include "support.h"

using namespace nvinfer1;
using Extents = std::vector<long>;

static_assert(sizeof(Dims().d[0]) == (NV_TENSORRT_MAJOR < 10 ? 4 : 8), "programs copy extents by their size");

struct Watcher : IProgressMonitor, IProfiler {
  void phaseStart(const char*, const char*, int32_t) noexcept override { ++open_phases; }
  bool stepComplete(const char*, int32_t) noexcept override { return goes_on; }
  void phaseFinish(const char*) noexcept override { --open_phases; }
  void reportLayerTime(const char* name, float) noexcept override { timed += name; }

  int open_phases = 0;
  bool goes_on = true;
  std::string timed;
};

void parse_and_run_in_both_styles(const char* path) {
  Building building;
  const auto parser = own(nvonnxparser::createParser(*building.network, logger()));
  EXPECT(!parser->parse("nonsense", 8) && parser->getNbErrors() == 1 && *parser->getError(0)->desc() != '\0');
  EXPECT(initLibNvInferPlugins(&logger(), "") && parser->parseFromFile(path, 0));
  EXPECT(extents(building.network->getLayer(0)->getOutput(0)->getDimensions()) == Extents{-1, 2});
  building.allow_rows(3);
  building.config->setFlag(BuilderFlag::kREFIT);

  Watcher watcher;
  building.config->setProgressMonitor(&watcher);
  watcher.goes_on = false;
  EXPECT(building.builder->buildSerializedNetwork(*building.network, *building.config) == nullptr &&
         logger().said("cancelled"));
  watcher.goes_on = true;
  const auto engine = building.engine();
  EXPECT(watcher.open_phases == 0);
  EXPECT(engine->getNbBindings() == 2 && engine->bindingIsInput(0) && engine->getBindingIndex("y") == 1);
  EXPECT(extents(engine->getProfileShape("x", 0, OptProfileSelector::kMAX)) == Extents{3, 2});
  EXPECT(engine->getTensorShape("z").nbDims == -1 && logger().said("no tensor \"z\""));
  EXPECT(std::string(own(engine->createEngineInspector())->getEngineInformation(LayerInformationFormat::kJSON))
             .find("product") != std::string::npos);

  IExecutionContext* context = engine->createExecutionContext();
  EXPECT(!context->enqueueV3(nullptr) && !context->setBindingDimensions(0, Dims2(4, 2)));
  EXPECT(run_rows(*context, {1, 2, -3, -4}) == Floats{1, 0, 0, 4});
  Floats x = {5, -6};
  Floats y(2);
  void* bindings[] = {x.data(), y.data()};
  context->setProfiler(&watcher);
  EXPECT(context->setBindingDimensions(0, Dims2(1, 2)) && context->executeV2(bindings) && y == Floats{5, 6});
  EXPECT(watcher.timed.find("product") != std::string::npos);

  const Floats doubled = {2, -2};
  const auto refitter = own(createInferRefitter(*engine, logger()));
  EXPECT(refitter->setNamedWeights("w", weights_of(doubled)) && refitter->refitCudaEngine());
  EXPECT(context->enqueueV2(bindings, nullptr, nullptr) && y == Floats{10, 12});
  EXPECT(own(nvonnxparser::createParserRefitter(*refitter, logger()))->refitFromFile(path));
  EXPECT(context->executeV2(bindings) && y == Floats{5, 6});
  context->destroy();
}

/// Without kEXPLICIT_BATCH, version 8 hides the batch from shapes, axes and permutations.
void add_layers() {
  constexpr bool kIsImplicit = NV_TENSORRT_MAJOR < 10;
  const Floats kernel = {1, -1};
  const Floats constant = {7};
  Building building(0);
  INetworkDefinition& network = *building.network;
  building.builder->setMaxBatchSize(2);
  ITensor* x = network.addInput("x", DataType::kFLOAT, kIsImplicit ? Dims(Dims3(2, 1, 1)) : Dims4(2, 2, 1, 1));
  IConvolutionLayer* product = network.addConvolutionNd(*x, 2, DimsHW(1, 1), weights_of(kernel), Weights{});
  EXPECT(product->getOutput(0)->getDimensions().nbDims == -1 && logger().said("its kernel has 2 values"));
  product->setNbGroups(2);
  EXPECT(product->getNbGroups() == 2 && extents(product->getStrideNd()) == Extents{1, 1});
  IShuffleLayer* flat =
      network.addShuffle(*network.addActivation(*product->getOutput(0), ActivationType::kRELU)->getOutput(0));
  flat->setReshapeDimensions(kIsImplicit ? Dims2(1, -1) : Dims2(0, -1));
  ITensor* parts[] = {flat->getOutput(0), nullptr};
  EXPECT(network.addConcatenation(parts, 2) == nullptr);
  parts[1] = network.addConstant(Dims2(1, 1), weights_of(constant))->getOutput(0);
  if (!kIsImplicit) parts[1] = network.addSlice(*parts[1], Dims2(0, 0), Dims2(2, 1), Dims2(0, 1))->getOutput(0);
  IConcatenationLayer* y = network.addConcatenation(parts, 2);
  y->setAxis(1);
  network.markOutput(*y->getOutput(0));

  const auto engine = building.engine();
  EXPECT(engine->hasImplicitBatchDimension() == kIsImplicit);
  EXPECT(extents(engine->getBindingDimensions(1)) == Extents{kIsImplicit ? 1 : 2, 3});
  Floats input = {1, 2, -3, -4};
  Floats output(6);
  void* bindings[] = {input.data(), output.data()};
  const auto context = own(engine->createExecutionContext());
  EXPECT(context->enqueue(2, bindings, nullptr, nullptr) && output == Floats{1, 0, 7, 0, 4, 7});
  EXPECT(context->execute(3, bindings) == !kIsImplicit);

  y->setInput(-1, *x);
  EXPECT(building.builder->buildSerializedNetwork(network, *building.config) == nullptr &&
         logger().said("could not be set"));
}

void add_one_of_tensorrts_plugins() {
  const int32_t most = 2;
  const PluginField field("max_output_boxes", &most, PluginFieldType::kINT32, 1);
  const PluginFieldCollection fields = {1, &field};
  Building building;
  ITensor* inputs[] = {building.network->addInput("boxes", DataType::kFLOAT, Dims3(1, 2, 4)),
                       building.network->addInput("scores", DataType::kFLOAT, Dims3(1, 2, 1))};
  const auto plugin = own(getPluginRegistry()->getPluginCreator("EfficientNMS_TRT", "1")->createPlugin("nms", &fields));
  building.network->markOutput(*building.network->addPluginV2(inputs, 2, *plugin)->getOutput(2));
  Floats boxes = {0, 0, 4, 4, 0, 0, 4, 5};
  Floats scores = {0.5, 0.75};
  Floats kept(2);
  void* bindings[] = {boxes.data(), scores.data(), kept.data()};
  const auto engine = building.engine();
  EXPECT(own(engine->createExecutionContext())->executeV2(bindings) && kept == Floats{0.75, 0});
}

int main(int, char** arguments) {
  parse_and_run_in_both_styles(arguments[1]);
  add_layers();
  add_one_of_tensorrts_plugins();
}
