#include "compat/trtexec_flags.h"

#include <camshaft/error.h>
#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <climits>
#include <cstdlib>

#include "base/text.h"
#include "compat/trtexec_log.h"

namespace camshaft::cli::trtexec {
namespace {

enum class Treatment { kHonored, kHint, kWarned, kRefused };

struct FlagGroup {
  Treatment treatment;
  std::string_view names;  ///< With spaces between.
  std::string_view comment;
};

constexpr FlagGroup kGroups[] = {
    {Treatment::kHonored, "onnx loadEngine saveEngine skipInference buildOnly device verbose help", "Model and engine"},
    {Treatment::kHonored, "plugins staticPlugins dynamicPlugins", "Plugins, which must be Camshaft's own"},
    {Treatment::kHonored, "refit refitFromOnnx dumpRefit", "Refitting"},
    {Treatment::kHonored, "shapes minShapes optShapes maxShapes profile useProfile", "Shapes"},
    {Treatment::kHonored,
     "fp16 bf16 fp8 int8 int4 best calib noTF32 stronglyTyped inputIOFormats outputIOFormats builderOptimizationLevel "
     "layerPrecisions layerOutputTypes",
     "Building"},
    {Treatment::kHonored,
     "loadInputs warmUp duration iterations avgRuns percentile idleTime noDataTransfers includeDataTransfers",
     "Running"},
    {Treatment::kHonored,
     "dumpOutput dumpProfile dumpLayerInfo dumpRawBindingsToFile exportOutput exportTimes exportProfile "
     "exportLayerInfo",
     "Reporting"},
    {Treatment::kHint,
     "explicitBatch maxBatch batch workspace memPoolSize minTiming avgTiming heuristic nvtxMode explicitPrecision "
     "tacticSources sparsity preview maxAuxStreams directIO profilingVerbosity allowGPUFallback timingCacheFile "
     "noBuilderCache noCompilationCache errorOnTimingCacheMiss versionCompatible vc hardwareCompatibilityLevel "
     "excludeLeanRuntime useRuntime leanDLLPath useCudaGraph noCudaGraph useSpinWait noSpinWait separateProfileRun "
     "threads exposeDMA useManagedMemory persistentCacheRatio allocationStrategy precisionConstraints strictTypes "
     "pluginInstanceNorm maxTactics tilingOptimizationLevel l2LimitForTiling monitorMemory tempdir tempfileControls "
     "allowWeightStreaming weightStreamingBudget runtimePlatform dumpOptimizationProfile asyncFileReader sleepTime "
     "calibProfile minShapesCalib optShapesCalib maxShapesCalib decomposableAttentions distributiveIndependence "
     "ignoreParsedPluginLibs adjustForDLA reportCapabilityDLA uint8AsymmetricQuantizationDLA pi",
     "Hints that Camshaft does not need"},
    {Treatment::kWarned, "stripWeights stripAllWeights weightless", "the engine keeps its weights, and is refittable"},
    {Treatment::kWarned, "setPluginsToSerialize", "an engine holds no library, so load the plugin with the engine"},
    {Treatment::kWarned, "timeDeserialize timeRefit", "the log gives the time that the engine took to load"},
    {Treatment::kWarned, "markDebug markUnfusedTensorsAsDebugTensors", "no tensor is marked"},
    {Treatment::kWarned,
     "setBuildRoute helpBuildRoute tuneBuildRoutes tuneBuildRouteFile tuningCacheFile tuningResultFile tuningSearch "
     "tuningTimeOut saveAllEngines continue",
     "Camshaft tunes in every build, by --builderOptimizationLevel"},
    {Treatment::kWarned, "infStreams streams", "one stream is measured"},
    {Treatment::kWarned, "useDLACore layerDeviceTypes", "there is no DLA back end, so the engine runs on the GPU"},
    {Treatment::kRefused, "uff uffInput uffNHWC deploy model output", "convert the model to ONNX, and pass --onnx"},
    {Treatment::kRefused, "enablePluginOverride", "give the plugin's operator a domain of its own"},
    {Treatment::kRefused, "saveDebugTensors saveAllDebugTensors", "use `camshaft run --outputs`"},
    {Treatment::kRefused, "getPlanVersionOnly serialized dryRun", "use `camshaft inspect`"},
    {Treatment::kRefused, "loadRefOutputs refPair accuracyAlgorithm accuracyThreshold atol rtol",
     "use `camshaft verify`"},
    {Treatment::kRefused,
     "safe consistency restricted buildDLAStandalone safetyPlugins dumpKernelText remoteAutoTuningConfig cpuOnly",
     "Camshaft has no safety or DLA runtime"},
};

const FlagGroup* group_of(std::string_view name) {
  for (const FlagGroup& group : kGroups) {
    const std::vector<std::string_view> names = split(group.names, ' ');
    if (std::find(names.begin(), names.end(), name) != names.end()) return &group;
  }
  return nullptr;
}

/// Shells leave a ~ alone after "--flag=", and after an input's name.
std::string with_home_expanded(std::string value) {
  const char* home = std::getenv("HOME");
  if (home == nullptr) return value;
  for (size_t at = value.rfind("~/"); at != std::string::npos;
       at = at == 0 ? std::string::npos : value.rfind("~/", at - 1)) {
    if (at == 0 || value[at - 1] == ':') value.replace(at, 1, home);
  }
  return value;
}

}  // namespace

Flags::Flags(std::span<const std::string> arguments) {
  std::vector<std::string> hints;
  for (const std::string& argument : arguments) {
    const size_t equals = std::min(argument.find('='), argument.size());
    const std::string flag = argument == "-h" ? "--help" : argument.substr(0, equals);
    const std::string value = argument.substr(std::min(equals + 1, argument.size()));
    const FlagGroup* group = flag.starts_with("--") ? group_of(flag.substr(2)) : nullptr;
    if (group == nullptr) {
      throw Error(fmt::format("Unknown option: {} {}", flag, value), "write --flag or --flag=value. --help lists them");
    }
    if (group->treatment == Treatment::kRefused) throw Error(flag + " is not supported", std::string(group->comment));
    if (group->treatment == Treatment::kWarned) warn(fmt::format("{} is not supported: {}", flag, group->comment));
    if (group->treatment == Treatment::kHint) hints.push_back(flag);
    flags_.emplace_back(flag.substr(2), with_home_expanded(value));
  }
  if (!hints.empty()) inform(fmt::format("Camshaft does not need these hints, and ignores them: {}", join(hints, " ")));
}

bool Flags::has(std::string_view name) const {
  return std::any_of(flags_.begin(), flags_.end(), [&](const auto& flag) { return flag.first == name; });
}

std::string Flags::optional_text(std::string_view name) const {
  const auto found = std::find_if(flags_.rbegin(), flags_.rend(), [&](const auto& flag) { return flag.first == name; });
  return found == flags_.rend() ? "" : found->second;
}

std::string Flags::text(std::string_view name) const {
  std::string value = optional_text(name);
  if (value.empty() && has(name))
    throw Error(fmt::format("--{} has no value", name), fmt::format("write --{}=VALUE", name));
  return value;
}

double Flags::number(std::string_view name, double otherwise, double lowest) const {
  return has(name) ? parse_number(text(name), name, lowest, INT_MAX) : otherwise;
}

std::string usage() {
  std::string text = "Usage: trtexec --onnx=MODEL|--loadEngine=FILE [--FLAG[=VALUE]]...\n";
  for (const FlagGroup& group : kGroups) {
    const char* verdict = group.treatment == Treatment::kWarned    ? "Accepted with a warning: "
                          : group.treatment == Treatment::kRefused ? "Refused: "
                                                                   : "";
    text += fmt::format("\n{}{}", verdict, group.comment);
    size_t count = 0;
    for (const std::string_view name : split(group.names, ' '))
      text += fmt::format("{} --{}", count++ % 5 == 0 ? "\n " : "", name);
    text += '\n';
  }
  return text;
}

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  while (!text.empty()) {
    parts.push_back(text.substr(0, text.find(separator)));
    text.remove_prefix(std::min(parts.back().size() + 1, text.size()));
  }
  return parts;
}

double parse_number(std::string_view text, std::string_view flag, double lowest, double highest) {
  double value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  if (error != std::errc() || end != text.end() || !(value >= lowest && value <= highest)) {
    throw Error(fmt::format("--{} cannot be \"{}\"", flag, text),
                fmt::format("give a number from {} to {}", lowest, highest));
  }
  return value;
}

std::vector<std::pair<std::string, std::string>> parse_named_list(std::string_view text) {
  std::vector<std::pair<std::string, std::string>> items;
  for (const std::string_view item : split(text, ',')) {
    const size_t quote_length = item.starts_with('\'') ? 1 : 0;
    const size_t end = quote_length == 1 ? item.find("':", 1) : item.rfind(':');
    if (end == std::string_view::npos) throw Error(fmt::format("\"{}\" names no input", item), "write NAME:VALUE");
    items.emplace_back(item.substr(quote_length, end - quote_length), item.substr(end + quote_length + 1));
  }
  return items;
}

bool matches(std::string_view pattern, std::string_view name) {
  const size_t star = pattern.find('*');
  if (star == std::string_view::npos) return pattern == name;
  return name.size() >= pattern.size() - 1 && name.starts_with(pattern.substr(0, star)) &&
         name.ends_with(pattern.substr(star + 1));
}

}  // namespace camshaft::cli::trtexec
