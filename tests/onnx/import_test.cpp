#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "base/host_tensor.h"
#include "base/work.h"
#include "ir/verify.h"
#include "onnx/model_importer.h"

namespace camshaft {
namespace {

ModelSyntax recurrent_model() {
  const TypeSyntax signal{.dtype = DType::kFloat32, .shape = {{{.name = "steps"}, {.number = 1}, {.number = 2}}}};
  ModelSyntax model{.opsets = {{"", 14}}};
  model.graph.inputs = {{"x", signal}};
  model.graph.outputs = {{"y"}};
  model.graph.initializers = {{"w", zero_tensor(DType::kFloat32, {1, 2, 2})}};
  model.graph.nodes = {{.name = "layer", .op_type = "RNN", .inputs = {"x", "w", "w"}, .outputs = {"y"}}};
  return model;
}

// Ctrl-C and the limits can end an import wherever it adds a node.
TEST(Import, CanBeStoppedAtEveryNode) {
  Model model;
  int64_t allowed_nodes = 0;
  for (; !model.graph; ++allowed_nodes) {
    const WorkLimit limit(allowed_nodes * kStepsPerNode);
    try {
      model = import_model(recurrent_model());
    } catch (const Error& error) {
      ASSERT_THAT(error.what(), testing::HasSubstr("too long"));
    }
  }
  EXPECT_GT(allowed_nodes, model.graph->id_limit());
  verify_graph(*model.graph);
}

}  // namespace
}  // namespace camshaft
