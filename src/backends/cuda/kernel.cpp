#include "backends/cuda/kernel.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <thread>

#include "backends/cuda/tuner.h"
#include "base/check.h"
#include "base/log.h"
#include "base/parallel.h"
#include "base/text.h"
#include "ir/builder.h"

namespace camshaft::cuda {
namespace {

using Choices = std::vector<std::shared_ptr<TacticChoice>>;

class CudaKernel : public Kernel {
 public:
  CudaKernel(const KernelGroup& group, std::shared_ptr<Gpu> gpu, std::shared_ptr<TacticChoice> choice)
      : gpu_(std::move(gpu)), choice_(std::move(choice)), symbols_(symbols_of(group)) {
    if (!gpu_) return;
    for (const Value input : group.inputs) {
      const Tensor* constant = constant_of(input);
      data_->constants.push_back(constant != nullptr ? gpu_->upload(*constant) : nullptr);
    }
    Origins sites;
    for (const Node* node : fault_sites_of(group)) sites.push_back(node->origin());
    data_->first_fault_site = gpu_->register_fault_sites(sites);
  }

  std::shared_ptr<const Launch> prepare(const Bindings& bindings) const override {
    if (!gpu_) throw Error("these kernels were compiled with no GPU, and cannot be run");
    auto launch = std::make_shared<CudaLaunch>();
    launch->prepared = choice_->prepare(*gpu_, bindings.evaluate(symbols_));
    launch->choice = choice_;
    launch->data = data_;
    return launch;
  }

  std::string likeliest_tactic() const override { return choice_->preferred().name(); }

 private:
  std::shared_ptr<Gpu> gpu_;
  std::shared_ptr<TacticChoice> choice_;
  Dims symbols_;  ///< In the order of their counterparts in the group that the tactics were made for.
  std::shared_ptr<GroupData> data_ = std::make_shared<GroupData>();
};

/// For a group whose outputs are empty at every shape, which is never prepared.
class EmptyKernel : public Kernel {
 public:
  std::shared_ptr<const Launch> prepare(const Bindings& /*bindings*/) const override {
    fail_internal("an empty group is not run");
  }
};

void report(const PlanOptions& options, std::string_view stage, int64_t done, int64_t total) {
  if (options.progress) options.progress(stage, done, total);
}

/// Compiles on all processors. A failure is left to show where the tactic is used, which may have another to try.
void compile_all(const std::vector<const Tactic*>& tactics, const PlanOptions& options) {
  DeviceFunctions functions;
  std::unordered_set<const DeviceFunction*> seen;
  for (const Tactic* tactic : tactics) {
    for (auto& function : tactic->functions()) {
      if (seen.insert(function.get()).second) functions.push_back(std::move(function));
    }
  }
  std::atomic<int64_t> done = 0;
  const auto builder = std::this_thread::get_id();
  parallel_for(std::ssize(functions), 1, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      try {
        functions[i]->compile(options.cache);
      } catch (const Error& error) {
        log_message(LogLevel::kDebug, error.what());
      }
      ++done;
      if (std::this_thread::get_id() == builder) report(options, "compiling kernels", done, std::ssize(functions));
    }
  });
}

/// How many groups to compile together: enough to keep every processor busy, but no more than there is time to time.
size_t round_size(size_t groups_done, double seconds_spent, double seconds_allowed) {
  const int processors = available_processors();
  if (groups_done == 0) return processors;
  const double affordable = (seconds_allowed - seconds_spent) / seconds_spent * static_cast<double>(groups_done);
  return static_cast<size_t>(std::clamp(affordable, 1.0, 2.0 * processors));
}

/// Those that are worth the most come first, in case time runs out.
void tune(Choices choices, const std::unordered_map<const TacticChoice*, int64_t>& worth, Gpu& gpu,
          const PlanOptions& options) {
  std::stable_sort(choices.begin(), choices.end(),
                   [&](const auto& a, const auto& b) { return worth.at(a.get()) > worth.at(b.get()); });
  double seconds_spent = 0;  // Waiting for a turn on the GPU does not count.
  const auto spend = [&](const auto& work) {
    const auto start = std::chrono::steady_clock::now();
    work();
    seconds_spent += std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  };
  size_t done = 0;
  const auto goes_on = [&](size_t end) { return done < end && seconds_spent < options.tuning_limit_seconds; };
  while (goes_on(choices.size())) {
    const size_t end = std::min(choices.size(), done + round_size(done, seconds_spent, options.tuning_limit_seconds));
    std::vector<const Tactic*> tactics;
    for (size_t i = done; i < end; ++i) {
      for (const Tactic* tactic : choices[i]->candidates(options.effort)) tactics.push_back(tactic);
    }
    spend([&] { compile_all(tactics, options); });

    Tuner tuner(gpu, *options.cache);
    do {
      report(options, "timing tactics", static_cast<int64_t>(done), std::ssize(choices));
      TacticChoice& choice = *choices[done++];
      spend([&] { choice.choose(tuner.fastest(choice.group(), choice.candidates(options.effort)), options.effort); });
    } while (goes_on(end));
  }
}

/// So that the first run need not. It is left to that run to pass over a tactic that fails.
void load_functions(const TacticChoice& choice, const Gpu& gpu) {
  try {
    for (const Tactic* tactic : choice.first_choices()) {
      for (const auto& function : tactic->functions()) function->load(gpu, 0);
    }
  } catch (const Error& error) {
    log_message(LogLevel::kDebug, error.what());
  }
}

bool has_work(const KernelGroup& group) {
  return std::any_of(group.outputs.begin(), group.outputs.end(),
                     [](Value output) { return output.element_count() != 0; });
}

}  // namespace

std::vector<std::unique_ptr<Kernel>> make_kernels(std::span<const KernelGroup* const> groups,
                                                  const std::shared_ptr<Gpu>& gpu, const Target& target,
                                                  const PlanOptions& options) {
  std::unordered_map<std::string, std::shared_ptr<TacticChoice>> by_structure;
  std::unordered_map<const TacticChoice*, int64_t> worth;
  Choices choices;
  std::vector<std::unique_ptr<Kernel>> kernels;
  for (const KernelGroup* group : groups) {
    if (!has_work(*group)) {
      kernels.push_back(std::make_unique<EmptyKernel>());
      continue;
    }
    const std::string structure = structure_of(*group);
    auto& choice = by_structure[structure];
    if (!choice)
      choice = choices.emplace_back(std::make_shared<TacticChoice>(*group, structure, target, *options.cache));
    for (const Value input : group->inputs) worth[choice.get()] += typical_value(input.element_count());
    worth[choice.get()] += typical_value(group->outputs.front().element_count());
    kernels.push_back(std::make_unique<CudaKernel>(*group, gpu, choice));
  }

  Choices untimed;
  for (const auto& choice : choices) {
    const bool has_rivals = &choice->preferred() != &choice->general();
    if (gpu && has_rivals && can_time(choice->group()) && !choice->recall(options.effort) && options.effort > 0)
      untimed.push_back(choice);
  }
  if (!untimed.empty()) tune(std::move(untimed), worth, *gpu, options);

  std::vector<const Tactic*> needed;
  for (const auto& choice : choices) {
    std::ranges::copy(choice->first_choices(), std::back_inserter(needed));
    if (!gpu) {
      for (const Tactic* tactic : options.effort < 3 ? choice->fallbacks() : choice->candidates(options.effort))
        needed.push_back(tactic);
    }
  }
  compile_all(needed, options);
  for (const Tactic* tactic : needed) {
    for (const auto& function : tactic->functions()) function->save(*options.cache);
  }
  for (const auto& choice : choices) {
    // So that the libraries' plans are saved with the engine.
    if (gpu && symbols_of(choice->group()).empty()) {
      choice->prepare(*gpu, {});
    } else if (gpu) {
      load_functions(*choice, *gpu);
    }
  }
  return kernels;
}

}  // namespace camshaft::cuda
