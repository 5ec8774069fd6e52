#pragma once

#include <camshaft/engine.h>

#include <array>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "compat/trtexec_flags.h"

namespace camshaft::cli::trtexec {

/// Each input's least, usual and greatest shape.
using Profile = std::map<std::string, std::array<Shape, 3>>;

/// The index of each input that `pattern` matches. Fails if there is none.
std::vector<size_t> find_inputs(std::string_view pattern, std::span<const IoSpec> inputs);

std::vector<Profile> profiles_from(const Flags& flags, std::span<const IoSpec> inputs);
/// Tunes for each profile's usual shapes, and notes the profiles, by which camshaft.compat.tensorrt sizes buffers.
void add_profiles(const std::vector<Profile>& profiles, BuildOptions& options);
/// The shapes to run: those of --shapes, and otherwise those that the engine was tuned for.
ShapeHint shapes_to_run(const Flags& flags, const Engine& engine);

}  // namespace camshaft::cli::trtexec
