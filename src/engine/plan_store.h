#pragma once

#include <functional>
#include <map>
#include <mutex>
#include <string>

#include "base/files.h"
#include "engine/disk_cache.h"
#include "plan/options.h"

namespace camshaft {

/// Plan cache entries by key.
using Plans = std::map<std::string, SharedBytes>;

/// One engine's plans: those of its file, and those that it has since made or taken from the disk.
class PlanStore final : public PlanCache {
 public:
  PlanStore(Plans plans, DiskCache disk) : plans_(std::move(plans)), disk_(std::move(disk)) {}

  std::optional<std::string> find(const std::string& key) override;
  void store(const std::string& key, std::string bytes) override;

  Plans snapshot() const;
  /// Calls `listener`, once, when a back end first has to make a plan before finish_build().
  void on_first_new_plan(std::function<void()> listener);
  /// Only a limited amount is added from here on, so that ever-changing shapes do not make the engine grow.
  void finish_build();

 private:
  void remember(const std::string& key, std::string bytes);

  mutable std::mutex mutex_;
  Plans plans_;
  const DiskCache disk_;
  size_t room_bytes_ = SIZE_MAX;
  std::function<void()> first_new_plan_listener_;
};

}  // namespace camshaft
