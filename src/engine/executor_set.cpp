#include "engine/executor_set.h"

#include <algorithm>

namespace camshaft {
namespace {

constexpr size_t kMaxExecutors = 16;

}  // namespace

Executor& ExecutorSet::executor_for(const std::shared_ptr<const Program>& program) {
  if (const std::optional<uint64_t> capture_id = stream_->capture_id(); capture_id != capture_id_) {
    earlier_peak_bytes_ = peak_memory_bytes();
    captured_entries_.clear();
    capture_id_ = capture_id;
  }
  Entries& entries = capture_id_ ? captured_entries_ : entries_;
  const auto found = std::ranges::find(entries, program.get(), &Entry::program);
  if (found != entries.end()) {
    entries.splice(entries.begin(), entries, found);
  } else {
    if (entries.size() == kMaxExecutors) {
      earlier_peak_bytes_ = peak_memory_bytes();
      entries.pop_back();
    }
    entries.emplace_front(program, stream_);
  }
  return entries.front().executor;
}

size_t ExecutorSet::peak_memory_bytes() const {
  size_t bytes = 0;
  for (const Entries* entries : {&entries_, &captured_entries_}) {
    for (const Entry& entry : *entries) bytes += entry.executor.peak_memory_bytes();
  }
  return std::max(earlier_peak_bytes_, bytes);
}

}  // namespace camshaft
