#pragma once

#include <camshaft/engine.h>

#include <array>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "compat/trtexec_flags.h"
#include "tensorrt/engine_notes.h"

namespace camshaft::cli::trtexec {

/// Each input's least, usual and greatest shape, or for an input that gives a shape, those values.
using Profile = std::map<std::string, std::array<Shape, 3>>;

/// The index of each input that `pattern` matches. Fails if there is none.
std::vector<size_t> find_inputs(std::string_view pattern, std::span<const IoSpec> inputs);

/// Removes and returns the entries that are values and not shapes: as many numbers as an integer scalar or vector of
/// fixed length has elements.
ShapeHint take_values(ShapeHint& given, std::span<const IoSpec> inputs);

ShapeHint usual_of(const Profile& profile);
std::vector<Profile> profiles_from(const Flags& flags, std::span<const IoSpec> inputs);
std::vector<tensorrt::Profile> with_values_apart(const std::vector<Profile>& profiles, std::span<const IoSpec> inputs);
/// The shapes and values to run: those of --shapes, and otherwise those that the engine was tuned for.
ShapeHint shapes_to_run(const Flags& flags, const Engine& engine);

}  // namespace camshaft::cli::trtexec
