#include "compat/trtexec_shapes.h"

#include <camshaft/error.h>
#include <fmt/format.h>

#include <algorithm>

#include "compat/trtexec_log.h"
#include "tools/shape_text.h"

namespace camshaft::cli::trtexec {
namespace {

enum Bound { kMin, kOpt, kMax };
constexpr std::array<std::string_view, 3> kBoundFlags = {"minShapes", "optShapes", "maxShapes"};
constexpr size_t kMaxProfiles = 64;

using GivenBounds = std::array<ShapeHint, 3>;

ShapeHint parse_shapes(std::string_view text, std::span<const IoSpec> inputs) {
  ShapeHint shapes;
  for (const auto& [pattern, shape] : parse_named_list(text)) {
    for (const size_t input : find_inputs(pattern, inputs)) {
      // An input's own name wins over a wildcard, whichever comes first.
      if (pattern == inputs[input].name || !shapes.contains(inputs[input].name))
        shapes[inputs[input].name] = parse_shape(shape);
    }
  }
  return shapes;
}

std::array<Shape, 3> complete_bounds(const std::string& name, const GivenBounds& given) {
  constexpr Bound kSources[3][3] = {{kMin, kOpt, kMax}, {kOpt, kMax, kMin}, {kMax, kOpt, kMin}};
  std::array<Shape, 3> bounds;
  for (const Bound bound : {kMin, kOpt, kMax}) {
    const Bound source = *std::find_if(std::begin(kSources[bound]), std::end(kSources[bound]),
                                       [&](Bound candidate) { return given[candidate].contains(name); });
    if (source != bound)
      warn(fmt::format("--{} lacks {}, and takes it from --{}", kBoundFlags[bound], name, kBoundFlags[source]));
    bounds[bound] = given[source].at(name);
  }
  const auto is_within = [](const Shape& a, const Shape& b) {
    return std::equal(a.begin(), a.end(), b.begin(), b.end(), std::less_equal());
  };
  if (!is_within(bounds[kMin], bounds[kOpt]) || !is_within(bounds[kOpt], bounds[kMax])) {
    throw Error(fmt::format("the shapes of {} are inconsistent", name),
                "give one rank, with min <= opt <= max on each axis");
  }
  return bounds;
}

}  // namespace

ShapeHint take_values(ShapeHint& given, std::span<const IoSpec> inputs) {
  ShapeHint values;
  for (const IoSpec& input : inputs) {
    const bool is_integer = input.dtype == DType::kInt32 || input.dtype == DType::kInt64;
    if (!is_integer || !input.shape || input.shape->size() > 1 || !given.contains(input.name)) continue;
    const int64_t count = input.shape->empty() ? 1 : input.shape->front().size;
    if (std::ssize(given.at(input.name)) == count) values.insert(given.extract(input.name));
  }
  return values;
}

ShapeHint usual_of(const Profile& profile) {
  ShapeHint usual;
  for (const auto& [name, bounds] : profile) usual[name] = bounds[kOpt];
  return usual;
}

std::vector<size_t> find_inputs(std::string_view pattern, std::span<const IoSpec> inputs) {
  std::vector<size_t> found;
  Diagnostic absent{.cause = fmt::format("Cannot find input tensor with name \"{}\"", pattern)};
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (matches(pattern, inputs[i].name)) found.push_back(i);
    absent.details.push_back(fmt::format("expected: \"{}\" {}", inputs[i].name, type_string(inputs[i])));
  }
  if (found.empty()) throw Error(std::move(absent));
  return found;
}

std::vector<Profile> profiles_from(const Flags& flags, std::span<const IoSpec> inputs) {
  std::vector<GivenBounds> given(1);
  size_t current = 0;
  for (const auto& [name, value] : flags.all()) {
    if (name == "profile") current = static_cast<size_t>(parse_number(value, name, 0, kMaxProfiles - 1));
    given.resize(std::max(given.size(), current + 1));
    const auto bound = std::find(kBoundFlags.begin(), kBoundFlags.end(), name);
    if (bound != kBoundFlags.end()) given[current][bound - kBoundFlags.begin()] = parse_shapes(value, inputs);
  }
  const ShapeHint run_shapes = parse_shapes(flags.text("shapes"), inputs);
  std::vector<Profile> profiles;
  for (const GivenBounds& bounds : given) {
    Profile& profile = profiles.emplace_back();
    for (const auto& [name, shape] : run_shapes) profile[name] = {shape, shape, shape};
    for (const IoSpec& input : inputs) {
      const auto has_input = [&](const ShapeHint& shapes) { return shapes.contains(input.name); };
      if (std::any_of(bounds.begin(), bounds.end(), has_input))
        profile[input.name] = complete_bounds(input.name, bounds);
    }
  }
  return profiles;
}

std::vector<tensorrt::Profile> with_values_apart(const std::vector<Profile>& profiles, std::span<const IoSpec> inputs) {
  std::vector<tensorrt::Profile> parted;
  if (profiles.size() == 1 && profiles[0].empty()) return parted;
  for (const Profile& profile : profiles) {
    ShapeHint usual = usual_of(profile);
    tensorrt::Profile& parts = parted.emplace_back(tensorrt::Profile{.shapes = profile});
    for (const auto& [name, values] : take_values(usual, inputs)) parts.values.insert(parts.shapes.extract(name));
  }
  return parted;
}

ShapeHint shapes_to_run(const Flags& flags, const Engine& engine) {
  const std::vector<ShapeHint>& tuned = engine.build_options().shapes;
  const auto profile = static_cast<size_t>(flags.number("useProfile", 0));
  if (profile > 0 && profile >= tuned.size()) throw Error(fmt::format("the engine has no profile {}", profile));
  const auto noted = tensorrt::EngineNotes::read(engine.build_options());
  ShapeHint shapes = noted.in_model_order(parse_shapes(flags.text("shapes"), engine.inputs()));
  if (profile < noted.profiles.size()) shapes.merge(usual_of(noted.profiles[profile].values));
  if (!tuned.empty()) shapes.insert(tuned[profile].begin(), tuned[profile].end());
  if (profile < noted.usual_values.size()) shapes.merge(ShapeHint(noted.usual_values[profile]));
  return shapes;
}

}  // namespace camshaft::cli::trtexec
