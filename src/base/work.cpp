#include "base/work.h"

#include <algorithm>
#include <exception>
#include <limits>
#include <utility>

#include "base/host_memory.h"

namespace camshaft {
namespace {

constexpr double kStepsPerPoll = 1 << 24;

/// Not a std::exception, so that the handlers that try another way let it pass.
struct Abandoned {
  std::exception_ptr reason;
};

/// Steps are summed as doubles, which cannot overflow.
struct Meter {
  double steps = 0;
  double limit = std::numeric_limits<double>::infinity();
  double next_poll = 0;
  const std::function<void()>* poll = nullptr;
  bool can_abandon = false;
};

thread_local Meter meter;

/// Polls may run the caller's code, which may build another engine, so each call restores what it found.
class MeterScope {
 public:
  MeterScope() = default;
  MeterScope(const MeterScope&) = delete;
  MeterScope& operator=(const MeterScope&) = delete;
  ~MeterScope() {
    meter.poll = outer_.poll;
    meter.can_abandon = outer_.can_abandon;
  }

 private:
  Meter outer_ = meter;
};

void call_poll() {
  const MeterScope scope;
  meter.next_poll = meter.steps + kStepsPerPoll;
  meter.can_abandon = false;
  try {
    (*std::exchange(meter.poll, nullptr))();
  } catch (...) {
    throw Abandoned{std::current_exception()};
  }
}

}  // namespace

void count_work(int64_t steps) {
  if (meter.steps + static_cast<double>(steps) > meter.limit) throw Error("the computation is too long to do now");
  meter.steps += static_cast<double>(steps);
  if (meter.poll != nullptr && meter.steps >= meter.next_poll) call_poll();
}

void run_interruptibly(const std::function<void()>& body, const std::function<void()>& poll) {
  const MeterScope scope;
  if (poll) {
    meter.poll = &poll;
    meter.next_poll = meter.steps + kStepsPerPoll;
  }
  if (std::exchange(meter.can_abandon, true)) return body();
  try {
    reporting_lack_of_memory(body);
  } catch (const Abandoned& abandoned) {
    std::rethrow_exception(abandoned.reason);
  }
}

void abandon_work(const Error& error) {
  if (meter.can_abandon) throw Abandoned{std::make_exception_ptr(error)};
  throw error;
}

WorkLimit::WorkLimit(int64_t steps)
    : outer_limit_(std::exchange(meter.limit, std::min(meter.limit, meter.steps + static_cast<double>(steps)))) {}

WorkLimit::~WorkLimit() { meter.limit = outer_limit_; }

}  // namespace camshaft
