#include "ir/fourier.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <functional>
#include <numbers>

#include "ir/builder.h"
#include "ir/known_contents.h"
#include "ir/positions.h"

namespace camshaft {
namespace {

constexpr DType kWide = DType::kFloat64;
/// Longer transforms are made of shorter ones: of their factors if they have any, and else by way of a chirp.
constexpr int64_t kLongestUnsplitTransform = 64;
constexpr int64_t kLongestDirectTransform = 512;

/// a times b, under any bilinear `multiply`. b has both parts.
template <class Multiply>
Complex complex_product(const Complex& a, const Complex& b, const Multiply& multiply) {
  if (!a.imaginary) return {multiply(a.real, b.real), multiply(a.real, b.imaginary)};
  return {multiply(a.real, b.real) - multiply(a.imaginary, b.imaginary),
          multiply(a.real, b.imaginary) + multiply(a.imaginary, b.real)};
}

Complex operator*(const Complex& a, const Complex& b) {
  return complex_product(a, b, [](Value x, Value y) { return x * y; });
}

/// exp(sign * 2 pi i * steps / period)
Complex turned(Value steps, const Dim& period, int sign) {
  Graph& graph = steps.graph();
  const Value angle = cast(mod(steps, dim_value(graph, period)), kWide) * (sign * 2 * std::numbers::pi) /
                      number_of(graph, period, kWide);
  return {cos(angle), sin(angle)};
}

Complex roots_of_unity(Graph& graph, const Dim& rows, const Dim& columns, const Dim& length, int sign) {
  return turned(positions_along(graph, rows, 0, 2) * iota(graph, columns), length, sign);
}

Complex first_columns(const Complex& x, const Dim& count) {
  return x.each_part([&](Value v) { return slice_axis(v, 1, 0, count); });
}

/// Short factors of the length, or none if it has a long prime one or is not fixed.
Dims short_factors(const Dim& length) {
  if (provably_le(length, kLongestUnsplitTransform)) return {length};
  const Dims whole = provably_le(length, kLongestDirectTransform) ? Dims{length} : Dims();
  if (!length.is_constant()) return whole;
  auto factor = static_cast<int64_t>(std::sqrt(length.value()));
  while (length.value() % factor != 0) --factor;
  if (factor == 1) return whole;
  Dims factors = short_factors(factor);
  const Dims rest = short_factors(length.value() / factor);
  if (factors.empty() || rest.empty()) return {};
  factors.insert(factors.end(), rest.begin(), rest.end());
  return factors;
}

/// The first `bins` of each row's transform.
using Transform = std::function<Complex(const Complex& rows, const Dim& bins, int sign)>;

/// Cooley and Tukey's step: see a row as a matrix, transform its columns, twist, and transform its rows of `inner`.
Complex transform_in_two_steps(const Complex& x, const Dim& inner, const Dim& outer, const Dim& bins, int sign,
                               const Transform& of_columns, const Transform& of_rows) {
  const Dim rows = x.real.dim(0);
  const Dim length = inner * outer;
  const auto swap_axes = [&](const Complex& z, const Dim& first, const Dim& second, const Dims& dims) {
    return z.each_part([&](Value v) { return reshape(transpose(reshape(v, {rows, first, second}), {0, 2, 1}), dims); });
  };
  const auto as_matrices = [&](Value v) { return reshape(v, {rows, inner, outer}); };
  const Complex columns = of_columns(swap_axes(x, outer, inner, {rows * inner, outer}), outer, sign);
  const Complex twisted = columns.each_part(as_matrices) * roots_of_unity(x.real.graph(), inner, outer, length, sign);
  const Complex spectrum = of_rows(swap_axes(twisted, inner, outer, {rows * outer, inner}), inner, sign);
  return first_columns(swap_axes(spectrum, outer, inner, {rows, length}), bins);
}

/// For rows whose length is the product of `factors`, which must outlive it.
Transform by_factors(std::span<const Dim> factors) {
  return [factors](const Complex& x, const Dim& bins, int sign) {
    const Dim& first = factors.front();
    if (factors.size() == 1)
      return complex_product(x, roots_of_unity(x.real.graph(), bins, first, first, sign), matmul_transposed);
    return transform_in_two_steps(x, first, product(factors.subspan(1)), bins, sign, by_factors(factors.subspan(1)),
                                  by_factors(factors.first(1)));
  };
}

Complex by_primitive(const Complex& x, const Dim& bins, int sign) {
  const Value pairs = fourier_transform(x, bins, sign);
  return {pick(pairs, 2, 0), pick(pairs, 2, 1)};
}

Complex rows_of(const Values& operands) { return {operands[0], operands.size() > 1 ? operands[1] : Value()}; }
int sign_of(const Node& node) { return static_cast<int>(node.attributes().integer("sign")); }
Value as_pairs(const Complex& y) { return stack({y.real, y.imaginary}, -1); }

/// A number whose cube is over `volume`.
Dim side_of_cube(Graph& graph, const Dim& volume) {
  const auto side_for = [](int64_t number) { return static_cast<int64_t>(std::cbrt(number)) + 1; };
  if (volume.is_constant()) return side_for(volume.value());
  const Value side = cast(pow(number_of(graph, volume, kWide), 1.0 / 3), DType::kInt64) + 1;
  return read_dims(side, {1, side_for(2 * kMaxExtent)}, "transform_factor").front();
}

/// Bluestein's method: a transform of any length is a circular convolution with a chirp, at any length over twice that.
Complex transform_by_chirp(const Complex& x, const Dim& bins, int sign, const Dim& padded, const Transform& transform) {
  Graph& graph = x.real.graph();
  const Dim length = x.real.dim(1);
  const auto chirp = [&](Value position, int direction) { return turned(position * position, length * 2, direction); };
  const auto spectrum = [&](const Complex& z) { return transform(z, padded, -1); };

  const Value position = positions_along(graph, padded, 1, 2);
  const Complex filter = chirp(min(position, dim_value(graph, padded) - position), -sign);
  const Complex signal =
      (x * chirp(iota(graph, length), sign)).each_part([&](Value v) { return resize_axis(v, 1, padded, 0.0); });
  const Complex convolved = transform(spectrum(signal) * spectrum(filter), bins, 1);
  Complex y = (convolved * chirp(iota(graph, bins), sign)).each_part([&](Value v) {
    return v / number_of(graph, padded, kWide);
  });
  // The bins that are real must be exactly so, or rounding would decide the sign of their phase.
  if (!x.imaginary)
    y.imaginary = select(equal(mod(iota(graph, bins) * 2, dim_value(graph, length)), 0), 0.0, y.imaginary);
  return y;
}

}  // namespace

Value fourier_transform(const Complex& x, const Dim& bins, int sign) {
  Dims dims = x.real.dims();
  const Dim length = std::exchange(dims.back(), bins);
  const Dim rows = product(std::span(dims).first(dims.size() - 1));
  Values parts{reshape(x.real, {rows, length})};
  if (x.imaginary) parts.push_back(reshape(x.imaginary, {rows, length}));
  dims.emplace_back(2);
  return reshape(add_value(Op::kFourier, parts, {{"sign", int64_t{sign}}}, {kWide, {rows, bins, 2}}), dims);
}

Value expand_fourier(const Node& node, const Values& operands) {
  const Complex x = rows_of(operands);
  const Dim length = x.real.dim(1);
  const Dim bins = node.result().dim(1);
  if (const Dims factors = short_factors(length); !factors.empty())
    return as_pairs(by_factors(factors)(x, bins, sign_of(node)));
  const Dims sides(3, side_of_cube(x.real.graph(), length * 2));
  return as_pairs(transform_by_chirp(x, bins, sign_of(node), product(sides), by_factors(sides)));
}

Value fourier_in_two_steps(const Node& node, int64_t factor) {
  const Complex x = rows_of(node.operands());
  return as_pairs(transform_in_two_steps(x, factor, x.real.dim(1) / factor, node.result().dim(1), sign_of(node),
                                         by_primitive, by_primitive));
}

Value fourier_by_chirp(const Node& node) {
  const Complex x = rows_of(node.operands());
  const auto padded = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(2 * x.real.dim(1).value() - 1)));
  return as_pairs(transform_by_chirp(x, node.result().dim(1), sign_of(node), padded, by_primitive));
}

}  // namespace camshaft
