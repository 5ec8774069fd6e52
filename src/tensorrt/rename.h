#pragma once

#include <string>
#include <unordered_map>

#include "onnx/syntax.h"

namespace camshaft::tensorrt {

using Renaming = std::unordered_map<std::string, std::string>;

/// Renames a node's inputs and outputs, and what its subgraphs capture.
void rename(NodeSyntax& node, const Renaming& names);

}  // namespace camshaft::tensorrt
