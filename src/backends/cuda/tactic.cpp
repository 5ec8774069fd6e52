#include "backends/cuda/tactic.h"

#include <algorithm>
#include <cstdlib>

#include "base/check.h"
#include "base/log.h"
#include "base/text.h"

namespace camshaft::cuda {

void Queue::launch(CUfunction function, const LaunchShape& shape, void** arguments) {
  CUlaunchAttribute overlap{.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION};
  overlap.value.programmaticStreamSerializationAllowed = 1;
  CUlaunchAttribute cooperative{.id = CU_LAUNCH_ATTRIBUTE_COOPERATIVE};
  cooperative.value.cooperative = 1;
  const CUlaunchConfig config{.gridDimX = shape.blocks_x,
                              .gridDimY = shape.blocks_y,
                              .gridDimZ = 1,
                              .blockDimX = shape.threads,
                              .blockDimY = 1,
                              .blockDimZ = 1,
                              .sharedMemBytes = shape.shared_bytes,
                              .hStream = stream_,
                              .attrs = shape.is_cooperative ? &cooperative : &overlap,
                              .numAttrs = shape.is_cooperative || overlaps_launches_ ? 1U : 0U};
  expect(driver().cuLaunchKernelEx(&config, function, arguments, nullptr), "launch a kernel");
}

std::string_view skipped_words() {
  const char* words = std::getenv("CAMSHAFT_SKIP_TACTICS");
  return words != nullptr ? words : "";
}

bool is_skipped(const Tactic& tactic) {
  for (std::string_view words = skipped_words(); !words.empty();) {
    const std::string_view word = words.substr(0, words.find(','));
    if (!word.empty() && tactic.name().find(word) != std::string::npos) return true;
    words.remove_prefix(std::min(word.size() + 1, words.size()));
  }
  return false;
}

void add_unique(Tactics& tactics, std::unique_ptr<Tactic> tactic) {
  const auto is_twin = [&](const auto& earlier) { return earlier->name() == tactic->name(); };
  if (tactic && std::none_of(tactics.begin(), tactics.end(), is_twin)) tactics.push_back(std::move(tactic));
}

void log_unusable(const Tactic& tactic, const Error& error) {
  static std::mutex mutex;
  static auto* const seen = new std::unordered_set<std::string>;
  if (const std::lock_guard lock(mutex); !seen->insert(error.what()).second) return;
  log_message(LogLevel::kWarning, fmt::format("passing over the tactic \"{}\": {}", tactic.name(), error.what()));
}

std::string describe(const KernelGroup& group) {
  const Node& node = group.anchor != nullptr ? *group.anchor : group.outputs.front().node();
  const OriginRef origin = node.origin();
  return fmt::format("{}{}({}) -> {}", origin ? fmt::format("\"{}\": ", origin->name) : "", name_of(node.op()),
                     join(group.inputs, ", ", [](Value input) { return to_string(input.type()); }),
                     to_string(group.outputs.front().type()));
}

int slot_of(const KernelGroup& group, Value input) {
  const auto found = std::find(group.inputs.begin(), group.inputs.end(), input);
  check(found != group.inputs.end(), "the value is an input of the group");
  return static_cast<int>(found - group.inputs.begin());
}

std::vector<const Node*> fault_sites_of(const KernelGroup& group) {
  std::vector<const Node*> sites;
  std::copy_if(group.nodes.begin(), group.nodes.end(), std::back_inserter(sites), [](const Node* node) {
    return node->op() == Op::kGather || node->op() == Op::kScatter || node->op() == Op::kSample;
  });
  return sites;
}

int64_t typical_value(const Dim& size) {
  const auto guess = [](const Dim& symbol) {
    return Dim(std::clamp<int64_t>(96, symbol.bounds().min, symbol.bounds().max));
  };
  try {
    return std::max<int64_t>(substitute(size, guess).value(), 1);
  } catch (const Error&) {
    return kMaxExtent;
  }
}

}  // namespace camshaft::cuda
