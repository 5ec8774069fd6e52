// For programs that are written to TensorRT's headers alone, in C++11, and run on the CPU.
#pragma once

#include <NvInfer.h>

#include <cstdio>
#include <cstdlib>
#include <memory>
#include <string>
#include <vector>

#define EXPECT(...)                                                                                   \
  do {                                                                                                \
    if (!(__VA_ARGS__)) {                                                                             \
      std::fprintf(stderr, "%s:%d: %s\n%s", __FILE__, __LINE__, #__VA_ARGS__, logger().text.c_str()); \
      std::exit(1);                                                                                   \
    }                                                                                                 \
  } while (false)

using Floats = std::vector<float>;

struct Logger : nvinfer1::ILogger {
  void log(Severity, const char* message) noexcept override { text += std::string(message) + "\n"; }
  bool said(const char* words) const { return text.find(words) != std::string::npos; }
  std::string text;
};

inline Logger& logger() {
  static Logger instance;
  return instance;
}

template <class T>
std::unique_ptr<T> own(T* made) {
  EXPECT(made != nullptr);
  return std::unique_ptr<T>(made);
}

inline std::vector<long> extents(const nvinfer1::Dims& dims) { return {dims.d, dims.d + dims.nbDims}; }

inline nvinfer1::Weights weights_of(const Floats& values) {
  return {nvinfer1::DataType::kFLOAT, values.data(), static_cast<int64_t>(values.size())};
}

constexpr uint32_t kExplicitBatch = 1U << static_cast<int>(nvinfer1::NetworkDefinitionCreationFlag::kEXPLICIT_BATCH);

struct Building {
  explicit Building(uint32_t flags = kExplicitBatch) : network(own(builder->createNetworkV2(flags))) {}

  /// For a first input of shape (rows, 2).
  void allow_rows(int most) {
    using Selector = nvinfer1::OptProfileSelector;
    nvinfer1::IOptimizationProfile* profile = builder->createOptimizationProfile();
    for (const Selector bound : {Selector::kMIN, Selector::kOPT, Selector::kMAX})
      EXPECT(profile->setDimensions(network->getInput(0)->getName(), bound,
                                    nvinfer1::Dims2(bound == Selector::kMAX ? most : 1, 2)));
    EXPECT(config->addOptimizationProfile(profile) == 0);
  }

  std::unique_ptr<nvinfer1::ICudaEngine> engine() {
    const auto plan = own(builder->buildSerializedNetwork(*network, *config));
    return own(own(nvinfer1::createInferRuntime(logger()))->deserializeCudaEngine(plan->data(), plan->size()));
  }

  std::unique_ptr<nvinfer1::IBuilder> builder = own(nvinfer1::createInferBuilder(logger()));
  std::unique_ptr<nvinfer1::IBuilderConfig> config = own(builder->createBuilderConfig());
  std::unique_ptr<nvinfer1::INetworkDefinition> network;
};

/// Runs an engine from "x", of shape (rows, 2), to "y".
inline Floats run_rows(nvinfer1::IExecutionContext& context, Floats x) {
  EXPECT(context.setInputShape("x", nvinfer1::Dims2(static_cast<int>(x.size() / 2), 2)));
  long count = 1;
  for (const long extent : extents(context.getTensorShape("y"))) count *= extent;
  Floats y(count);
  EXPECT(context.setTensorAddress("x", x.data()) && context.setTensorAddress("y", y.data()) &&
         context.enqueueV3(nullptr));
  return y;
}
