// Reduce, prefix and sort. Each moves its axes to the end, and then works row by row.
#include <numeric>

#include "base/axis_range.h"
#include "reference/elements.h"
#include "reference/routines.h"

namespace camshaft::reference {
namespace {

/// The permutation that puts `axes` last.
Ints moving_to_end(int rank, const Ints& axes) {
  Ints permutation;
  for (int axis = 0; axis < rank; ++axis) {
    if (std::ranges::find(axes, axis) == axes.end()) permutation.push_back(axis);
  }
  permutation.insert(permutation.end(), axes.begin(), axes.end());
  return permutation;
}

Tensor move_last_axis_to(const Tensor& x, int axis) {
  Ints permutation = axis_range(0, x.rank() - 1);
  permutation.insert(permutation.begin() + axis, x.rank() - 1);
  return transpose(x, permutation);
}

/// Calls `body(row number, elements)` for each row of `x`, whose last `row_rank` axes make a row.
template <class T, class Body>
void for_each_row(const Tensor& x, int row_rank, const Body& body) {
  const int64_t length = extent_of_axes(x.shape(), x.rank() - row_rank, x.rank());
  for_pieces(extent_of_axes(x.shape(), 0, x.rank() - row_rank), length, [&](int64_t begin, int64_t end) {
    std::vector<T> rows = load_as<T>(x, begin * length, (end - begin) * length);
    for (int64_t row = begin; row < end; ++row) body(row, std::span(rows).subspan((row - begin) * length, length));
  });
}

/// A total order, in which NaN is largest.
template <class T>
bool sorts_below(const T& a, const T& b) {
  return a < b || (is_not_a_number(b) && !is_not_a_number(a));
}

template <class T>
int64_t position_of_extreme(std::span<T> row, Combiner combiner) {
  size_t best = 0;
  for (size_t i = 1; i < row.size() && !is_not_a_number(row[best]); ++i) {
    const bool is_beyond = combiner == Combiner::kArgMax ? row[i] > row[best] : row[i] < row[best];
    if (is_beyond || is_not_a_number(row[i])) best = i;
  }
  return static_cast<int64_t>(best);
}

template <class T>
T reduce_row(std::span<T> row, Combiner combiner, T identity) {
  T total = identity;
  for (const T value : row) total = combine(combiner, total, value);
  if (combiner != Combiner::kMean || (std::is_integral_v<T> && row.empty())) return total;
  return total / static_cast<T>(row.size());
}

}  // namespace

Tensor reduce(const Tensor& x, const Ints& axes, Combiner combiner, DType dtype) {
  Shape shape = x.shape();
  for (const int64_t axis : axes) shape[axis] = 1;
  Tensor result(dtype, shape);
  const Tensor rows = transpose(x, moving_to_end(x.rank(), axes));
  visit_accumulator(x.dtype(), [&]<class T>(T) {
    const bool finds_position = combiner == Combiner::kArgMin || combiner == Combiner::kArgMax;
    const T identity = identity_of<T>(combiner, x.dtype());
    std::vector<T> totals(finds_position ? 0 : result.element_count());
    for_each_row<T>(rows, static_cast<int>(axes.size()), [&](int64_t number, std::span<T> row) {
      if (finds_position) {
        result.elements<int64_t>()[number] = position_of_extreme(row, combiner);
      } else {
        totals[number] = reduce_row(row, combiner, identity);
      }
    });
    store_into(result, 0, totals);
  });
  return result;
}

Tensor prefix(const Tensor& x, int axis, Combiner combiner, DType dtype) {
  const Tensor rows = transpose(x, moving_to_end(x.rank(), {axis}));
  const Tensor result(dtype, rows.shape());
  visit_accumulator(x.dtype(), [&]<class T>(T) {
    for_each_row<T>(rows, 1, [&](int64_t number, std::span<T> row) {
      for (size_t i = 1; i < row.size(); ++i) row[i] = combine(combiner, row[i - 1], row[i]);
      convert_elements({kDTypeOf<T>, row.data()}, output_at(result, number * std::ssize(row)), std::ssize(row));
    });
  });
  return move_last_axis_to(result, axis);
}

std::vector<Tensor> sort(const Tensor& x, int axis, bool descending, int64_t count) {
  check(count <= x.shape()[axis], "a sort keeps no more elements than it has");
  const Tensor rows = transpose(x, moving_to_end(x.rank(), {axis}));
  Shape shape = rows.shape();
  shape.back() = count;
  const Tensor values(x.dtype(), shape);
  const Tensor positions(DType::kInt64, shape);
  const auto sort_row = [&]<class T>(int64_t number, std::span<T> row) {
    Ints order(row.size());
    std::iota(order.begin(), order.end(), 0);
    std::stable_sort(order.begin(), order.end(), [&](int64_t a, int64_t b) {
      return descending ? sorts_below(row[b], row[a]) : sorts_below(row[a], row[b]);
    });
    std::copy_n(order.begin(), count, positions.elements<int64_t>().begin() + number * count);
    visit_storage(x.dtype(), [&]<class Stored>(const Stored&) {
      const std::span<Stored> source = rows.elements<Stored>().subspan(number * row.size());
      for (int64_t i = 0; i < count; ++i) values.elements<Stored>()[number * count + i] = source[order[i]];
    });
  };
  if (x.dtype() == DType::kString) {
    const int64_t length = rows.shape().back();
    for (int64_t number = 0; number * length < rows.element_count(); ++number) {
      sort_row(number, rows.elements<std::string>().subspan(number * length, length));
    }
  } else {
    visit_accumulator(x.dtype(), [&]<class T>(T) { for_each_row<T>(rows, 1, sort_row); });
  }
  return {move_last_axis_to(values, axis), move_last_axis_to(positions, axis)};
}

}  // namespace camshaft::reference
