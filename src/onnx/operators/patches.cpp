// Operators that move between an image and the patches under a sliding window.
#include "onnx/operators/axes.h"
#include "onnx/operators/interpolation.h"
#include "onnx/operators/lowering.h"
#include "onnx/operators/windows.h"
#include "onnx/registry.h"

namespace camshaft {
namespace {

/// The node's strides, dilations and pads. The window's size is kept apart, since it may not be known until the run.
Window read_steps(const OnnxNode& node, int rank) { return read_explicit_window(node, Ints(rank, 1)); }

Dim padding_of(const Window& steps, int axis) { return steps.pads_before[axis] + steps.pads_after[axis]; }

/// The number of places that a window takes along each axis of an image.
Dims count_places(const OnnxNode& node, const Window& steps, const Dims& image, const Dims& window) {
  Dims places;
  for (int axis = 0; axis < steps.rank(); ++axis) {
    const Dim slack = image[axis] + padding_of(steps, axis) - ((window[axis] - 1) * steps.dilations[axis] + 1);
    node.require(at_least_zero(slack), {.cause = "the window is larger than the padded image",
                                        .remedy = "use a larger image, or more padding"});
    places.push_back(slack / steps.strides[axis] + 1);
  }
  return places;
}

Dims spatial_dims(Value x) { return dims_between(x, 2, x.rank()); }

Dims joined(std::initializer_list<Dims> parts) {
  Dims dims;
  for (const Dims& part : parts) dims.insert(dims.end(), part.begin(), part.end());
  return dims;
}

/// The coordinate along `axis` of each element of a tensor of shape `dims`, as a vector.
Value flat_coordinates(Graph& graph, const Dims& dims, int axis) {
  return reshape(iota(graph, dims, axis), {product(dims)});
}

/// What tells the forms of deformable convolution apart. The inputs are given by position, and the image is input 0.
struct DeformConv {
  int weights;
  int offsets;
  std::optional<int> mask;
  int bias;
  int64_t groups;
  int64_t offset_groups;
  Window steps;
};

/// Where each window position, moved by its offset, meets the image: [batch, places, offset group, window, channels
/// of that group].
Value deformed_patches(const OnnxNode& node, const DeformConv& form, const Dims& window, const Dims& places) {
  const Window& steps = form.steps;
  Graph& graph = node.graph();
  const Value x = widened(float_input(node, 0));
  const int rank = x.rank() - 2;
  const int64_t groups = form.offset_groups;
  node.require(is_multiple_of(x.dim(1), groups),
               {.cause = "the number of offset groups does not divide the input's channels"});
  const auto per_tap = [&](int position, int count) {  // [batch, places, group, window, count]
    const Value given = input_with_dims(node, position, joined({{x.dim(0), product(window) * groups * count}, places}));
    return move_axis(reshape(widened(given), {x.dim(0), groups, product(window), count, product(places)}), -1, 1);
  };

  const Value offsets = per_tap(form.offsets, rank);
  std::vector<Taps> taps;
  for (int axis = 0; axis < rank; ++axis) {
    const Value regular = along_axis(flat_coordinates(graph, places, axis), 1, 4) * steps.strides[axis] +
                          flat_coordinates(graph, window, axis) * steps.dilations[axis] -
                          steps.pads_before[axis].value();
    taps.push_back(zero_outside(linear_taps(cast(regular, x.dtype()) + pick(offsets, -1, axis)), x.dim(2 + axis)));
  }
  const Value image = move_axis(reshape(x, joined({{x.dim(0), groups, x.dim(1) / groups}, spatial_dims(x)})), 2, -1);
  const Value patches =
      interpolate_at_once(image, {positions_along(graph, x.dim(0), 0, 4), positions_along(graph, groups, 2, 4)}, taps);
  return form.mask ? patches * per_tap(*form.mask, 1) : patches;
}

Value deform_conv(const OnnxNode& node, const DeformConv& form) {
  const Value x = node.input_of_rank(0, form.steps.rank() + 2);
  const Value weights = node.input_of_rank(form.weights, x.rank());
  const int64_t groups = form.groups;
  const Dim filters = weights.dim(0);
  node.require(both(equal(x.dim(1), weights.dim(1) * groups), is_multiple_of(filters, groups)),
               {.cause = "the channels of the input and the weights do not agree with the group attribute"});
  const Dims window = spatial_dims(weights);
  const Dims places = count_places(node, form.steps, spatial_dims(x), window);

  const Dim depth = weights.dim(1) * product(window);
  const Dim pixels = x.dim(0) * product(places);
  const Value patches = transpose(stored_like(deformed_patches(node, form, window, places), x), {0, 1, 3, 2, 4});
  const Value rows = transpose(reshape(patches, {pixels, product(window), groups, weights.dim(1)}), {2, 0, 1, 3});
  const Value sums = matmul_transposed(reshape(rows, {groups, pixels, depth}),
                                       reshape(channels_last(weights), {groups, filters / groups, depth}));
  Value y = reshape(transpose(sums, {1, 0, 2}), joined({{x.dim(0)}, places, {filters}}));
  if (node.has_input(form.bias)) y = y + input_with_dims(node, form.bias, {filters});
  return channels_first(y);
}

Values import_deform_conv(const OnnxNode& node) {
  return {deform_conv(node, {.weights = 1,
                             .offsets = 2,
                             .mask = node.has_input(4) ? std::optional(4) : std::nullopt,
                             .bias = 3,
                             .groups = node.positive_integer("group", 1),
                             .offset_groups = node.positive_integer("offset_group", 1),
                             .steps = read_steps(node, node.input_of_min_rank(0, 3).rank() - 2)})};
}

/// A plugin's attribute for the height and the width, which defaults to the least that it may be.
Ints plugin_pair(const OnnxNode& node, std::string_view name, int64_t least) {
  Ints pair = node.ints(name, {least, least});
  // MMDeploy writes each axis's padding twice.
  if (name == "padding" && pair.size() == 4 && pair[0] == pair[1] && pair[2] == pair[3]) pair = {pair[0], pair[2]};
  require_count(node, name, pair.size(), 2);
  if (std::ranges::min(pair) < least || std::ranges::max(pair) > kMaxExtent) {
    node.fail({.cause = fmt::format("the attribute \"{}\" must hold sizes of at least {}", name, least)});
  }
  return pair;
}

/// MMCV's and TensorRT's plugins, whose inputs are the image, the offsets, any mask, the weights and the bias.
template <bool kHasMask>
Values import_deform_conv_plugin(const OnnxNode& node) {
  const Ints padding = plugin_pair(node, "padding", 0);
  const Dims pads{padding[0], padding[1]};
  return {deform_conv(
      node, {.weights = kHasMask ? 3 : 2,
             .offsets = 1,
             .mask = kHasMask ? std::optional(2) : std::nullopt,
             .bias = kHasMask ? 4 : 3,
             .groups = node.positive_integer("groups", node.positive_integer("group", 1)),
             .offset_groups = node.positive_integer("deform_groups", node.positive_integer("deformable_group", 1)),
             .steps = {.size = {1, 1},
                       .strides = plugin_pair(node, "stride", 1),
                       .dilations = plugin_pair(node, "dilation", 1),
                       .pads_before = pads,
                       .pads_after = pads}})};
}

Values import_col2im(const OnnxNode& node) {
  Graph& graph = node.graph();
  const auto [batch, rows, columns] = node.input_dims<3>(0);
  const Dims image = node.input_as_dims(1, {0, kMaxExtent});
  const Dims window = node.input_as_dims(2, {1, kMaxExtent});
  if (image.empty() || image.size() != window.size())
    node.fail({.cause = "image_shape and block_shape differ in length, or are empty"});
  const int rank = static_cast<int>(image.size());
  const Window steps = read_steps(node, rank);

  const Dims places = count_places(node, steps, image, window);
  node.require(both(is_multiple_of(rows, product(window)), equal(columns, product(places))),
               {.cause = "the input does not hold one whole block for each place in the image",
                .remedy = "check image_shape, block_shape, pads, strides and dilations"});

  const Dim channels = rows / product(window);
  Dims padded{batch, channels};
  Dims corner{0, 0};
  Values indices;
  for (int axis = 0; axis < rank; ++axis) {
    padded.push_back(image[axis] + padding_of(steps, axis));
    corner.push_back(steps.pads_before[axis]);
    indices.push_back(unsqueeze(flat_coordinates(graph, window, axis), 1) * steps.dilations[axis] +
                      flat_coordinates(graph, places, axis) * steps.strides[axis]);
  }
  const Value blocks = widened(reshape(node.input(0), {batch, channels, product(window), columns}));
  const Value sums = scatter(full(graph, {blocks.dtype(), padded}, 0), 2, indices, blocks, Combiner::kSum);
  return {stored_like(slice(sums, corner, joined({{batch, channels}, image}), Ints(rank + 2, 1)), node.input(0))};
}

/// The coordinates of flat `indices` in a tensor of shape `dims`.
Values coordinates_of(Value indices, const Dims& dims) {
  Values coordinates(dims.size());
  for (size_t axis = dims.size() - 1; axis > 0; --axis) {
    const Value extent = dim_value(indices.graph(), max(dims[axis], 1));
    coordinates[axis] = mod(indices, extent);
    indices = indices / extent;
  }
  coordinates[0] = indices;
  return coordinates;
}

/// Whether each position lies in its own element's window, as those that a MaxPool gives do.
Value all_in_their_windows(const Values& coordinates, const Window& steps, const Ints& window) {
  Graph& graph = coordinates[0].graph();
  const Dims& dims = coordinates[0].dims();
  Value is_inside = equal(coordinates[0], iota(graph, dims, 0)) & equal(coordinates[1], iota(graph, dims, 1));
  for (int axis = 0; axis < steps.rank(); ++axis) {
    const Value start = iota(graph, dims, 2 + axis) * steps.strides[axis] - steps.pads_before[axis].value();
    const Value tap = coordinates[2 + axis] - start;
    is_inside = is_inside & less_equal(0, tap) & less(tap, window[axis]);
  }
  return reduce(is_inside, axis_range(0, is_inside.rank()), Combiner::kMin);
}

/// `indices` as flat positions in `wanted`. That is how MaxPool, PyTorch and ONNX Runtime count them, but ONNX's
/// reference counts in the default shape. Its reading is taken if no MaxPool can have given the indices in the other.
Value positions_in(const Dims& wanted, const Dims& default_dims, Value indices, const Window& steps,
                   const Ints& window) {
  Graph& graph = indices.graph();
  const Values coordinates = coordinates_of(indices, default_dims);
  Value recounted = coordinates[0];
  Dim fits = less_equal(default_dims[0], wanted[0]);
  for (size_t axis = 1; axis < wanted.size(); ++axis) {
    recounted = recounted * dim_value(graph, wanted[axis]) + coordinates[axis];
    fits = both(fits, less_equal(default_dims[axis], wanted[axis]));
  }
  const Value count_in_default = dim_value(graph, {fits}, {}, DType::kBool) &
                                 all_in_their_windows(coordinates, steps, window) &
                                 ~all_in_their_windows(coordinates_of(indices, wanted), steps, window);
  return select(count_in_default, recounted, indices);
}

Values import_max_unpool(const OnnxNode& node) {
  const Value x = node.input_of_min_rank(0, 3);
  const int rank = x.rank() - 2;
  const Window steps = read_steps(node, rank);
  const Ints window = node.ints("kernel_shape");
  require_count(node, "kernel_shape", window.size(), rank);
  Dims dims{x.dim(0), x.dim(1)};
  for (int axis = 0; axis < rank; ++axis) {
    dims.push_back((x.dim(2 + axis) - 1) * steps.strides[axis] + window[axis] - padding_of(steps, axis));
    node.require(at_least_zero(dims.back()), {.cause = "the pads are larger than the unpooled image"});
  }
  Value indices = cast(input_with_dims(node, 1, x.dims()), DType::kInt64);
  if (node.has_input(2)) {
    const Dims wanted = node.input_as_dims(2, kExtents);
    require_count(node, "output_shape", wanted.size(), dims.size());
    if (wanted != dims) indices = positions_in(wanted, dims, indices, steps, window);
    dims = wanted;
  }
  const Value zeros = full(node.graph(), {x.dtype(), {product(dims)}}, 0);
  return {reshape(scatter(zeros, 0, {indices}, x, Combiner::kReplace), dims)};
}

constexpr OnnxOperator kOperators[] = {
    {.name = "Col2Im", .since = 18, .lower = import_col2im},
    {.name = "DeformConv", .since = 19, .lower = import_deform_conv},
    {.name = "MaxUnpool",
     .since = 9,
     .lower = import_max_unpool,
     .note = "indices count in output_shape, unless they lie in their windows only in the default shape"},
    {.name = "MMCVDeformConv2d", .lower = import_deform_conv_plugin<false>, .domain = kAnyDomain},
    {.name = "MMCVModulatedDeformConv2d", .lower = import_deform_conv_plugin<true>, .domain = kAnyDomain},
    {.name = "ModulatedDeformConv2d", .lower = import_deform_conv_plugin<true>, .domain = kAnyDomain},
};

}  // namespace

OperatorTable patch_operators() { return kOperators; }

}  // namespace camshaft
