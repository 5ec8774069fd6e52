// A subcommand is one file in this folder that defines a Command and registers it.
#pragma once

#include <camshaft/error.h>

#include <memory>
#include <string>
#include <variant>
#include <vector>

namespace camshaft::cli {

/// One argument. Only main.cpp sees the parser, which is slow to compile.
struct Option {
  /// Such as "-o,--output", or with no dash, a required positional argument.
  std::string names;
  /// What it holds beforehand is the default. A bool is a flag, and a vector may be given repeatedly.
  std::variant<bool*, int*, double*, std::string*, std::vector<std::string>*> target;
  std::string value_name;
  std::string help;
};

using Options = std::vector<Option>;

class Command {
 public:
  virtual ~Command() = default;
  virtual void declare(Options& options) = 0;
  /// Results go to stdout, and all else to stderr. It fails by throwing.
  virtual void run() = 0;
};

/// The command line itself is wrong, which gives exit status 2 and not 1.
class UsageError : public Error {
 public:
  using Error::Error;
};

/// Calls `parse`, and makes any Error a UsageError.
template <class Parse>
auto as_usage(const Parse& parse) {
  try {
    return parse();
  } catch (const Error& error) {
    throw UsageError(error.diagnostics());
  }
}

struct CommandEntry {
  int position;  ///< In the help.
  std::string name;
  std::string summary;
  std::unique_ptr<Command> command;
};

std::vector<CommandEntry>& commands();

template <class T>
bool register_command(int position, const char* name, const char* summary) {
  commands().push_back({position, name, summary, std::make_unique<T>()});
  return true;
}

}  // namespace camshaft::cli
