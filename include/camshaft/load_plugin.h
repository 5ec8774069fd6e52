#pragma once

#include <string>

namespace camshaft {

/// Makes a plugin library's operators known to every later build and load in this process. It runs the library's code,
/// so the library must be trusted. Loading one again does nothing. A failure registers none of its operators.
void load_plugin(const std::string& path);

}  // namespace camshaft
