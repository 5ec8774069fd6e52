// Operators that read a shape, or lay the same elements out in another.
#include "onnx/operators/axes.h"
#include "onnx/registry.h"
#include "onnx/scope.h"

namespace camshaft {
namespace {

OnnxValues import_identity(const OnnxNode& node) { return {node.any_input(0)}; }

Values import_shape(const OnnxNode& node) {
  const Value x = node.input(0);
  const auto bound = [&](int64_t axis) {
    return static_cast<int>(std::clamp<int64_t>(axis < 0 ? axis + x.rank() : axis, 0, x.rank()));
  };
  const int start = bound(node.integer("start", 0));
  const Dims dims = dims_between(x, start, std::max(start, bound(node.integer("end", x.rank()))));
  node.scope().contents().note_extents(dims);
  return {dim_value(node.graph(), dims, {std::ssize(dims)})};
}

Values import_size(const OnnxNode& node) {
  const Dim size = node.input(0).element_count();
  node.scope().contents().note_extents({size});
  return {dim_value(node.graph(), size)};
}

constexpr Interval kShapeEntries{-1, kMaxExtent};

/// Replaces each 0 that stands for the input's extent. An entry that is computed from extents is taken as it is.
void copy_extents(const OnnxNode& node, Value x, Dims& dims) {
  for (int axis = 0; axis < std::ssize(dims); ++axis) {
    Dim& dim = dims[axis];
    if (axis < x.rank() && (dim == 0 || is_arbitrary(dim))) {
      dim = node.scope().contents().named(dim + equal(dim, 0) * x.dim(axis), kShapeEntries);
    } else if (dim == 0) {
      node.fail({.cause = fmt::format("the shape's 0 at position {} copies an axis that the input lacks", axis)});
    }
  }
}

/// Replaces the -1 that stands for whatever the other extents leave.
void infer_extent(const OnnxNode& node, Value x, Dims& dims) {
  Contents& contents = node.scope().contents();
  Dims is_inferred;
  Dim inferred_count = 0;
  Dims own = x.dims();
  Dim others = 1;
  for (const Dim& dim : dims) {
    is_inferred.push_back(dim.is_constant() || is_arbitrary(dim) ? less(dim, 0) : 0);
    inferred_count += is_inferred.back();
    // Extents that both shapes have cancel first, as they may be sums, or zero.
    if (const auto same = std::ranges::find(own, dim); same != own.end()) {
      own.erase(same);
    } else {
      others *= is_inferred.back() == 0 ? dim : contents.named(max(dim, -dim), kExtents);
    }
  }
  if (inferred_count == 0) return;
  node.require(less_equal(inferred_count, 1),
               {.cause = "the shape holds -1 more than once", .remedy = "give all the other extents"});
  if (others == 0 && inferred_count == 1)
    node.fail({.cause = "the shape holds -1 beside 0, so it could stand for any extent"});
  const Dim rest = others == 0 ? 0 : product(own) / others;
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    dims[axis] = contents.named(select(is_inferred[axis], rest, dims[axis]), kExtents);
  }
}

Values import_reshape(const OnnxNode& node) {
  const Value x = node.input(0);
  Dims dims = node.input_as_dims(1, kShapeEntries);
  if (!node.flag("allowzero")) copy_extents(node, x, dims);
  infer_extent(node, x, dims);
  return {reshape(x, dims)};
}

Values import_flatten(const OnnxNode& node) {
  const Value x = node.input(0);
  const int axis = node.integer("axis", 1) == x.rank() ? x.rank() : node.axis("axis", 1, x.rank());
  return {reshape(x, {product(dims_between(x, 0, axis)), product(dims_between(x, axis, x.rank()))})};
}

Values import_squeeze(const OnnxNode& node) {
  Value x = node.input(0);
  Ints axes = resolve_axes(node, given_axes(node, 1).value_or(Ints()), x.rank());
  if (axes.empty()) {
    for (int axis = 0; axis < x.rank(); ++axis) {
      if (!provably_different(x.dim(axis), 1) && node.needed_extent(0, axis) == 1) axes.push_back(axis);
    }
  }
  std::ranges::sort(axes, std::greater());
  for (const int64_t axis : axes) x = squeeze(x, axis);
  return {x};
}

Values import_unsqueeze(const OnnxNode& node) {
  const Value x = node.input(0);
  const Ints given = node.opset() < 13 ? node.ints("axes") : node.needed_ints(1);
  Ints axes = resolve_axes(node, given, x.rank() + static_cast<int>(given.size()));
  std::ranges::sort(axes);
  Dims dims = x.dims();
  for (const int64_t axis : axes) dims.insert(dims.begin() + axis, 1);
  return {reshape(x, dims)};
}

Values import_transpose(const OnnxNode& node) {
  const Value x = node.input(0);
  Ints backwards = axis_range(0, x.rank());
  std::ranges::reverse(backwards);
  return {transpose(x, resolve_axes(node, node.ints("perm", backwards), x.rank()))};
}

Values import_expand(const OnnxNode& node) {
  const Value x = node.input(0);
  return {broadcast(x, broadcast_dims(node.graph(), x.dims(), node.input_as_dims(1, kExtents)))};
}

Values import_tile(const OnnxNode& node) {
  const Value x = node.input(0);
  const Dims repeats = node.input_as_dims(1, kExtents);
  require_count(node, "repeats", repeats.size(), x.rank());
  Dims once;
  Dims repeated;
  Dims merged;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (repeats[axis] != 1) {
      once.emplace_back(1);
      repeated.push_back(repeats[axis]);
    }
    once.push_back(x.dim(axis));
    repeated.push_back(x.dim(axis));
    merged.push_back(repeats[axis] * x.dim(axis));
  }
  return {reshape(broadcast(reshape(x, once), repeated), merged)};
}

void require_whole_blocks(const OnnxNode& node, std::string_view axis, const Dim& size, const Dim& block) {
  node.require(is_multiple_of(size, block),
               {.cause = fmt::format("the input {} is not a multiple of {}", axis, block),
                .remedy = fmt::format("pad or resize the input so that its {} divides by {}", axis, block)});
}

Values import_space_to_depth(const OnnxNode& node) {
  const auto [n, c, h, w] = node.input_dims<4>(0);
  const Dim block = node.positive_integer("blocksize");
  require_whole_blocks(node, "height", h, block);
  require_whole_blocks(node, "width", w, block);
  const Value tiles = reshape(node.input(0), {n, c, h / block, block, w / block, block});
  const Value stacked = node.choice<bool>("mode", {{"DCR", true}, {"CRD", false}})
                            ? transpose(tiles, {0, 3, 5, 1, 2, 4})
                            : transpose(tiles, {0, 1, 3, 5, 2, 4});
  return {reshape(stacked, {n, c * block * block, h / block, w / block})};
}

Values import_depth_to_space(const OnnxNode& node) {
  const Value x = node.input(0);
  const auto [n, c, h, w] = node.input_dims<4>(0);
  const Dim block = node.positive_integer("blocksize");
  require_whole_blocks(node, "channel count", c, block * block);
  const Dim depth = c / (block * block);
  const Value tiles = node.choice<bool>("mode", {{"DCR", true}, {"CRD", false}})
                          ? transpose(reshape(x, {n, block, block, depth, h, w}), {0, 3, 4, 1, 5, 2})
                          : transpose(reshape(x, {n, depth, block, block, h, w}), {0, 1, 4, 2, 5, 3});
  return {reshape(tiles, {n, depth, h * block, w * block})};
}

constexpr OnnxOperator kOperators[] = {
    {.name = "DepthToSpace", .since = 1, .lower = import_depth_to_space},
    {.name = "Expand", .since = 8, .lower = import_expand},
    {.name = "Flatten", .since = 1, .lower = import_flatten},
    {.name = "Identity", .since = 1, .lower_any = import_identity},
    {.name = "Reshape", .since = 5, .lower = import_reshape},
    {.name = "Shape", .since = 1, .lower = import_shape},
    {.name = "Size", .since = 1, .lower = import_size},
    {.name = "SpaceToDepth", .since = 1, .lower = import_space_to_depth},
    {.name = "Squeeze", .since = 1, .lower = import_squeeze},
    {.name = "Tile", .since = 6, .lower = import_tile},
    {.name = "Transpose", .since = 1, .lower = import_transpose},
    {.name = "Unsqueeze", .since = 1, .lower = import_unsqueeze},
};

}  // namespace

OperatorTable shape_operators() { return kOperators; }

}  // namespace camshaft
