#include "engine/state_names.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "engine/ports.h"

namespace camshaft {
namespace {

/// The names that exporters give to the output that follows an input.
std::vector<std::string> likely_outputs(const std::string& input) {
  constexpr std::pair<std::string_view, std::string_view> kStarts[] = {
      {"past_key_values", "present"}, {"past", "present"}, {"", "new_"}, {"", "next_"}, {"", "updated_"}};
  constexpr std::pair<std::string_view, std::string_view> kEnds[] = {
      {"_in", "_out"}, {"", "_out"}, {"", "_next"}, {"", "_new"}, {"", "N"}, {"", "n"}, {"0", "n"}};
  std::vector<std::string> names;
  for (const auto& [from, to] : kStarts) {
    if (input.starts_with(from)) names.push_back(std::string(to) + input.substr(from.size()));
  }
  for (const auto& [from, to] : kEnds) {
    if (input.ends_with(from)) names.push_back(input.substr(0, input.size() - from.size()) + std::string(to));
  }
  return names;
}

void find_pairs(const Model& model, std::map<std::string, std::string>& state) {
  for (const Port& input : model.inputs) {
    const std::vector<std::string> names = likely_outputs(input.name);
    const auto output = std::ranges::find_first_of(names, model.outputs, {}, {}, &Port::name);
    // A decoder's keys for cross-attention have no successor.
    if (output != names.end() || input.name.starts_with("past_key_values")) {
      state.emplace(input.name, output != names.end() ? *output : "");
    }
  }
  if (state.empty()) {
    throw Error(
        "no input and output have names that show them to be state",
        "pair them yourself, as in state={\"past.0.key\": \"present.0.key\"} or --state past.0.key=present.0.key");
  }
}

void check_pair(const Port& input, const Port* output) {
  if (!is_plain_input(input) || input.dtype == DType::kString || (output != nullptr && !is_plain_output(*output))) {
    throw Error(fmt::format("the state \"{}\" is not a tensor of numbers with a known rank", input.name),
                "leave it out of the state, and pass it at each step");
  }
  if (output == nullptr) return;
  const auto grows = [](const Dim& from, const Dim& to) { return from.is_symbol() || !provably_different(from, to); };
  if (input.dtype != output->dtype || (output->dims && !std::ranges::equal(*input.dims, *output->dims, grows))) {
    throw Error(Diagnostic{
        .cause =
            fmt::format("the output \"{}\" cannot be the next value of the input \"{}\"", output->name, input.name),
        .details = {"input:  " + type_string(specs_of({&input, 1})[0]),
                    "output: " + type_string(specs_of({output, 1})[0])},
        .remedy = "pair tensors of one type, and export the model with a dynamic size for any axis that grows"});
  }
}

}  // namespace

std::map<std::string, std::string> checked_state(const Model& model, const BuildOptions& options) {
  std::map<std::string, std::string> state = options.state;
  if (options.finds_state) find_pairs(model, state);
  const std::vector<IoSpec> inputs = specs_of(model.inputs);
  const std::vector<IoSpec> outputs = specs_of(model.outputs);
  std::set<std::string> taken;
  for (const auto& [input, output] : state) {
    check_pair(model.inputs[index_of(inputs, input, "input")],
               output.empty() ? nullptr : &model.outputs[index_of(outputs, output, "output")]);
    if (!output.empty() && !taken.insert(output).second) {
      throw Error(fmt::format("the output \"{}\" is the state of two inputs", output),
                  "give each input its own output");
    }
  }
  return state;
}

}  // namespace camshaft
