#pragma once

#include <functional>
#include <memory>

#include "ir/graph.h"

namespace camshaft {

/// Rewrites one Dim. An empty function changes nothing.
using DimRewrite = std::function<Dim(const Dim&)>;

/// Adds a copy of `node` to `into`, on other operands, with every Dim in its types, attributes and regions rewritten.
Node& clone_node(const Node& node, Graph& into, Values operands, const DimRewrite& rewrite = {});

/// A copy that shares the constants' elements. With `rewrite` binding symbols, it is the graph specialized to a shape.
std::unique_ptr<Graph> clone_graph(const Graph& graph, const DimRewrite& rewrite = {});

}  // namespace camshaft
