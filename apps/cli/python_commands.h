// The subcommands that the Python package implements.
#pragma once

namespace camshaft::cli {

struct PythonCommand {
  const char* name;
  const char* summary;
};

inline constexpr PythonCommand kPythonCommands[] = {
    {"serve", "Serve a model over HTTP, on Ray"},
    {"batch", "Run a model over many files, on Ray"},
};

/// Returns only if the subcommand is not one of them. Otherwise the process becomes Python, or it throws.
void hand_over_if_python_command(int argc, char** argv);

}  // namespace camshaft::cli
