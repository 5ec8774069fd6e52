#include <fmt/format.h>

#include "reference/elements.h"
#include "reference/routines.h"

namespace camshaft::reference {
namespace {

/// x as [outer, indexed, inner], and the positions along the middle axis that the indices name.
struct Selection {
  int64_t outer = 0;
  int64_t indexed = 0;
  int64_t inner = 0;
  Ints positions;

  /// Runs of `inner` elements are numbered in the row-major order of a gather's result.
  int64_t run_count() const { return inner == 0 ? 0 : outer * std::ssize(positions); }
  int64_t start_of(int64_t run) const {
    return (run / std::ssize(positions) * indexed + positions[run % std::ssize(positions)]) * inner;
  }
};

Selection select_runs(const Tensor& x, int axis, std::span<const Tensor> indices) {
  const int end = axis + static_cast<int>(indices.size());
  Selection selection{.outer = extent_of_axes(x.shape(), 0, axis),
                      .indexed = extent_of_axes(x.shape(), axis, end),
                      .inner = extent_of_axes(x.shape(), end, x.rank()),
                      .positions = Ints(indices.front().element_count(), 0)};
  for (int indexed_axis = axis; indexed_axis < end; ++indexed_axis) {
    const int64_t extent = x.shape()[indexed_axis];
    const Ints values = load_as<int64_t>(indices[indexed_axis - axis]);
    for (size_t i = 0; i < values.size(); ++i) {
      if (values[i] < -extent || values[i] >= extent) {
        throw Error(fmt::format("index {} is out of range for an axis of extent {}", values[i], extent),
                    "check the indices that this node is given");
      }
      selection.positions[i] = selection.positions[i] * extent + (values[i] < 0 ? values[i] + extent : values[i]);
    }
  }
  return selection;
}

}  // namespace

Tensor gather(const Tensor& x, int axis, std::span<const Tensor> indices) {
  const Selection selection = select_runs(x, axis, indices);
  Shape shape(x.shape().begin(), x.shape().begin() + axis);
  shape.insert(shape.end(), indices.front().shape().begin(), indices.front().shape().end());
  shape.insert(shape.end(), x.shape().begin() + axis + std::ssize(indices), x.shape().end());
  Tensor result(x.dtype(), shape);
  for_pieces(selection.run_count(), selection.inner, [&](int64_t begin, int64_t end) {
    visit_storage(x.dtype(), [&]<class T>(const T&) {
      for (int64_t run = begin; run < end; ++run) {
        std::copy_n(&x.elements<T>()[selection.start_of(run)], selection.inner,
                    &result.elements<T>()[run * selection.inner]);
      }
    });
  });
  return result;
}

Tensor scatter(const Tensor& x, const Tensor& updates, int axis, std::span<const Tensor> indices, Combiner combiner) {
  const Selection selection = select_runs(x, axis, indices);
  check(updates.element_count() == selection.run_count() * selection.inner, "a scatter has one update for each place");
  Tensor result = copy_of(x);
  if (combiner == Combiner::kReplace && updates.dtype() == x.dtype()) {
    visit_storage(x.dtype(), [&]<class T>(const T&) {
      for (int64_t run = 0; run < selection.run_count(); ++run) {
        std::copy_n(&updates.elements<T>()[run * selection.inner], selection.inner,
                    &result.elements<T>()[selection.start_of(run)]);
      }
    });
    return result;
  }
  visit_accumulator(x.dtype(), [&]<class T>(T) {
    std::vector<T> values = load_as<T>(x);
    const std::vector<T> changes = load_as<T>(updates);
    for (int64_t run = 0; run < selection.run_count(); ++run) {
      T* target = &values[selection.start_of(run)];
      for (int64_t i = 0; i < selection.inner; ++i) {
        target[i] = combine(combiner, target[i], changes[run * selection.inner + i]);
      }
    }
    store_into(result, 0, values);
  });
  return result;
}

}  // namespace camshaft::reference
