#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/text.h"
#include "command.h"
#include "input_source.h"
#include "output_file.h"
#include "protected_files.h"
#include "reports.h"
#include "terminal.h"
#include "tools/checked_simplify.h"
#include "tools/shape_text.h"
#include "tools/source_files.h"

namespace camshaft::cli {
namespace {

using Counts = std::map<std::string, int64_t>;

int64_t total_of(const Counts& counts) {
  int64_t total = 0;
  for (const auto& entry : counts) total += entry.second;
  return total;
}

void print_changes(const std::vector<NodeChange>& changes) {
  std::map<std::pair<bool, std::string>, Counts> groups;
  for (const NodeChange& change : changes) ++groups[{!change.is_removed, change.reason}][change.op_type];
  for (const auto& [group, counts] : groups) {
    const auto describe = [](const auto& entry) { return fmt::format("{} {}", entry.second, entry.first); };
    fmt::print("{} {}: {}\n    {}\n", group.first ? "rewrote" : "removed", total_of(counts), group.second,
               join(counts, ", ", describe));
  }
}

void print_report(const SimplifyReport& report) {
  print_changes(report.changes);
  fmt::print("nodes   {} -> {}\n", total_of(report.before), total_of(report.after));
  if (report.checked_runs > 0) {
    fmt::print("checked on {} set{} of inputs: the largest relative error is {:.2g}\n", report.checked_runs,
               report.checked_runs == 1 ? "" : "s", report.largest_error);
  }
  fmt::print("wrote   {}\n", join(report.written_files));
}

Json json_of(const SimplifyReport& report) {
  Json changes = Json::array();
  for (const NodeChange& change : report.changes) {
    changes.push_back({{"node", change.node},
                       {"op_type", change.op_type},
                       {"removed", change.is_removed},
                       {"reason", change.reason}});
  }
  return {{"before", report.before},
          {"after", report.after},
          {"checked_runs", report.checked_runs},
          {"largest_error", report.largest_error},
          {"unchecked_reason", report.unchecked_reason},
          {"files", report.written_files},
          {"changes", changes}};
}

std::vector<ShapeHint> parse_shapes(const std::vector<std::string>& options) {
  return as_usage([&] { return parse_shape_hints(options); });
}

class Simplify : public Command {
 public:
  void declare(Options& options) override {
    SimplifyOptions& choices = request_.options;
    options = {
        {"model", &request_.path, "IN.onnx", "The model to simplify"},
        {"output", &request_.output_path, "OUT.onnx", "Where to write the result"},
        {"--fix-shape", &fixed_shapes_, "NAME=SHAPE", "Declare an input with this shape, such as image=1x3x224x224"},
        {"--drop-output", &choices.dropped_outputs, "NAME", "Remove an output, and what only it needs"},
        {"--no-fold", &no_fold_, "", "Do not compute nodes whose results are constant"},
        {"--no-fuse", &no_fuse_, "", "Do not merge normalizations, scales and biases into weights"},
        {"--keep-initializer-inputs", &choices.keep_initializer_inputs, "",
         "Let inputs that have initializers stay inputs"},
        {"--max-folded-bytes", &max_folded_bytes_, "N", "The largest constant that folding may grow"},
        {"--external-data", &request_.external_data, "", "Put the weights in OUT.onnx.data"},
        {"--no-check", &no_check_, "", "Do not compare the result with the original"},
        {"--tolerance", &request_.tolerance, "ERROR", "The largest relative L2 error that the check allows"},
        {"--shape", &check_shapes_, "NAME=SHAPE", "An input's shape to check at"},
        {"--json", &json_, "FILE", "Write the report as JSON, with every node. - is standard output"},
    };
    inputs_.declare(options);
  }

  void run() override {
    check_outputs();
    complete_request();
    const SimplifyReport report = simplify_checked(request_);
    if (request_.check && report.checked_runs == 0)
      note("warning: the result was not checked: " + report.unchecked_reason);
    if (json_ != kStandardOutput) print_report(report);
    if (!json_.empty()) write_json(json_, json_of(report));
  }

 private:
  void check_outputs() const {
    // The model's weights are left to simplify_checked(), which knows whether a data file is written.
    protect_file(request_.path, "the model");
    inputs_.protect_files();
    check_output_path(request_.output_path);
    reserve_output(request_.output_path + ".data");
    check_json_path(json_);
    if (!json_.empty() && json_ != kStandardOutput) {
      as_usage([&] { refuse_to_replace(json_, files_of({.path = request_.path})); });
    }
  }

  void complete_request() {
    const std::vector<ShapeHint> fixed = parse_shapes(fixed_shapes_);
    if (fixed.size() > 1) throw UsageError("--fix-shape names an input twice");
    if (!(request_.tolerance >= 0) || max_folded_bytes_ < 0)
      throw UsageError("--tolerance and --max-folded-bytes cannot be negative");
    if (!fixed.empty()) request_.options.fixed_shapes = fixed.front();
    request_.options.fold_constants = !no_fold_;
    request_.options.fuse = !no_fuse_;
    request_.options.max_folded_bytes = max_folded_bytes_;
    request_.check = !no_check_;
    request_.check_shapes = parse_shapes(check_shapes_);
    if (inputs_.names_files()) {
      request_.make_inputs = [this](const Engine& engine) {
        return inputs_.read_or_generate(engine, request_.check_shapes);
      };
    }
  }

  SimplifyRequest request_;
  InputSource inputs_;
  std::vector<std::string> fixed_shapes_;
  std::vector<std::string> check_shapes_;
  int max_folded_bytes_ = static_cast<int>(request_.options.max_folded_bytes);
  bool no_fold_ = false;
  bool no_fuse_ = false;
  bool no_check_ = false;
  std::string json_;
};

const bool kRegistered =
    register_command<Simplify>(60, "simplify", "Write a smaller ONNX model that gives the same results");

}  // namespace
}  // namespace camshaft::cli
