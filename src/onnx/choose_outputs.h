// Cuts a model down to the outputs that BuildOptions::outputs names.
#pragma once

#include <span>
#include <string>
#include <unordered_set>

#include "onnx/syntax.h"

namespace onnx {
class GraphProto;
}

namespace camshaft {

/// Makes `names` the outputs, and drops the nodes and weights that they do not need. It works on the message, so that
/// those never reach the version converter or the reader. Returns the names of all that is needed.
std::unordered_set<std::string> choose_outputs(onnx::GraphProto& graph, std::span<const std::string> names);

/// Makes the inputs that are not `needed` optional, so that callers may go on feeding them or stop.
void release_inputs(GraphSyntax& graph, const std::unordered_set<std::string>& needed);

}  // namespace camshaft
