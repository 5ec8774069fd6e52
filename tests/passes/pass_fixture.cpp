#include "passes/pass_fixture.h"

#include <algorithm>
#include <iostream>

#include "ir/verify.h"
#include "passes/pipeline.h"
#include "tools/comparison.h"

namespace camshaft {

Dim PassTest::symbolic(int64_t value) {
  const Dim symbol = Dim::symbol("size");
  sizes_.bind(symbol, value);
  input({symbol});  // A symbol needs a parameter to bind it.
  return symbol;
}

Tensor PassTest::random_tensor(DType dtype, const Shape& shape, double deviation) {
  std::vector<double> numbers(element_count(shape));
  std::normal_distribution<double> normal(0, deviation);
  for (double& number : numbers) number = dtype == DType::kBool ? static_cast<double>(random_() % 2) : normal(random_);
  return tensor_of_doubles(dtype, shape, numbers);
}

Value PassTest::input(const Dims& dims, double deviation, DType dtype) {
  arguments_.push_back(random_tensor(dtype, sizes_.evaluate(dims), deviation));
  return graph_.add_parameter({dtype, dims});
}

Value PassTest::input(Tensor argument) {
  const Tensor& kept = arguments_.emplace_back(std::move(argument));
  return graph_.add_parameter({kept.dtype(), to_dims(kept.shape())});
}

Value PassTest::weights(const Shape& shape, double deviation, DType dtype) {
  return constant(graph_, random_tensor(dtype, shape, deviation));
}

Value PassTest::indices(const Ints& positions) {
  return constant(graph_, tensor_of_ints(DType::kInt64, {std::ssize(positions)}, positions));
}

Value PassTest::conv2d(Value x, int64_t channels, int64_t size) {
  const Value filters = weights({channels, x.dim(1).value(), size, size}, 0.3 / static_cast<double>(size), x.dtype());
  const Window window{{size, size}, {1, 1}, {1, 1}, {size / 2, size / 2}, {size / 2, size / 2}};
  const Value product = conv(move_axis(x, 1, -1), move_axis(filters, 1, -1), window, 1);
  return move_axis(product, -1, 1) + weights({channels, 1, 1}, 0.3, x.dtype());
}

Value PassTest::linear(Value x, int64_t columns) {
  const Value product = matmul(x, weights({x.dim(-1).value(), columns}, 0.3, x.dtype()));
  return product + weights({columns}, 0.3, x.dtype());
}

Value PassTest::affine(Value x) {
  const Value scaled = x * (weights({x.dim(1).value(), 1, 1}, 0.1) + 1.0);
  return scaled + weights({x.dim(1).value(), 1, 1});
}

void PassTest::optimize_and_compare(const Values& results, DType storage, double tolerance) {
  graph_.set_results(results);
  Types types;
  for (const Value value : results) types.push_back(value.type());
  const Tensors expected = interpret(graph_, arguments_, sizes_);

  optimize(graph_, {.storage = storage});
  verify_graph(graph_);
  const Tensors actual = interpret(graph_, arguments_, sizes_);
  for (size_t i = 0; i < expected.size(); ++i) {
    ASSERT_EQ(to_string(graph_.results()[i].type()), to_string(types[i]));
    ASSERT_EQ(actual[i].shape(), expected[i].shape());
    EXPECT_LE(relative_error(actual[i], expected[i]), tolerance) << "result " << i;
  }
}

Values PassTest::all(Op op) const {
  Values values;
  for (const Node* node : graph_.ordered_nodes()) {
    if (node->op() == op) values.push_back(node->result_count() > 0 ? node->result() : Value());
  }
  return values;
}

Value PassTest::only(Op op) const {
  EXPECT_EQ(count(op), 1) << name_of(op);
  return all(op).at(0);
}

size_t PassTest::count(ScalarFunction function) const {
  return std::ranges::count_if(all(Op::kMap), [&](Value value) { return value.is_map(function); });
}

void PassTest::TearDown() {
  if (HasFailure()) std::cerr << to_string(graph_);
}

}  // namespace camshaft
