// Seeded random graphs find the mistakes that lie where rules meet.
#include <algorithm>

#include "passes/pass_fixture.h"
#include "passes/rearrange.h"

namespace camshaft {
namespace {

class RandomGraph : public PassTest, public testing::WithParamInterface<int> {
 protected:
  int below(int64_t limit) { return static_cast<int>(random_() % limit); }

  /// Mostly one of the latest, which makes long chains with some branches.
  Value any_value() { return values_[values_.size() - 1 - below(below(4) == 0 ? std::ssize(values_) : 1)]; }

  Value shuffled(Value x) {
    Ints order = first_axes(x.rank());
    std::shuffle(order.begin(), order.end(), random_);
    return transpose(x, order);
  }

  Value regrouped(Value x, int axis) {
    Dims dims = x.dims();
    if (axis > 0 && x.rank() > 2 && below(2) == 0) {
      dims[axis - 1] *= dims[axis];
      dims.erase(dims.begin() + axis);
    } else if (x.rank() < 5) {
      const int64_t factor = provably_multiple_of(dims[axis], 2) ? 2 : 1;
      dims[axis] = dims[axis] / factor;
      dims.insert(dims.begin() + axis + below(2), factor);
    } else {
      std::swap(dims[axis], dims[0]);
    }
    return reshape(x, dims);
  }

  /// An earlier value of x's shape, or a constant or input that broadcasts to it.
  Value partner_of(Value x) {
    const auto twin = std::ranges::find(values_, x.dims(), &Value::dims);
    if (twin != values_.end() && below(2) == 0) return *twin;
    Dims dims = x.dims();
    for (Dim& dim : dims) dim = below(2) == 0 ? dim : 1;
    const auto shape = to_constants(dims);
    return shape && below(3) > 0 ? weights(*shape, 1) : input(dims);
  }

  static Value repeated(Value x, int axis) {
    Dims dims = x.dims();
    dims.insert(dims.begin() + axis, 2);
    return broadcast(unsqueeze(x, axis), dims);
  }

  Value indexed(Value x, int axis) {
    const Dim& extent = x.dim(axis);
    Dims pads(x.rank(), 0);
    pads[axis] = 1;
    switch (below(6)) {
      case 0: return slice_axis(x, axis, extent - 1, 1);
      case 1: return slice_axis(x, axis, extent - 1, ceil_div(extent, 2), -2);
      case 2: return pad(x, pads, Dims(x.rank(), 0), below(2));
      case 3: return concat({x, broadcast(partner_of(x), x.dims())}, axis);
      case 4: return gather(x, axis, {indices({-1, below(2) - 1, -1})});
      default: return x.rank() < 5 ? gather(x, axis, {reshape(indices({0, -1, -1, 0}), {2, 2})}) : x;
    }
  }

  Value layer(Value x, int axis) {
    switch (below(6)) {
      case 0: return reduce(x, {axis}, below(2) == 0 ? Combiner::kMean : Combiner::kMax);
      case 1: return softmax(x, axis);
      case 2: return rms_norm(x, axis, 0.1);
      case 3: return x.rank() > 2 && x.dim(1).is_constant() ? group_norm(x, 1, x.dim(1), 0.1) + x : x;
      case 4: return x.dim(-1).is_constant() ? linear(x, below(2) == 0 ? 8 : 3) : x;
      default: return x.rank() == 4 && x.dim(1).is_constant() ? affine(conv2d(x, 4, 1 + 2 * below(2))) : x;
    }
  }

  Value next_value() {
    const Value x = any_value();
    const int axis = below(x.rank());
    switch (below(9)) {
      case 0:
      case 1: return shuffled(x);
      case 2: return regrouped(x, axis);
      case 3: return x + partner_of(x);
      case 4: return tanh(x * partner_of(x));
      case 5: return indexed(x, axis);
      case 6: return x.rank() < 5 ? repeated(x, axis) : x;
      default: return layer(x, axis);
    }
  }

  Values values_;
};

TEST_P(RandomGraph, KeepsItsNumbers) {
  random_.seed(GetParam());
  Dims dims{2, 4, 3, 2};
  for (Dim& dim : dims) dim = below(6) == 0 ? symbolic(dim.value()) : below(6) == 0 ? 1 : dim;
  values_ = {input(dims)};
  for (int step = 0; step < 25; ++step) values_.push_back(next_value());
  const bool is_half = GetParam() % 4 == 0;
  optimize_and_compare({values_.back(), any_value(), values_[below(std::ssize(values_))]},
                       is_half ? DType::kFloat16 : DType::kFloat32, is_half ? 2e-2 : 1e-4);
}

INSTANTIATE_TEST_SUITE_P(Seeds, RandomGraph, testing::Range(0, 2000));

}  // namespace
}  // namespace camshaft
