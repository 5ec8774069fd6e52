#pragma once

#include <list>
#include <memory>
#include <mutex>
#include <span>
#include <string>

#include "engine/planner.h"

namespace camshaft {

/// A model with the program that serves all its shapes. Most engines are one stage. Where a model defers part of its
/// import until the run, that part is a further stage, of which there is one for each deciding value. Thread-safe.
class Stage {
 public:
  Stage(Model model, Planner& planner, const ProgressCallback& progress = {});

  const Model& model() const { return model_; }
  const std::shared_ptr<const Program>& program() const { return program_; }

  /// The stage that takes this one's results. Those whose values decide it must be on the host.
  std::shared_ptr<Stage> next(std::span<const Tensor> results);

 private:
  Planner& planner_;
  const Model model_;
  const std::shared_ptr<const Program> program_;
  std::mutex mutex_;
  std::list<std::pair<std::string, std::shared_ptr<Stage>>> successors_;  ///< By key, the latest used first.
};

}  // namespace camshaft
