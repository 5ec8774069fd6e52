#pragma once

#include <functional>
#include <memory>
#include <span>

#include "ir/graph.h"

namespace camshaft {

/// Rewrites one Dim. An empty function changes nothing.
using DimRewrite = std::function<Dim(const Dim&)>;

/// Adds a copy of `node` to `into`, on other operands, with every Dim in its types, attributes and regions rewritten.
Node& clone_node(const Node& node, Graph& into, Values operands, const DimRewrite& rewrite = {});

/// A copy that shares the constants' elements. With `rewrite` binding symbols, it is the graph specialized to a shape.
std::unique_ptr<Graph> clone_graph(const Graph& graph, const DimRewrite& rewrite = {});
/// The same, with other guards, for a `rewrite` that changes no value as long as they hold. Parameters keep their
/// types.
std::unique_ptr<Graph> clone_with_equal_dims(const Graph& graph, std::span<const Guard> guards,
                                             const DimRewrite& rewrite);

}  // namespace camshaft
