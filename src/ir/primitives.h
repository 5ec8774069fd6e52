#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "base/host_tensor.h"
#include "ir/scalar_function.h"
#include "shape/dim.h"

namespace camshaft {

class Node;

/// What a node does. Each comment gives the operands, then the attributes in braces, then the results.
///
/// float16, bfloat16 and float32 are three ways to store one kind of number. A node that computes (see computes())
/// may mix them among its operands, works in float32, and rounds to its own result type. The exceptions are matmul,
/// conv and attention, whose matrix operands share one type. Other nodes keep their operand's type.
enum class Op : uint8_t {
  kParameter,  ///< A graph's input.
  kReturn,     ///< (results...): the one user that keeps a graph's results alive.

  // Sources.
  kConstant,   ///< {value}
  kIota,       ///< 0, 1, 2... along its only axis, as int64.
  kDimValue,   ///< {values}: a small integer or bool tensor whose elements are Dims.
  kRandomKey,  ///< An int64 scalar that differs at each evaluation. Random numbers are maps over it and an iota.

  kMap,  ///< (x...) {function}: all of the result's shape.

  // Re-indexing.
  kReshape,    ///< (x)
  kTranspose,  ///< (x) {permutation}: result axis i is x's axis permutation[i].
  kBroadcast,  ///< (x): of the same rank. Each extent equals the result's or is 1, which may show only at run time.
  kSlice,      ///< (x) {starts, steps}: result[i] = x[starts + i * steps], always within x.
  kPad,        ///< (x, scalar fill) {before}: x begins at `before`, and lies within the result.
  kConcat,     ///< (x...) {axis}

  // Indexed. k integer tensors of one shape S index the k axes that begin at `axis`. A negative index counts from the
  // end, and one that is still out of range is a run-time error.
  kGather,  ///< (x, indices...) {axis}: x's shape, with S in place of the indexed axes.
  /// (x, updates, indices...) {axis, combiner}: x, changed. `updates` has the shape that gather gives. Two hints may be
  /// set: `distinct`, if no two updates meet, and `appends`, if x is a cache of which no unused row is read.
  kScatter,

  // Along axes.
  kReduce,  ///< (x) {axes, combiner}: the sorted axes stay, with extent 1.
  kPrefix,  ///< (x) {axis, combiner}: the inclusive running sum or product.
  kSort,    ///< (x) {axis, descending} -> (values, int64 positions): stable, NaN largest, cut to the result's extent.

  // Library work. Images are channels-last: [batch, spatial..., channels].
  kMatmul,  ///< (a[..., m, k], b[..., n, k]) -> [..., m, n]: equal leading axes. 8-bit integers give int32.
  kConv,    ///< (x, w[out, window..., in / groups]) {window..., groups, transposed}; transposed: w[in, ..., out /
            ///< groups].
  kPool,    ///< (x) {window..., combiner}: the maximum or sum. Padding takes no part.

  // Data-dependent.
  kNonZero,  ///< (bool x[n]) -> (int64 positions[n], int64 count): positions past the count are unspecified.
  /// (float32 boxes[g, n, 4], bool eligible[g, n], int64 limit, float32 threshold) -> bool kept[g, n]. Boxes are
  /// (low, low, high, high) corners, best first. An eligible box is kept unless `limit` are kept before it, or its
  /// intersection over union with one of those exceeds `threshold`. A box with no area overlaps nothing.
  kNms,
  kReadDim,  ///< (integer or bool x of fixed shape) {defines}: no results. Binds one symbol to each element of x.

  // Control and escape. `defines` lists the symbols that are bound from the actual shapes of the results. Regions see
  // the symbols of the graphs around them, but only the values that are passed in.
  kIf,  ///< (bool scalar, captures...) {defines}, regions then and else: (captures...) -> (results...).
  /// (int64 trip limit, bool scalar, carried..., captures...) {carried_count, defines} -> (carried..., stacked...).
  /// Its region is (int64 iteration, carried..., captures...) -> (bool go on, carried..., to stack...). Symbols that
  /// first appear in the region's parameters are bound anew each iteration. After no trips, a stacked result has
  /// extent 0 wherever its type has a symbol that the loop defines.
  kLoop,
  kCall,  ///< (operands...) {callee, defines, the callee's own...}: a registered host function.

  // Composites, which expand_composite() defines in primitives.
  kSoftmax,    ///< (x) {axis, logarithmic}
  kNormalize,  ///< (x) {axis, epsilon, centered}: layer or RMS normalization over `axis` and all later axes.
  kGroupNorm,  ///< (x) {axis, groups, epsilon}: `axis` holds the channels, and is 1 or the last. No scale or bias.
  kMoments,    ///< (x) {axes, epsilon} -> (mean, 1 / sqrt(variance + epsilon)), in x's compute type, axes kept.
  /// (q[b, s, h, d], k[b, t, g, d], v[b, t, g, e], optional bias[b, h, s, t]) {scale, zero_masked_rows} -> [b, s, h,
  /// e]: softmax(scale * q k + bias) v, where head i uses group i / (h / g). A row whose scores are all -infinity gives
  /// zeros if `zero_masked_rows`, and NaN otherwise. A back end may add the bias's mask_spans, and skip other keys.
  /// AttentionOptions has the optional attributes.
  kAttention,
  kCappedAttention,  ///< The same {cap}, with cap * tanh(scale * q k / cap) in place of scale * q k.
  /// (bias[b, h, s, t]) -> int32[b, h, s, 3]: for each row, the first open key, one past the last, and whether the bias
  /// is zero between them. A key is open unless its bias lies more than kMaskDepth below the row's largest.
  kMaskSpans,
  /// (x[m, h, w, c], images[n], rows[n, p, s], their weights, columns[n, q, t], their weights) -> [n, p, q, c]: the sum
  /// of x[image, row, column] times both weights, over s and t. The indices are int64, and count as a gather's do. A
  /// pixel with a weight of zero takes no part, even if it is not finite.
  kSample,
  /// (weights, projected inputs, bias, state, optional lengths) {cell, reversed}: a whole RNN, GRU or LSTM layer, as
  /// recurrent.h describes it.
  kRecurrent,
  /// (a[m, k], b[e, n, k], int64 experts[m]) -> [m, n]: each row times its own expert's matrix. An expert that is out
  /// of range counts as the nearest one.
  kRoutedMatmul,
  kNormedMatmul,  ///< (a[m, k], b[n, k], gains[k]) {epsilon}: a matmul of a's RMS normalization times the gains.
  /// (float64 real parts[m, n], optional imaginary parts) {sign} -> [m, bins, 2]: the first bins of each row's unscaled
  /// discrete Fourier transform. `sign` is the exponent's.
  kFourier,
  kInverse,  ///< (float64 x[m, n, n]): by elimination with partial pivoting. A singular matrix gives infinities or NaN.
  kDeterminant,  ///< (float64 x[m, n, n]) -> [m]. It has no expansion, so only a back end that claims it makes it.
  kPlanarConv,   ///< A conv whose image and result are channels-first. It is never transposed.

  // Composites of quantized models. A level is an int8, uint8 or Float8, and its zero point has its type. A Float8's
  // counts as zero.
  kQuantize,    ///< (x, scale, zero point), of one shape: x / scale, rounded to a level, + zero point, saturated.
  kDequantize,  ///< (levels, scale, zero point), of one shape: (levels - zero point) * scale.
  /// (codes[n, blocks, bytes], scales[n, blocks], optional zero points[n, bytes]) {bits} -> [n, k]: the first k numbers
  /// of each row. Codes and zero points have 2, 4 or 8 bits, packed low bits first, and only 8 may be signed or floats.
  /// Without zero points, the middle of the range stands for zero.
  kDequantizeBlocks,
  kBlockMatmul,  ///< (a[m, k], the same operands...) {bits} -> [m, n]: a matmul by those weights.
  /// (levels a[m, k], levels b[n, k], a's scalar zero point, b's [] or [n]) -> int32: the product of the differences.
  kIntegerMatmul,
  kIntegerConv,   ///< The same for a conv, with its attributes. It is never transposed.
  kFloat8Matmul,  ///< (Float8 a[m, k], b[n, k]) -> float32. Tensor cores may keep only 14 bits of the sums.
  kFloat8Conv,    ///< Likewise.
};

/// As engine files spell it.
std::string_view name_of(Op op);
std::optional<Op> op_named(std::string_view name);
bool is_composite(Op op);
/// Whether the node has a result type of its own, whatever its float operands are stored as.
bool computes(Op op);
/// Whether all operands have the result's shape, and each element depends on theirs at the same position alone.
inline bool is_elementwise(Op op) { return op == Op::kMap || op == Op::kQuantize || op == Op::kDequantize; }
inline bool is_matrix_product(Op op) {
  return op == Op::kMatmul || op == Op::kBlockMatmul || op == Op::kIntegerMatmul || op == Op::kFloat8Matmul;
}
inline bool is_attention(Op op) { return op == Op::kAttention || op == Op::kCappedAttention; }
inline bool is_convolution(Op op) { return op == Op::kConv || op == Op::kIntegerConv || op == Op::kFloat8Conv; }
/// A product of two tensors of levels.
inline bool is_level_product(Op op) { return op >= Op::kIntegerMatmul; }

/// How a reduce, prefix, scatter or pool merges values. kMin and kMax propagate NaN. kArgMin and kArgMax take one
/// axis and give the first extreme's position as int64, counting NaN as the extreme. Over nothing, each gives its
/// identity (kMean: NaN; kArgMin, kArgMax: 0). Engine files hold these numbers.
enum class Combiner : uint8_t { kReplace, kSum, kProduct, kMin, kMax, kMean, kArgMin, kArgMax };

/// A sliding window over the spatial axes. In a transposed convolution the pads crop, and may be negative.
struct Window {
  Ints size;
  Ints strides;
  Ints dilations;
  Dims pads_before;
  Dims pads_after;

  int rank() const { return static_cast<int>(size.size()); }
};

// Typed views of attributes.
ScalarFunction function_of(const Node& map);
Combiner combiner_of(const Node& node);
int axis_of(const Node& node);
Window window_of(const Node& conv_or_pool);

}  // namespace camshaft
