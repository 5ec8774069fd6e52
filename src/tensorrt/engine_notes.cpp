#include "tensorrt/engine_notes.h"

#include <nlohmann/json.hpp>

namespace camshaft::tensorrt {
namespace {

/// A list with an object for each profile, which gives inputs' least, usual and greatest shapes.
constexpr const char* kProfilesNote = "tensorrt.profiles";
constexpr const char* kSettingsNote = "tensorrt.settings";
constexpr const char* kUsualValuesNote = "tensorrt.shape_values";

using BoundsByName = std::map<std::string, Bounds>;

std::string text_of(const nlohmann::json& value) {
  return value.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

[[noreturn]] void fail_as_malformed(const std::string& reason) {
  throw Error("the engine's \"tensorrt\" notes are malformed: " + reason, "build it again");
}

/// The library would cast any number to an integer, which is undefined beyond that type's range.
bool require_integers(int /*depth*/, nlohmann::json::parse_event_t /*event*/, const nlohmann::json& value) {
  if (value.is_number_float()) fail_as_malformed(value.dump() + " is not an integer");
  return true;
}

}  // namespace

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(PluginIdentity, name, version, space)

ShapeHint EngineNotes::in_model_order(ShapeHint shapes) const {
  for (auto& [input, shape] : shapes) {
    if (channels_last.contains(input) && shape.size() > 2) shape = with_channels_last(shape);
  }
  return shapes;
}

void EngineNotes::write(BuildOptions& options) const {
  std::vector<BoundsByName> shapes;
  std::vector<BoundsByName> values;
  for (const Profile& profile : profiles) {
    shapes.push_back(profile.shapes);
    values.push_back(profile.values);
  }
  options.notes[kProfilesNote] = text_of(shapes);
  options.notes[kSettingsNote] = text_of({{"name", name},
                                          {"values", values},
                                          {"max_batch", max_batch},
                                          {"channels_last", channels_last},
                                          {"plugins", plugins},
                                          {"profiling_verbosity", profiling_verbosity}});
}

EngineNotes EngineNotes::read(const BuildOptions& options) {
  const auto note = [&](const char* key, const char* absent) {
    return nlohmann::json::parse(options.notes.contains(key) ? options.notes.at(key) : absent, require_integers);
  };
  try {
    const nlohmann::json settings = note(kSettingsNote, "{}");
    EngineNotes notes{.name = settings.value("name", ""),
                      .max_batch = settings.value("max_batch", int64_t{0}),
                      .channels_last = settings.value("channels_last", std::set<std::string>()),
                      .plugins = settings.value("plugins", std::set<PluginIdentity>()),
                      .profiling_verbosity = settings.value("profiling_verbosity", 0),
                      .usual_values = note(kUsualValuesNote, "[]").get<std::vector<ShapeHint>>()};
    const auto values = settings.value("values", std::vector<BoundsByName>());
    for (const BoundsByName& shapes : note(kProfilesNote, "[]").get<std::vector<BoundsByName>>()) {
      const size_t i = notes.profiles.size();
      notes.profiles.push_back({shapes, i < values.size() ? values[i] : BoundsByName()});
    }
    return notes;
  } catch (const nlohmann::json::exception& error) {
    fail_as_malformed(error.what());
  }
}

}  // namespace camshaft::tensorrt
