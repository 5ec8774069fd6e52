// What the command reads and what it writes, so that no output replaces a source or another output. The process runs
// one command, so there is one list of each. Whichever of two clashing files is declared later gets a UsageError.
#pragma once

#include <string>

namespace camshaft::cli {

/// `role` is such as "an input".
void protect_file(const std::string& path, const std::string& role);
/// An engine file, or an ONNX model with its external data.
void protect_model(const std::string& path);
/// Plugins, wherever the dynamic linker found them, and the libraries that they need.
void protect_loaded_libraries();

/// Declares an output, once.
void reserve_output(const std::string& path);
/// For an output whose name is known only as it is written.
void refuse_to_replace_sources(const std::string& path);

}  // namespace camshaft::cli
