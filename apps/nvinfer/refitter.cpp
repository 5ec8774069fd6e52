#include <fmt/format.h>

#include <algorithm>

#include "adapting.h"
#include "tensorrt/bound_engine.h"
#include "tensorrt/driver.h"

namespace nvinfer1::detail {
namespace {

class Refitter final : public IRefitter {
 public:
  Refitter(core::BoundEngine& engine, ILogger& logger)
      : engine_(engine), reporter_(logger, this), specs_(engine.engine().weights()) {}

  core::BoundEngine& engine() const { return engine_; }

  int32_t getAllWeights(int32_t capacity, const char** names) noexcept override {
    const auto count = static_cast<int32_t>(specs_.size());
    for (int32_t i = 0; names != nullptr && i < std::min(capacity, count); ++i) names[i] = specs_[i].name.c_str();
    return count;
  }

  bool setNamedWeights(const char* name, Weights weights, TensorLocation) noexcept override {
    return reporter_.succeeds([&] {
      const auto spec = std::ranges::find(specs_, to_text(name), &camshaft::IoSpec::name);
      if (spec == specs_.end()) throw Error(fmt::format("the engine has no weight named \"{}\"", to_text(name)));
      Shape shape;
      for (const camshaft::Extent& extent : spec->shape.value()) shape.push_back(extent.size);
      const camshaft::Tensor given = to_tensor(weights);
      if (given.dtype() != spec->dtype || given.element_count() != camshaft::element_count(shape))
        throw Error(fmt::format("weight \"{}\" is {}, not {} of {}", spec->name, type_string(*spec), weights.count,
                                name_of(given.dtype())));
      given_[spec->name] = given.reshaped(shape);
    });
  }

  bool setWeights(const char* layer, WeightsRole role, Weights weights) noexcept override {
    constexpr std::array kRoles = {"KERNEL", "BIAS", "SHIFT", "SCALE", "CONSTANT", "ANY"};
    const std::string name = fmt::format("{} {}", to_text(layer), kRoles[static_cast<size_t>(role) % kRoles.size()]);
    return setNamedWeights(name.c_str(), weights, TensorLocation::kHOST);
  }

  bool refitCudaEngineAsync(cudaStream_t stream) noexcept override {
    return reporter_.succeeds([&] {
      core::synchronize_stream(stream);
      std::map<std::string, camshaft::Tensor> copies;
      for (const auto& [name, given] : given_)
        core::read_into(copies[name] = {given.dtype(), given.shape()}, given.data());
      if (!copies.empty()) engine_.replace(engine_.engine().refit(copies));
    });
  }

 private:
  core::BoundEngine& engine_;
  Reporter reporter_;
  std::vector<camshaft::IoSpec> specs_;
  std::map<std::string, camshaft::Tensor> given_;
};

}  // namespace

core::BoundEngine& bound_engine_of(IRefitter& refitter) { return static_cast<Refitter&>(refitter).engine(); }

}  // namespace nvinfer1::detail

nvinfer1::IRefitter* nvinfer1::createInferRefitter(ICudaEngine& engine, ILogger& logger) noexcept {
  if (engine.isRefittable()) return new detail::Refitter(detail::bound_engine_of(engine), logger);
  logger.log(ILogger::Severity::kERROR, "the engine is not refittable: build it with BuilderFlag::kREFIT");
  return nullptr;
}
