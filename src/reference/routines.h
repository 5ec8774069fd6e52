// One routine for each primitive, on host tensors of concrete shapes. Op gives their meaning, and the builder's checks
// are their preconditions. Float sums and products accumulate in double. A result may share its operand's elements.
#pragma once

#include <camshaft/tensor.h>

#include <span>
#include <vector>

#include "ir/primitives.h"

namespace camshaft::reference {

Tensor iota(int64_t count);
/// A different number at each call, and in each process.
int64_t random_key();
Tensor map(ScalarFunction function, std::span<const Tensor> operands, DType dtype);

Tensor transpose(const Tensor& x, const Ints& permutation);
Tensor broadcast(const Tensor& x, const Shape& shape);
Tensor slice(const Tensor& x, const Ints& starts, const Ints& steps, const Shape& shape);
Tensor pad(const Tensor& x, const Tensor& fill, const Ints& before, const Shape& shape);
Tensor concat(std::span<const Tensor> parts, int axis);

/// Both fail on an index that is out of range. Scatter applies its updates in row-major order.
Tensor gather(const Tensor& x, int axis, std::span<const Tensor> indices);
Tensor scatter(const Tensor& x, const Tensor& updates, int axis, std::span<const Tensor> indices, Combiner combiner);

Tensor reduce(const Tensor& x, const Ints& axes, Combiner combiner, DType dtype);
Tensor prefix(const Tensor& x, int axis, Combiner combiner, DType dtype);
/// The first `count` values along `axis`, and their positions.
std::vector<Tensor> sort(const Tensor& x, int axis, bool descending, int64_t count);

/// A Window whose pads are numbers. The result's shape implies the pads after.
struct ConcreteWindow {
  Ints size;
  Ints strides;
  Ints dilations;
  Ints pads_before;
};

Tensor matmul(const Tensor& a, const Tensor& b, DType dtype);
Tensor conv(const Tensor& x, const Tensor& weights, const ConcreteWindow& window, int64_t groups, bool transposed,
            DType dtype, const Shape& shape);
Tensor pool(const Tensor& x, const ConcreteWindow& window, Combiner combiner, DType dtype, const Shape& shape);

/// The positions, followed by zeros, and their count.
std::vector<Tensor> nonzero(const Tensor& mask);
Tensor nms(const Tensor& boxes, const Tensor& eligible, int64_t limit, float threshold);

}  // namespace camshaft::reference
