#include "backends/cpu/stream.h"

#include <algorithm>
#include <chrono>
#include <cstring>

#include "backends/cpu/tactic.h"
#include "backends/cpu/threads.h"

namespace camshaft::cpu {
namespace {

template <class Work>
double milliseconds_of(const Work& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count();
}

class CpuSchedule final : public Schedule {
 public:
  CpuSchedule(std::vector<Step> steps, Faults& faults) : steps_(std::move(steps)), faults_(faults) {
    for (const Step& step : steps_) {
      inputs_.resize(std::max(inputs_.size(), step.inputs.size()));
      outputs_.resize(std::max(outputs_.size(), step.outputs.size()));
    }
  }

  void run(std::span<void* const> blocks) override {
    for_each_step([&](size_t i) { run_step(steps_[i], blocks); });
  }

  std::vector<double> profile(std::span<void* const> blocks, int repeats) override {
    // Whole passes, so that each step meets the caches as a real run leaves them.
    std::vector<std::vector<double>> samples(steps_.size());
    for (int repeat = 0; repeat < std::max(repeats, 1); ++repeat) {
      for_each_step([&](size_t i) { samples[i].push_back(milliseconds_of([&] { run_step(steps_[i], blocks); })); });
    }
    std::vector<double> medians;
    for (std::vector<double>& times : samples) {
      std::sort(times.begin(), times.end());
      medians.push_back(times[(times.size() - 1) / 2]);
    }
    return medians;
  }

 private:
  static const CpuLaunch& launch_of(const Step& step) { return static_cast<const CpuLaunch&>(*step.launch); }

  /// From the first step that is worth threads, one team serves all the steps that it can.
  template <class Visit>
  void for_each_step(const Visit& visit) const {
    const auto suits_team = [&](size_t i) { return !launch_of(steps_[i]).tactic->brings_own_threads(); };
    for (size_t i = 0; i < steps_.size();) {
      const int threads = launch_of(steps_[i]).threads;
      if (threads == 1 || !suits_team(i)) {
        visit(i++);
        continue;
      }
      with_team(threads, [&] {
        while (i < steps_.size() && suits_team(i)) visit(i++);
      });
    }
  }

  void run_step(const Step& step, std::span<void* const> blocks) {
    const CpuLaunch& launch = launch_of(step);
    const auto resolve = [&](const Address& address) {
      return advance(blocks[address.block], static_cast<int64_t>(address.offset_bytes));
    };
    for (size_t i = 0; i < step.inputs.size(); ++i) {
      inputs_[i] = launch.constants[i] != nullptr ? launch.constants[i]->data() : resolve(step.inputs[i]);
    }
    std::transform(step.outputs.begin(), step.outputs.end(), outputs_.begin(), resolve);
    void* const workspace = launch.workspace > 0 ? resolve(step.workspace) : nullptr;
    launch.tactic->run({inputs_.data(), outputs_.data(), workspace, &faults_});
  }

  std::vector<Step> steps_;
  Faults& faults_;
  std::vector<const void*> inputs_;
  std::vector<void*> outputs_;
};

class CpuStream final : public Stream {
 public:
  std::unique_ptr<Schedule> make_schedule(std::vector<Step> steps) override {
    return std::make_unique<CpuSchedule>(std::move(steps), faults_);
  }

  void begin_upload(void* device, const void* host, size_t bytes) override { copy(device, host, bytes); }
  void download(void* host, const void* device, size_t bytes) override { copy(host, device, bytes); }
  void copy(void* to, const void* from, size_t bytes) override {
    if (bytes > 0) std::memmove(to, from, bytes);
  }

  void synchronize() override {}
  void check_faults() override { faults_.raise(); }

  std::vector<double> time(const std::function<void()>& enqueue, int repeats) override {
    std::vector<double> times(repeats);
    for (double& time : times) time = milliseconds_of(enqueue);
    return times;
  }

 private:
  Faults faults_;
};

}  // namespace

std::unique_ptr<Stream> make_stream() { return std::make_unique<CpuStream>(); }

}  // namespace camshaft::cpu
