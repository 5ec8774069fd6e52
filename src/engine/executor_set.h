#pragma once

#include <list>
#include <memory>
#include <optional>

#include "runtime/executor.h"

namespace camshaft {

/// A context's executors, one for each program that it has run lately, all on one stream. A graph that the caller
/// captures gets executors of its own, so that nothing else ever uses the memory that its replays write.
class ExecutorSet {
 public:
  explicit ExecutorSet(Backend& backend) : stream_(backend.make_stream()) {}

  Stream& stream() const { return *stream_; }
  /// It may destroy the executor that has gone unused the longest, and those of an earlier capture.
  Executor& executor_for(const std::shared_ptr<const Program>& program);
  size_t peak_memory_bytes() const;

 private:
  struct Entry {
    Entry(const std::shared_ptr<const Program>& shared, std::shared_ptr<Stream> stream)
        : program(shared.get()), executor(shared, std::move(stream)) {}

    const Program* program;
    Executor executor;
  };
  using Entries = std::list<Entry>;  ///< The latest used first.

  std::shared_ptr<Stream> stream_;
  Entries entries_;
  std::optional<uint64_t> capture_id_;
  Entries captured_entries_;
  size_t earlier_peak_bytes_ = 0;
};

}  // namespace camshaft
