#include "engine/plan_store.h"

#include <utility>

namespace camshaft {
namespace {

constexpr size_t kRoomAfterBuildBytes = size_t{32} << 20;

}  // namespace

std::optional<std::string> PlanStore::find(const std::string& key) {
  {
    const std::lock_guard lock(mutex_);
    if (const auto found = plans_.find(key); found != plans_.end()) return std::string(found->second.bytes);
  }
  std::optional<std::string> bytes = disk_.find(key);
  if (bytes) remember(key, *bytes);
  return bytes;
}

void PlanStore::store(const std::string& key, std::string bytes) {
  std::function<void()> listener;
  {
    const std::lock_guard lock(mutex_);
    listener = std::exchange(first_new_plan_listener_, nullptr);
  }
  if (listener) listener();
  disk_.store(key, bytes);
  remember(key, std::move(bytes));
}

Plans PlanStore::snapshot() const {
  const std::lock_guard lock(mutex_);
  return plans_;
}

void PlanStore::on_first_new_plan(std::function<void()> listener) {
  const std::lock_guard lock(mutex_);
  first_new_plan_listener_ = std::move(listener);
}

void PlanStore::finish_build() {
  const std::lock_guard lock(mutex_);
  room_bytes_ = kRoomAfterBuildBytes;
  first_new_plan_listener_ = nullptr;
}

void PlanStore::remember(const std::string& key, std::string bytes) {
  const std::lock_guard lock(mutex_);
  const size_t size = key.size() + bytes.size();
  if (size > room_bytes_) {
    plans_.erase(key);  // An older entry must not hide the one on the disk.
    return;
  }
  room_bytes_ -= size;
  const auto owner = std::make_shared<const std::string>(std::move(bytes));
  plans_[key] = {*owner, owner};
}

}  // namespace camshaft
