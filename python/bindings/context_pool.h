#pragma once

#include <camshaft/context.h>
#include <camshaft/error.h>

#include <list>
#include <memory>
#include <optional>
#include <thread>
#include <vector>

#include "held_engine.h"
#include "python.h"

namespace camshaft::python {

/// A cudaStream_t, where null is the default stream, or nothing for a stream of the context's own.
using StreamChoice = std::optional<void*>;

inline StreamChoice to_stream(std::optional<uintptr_t> handle) {
  return handle ? StreamChoice(reinterpret_cast<void*>(*handle)) : std::nullopt;
}

/// Whether it is cudaStreamPerThread, which is another stream in each thread.
inline bool is_per_thread(StreamChoice stream) { return reinterpret_cast<uintptr_t>(stream.value_or(nullptr)) == 2; }

/// For Context::set_interrupt_check().
void check_signals_now_and_then();

/// Lends an engine's contexts to Python threads. A context stays with one stream, so that the outputs which it recycles
/// are always reused in the order of the stream that read them. The GIL guards the pool.
class ContextPool {
  struct Slot {
    Slot(const Engine& engine, StreamChoice stream);
    ~Slot();
    /// Waits for the stream, without the GIL, after which no input is in use.
    void synchronize();

    bool serves(StreamChoice wanted) const;

    const std::shared_ptr<Context> context;
    const StreamChoice stream;
    const std::thread::id thread = std::this_thread::get_id();
    std::vector<std::vector<nb::object>> inputs_in_use;
  };

 public:
  class Lease {
   public:
    Lease(ContextPool& pool, StreamChoice stream);
    Lease(const Lease&) = delete;
    Lease& operator=(const Lease&) = delete;
    ~Lease();

    const std::shared_ptr<Context>& context() const { return slot_.front().context; }
    /// Holds inputs whose library would reuse their memory without waiting for this stream.
    void keep_until_work_ends(std::vector<nb::object> inputs);

   private:
    ContextPool& pool_;
    std::list<Slot> slot_;  ///< One node, spliced in and out, so that a run allocates nothing here.
  };

  explicit ContextPool(Engine engine) : engine_(std::move(engine)) {}

  const Engine& engine() const { return engine_; }
  /// Waits for the work of every run that has returned.
  void synchronize();
  /// Of the contexts that are not in the middle of a run.
  size_t peak_memory_bytes() const {
    size_t bytes = 0;
    for (const Slot& slot : idle_) bytes += slot.context->peak_memory_bytes();
    return bytes;
  }

 private:
  const HeldEngine engine_;
  std::list<Slot> idle_;  ///< The latest used first.
};

}  // namespace camshaft::python
