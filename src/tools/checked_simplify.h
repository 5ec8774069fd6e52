// `camshaft simplify`: simplifies a model, compares the result with the original, and only then writes it.
#pragma once

#include <camshaft/engine.h>

#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "onnx/simplify/simplifier.h"

namespace camshaft {

struct SimplifyRequest {
  /// The model is at `path`, or if that is empty, in `bytes`, with any external data in `data_folder`.
  std::string path;
  std::string_view bytes;
  std::string data_folder;
  /// Empty to have the result in the report instead.
  std::string output_path;
  /// Whether to put the weights in a file beside the output, as is done anyway if they were so, or are near 2 GB.
  bool external_data = false;
  SimplifyOptions options;

  bool check = true;
  /// The largest relative L2 error of a float output. It is a hundred times this for the half types.
  double tolerance = 1e-4;
  /// Gives the inputs to check on. If it is empty, they are generated: at `check_shapes`, or at a few sizes.
  std::function<std::vector<IoValue>(const Engine& original)> make_inputs;
  std::vector<ShapeHint> check_shapes;
};

struct SimplifyReport {
  /// The nodes of each operator.
  std::map<std::string, int64_t> before;
  std::map<std::string, int64_t> after;
  std::vector<NodeChange> changes;
  /// The sets of inputs on which both models agreed.
  int checked_runs = 0;
  double largest_error = 0;
  /// Why there were none.
  std::string unchecked_reason;
  std::vector<std::string> written_files;
  std::string onnx;
};

/// Fails, and writes nothing, if the result differs from the original.
SimplifyReport simplify_checked(const SimplifyRequest& request);

}  // namespace camshaft
