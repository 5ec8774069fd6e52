#pragma once

#include <list>
#include <memory>

#include "runtime/executor.h"

namespace camshaft {

/// A context's executors, one for each program that it has run lately, all on one stream.
class ExecutorSet {
 public:
  explicit ExecutorSet(Backend& backend) : stream_(backend.make_stream()) {}

  Stream& stream() const { return *stream_; }
  /// It may destroy the executor that has gone unused the longest.
  Executor& executor_for(const std::shared_ptr<const Program>& program);
  // As a Stream's, but for the executors' work too, of which stream() knows nothing.
  void attach(void* native_stream);
  void release_to(void* native_stream);
  void synchronize();
  size_t peak_memory_bytes() const;

 private:
  struct Entry {
    explicit Entry(const std::shared_ptr<const Program>& shared) : program(shared.get()), executor(shared) {}

    const Program* program;
    Executor executor;
  };

  size_t memory_bytes() const;

  std::unique_ptr<Stream> stream_;
  std::list<Entry> entries_;  ///< The latest used first.
  size_t earlier_peak_bytes_ = 0;
};

}  // namespace camshaft
