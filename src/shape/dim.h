#pragma once

#include <cstdint>
#include <functional>
#include <limits>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

namespace camshaft {

/// No extent is larger, which keeps interval arithmetic on sizes meaningful.
inline constexpr int64_t kMaxExtent = int64_t{1} << 40;

/// Inclusive bounds. The extremes of int64_t stand for "unbounded".
struct Interval {
  static constexpr int64_t kLowest = std::numeric_limits<int64_t>::min();
  static constexpr int64_t kHighest = std::numeric_limits<int64_t>::max();
  int64_t min = kLowest;
  int64_t max = kHighest;
};

struct Atom;
struct Polynomial;
struct Term;

/// An integer that may depend on symbols: a sum of products of atoms, in canonical form. It is the only shape type,
/// and also the index arithmetic of fused kernels. A condition is a Dim that is 0 or 1. Immutable and cheap to copy.
/// Arithmetic that overflows int64_t throws an Error.
class Dim {
 public:
  Dim(int64_t value = 0) : constant_(value) {}  // NOLINT(google-explicit-constructor): a number is a Dim.

  /// A new symbol, distinct from all others whatever its name.
  static Dim symbol(std::string name, Interval range = {0, kMaxExtent});
  /// A new symbol for a loop index in [0, extent).
  static Dim index(std::string name, const Dim& extent);

  bool is_constant() const { return !polynomial_; }
  std::optional<int64_t> constant() const { return is_constant() ? std::optional(constant_) : std::nullopt; }
  /// The number, for a Dim that is known to be constant.
  int64_t value() const;
  /// The atom that this Dim consists of, if it is just one.
  const Atom* as_atom() const;
  bool is_symbol() const;
  Interval bounds() const;
  uint64_t hash() const;

  /// The Dim is constant_term() plus the sum of terms().
  int64_t constant_term() const { return constant_; }
  std::span<const Term> terms() const;

  /// The same expression. Different expressions may still have equal values: false means unknown.
  friend bool operator==(const Dim& a, const Dim& b);

 private:
  friend class DimFactory;
  int64_t constant_ = 0;
  std::shared_ptr<const Polynomial> polynomial_;
};

using Dims = std::vector<Dim>;

/// A factor that is not itself a sum or product.
struct Atom {
  enum class Kind : uint8_t { kSymbol, kFloorDiv, kMod, kMin, kMax, kAtLeastZero, kBroadcast };
  Kind kind = Kind::kSymbol;
  Dims operands;  ///< Two, but one for kAtLeastZero and none for a symbol.
  Interval range;
  uint64_t hash = 0;
  int64_t size = 1;           ///< Atoms in the expression, written out as a tree.
  uint64_t serial = 0;        ///< A symbol's identity. Later symbols have larger ones.
  std::string name;           ///< A symbol's name in messages.
  std::optional<Dim> extent;  ///< What a loop index stays below.
};

struct Term {
  int64_t coefficient = 1;
  std::vector<std::shared_ptr<const Atom>> factors;
};

struct DimHash {
  size_t operator()(const Dim& dim) const { return dim.hash(); }
};

Dim dim_of(std::shared_ptr<const Atom> atom);
/// Applies an atom's function, simplifying.
Dim apply(Atom::Kind kind, std::span<const Dim> operands);
/// Atoms in the expression, written out as a tree.
int64_t expression_size(const Dim& dim);

Dim operator+(const Dim& a, const Dim& b);
Dim operator-(const Dim& a, const Dim& b);
Dim operator-(const Dim& a);
Dim operator*(const Dim& a, const Dim& b);
/// Rounds down, and cancels symbolic factors. Dividing by zero gives an unspecified number.
Dim operator/(const Dim& a, const Dim& b);
/// a - a / b * b.
Dim operator%(const Dim& a, const Dim& b);
inline Dim& operator+=(Dim& a, const Dim& b) { return a = a + b; }
inline Dim& operator*=(Dim& a, const Dim& b) { return a = a * b; }
/// For b > 0.
Dim ceil_div(const Dim& a, const Dim& b);
Dim min(const Dim& a, const Dim& b);
Dim max(const Dim& a, const Dim& b);
Dim clamp(const Dim& x, const Dim& low, const Dim& high);
/// The extent that a and b broadcast to, given that they are equal or one is 1.
Dim broadcast_extent(const Dim& a, const Dim& b);
Dim product(std::span<const Dim> dims);
/// Rewrites each x / n * n + x % n in a sum as x.
Dim recombine_digits(const Dim& sum);

// Conditions.
Dim at_least_zero(const Dim& x);
Dim less(const Dim& a, const Dim& b);
Dim less_equal(const Dim& a, const Dim& b);
Dim equal(const Dim& a, const Dim& b);
Dim is_multiple_of(const Dim& x, const Dim& divisor);
Dim both(const Dim& a, const Dim& b);
Dim either(const Dim& a, const Dim& b);
Dim negation(const Dim& condition);
Dim select(const Dim& condition, const Dim& if_true, const Dim& if_false);

// Proofs, where false means unknown.
inline bool provably(const Dim& condition) { return condition.is_constant() && condition.constant_term() != 0; }
bool provably_equal(const Dim& a, const Dim& b);
bool provably_le(const Dim& a, const Dim& b);
bool provably_different(const Dim& a, const Dim& b);
bool provably_multiple_of(const Dim& x, int64_t divisor);

/// The symbols in `dim` that `symbols` lacks are appended to it.
void collect_symbols(const Dim& dim, Dims& symbols);
bool mentions(const Dim& dim, const Dim& symbol);
/// Replaces each symbol for which `replacement` gives a Dim, and simplifies.
Dim substitute(const Dim& dim, const std::function<std::optional<Dim>(const Dim& symbol)>& replacement);
Dim substitute(const Dim& dim, const Dim& symbol, const Dim& replacement);

Dims to_dims(std::span<const int64_t> numbers);
/// The numbers, if every Dim is constant.
std::optional<std::vector<int64_t>> to_constants(std::span<const Dim> dims);
std::string to_string(const Dim& dim);
/// Such as "[batch, 3, 224]".
std::string to_string(std::span<const Dim> dims);
inline std::string format_as(const Dim& dim) { return to_string(dim); }

/// Values for symbols.
class Bindings {
 public:
  void bind(const Dim& symbol, int64_t value);
  std::optional<int64_t> find(const Dim& symbol) const;
  bool can_evaluate(const Dim& dim) const;
  /// Every symbol in `dim` must be bound.
  int64_t evaluate(const Dim& dim) const;
  std::vector<int64_t> evaluate(std::span<const Dim> dims) const;
  /// `dim` with the bound symbols replaced by their values.
  Dim apply_to(const Dim& dim) const;

 private:
  int64_t evaluate(const Atom& atom) const;
  std::unordered_map<uint64_t, int64_t> values_;
};

}  // namespace camshaft
