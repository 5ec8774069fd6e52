// The representation behind Dim, shared by the files of this folder.
#pragma once

#include <algorithm>
#include <compare>
#include <vector>

#include "shape/dim.h"

namespace camshaft {

/// Terms in canonical order, with no two alike and none zero.
struct Polynomial {
  std::vector<Term> terms;
  Interval range;
  uint64_t hash = 0;
  int64_t size = 0;
};

class DimFactory {
 public:
  /// Sorts and merges `terms`, whose factors are each in canonical order.
  static Dim sum(std::vector<Term> terms, int64_t constant);
  static Dim with_constant(const Dim& dim, int64_t constant);
  static const Polynomial* polynomial_of(const Dim& dim) { return dim.polynomial_.get(); }
  /// An atom exactly as given, with no simplification.
  static Dim atom(Atom::Kind kind, Dims operands, Interval range);
};

inline Dim dim_of(Term term) { return DimFactory::sum({std::move(term)}, 0); }
/// The terms to try in a search that copies the whole sum for each. There are few enough to keep its time linear.
inline std::span<const Term> terms_to_try(const Dim& sum) {
  return sum.terms().first(std::min<size_t>(sum.terms().size(), 32));
}
/// `term` without its factor number `position`.
Dim cofactor(const Term& term, size_t position);

/// An order that depends only on structure and on the order in which symbols were made, so that generated code is
/// the same in every process.
std::strong_ordering compare(const Atom& a, const Atom& b);
std::strong_ordering compare(const Dim& a, const Dim& b);

int64_t checked_add(int64_t a, int64_t b);
int64_t checked_multiply(int64_t a, int64_t b);
int64_t floor_divide(int64_t a, int64_t b);
int64_t floor_modulo(int64_t a, int64_t b);

Interval operator+(Interval a, Interval b);
Interval operator*(Interval a, Interval b);
inline bool is_bounded(Interval range) { return range.min != Interval::kLowest && range.max != Interval::kHighest; }

/// x = divisor * quotient + rest, where `rest` keeps the terms that `divisor` does not divide, and a constant in
/// [0, divisor).
struct Split {
  Dim quotient;
  Dim rest;
};
Split split(const Dim& x, int64_t divisor);
/// x / divisor, if x's bounds decide it.
std::optional<int64_t> known_quotient(const Dim& x, int64_t divisor);

}  // namespace camshaft
