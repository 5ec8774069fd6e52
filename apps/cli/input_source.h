#pragma once

#include <camshaft/engine.h>

#include <string>
#include <vector>

#include "command.h"

namespace camshaft::cli {

/// The input options, which mean the same in every command that runs a model.
class InputSource {
 public:
  void declare(Options& options);

  bool names_files() const { return !set_path_.empty() || !file_options_.empty(); }
  /// Keeps outputs off the files that the options name outright. The others are protected as they are read.
  void protect_files() const;
  /// The inputs in the files, in the engine's order. Those that the files lack are empty.
  std::vector<IoValue> read(const Engine& engine) const;
  /// The same, but making up those that the files lack: at the first of `shapes`, or else at the engine's first hint.
  std::vector<IoValue> read_or_generate(const Engine& engine, const std::vector<ShapeHint>& shapes) const;

  /// Just those in the files, by name.
  NamedValues read_files(std::span<const IoSpec> inputs) const;

 private:
  std::vector<std::string> file_options_;
  std::string set_path_;
};

}  // namespace camshaft::cli
