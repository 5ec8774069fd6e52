#pragma once

#include "onnx/simplify/facts.h"

namespace camshaft {

/// Goes once through a graph and its subgraphs, and removes or shortens each node that `facts` show to be constant,
/// repeated, idle or roundabout. Then it fuses what remains.
void sweep_graph(GraphSyntax& graph, Facts& facts, Editor& editor);

}  // namespace camshaft
