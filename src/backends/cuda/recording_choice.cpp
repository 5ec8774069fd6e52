#include "backends/cuda/recording_choice.h"

#include <cstdlib>

#include "base/log.h"
#include "base/text.h"

namespace camshaft::cuda {
namespace {

// How much longer an H200 idles before a call that is launched by itself, and between two graphs, than inside one.
constexpr double kLaunchMilliseconds = 0.002;
constexpr double kGraphMilliseconds = 0.004;
constexpr double kLeastShareSaved = 0.02;
/// Other work on the card can slow any one run.
constexpr int kMostTimings = 3;

}  // namespace

RecordingChoice::RecordingChoice(int launches, int graphs)
    : saved_milliseconds_(launches * kLaunchMilliseconds + graphs * kGraphMilliseconds) {
  const char* variable = std::getenv("CAMSHAFT_RECORD_STREAMS");
  const std::string_view setting = variable != nullptr ? variable : "";
  if (launches == 0 || setting == "0" || setting == "1") records_ = setting == "1";
}

std::optional<bool> RecordingChoice::records() {
  float milliseconds = 0;
  if (!end_ || driver().cuEventElapsedTime(&milliseconds, start_.get(), end_.get()) == CUDA_ERROR_NOT_READY) {
    return records_;
  }
  start_ = end_ = nullptr;
  const bool pays = saved_milliseconds_ > kLeastShareSaved * milliseconds;
  if (pays || ++timings_ == kMostTimings) {
    records_ = pays;
    log_message(LogLevel::kDebug, fmt::format("{} the library calls, which saves about {:.3f} of {:.3f} ms",
                                              pays ? "recording" : "not recording", saved_milliseconds_, milliseconds));
  }
  return records_;
}

void RecordingChoice::time(const Gpu& gpu, CUstream stream, const std::function<void()>& enqueue) {
  if (end_) return enqueue();
  start_ = gpu.make_event(true);
  Owned<CUevent> end = gpu.make_event(true);
  expect(driver().cuEventRecord(start_.get(), stream), "time the GPU");
  enqueue();
  expect(driver().cuEventRecord(end.get(), stream), "time the GPU");
  end_ = std::move(end);
}

}  // namespace camshaft::cuda
