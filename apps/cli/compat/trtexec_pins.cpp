#include "compat/trtexec_pins.h"

#include <camshaft/error.h>
#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "compat/trtexec_log.h"
#include "compat/trtexec_network.h"
#include "passes/node_patterns.h"
#include "tensorrt/pins.h"

namespace camshaft::cli::trtexec {
namespace {

struct Pin {
  std::string pattern;
  bool needs_fp32 = false;
};

/// A layer with several outputs has its types joined by '+'.
bool needs_fp32(std::string_view types, Precision precision) {
  bool needs = false;
  for (const std::string_view type : split(types, '+')) needs |= tensorrt::needs_fp32(parse_type(type), precision);
  return needs;
}

/// A layer's own name wins over a wildcard, and otherwise the last pin does.
bool is_kept(const std::string& name, const std::vector<Pin>& pins) {
  auto found = std::find_if(pins.rbegin(), pins.rend(), [&](const Pin& pin) { return pin.pattern == name; });
  if (found == pins.rend())
    found = std::find_if(pins.rbegin(), pins.rend(), [&](const Pin& pin) { return matches(pin.pattern, name); });
  return found != pins.rend() && found->needs_fp32;
}

}  // namespace

std::vector<std::string> nodes_to_keep(const Flags& flags, const Model& model, Precision precision) {
  const std::vector<std::string> computed = computed_nodes(*model.graph);
  std::set<std::string> kept;
  for (const char* flag : {"layerPrecisions", "layerOutputTypes"}) {
    std::vector<Pin> pins;
    for (const auto& [pattern, types] : parse_named_list(flags.text(flag)))
      pins.push_back({pattern, needs_fp32(types, precision)});
    for (const Pin& pin : pins) {
      if (model.deferred) {  // Most of its nodes are not imported yet.
        if (pin.needs_fp32) kept.insert(pin.pattern);
      } else if (std::ranges::none_of(computed, [&](const std::string& name) { return matches(pin.pattern, name); })) {
        warn(fmt::format("--{} names {}, which matches no layer that the model computes", flag, pin.pattern));
      }
    }
    for (const std::string& name : computed) {
      if (is_kept(name, pins)) kept.insert(name);
    }
  }
  return {kept.begin(), kept.end()};
}

}  // namespace camshaft::cli::trtexec
