#include "python_commands.h"

#include <camshaft/error.h>
#include <unistd.h>

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

namespace camshaft::cli {
namespace {

constexpr const char* kLauncher = R"(
import sys
sys.path[:] = filter(None, sys.path)  # -c adds the current folder, whose files must not pass for modules.
try:
    from camshaft.serving._commands import main
except ImportError as error:
    sys.exit(f"error: this needs Camshaft's Python package ({error})\n  remedy: pip install 'camshaft[serve]'")
sys.exit(main(sys.argv[1:]))
)";

}  // namespace

void hand_over_if_python_command(int argc, char** argv) {
  const std::string_view name = argc > 1 ? argv[1] : "";
  if (std::ranges::none_of(kPythonCommands, [&](const PythonCommand& command) { return command.name == name; })) return;
  std::vector<const char*> arguments = {"python3", "-c", kLauncher};
  arguments.insert(arguments.end(), argv + 1, argv + argc + 1);  // With the null that ends them.
  execvp(arguments.front(), const_cast<char* const*>(arguments.data()));
  throw Error(std::string(name) + " needs Python, and python3 cannot be started",
              "install Python 3.10 or later, then: pip install 'camshaft[serve]'");
}

}  // namespace camshaft::cli
