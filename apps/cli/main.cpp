#include <camshaft/version.h>
#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <cstdio>
#include <optional>

#include "base/log.h"
#include "command.h"
#include "compat/foreign_commands.h"
#include "python_commands.h"
#include "terminal.h"

namespace camshaft::cli {
namespace {

enum ExitStatus { kDone = 0, kFailed = 1, kWrongUsage = 2 };

void add_option(CLI::App& app, const Option& option, bool* target) { app.add_flag(option.names, *target, option.help); }

void add_option(CLI::App& app, const Option& option, std::vector<std::string>* target) {
  // Each use takes one value, verbatim: CLI11 would otherwise take all that follow, and split any in brackets.
  const auto append = [target](const std::string& value) { target->push_back(value); };
  app.add_option_function<std::string>(option.names, append, option.help)
      ->trigger_on_parse()
      ->type_name(option.value_name);
}

template <class T>
void add_option(CLI::App& app, const Option& option, T* target) {
  CLI::Option* added = app.add_option(option.names, *target, option.help)->type_name(option.value_name);
  added->required(!option.names.starts_with('-'));
  if (*target != T{}) added->capture_default_str();
}

void add_command(CLI::App& app, const CommandEntry& entry, bool& verbose) {
  Options options;
  entry.command->declare(options);
  options.push_back({"-v,--verbose", &verbose, "", "Say more about what is being done"});
  CLI::App& subcommand = *app.add_subcommand(entry.name, entry.summary);
  for (const Option& option : options) {
    std::visit([&](auto* target) { add_option(subcommand, option, target); }, option.target);
  }
}

/// Runs the foreign command, if any, that the program's own name or its first argument names.
std::optional<int> run_if_foreign(const std::vector<std::string>& arguments) {
  for (size_t first = 0; first < std::min<size_t>(arguments.size(), 2); ++first) {
    const std::string name = arguments[first].substr(first == 0 ? arguments[0].rfind('/') + 1 : 0);
    for (const ForeignCommand& command : kForeignCommands) {
      if (command.name == name) return command.run(std::span(arguments).subspan(first));
    }
  }
  return std::nullopt;
}

int parse_and_run(int argc, char** argv) {
  hand_over_if_python_command(argc, argv);
  if (const std::optional<int> status = run_if_foreign({argv, argv + argc})) return *status;
  CLI::App app("Compiles ONNX models into tuned engines, and runs them on a GPU or the CPU.", "camshaft");
  app.set_version_flag("--version", fmt::format("camshaft {}", version()));
  app.require_subcommand(0, 1);
  bool verbose = false;
  std::sort(commands().begin(), commands().end(), [](const auto& a, const auto& b) { return a.position < b.position; });
  for (const CommandEntry& entry : commands()) add_command(app, entry, verbose);
  for (const PythonCommand& command : kPythonCommands) app.add_subcommand(command.name, command.summary);
  for (const ForeignCommand& command : kForeignCommands) {
    app.add_subcommand(std::string(command.name), std::string(command.summary));  // For the help alone.
  }
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? kDone : kWrongUsage;
  }
  if (verbose) set_log_level(std::max(log_level(), LogLevel::kInfo));
  for (const CommandEntry& entry : commands()) {
    if (!app.got_subcommand(entry.name)) continue;
    entry.command->run();
    if (std::fflush(stdout) != 0) throw Error("cannot write to standard output");
    return kDone;
  }
  note(app.help());
  return kWrongUsage;
}

int fail(std::string_view message, ExitStatus status) {
  note(fmt::format("error: {}", message));
  return status;
}

}  // namespace

std::vector<CommandEntry>& commands() {
  static std::vector<CommandEntry> all;
  return all;
}

}  // namespace camshaft::cli

int main(int argc, char** argv) {
  using namespace camshaft::cli;
  camshaft::set_log_sink(show_log_message);
  try {
    return parse_and_run(argc, argv);
  } catch (const UsageError& error) {
    return fail(error.what(), kWrongUsage);
  } catch (const std::bad_alloc&) {
    return fail("out of memory", kFailed);
  } catch (const std::exception& error) {
    return fail(error.what(), kFailed);
  }
}
