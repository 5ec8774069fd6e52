#include "engine/executor_set.h"

#include <algorithm>

namespace camshaft {
namespace {

constexpr size_t kMaxExecutors = 16;

}  // namespace

Executor& ExecutorSet::executor_for(const std::shared_ptr<const Program>& program) {
  const auto found = std::find_if(entries_.begin(), entries_.end(),
                                  [&](const Entry& entry) { return entry.program == program.get(); });
  if (found != entries_.end()) {
    entries_.splice(entries_.begin(), entries_, found);
  } else {
    if (entries_.size() == kMaxExecutors) {
      entries_.back().executor.synchronize();  // Or a bad index that it met would go unreported.
      earlier_peak_bytes_ = peak_memory_bytes();
      entries_.pop_back();
    }
    std::list<Entry> added;
    added.emplace_back(program).executor.stream().attach(stream_->native_handle());
    entries_.splice(entries_.begin(), added);
  }
  return entries_.front().executor;
}

void ExecutorSet::attach(void* native_stream) {
  stream_->attach(native_stream);
  for (Entry& entry : entries_) entry.executor.stream().attach(native_stream);
}

void ExecutorSet::release_to(void* native_stream) {
  stream_->release_to(native_stream);
  for (Entry& entry : entries_) entry.executor.stream().release_to(native_stream);
}

void ExecutorSet::synchronize() {
  stream_->synchronize();
  for (Entry& entry : entries_) entry.executor.synchronize();
}

size_t ExecutorSet::peak_memory_bytes() const { return std::max(earlier_peak_bytes_, memory_bytes()); }

size_t ExecutorSet::memory_bytes() const {
  size_t total = 0;
  for (const Entry& entry : entries_) total += entry.executor.peak_memory_bytes();
  return total;
}

}  // namespace camshaft
