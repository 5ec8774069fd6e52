#include "engine/stage.h"

#include <algorithm>

#include "onnx/import.h"

namespace camshaft {
namespace {

constexpr size_t kMaxSuccessors = 64;

}  // namespace

Stage::Stage(Model model, Planner& planner, const ProgressCallback& progress)
    : planner_(planner), model_(std::move(model)), program_(planner.plan(*model_.graph, progress)) {}

std::shared_ptr<Stage> Stage::next(std::span<const Tensor> results) {
  const Deferred& deferred = model_.deferred.value();
  std::string key = specialization_key(deferred, results);
  const std::lock_guard lock(mutex_);
  const auto found =
      std::find_if(successors_.begin(), successors_.end(), [&](const auto& entry) { return entry.first == key; });
  if (found != successors_.end()) {
    successors_.splice(successors_.begin(), successors_, found);
  } else {
    Model rest = import_deferred(deferred, results);
    optimize_model(rest, planner_.options().precision, planner_.options().keep_fp32, planner_.options().weights);
    successors_.emplace_front(std::move(key), std::make_shared<Stage>(std::move(rest), planner_));
    if (successors_.size() > kMaxSuccessors) successors_.pop_back();
  }
  return successors_.front().second;
}

}  // namespace camshaft
