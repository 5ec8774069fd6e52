#pragma once

#include <gtest/gtest.h>

#include <random>

#include "ir/builder.h"
#include "ir/composites.h"
#include "reference/interpreter.h"

namespace camshaft {

/// Builds a graph as the importer would, optimizes it, and compares it with its former self in the interpreter.
class PassTest : public testing::Test {
 protected:
  /// A symbolic extent, which is `value` when the graph runs.
  Dim symbolic(int64_t value);
  /// A parameter that is given normally distributed numbers, or random bools.
  Value input(const Dims& dims, double deviation = 1, DType dtype = DType::kFloat32);
  Value input(Tensor argument);
  Value weights(const Shape& shape, double deviation = 0.3, DType dtype = DType::kFloat32);
  Value indices(const Ints& positions);

  /// A channels-first convolution with a bias, padded to keep the image's size.
  Value conv2d(Value x, int64_t channels, int64_t size);
  /// A matmul with [in, out] weights and a bias.
  Value linear(Value x, int64_t columns);
  /// A per-channel scale and shift of a channels-first image.
  Value affine(Value x);

  /// Fails unless the graph stays valid and each result keeps its type and, to a relative L2 error, its numbers.
  void optimize_and_compare(const Values& results, DType storage = DType::kFloat32, double tolerance = 1e-5);

  Values all(Op op) const;
  Value only(Op op) const;
  size_t count(Op op) const { return all(op).size(); }
  size_t count(ScalarFunction function) const;
  Value result(int index = 0) const { return graph_.results().at(index); }

  void TearDown() override;

  Graph graph_;
  std::mt19937 random_{1};

 private:
  Tensor random_tensor(DType dtype, const Shape& shape, double deviation);

  Bindings sizes_;
  Tensors arguments_;
};

}  // namespace camshaft
