#include "ir/verify.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "ir/builder.h"
#include "ir/composites.h"

namespace camshaft {
namespace {

using enum DType;

/// A graph with a node of nearly every kind.
void build_sampler(Graph& graph) {
  const Dim n = Dim::symbol("n");
  const Value image = graph.add_parameter({kFloat32, {n, 6, 6, 4}});
  const Value index = graph.add_parameter({kInt64, {3}});
  const Window window{{3, 3}, {2, 1}, {1, 1}, {1, 0}, {1, 0}};
  const Value weights = constant(graph, zero_tensor(kFloat32, {4, 3, 3, 2}));
  const Value boxes = reshape(image, {n, 36, 4});
  const Value flags = less(reduce(boxes, {2}, Combiner::kSum, false), 0.0);
  const Value picked = gather(image, 1, {index});
  graph.set_results(
      {conv(image, weights, window, 2), conv_transposed(image, weights, window, 2), pool(image, window, Combiner::kMax),
       matmul_transposed(image, image), softmax(image, 1), layer_norm(image, 2, 1e-5), group_norm(image, 3, 2, 1e-5),
       moments(image, {1, 2}, 0).mean, attention(image, image, image, {}),
       scatter(image, 1, {index}, picked, Combiner::kSum), concat({picked, image}, 1), pad(index, {1}, {2}, 0),
       slice_axis(image, 1, 5, 3, -2), transpose(image, {3, 0, 2, 1}), prefix(image, 1, Combiner::kSum),
       sort(image, 2, true, 2).values, nonzero(reshape(flags, {n * 36})),
       nms(boxes, flags, dim_value(graph, n), scalar(graph, kFloat32, 1)), iota(graph, n) + random_key(graph)});
}

/// Whether a copy of `node`, as `damage` leaves it, is refused.
bool is_refused(const Node& node, const std::function<void(Values&, Attributes&, Types&)>& damage) {
  Graph& graph = node.graph();
  Values operands = node.operands();
  Attributes attributes = node.attributes();
  Types types = node.result_types();
  damage(operands, attributes, types);
  const Values results = graph.results();
  graph.set_results(graph.add(node.op(), operands, attributes, types).results());
  std::string message;
  try {
    verify_graph(graph);
  } catch (const Error& error) {
    message = error.what();
  }
  graph.set_results(results);
  return message.find("node is malformed") != std::string::npos;
}

TEST(VerifyTest, EveryKindOfDamageToEveryNodeIsFound) {
  Graph graph;
  build_sampler(graph);
  verify_graph(graph);
  const Value text = graph.add_parameter({kString, {7}});
  for (const Node* node : graph.ordered_nodes()) {
    if (node->op() == Op::kParameter || node->op() == Op::kReadDim) continue;
    SCOPED_TRACE(to_string(*node));
    EXPECT_FALSE(is_refused(*node, [](auto&...) {}));
    EXPECT_TRUE(is_refused(*node, [&](Values& operands, auto&...) { operands.push_back(text); }));
    EXPECT_TRUE(is_refused(*node, [](auto&, auto&, Types& types) { types.push_back(types.back()); }));
    EXPECT_TRUE(is_refused(*node, [](auto&, auto&, Types& types) { types.back().dtype = kFloat64; }));
    EXPECT_TRUE(is_refused(*node, [](auto&, auto&, Types& types) { types.back().dims.push_back(Dim::symbol("m")); }));
    for (int position = 0; position < node->operand_count(); ++position) {
      EXPECT_TRUE(is_refused(*node, [&](Values& operands, auto&...) { operands[position] = text; }));
    }
    for (const auto& entry : node->attributes()) {
      EXPECT_TRUE(
          is_refused(*node, [&](auto&, Attributes& attributes, auto&) { attributes.set(entry.first, "text"); }));
    }
  }
}

TEST(VerifyTest, DisprovenExtentsAreFound) {
  Graph graph;
  const Value x = graph.add_parameter({kFloat32, {4, 6}});
  const Node& sliced = slice_axis(x, 1, 2, 3).node();
  EXPECT_TRUE(is_refused(sliced, [](auto&, Attributes& attributes, auto&) { attributes.set("starts", Dims{0, 4}); }));
  EXPECT_TRUE(is_refused(sliced, [](auto&, Attributes& attributes, auto&) { attributes.set("steps", Ints{1, -2}); }));
  for (const Value value : {reshape(x, {24}), transpose(x, {1, 0}), concat({x, x}, 1), matmul_transposed(x, x), -x}) {
    EXPECT_TRUE(is_refused(value.node(), [](auto&, auto&, Types& types) { types[0].dims[0] += 1; }));
  }
}

}  // namespace
}  // namespace camshaft
