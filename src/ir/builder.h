// Functions that add well-typed nodes to a graph. They infer shapes, skip steps that change nothing, fold arithmetic
// on known contents, and report what a model can get wrong through Graph::require, with the current origin.
// A negative axis counts from the end.
#pragma once

#include <optional>
#include <string>
#include <variant>

#include "base/dtypes.h"
#include "ir/graph.h"

namespace camshaft {

// Sources.

Value constant(Graph& graph, Tensor value);
Value scalar(Graph& graph, DType dtype, double value);
Value integer_scalar(Graph& graph, DType dtype, int64_t value);
/// `value` everywhere.
Value full(Graph& graph, const Type& type, double value);
Value iota(Graph& graph, const Dim& count);
/// Each element's position along `axis`, as int64, in the shape `dims`.
Value iota(Graph& graph, const Dims& dims, int axis);
/// An integer or bool tensor of these Dims: a constant, if they all are.
Value dim_value(Graph& graph, const Dims& values, const Shape& shape, DType dtype = DType::kInt64);
/// An int64 scalar.
Value dim_value(Graph& graph, const Dim& value);
Value random_key(Graph& graph);

// What is known of a value without running anything.

/// The elements of a small integer or bool tensor, in row-major order.
std::optional<Dims> known_contents(Value value);
/// The tensor of a kConstant, or null.
const Tensor* constant_of(Value value);
/// The number that fills `value`: a constant whose elements are all alike, seen through re-indexing.
std::optional<double> uniform_value(Value value);

// Elementwise. Operands broadcast as NumPy's do.

/// A Value, or a number that takes the type of the Values beside it (float32 beside a half type, so it loses nothing).
struct Operand {
  // NOLINTBEGIN(google-explicit-constructor): these conversions let importers read as formulas.
  Operand(Value value) : held(value) {}
  Operand(double number) : held(number) {}
  Operand(int64_t number) : held(number) {}
  Operand(int number) : held(int64_t{number}) {}
  // NOLINTEND(google-explicit-constructor)
  std::variant<Value, double, int64_t> held;
};

/// The result is stored as the Values are, or as float32 if they differ. Not for the conversions below.
Value map(ScalarFunction function, const std::vector<Operand>& operands);
/// Between bool, integer and float types.
Value cast(Value x, DType dtype);
Value bitcast(Value x, DType dtype);
Value saturate(Value x, DType dtype);
Value decode_float8(Value x);
/// `x` stored as another of float16, bfloat16 and float32, where a fused kernel may skip the rounding.
Value stored_as(Value x, DType dtype);
/// A half value as float32, so that a formula over it rounds only once. Other types are unchanged.
Value widened(Value x);

// clang-format off
inline Value operator+(Operand a, Operand b) { return map(ScalarFunction::kAdd, {a, b}); }
inline Value operator-(Operand a, Operand b) { return map(ScalarFunction::kSub, {a, b}); }
inline Value operator*(Operand a, Operand b) { return map(ScalarFunction::kMul, {a, b}); }
inline Value operator/(Operand a, Operand b) { return map(ScalarFunction::kDiv, {a, b}); }
inline Value operator&(Operand a, Operand b) { return map(ScalarFunction::kAnd, {a, b}); }
inline Value operator|(Operand a, Operand b) { return map(ScalarFunction::kOr, {a, b}); }
inline Value operator^(Operand a, Operand b) { return map(ScalarFunction::kXor, {a, b}); }
inline Value operator<<(Operand a, Operand b) { return map(ScalarFunction::kShiftLeft, {a, b}); }
inline Value operator>>(Operand a, Operand b) { return map(ScalarFunction::kShiftRight, {a, b}); }
inline Value operator-(Value x) { return map(ScalarFunction::kNeg, {x}); }
inline Value operator~(Value x) { return map(ScalarFunction::kNot, {x}); }
inline Value min(Operand a, Operand b) { return map(ScalarFunction::kMin, {a, b}); }
inline Value max(Operand a, Operand b) { return map(ScalarFunction::kMax, {a, b}); }
inline Value clamp(Value x, Operand low, Operand high) { return min(max(x, low), high); }
inline Value pow(Operand a, Operand b) { return map(ScalarFunction::kPow, {a, b}); }
inline Value mod(Operand a, Operand b) { return map(ScalarFunction::kMod, {a, b}); }
inline Value equal(Operand a, Operand b) { return map(ScalarFunction::kEqual, {a, b}); }
inline Value less(Operand a, Operand b) { return map(ScalarFunction::kLess, {a, b}); }
inline Value less_equal(Operand a, Operand b) { return map(ScalarFunction::kLessEqual, {a, b}); }
inline Value select(Value condition, Operand a, Operand b) { return map(ScalarFunction::kSelect, {condition, a, b}); }
inline Value abs(Value x) { return map(ScalarFunction::kAbs, {x}); }
inline Value floor(Value x) { return map(ScalarFunction::kFloor, {x}); }
inline Value ceil(Value x) { return map(ScalarFunction::kCeil, {x}); }
inline Value round(Value x) { return map(ScalarFunction::kRound, {x}); }
inline Value sqrt(Value x) { return map(ScalarFunction::kSqrt, {x}); }
inline Value rsqrt(Value x) { return map(ScalarFunction::kRsqrt, {x}); }
inline Value exp(Value x) { return map(ScalarFunction::kExp, {x}); }
inline Value expm1(Value x) { return map(ScalarFunction::kExpm1, {x}); }
inline Value log(Value x) { return map(ScalarFunction::kLog, {x}); }
inline Value log1p(Value x) { return map(ScalarFunction::kLog1p, {x}); }
inline Value sin(Value x) { return map(ScalarFunction::kSin, {x}); }
inline Value cos(Value x) { return map(ScalarFunction::kCos, {x}); }
inline Value tanh(Value x) { return map(ScalarFunction::kTanh, {x}); }
inline Value erf(Value x) { return map(ScalarFunction::kErf, {x}); }
inline Value sigmoid(Value x) { return map(ScalarFunction::kSigmoid, {x}); }
inline Value is_nan(Value x) { return map(ScalarFunction::kIsNan, {x}); }
// clang-format on

// Re-indexing.

/// `axis` as a position in [0, rank). Fails if it is out of range.
int resolve_axis(const Graph& graph, int64_t axis, int rank);
Value reshape(Value x, const Dims& dims);
/// Inserts an axis of extent 1, which becomes axis `axis` of the result.
Value unsqueeze(Value x, int64_t axis);
Value squeeze(Value x, int64_t axis);
/// `x` under the extents `dims`, which it is required to have.
Value with_dims(Value x, const Dims& dims, const Problem& problem);
Value transpose(Value x, const Ints& permutation);
Value move_axis(Value x, int64_t from, int64_t to);
Ints inverse_permutation(const Ints& permutation);
/// The shape that NumPy's rule gives.
Dims broadcast_dims(Graph& graph, const Dims& a, const Dims& b);
/// Adds leading axes as needed. Each extent of x is required to equal its target or be 1.
Value broadcast(Value x, const Dims& dims);
/// The caller guarantees that every element lies within x.
Value slice(Value x, const Dims& starts, const Dims& sizes, const Ints& steps);
Value slice_axis(Value x, int64_t axis, const Dim& start, const Dim& size, int64_t step = 1);
/// Entry `position` of `axis`, without that axis. The caller guarantees that it exists.
Value pick(Value x, int64_t axis, const Dim& position);
/// The caller guarantees that no pad is negative.
Value pad(Value x, const Dims& before, const Dims& after, Operand fill);
Value concat(const Values& parts, int64_t axis);
/// The parts, which have one shape, along a new axis.
Value stack(const Values& parts, int64_t axis);

// Indexed. The index tensors broadcast with each other.

Value gather(Value x, int64_t axis, const Values& indices);
Value scatter(Value x, int64_t axis, const Values& indices, Value updates, Combiner combiner);
/// A replacing scatter in which no two updates meet.
Value scatter_distinct(Value x, int64_t axis, const Values& indices, Value updates, Attributes hints = {});

// Along axes.

/// Bools take kMin and kMax. Sums and products of a half type are stored as float32.
Value reduce(Value x, const Ints& axes, Combiner combiner, bool keep_axes = true);
Value prefix(Value x, int64_t axis, Combiner combiner);
struct Sorted {
  Value values;
  Value positions;
};
/// The first `count` along `axis`, which is required to have that many.
Sorted sort(Value x, int64_t axis, bool descending, const Dim& count);

// Library work.

/// NumPy's matmul, vectors and broadcasting included.
Value matmul(Value a, Value b);
/// a[..., m, k] times the transpose of b[..., n, k]. Leading axes broadcast.
Value matmul_transposed(Value a, Value b);
/// These three are channels-last. `window.size` repeats the weights' spatial extents.
Value conv(Value x, Value weights, const Window& window, int64_t groups);
Value conv_transposed(Value x, Value weights, const Window& window, int64_t groups);
Value pool(Value x, const Window& window, Combiner combiner);

// Data-dependent shapes.

/// The elements of an integer or bool tensor of fixed shape: its known contents, or else new symbols that are bound
/// when it has been computed. The caller guarantees `range`.
Dims read_dims(Value x, Interval range, const std::string& name);
/// The int64 positions at which a bool vector is true. Their number is a new symbol.
Value nonzero(Value mask);
/// See Op::kNms.
Value nms(Value boxes, Value eligible, Value limit, Value threshold);

}  // namespace camshaft
