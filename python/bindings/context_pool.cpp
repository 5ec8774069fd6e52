#include "context_pool.h"

#include <algorithm>
#include <chrono>

#include "base/log.h"

namespace camshaft::python {
namespace {

/// Each holds an arena, so those of streams that have fallen out of use must go.
constexpr size_t kMaxIdleContexts = 64;
constexpr size_t kMaxRunsWithInputsKept = 16;

}  // namespace

/// Lets Ctrl-C end a long loop. Taking the GIL can mean a wait, so it is done seldom.
void check_signals_now_and_then() {
  using Clock = std::chrono::steady_clock;
  thread_local Clock::time_point last_check;
  if (Clock::now() - last_check < std::chrono::milliseconds(100)) return;
  check_signals();
  last_check = Clock::now();
}

ContextPool::Slot::Slot(const Engine& engine, StreamChoice stream)
    : context(std::make_shared<Context>(engine)), stream(stream) {
  context->set_interrupt_check(check_signals_now_and_then);
  if (stream) context->set_stream(*stream);
}

ContextPool::Slot::~Slot() {
  if (inputs_in_use.empty()) return;
  try {
    context->synchronize();
  } catch (const std::exception& error) {
    log_message(LogLevel::kError, error.what());
  }
}

void ContextPool::Slot::synchronize() {
  without_gil([this] { context->synchronize(); });
  inputs_in_use.clear();
}

bool ContextPool::Slot::serves(StreamChoice wanted) const {
  return stream == wanted && (!is_per_thread(stream) || thread == std::this_thread::get_id());
}

ContextPool::Lease::Lease(ContextPool& pool, StreamChoice stream) : pool_(pool) {
  std::list<Slot>& idle = pool.idle_;
  const auto found = std::find_if(idle.begin(), idle.end(), [&](const Slot& slot) { return slot.serves(stream); });
  if (found != idle.end()) {
    slot_.splice(slot_.begin(), idle, found);
  } else {
    slot_.emplace_front(pool.engine_, stream);
  }
}

ContextPool::Lease::~Lease() {
  std::list<Slot>& idle = pool_.idle_;
  idle.splice(idle.begin(), slot_);
  // The oldest leaves the pool before it is destroyed, since releasing its inputs can run Python code.
  if (idle.size() > kMaxIdleContexts) slot_.splice(slot_.begin(), idle, std::prev(idle.end()));
}

void ContextPool::Lease::keep_until_work_ends(std::vector<nb::object> inputs) {
  Slot& slot = slot_.front();
  slot.inputs_in_use.push_back(std::move(inputs));
  if (slot.inputs_in_use.size() >= kMaxRunsWithInputsKept) slot.synchronize();
}

void ContextPool::synchronize() {
  std::list<Slot> slots;
  slots.swap(idle_);
  std::exception_ptr failure;
  for (Slot& slot : slots) {
    try {
      slot.synchronize();
    } catch (const Error&) {
      failure = std::current_exception();
    }
  }
  idle_.splice(idle_.end(), slots);
  if (failure) std::rethrow_exception(failure);
}

}  // namespace camshaft::python
