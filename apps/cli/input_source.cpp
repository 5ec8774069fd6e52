#include "input_source.h"

#include <fmt/format.h>

#include "base/text.h"
#include "engine/generated_inputs.h"
#include "engine/ports.h"
#include "protected_files.h"
#include "terminal.h"
#include "tools/input_files.h"

namespace camshaft::cli {
namespace {

void protect_input(const std::string& path) { protect_file(path, "an input"); }

}  // namespace

void InputSource::declare(Options& options) {
  options.push_back({"--input", &file_options_, "NAME=FILE", "One input, from a .npy or .pb file"});
  options.push_back(
      {"--inputs", &set_path_, "FILE|FOLDER", "A .npz file, or a folder of NAME.npy or input_N.pb files"});
}

void InputSource::protect_files() const {
  protect_input(set_path_);
  for (const std::string& option : file_options_) protect_input(option.substr(option.find('=') + 1));
}

std::vector<IoValue> InputSource::read(const Engine& engine) const {
  return in_input_order(engine.inputs(), read_files(engine.inputs()));
}

std::vector<IoValue> InputSource::read_or_generate(const Engine& engine, const std::vector<ShapeHint>& shapes) const {
  const std::vector<ShapeHint>& hints = shapes.empty() && !names_files() ? engine.build_options().shapes : shapes;
  const ShapeHint hint = hints.empty() ? ShapeHint{} : hints.front();
  for (const auto& [name, shape] : hint) engine.input_index(name);

  NamedValues values = read_files(engine.inputs());
  const size_t read_count = values.size();
  const std::vector<std::string> guessed = generate_missing_inputs(engine.inputs(), hint, values);
  if (values.size() > read_count) {
    note(fmt::format("using generated values for {} of {} inputs; give your own with --input or --inputs",
                     values.size() - read_count, engine.inputs().size()));
  }
  if (!guessed.empty()) note(fmt::format("taking 1 for {}; choose sizes with --shape NAME=SHAPE", join(guessed)));
  return in_input_order(engine.inputs(), values);
}

NamedValues InputSource::read_files(std::span<const IoSpec> inputs) const {
  NamedValues values = set_path_.empty() ? NamedValues{} : read_input_set(set_path_, inputs, protect_input);
  for (const std::string& option : file_options_) read_input_option(option, inputs, values, protect_input);
  return values;
}

}  // namespace camshaft::cli
