#include "reference/elements.h"
#include "reference/routines.h"

namespace camshaft::reference {
namespace {

/// A tensor's elements at offset + the sum of index * stride.
struct View {
  const Tensor& tensor;
  Ints strides;
  int64_t offset = 0;
};

/// One loop of a copy.
struct Axis {
  int64_t extent = 1;
  int64_t from_stride = 0;
  int64_t to_stride = 0;
};

/// Rows and columns of the blocks in which a transpose stays within the cache.
constexpr int64_t kBlock = 32;

/// At least two loops, and as few as will do. The source's densest axis is one of the last two.
std::vector<Axis> plan_loops(const Shape& shape, const View& from, const View& to) {
  std::vector<Axis> axes;
  for (size_t i = 0; i < shape.size(); ++i) {
    if (shape[i] == 1) continue;
    const Axis next{shape[i], from.strides[i], to.strides[i]};
    if (!axes.empty() && axes.back().from_stride == next.from_stride * next.extent &&
        axes.back().to_stride == next.to_stride * next.extent) {
      axes.back() = {axes.back().extent * next.extent, next.from_stride, next.to_stride};
    } else {
      axes.push_back(next);
    }
  }
  while (axes.size() < 2) axes.insert(axes.begin(), Axis{});
  const auto dense = std::find_if(axes.begin(), axes.end() - 1, [](const Axis& axis) { return axis.from_stride == 1; });
  if (dense != axes.end() - 1) std::rotate(dense, dense + 1, axes.end() - 1);
  return axes;
}

template <class T>
void copy_band(const T* from, T* to, const Axis& rows, const Axis columns) {
  if (columns.to_stride == 1 && (columns.from_stride == 0 || columns.from_stride == 1)) {
    for (int64_t row = 0; row < rows.extent; ++row, from += rows.from_stride, to += rows.to_stride) {
      columns.from_stride == 0 ? std::fill_n(to, columns.extent, *from) : std::copy_n(from, columns.extent, to);
    }
    return;
  }
  for (int64_t first = 0; first < columns.extent; first += kBlock) {
    const int64_t last = std::min(first + kBlock, columns.extent);
    for (int64_t row = 0; row < rows.extent; ++row) {
      const T* source = from + row * rows.from_stride;
      T* target = to + row * rows.to_stride;
      for (int64_t i = first; i < last; ++i) target[i * columns.to_stride] = source[i * columns.from_stride];
    }
  }
}

/// Copies the elements of `shape`, in bands of kBlock rows.
void copy_view(const Shape& shape, const View& from, const View& to) {
  if (element_count(shape) == 0) return;
  const std::vector<Axis> axes = plan_loops(shape, from, to);
  const Axis& rows = axes[axes.size() - 2];
  const Axis& columns = axes.back();
  const int64_t bands_per_plane = (rows.extent + kBlock - 1) / kBlock;
  const int64_t planes = element_count(shape) / (rows.extent * columns.extent);
  for_pieces(planes * bands_per_plane, std::min(kBlock, rows.extent) * columns.extent, [&](int64_t begin, int64_t end) {
    for (int64_t band = begin; band < end; ++band) {
      const int64_t first_row = band % bands_per_plane * kBlock;
      int64_t source = from.offset + first_row * rows.from_stride;
      int64_t target = to.offset + first_row * rows.to_stride;
      int64_t plane = band / bands_per_plane;
      for (auto axis = axes.rbegin() + 2; axis != axes.rend(); plane /= axis->extent, ++axis) {
        source += plane % axis->extent * axis->from_stride;
        target += plane % axis->extent * axis->to_stride;
      }
      const Axis band_rows{std::min(kBlock, rows.extent - first_row), rows.from_stride, rows.to_stride};
      visit_storage(to.tensor.dtype(), [&]<class T>(const T&) {
        copy_band(from.tensor.elements<T>().data() + source, to.tensor.elements<T>().data() + target, band_rows,
                  columns);
      });
    }
  });
}

View whole(const Tensor& tensor) { return {tensor, strides_of(tensor.shape())}; }

/// The view of `tensor` whose first element is at `corner`.
View from_corner(const Tensor& tensor, const Ints& corner) {
  View view = whole(tensor);
  for (size_t i = 0; i < corner.size(); ++i) view.offset += corner[i] * view.strides[i];
  return view;
}

Tensor materialize(const View& view, const Shape& shape) {
  Tensor result(view.tensor.dtype(), shape);
  copy_view(shape, view, whole(result));
  return result;
}

}  // namespace

Tensor transpose(const Tensor& x, const Ints& permutation) {
  const Ints strides = strides_of(x.shape());
  Shape shape;
  View view{x, {}};
  Ints long_axes;
  for (const int64_t axis : permutation) {
    shape.push_back(x.shape()[axis]);
    view.strides.push_back(strides[axis]);
    if (shape.back() != 1) long_axes.push_back(axis);
  }
  return std::ranges::is_sorted(long_axes) ? x.reshaped(shape) : materialize(view, shape);
}

Tensor broadcast(const Tensor& x, const Shape& shape) {
  if (x.shape() == shape) return x;
  View view = whole(x);
  for (int axis = 0; axis < x.rank(); ++axis) {
    check(x.shape()[axis] == 1 || x.shape()[axis] == shape[axis], "a broadcast extent is the result's, or 1");
    if (x.shape()[axis] == 1) view.strides[axis] = 0;
  }
  return materialize(view, shape);
}

Tensor slice(const Tensor& x, const Ints& starts, const Ints& steps, const Shape& shape) {
  if (element_count(shape) == 0) return {x.dtype(), shape};
  View view = from_corner(x, starts);
  for (int axis = 0; axis < x.rank(); ++axis) {
    // A step that is never taken may be large enough to overflow a stride.
    const int64_t step = shape[axis] == 1 ? 1 : steps[axis];
    const int64_t last = starts[axis] + (shape[axis] - 1) * step;
    check(std::min(starts[axis], last) >= 0 && std::max(starts[axis], last) < x.shape()[axis],
          "a slice lies within its operand");
    view.strides[axis] *= step;
  }
  return materialize(view, shape);
}

Tensor pad(const Tensor& x, const Tensor& fill, const Ints& before, const Shape& shape) {
  for (int axis = 0; axis < x.rank(); ++axis) {
    check(before[axis] >= 0 && before[axis] + x.shape()[axis] <= shape[axis], "a pad's operand lies within its result");
  }
  const Tensor filler = fill.dtype() == x.dtype() ? fill : map(ScalarFunction::kCast, {&fill, 1}, x.dtype());
  Tensor result = materialize({filler, Ints(shape.size(), 0)}, shape);
  copy_view(x.shape(), whole(x), from_corner(result, before));
  return result;
}

Tensor concat(std::span<const Tensor> parts, int axis) {
  Shape shape = parts.front().shape();
  shape[axis] = 0;
  for (const Tensor& part : parts) shape[axis] += part.shape()[axis];
  Tensor result(parts.front().dtype(), shape);
  View target = whole(result);
  for (const Tensor& part : parts) {
    shape[axis] = part.shape()[axis];
    check(part.shape() == shape && part.dtype() == result.dtype(), "a concat's parts differ only along its axis");
    copy_view(shape, whole(part), target);
    target.offset += shape[axis] * target.strides[axis];
  }
  return result;
}

}  // namespace camshaft::reference
