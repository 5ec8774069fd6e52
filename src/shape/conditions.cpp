// Comparisons between Dims: what can be proven, and the atoms that stand for what cannot.
#include <algorithm>
#include <cstdlib>
#include <numeric>

#include "shape/polynomial.h"

namespace camshaft {
namespace {

using Kind = Atom::Kind;

/// Proves that a Dim is not negative, by replacing its atoms with bounds on them. It gives up after a fixed effort.
class Prover {
 public:
  bool is_nonnegative(const Dim& x) {
    const Interval range = x.bounds();
    if (range.min >= 0) return true;
    if (range.max < 0 || --goals_left_ < 0 || !has_modest_numbers(x)) return false;
    for (const Term& term : x.terms()) {
      for (size_t position = 0; position < term.factors.size(); ++position) {
        if (!can_rewrite(term, position)) continue;
        // Each attempt copies the whole expression, and a product of sums has exponentially many terms.
        work_left_ -= std::min(expression_size(x), kMaxWork + 1);
        if (work_left_ < 0) return false;
        if (proves_through(x, term, position)) return true;
      }
    }
    return false;
  }

 private:
  /// Keeps the rewriting below far from overflow.
  static bool has_modest_numbers(const Dim& x) {
    constexpr int64_t kLimit = int64_t{1} << 30;
    const auto modest = [](int64_t number) { return number > -kLimit && number < kLimit; };
    return modest(x.constant_term()) &&
           std::all_of(x.terms().begin(), x.terms().end(), [&](const Term& term) { return modest(term.coefficient); });
  }

  static bool can_rewrite(const Term& term, size_t position) {
    const Atom& atom = *term.factors[position];
    if (atom.kind == Kind::kSymbol) return term.coefficient < 0 && atom.extent && !atom.extent->is_constant();
    return std::all_of(atom.operands.begin(), atom.operands.end(), has_modest_numbers);
  }

  bool proves_through(const Dim& x, const Term& term, size_t position) {
    const Atom& atom = *term.factors[position];
    const bool lowers = term.coefficient < 0;
    const Dim weight = cofactor(term, position);
    if (lowers ? weight.bounds().max > 0 : weight.bounds().min < 0) return false;

    const Dim others = x - dim_of(term);
    const auto holds_with = [&](const Dim& bound) { return is_nonnegative(others + weight * bound); };
    switch (atom.kind) {
      case Kind::kSymbol: return holds_with(*atom.extent - 1);
      case Kind::kMod: return lowers && atom.range.min >= 0 && holds_with(atom.operands[1] - 1);
      case Kind::kMin:
      case Kind::kMax:
        if ((atom.kind == Kind::kMin) == lowers) return holds_with(atom.operands[0]) || holds_with(atom.operands[1]);
        [[fallthrough]];
      case Kind::kBroadcast: return holds_with(atom.operands[0]) && holds_with(atom.operands[1]);
      case Kind::kFloorDiv: {
        const Dim& divisor = atom.operands[1];
        if (!divisor.is_constant()) return false;
        // x is an integer, so x * divisor > -divisor is enough.
        return is_nonnegative(others * divisor + weight * (atom.operands[0] - (lowers ? 0 : divisor - 1)) + divisor -
                              1);
      }
      case Kind::kAtLeastZero: return holds_in_both_cases(x, atom);
    }
    return false;
  }

  bool holds_in_both_cases(const Dim& x, const Atom& condition) {
    std::vector<Term> if_false;
    std::vector<Term> if_true(x.terms().begin(), x.terms().end());
    for (Term& term : if_true) {
      const auto found = std::find_if(term.factors.begin(), term.factors.end(),
                                      [&](const auto& factor) { return compare(*factor, condition) == 0; });
      if (found == term.factors.end()) {
        if_false.push_back(term);
      } else {
        term.factors.erase(found);
      }
    }
    return is_nonnegative(DimFactory::sum(std::move(if_false), x.constant_term())) &&
           is_nonnegative(DimFactory::sum(std::move(if_true), x.constant_term()));
  }

  static constexpr int64_t kMaxWork = 1 << 13;  ///< In atoms copied.
  int64_t work_left_ = kMaxWork;
  int goals_left_ = 24;
};

/// Whether a - b cannot overflow. Exporters write INT64_MAX and INT64_MIN for "the end".
bool can_subtract(const Dim& a, const Dim& b) {
  constexpr int64_t kLimit = int64_t{1} << 62;
  return a.constant_term() > -kLimit && a.constant_term() < kLimit && b.constant_term() > -kLimit &&
         b.constant_term() < kLimit;
}

Dim commutative_atom(Kind kind, const Dim& a, const Dim& b, Interval range) {
  return DimFactory::atom(kind, compare(a, b) < 0 ? Dims{a, b} : Dims{b, a}, range);
}

bool broadcast_includes(const Dim& whole, const Dim& part) {
  if (whole == part) return true;
  const Atom* atom = whole.as_atom();
  return atom != nullptr && atom->kind == Kind::kBroadcast &&
         (broadcast_includes(atom->operands[0], part) || broadcast_includes(atom->operands[1], part));
}

}  // namespace

bool provably_le(const Dim& a, const Dim& b) {
  if (a.is_constant() && b.is_constant()) return a.value() <= b.value();
  if (a == Interval::kLowest || b == Interval::kHighest) return true;
  if (a.bounds().max != Interval::kHighest && a.bounds().max <= b.bounds().min) return true;
  return can_subtract(a, b) && Prover().is_nonnegative(b - a);
}

bool provably_equal(const Dim& a, const Dim& b) { return a == b || (provably_le(a, b) && provably_le(b, a)); }

bool provably_different(const Dim& a, const Dim& b) {
  if (a.bounds().max < b.bounds().min || b.bounds().max < a.bounds().min) return true;
  if (!can_subtract(a, b)) return false;
  const Dim difference = a - b;
  int64_t step = 0;
  for (const Term& term : difference.terms()) step = std::gcd(step, term.coefficient);
  if (step == 0) return difference != 0;
  return difference.constant_term() % step != 0 || provably_le(1, difference) || provably_le(difference, -1);
}

bool provably_multiple_of(const Dim& x, int64_t divisor) { return x % divisor == 0; }

Dim min(const Dim& a, const Dim& b) {
  if (provably_le(a, b)) return a;
  if (provably_le(b, a)) return b;
  return commutative_atom(Kind::kMin, a, b,
                          {std::min(a.bounds().min, b.bounds().min), std::min(a.bounds().max, b.bounds().max)});
}

Dim max(const Dim& a, const Dim& b) {
  if (provably_le(b, a)) return a;
  if (provably_le(a, b)) return b;
  return commutative_atom(Kind::kMax, a, b,
                          {std::max(a.bounds().min, b.bounds().min), std::max(a.bounds().max, b.bounds().max)});
}

Dim clamp(const Dim& x, const Dim& low, const Dim& high) { return min(max(x, low), high); }

Dim broadcast_extent(const Dim& a, const Dim& b) {
  if (a == 1 || broadcast_includes(b, a)) return b;
  if (b == 1 || broadcast_includes(a, b) || a.is_constant()) return a;
  if (b.is_constant() || provably_different(b, 1)) return b;
  if (provably_different(a, 1)) return a;
  return commutative_atom(Kind::kBroadcast, a, b,
                          {std::min(a.bounds().min, b.bounds().min), std::max(a.bounds().max, b.bounds().max)});
}

Dim at_least_zero(const Dim& x) {
  if (provably_le(0, x)) return 1;
  if (provably_le(x, -1)) return 0;
  if (x.bounds().min == -1 && x.bounds().max == 0) return x + 1;
  // Terms too small to change the sign drop out: 8 * i + lane - 64 >= 0 is i - 8 >= 0.
  for (const Term& term : terms_to_try(x)) {
    if (term.coefficient == Interval::kLowest || std::abs(term.coefficient) == 1) continue;
    for (const int64_t factor : {std::abs(term.coefficient), std::abs(term.coefficient & -term.coefficient)}) {
      if (factor == 1) continue;
      const auto [quotient, rest] = split(x, factor);
      if (const auto carry = known_quotient(rest, factor)) return at_least_zero(quotient + *carry);
    }
  }
  return DimFactory::atom(Kind::kAtLeastZero, {x}, {0, 1});
}

Dim less_equal(const Dim& a, const Dim& b) {
  if (provably_le(a, b)) return 1;
  if (a.bounds().min > b.bounds().max) return 0;
  return at_least_zero(b - a);
}

Dim less(const Dim& a, const Dim& b) {
  if (provably_le(b, a)) return 0;
  if (a.bounds().max < b.bounds().min) return 1;
  return at_least_zero(b - a - 1);
}

Dim equal(const Dim& a, const Dim& b) {
  if (a == b) return 1;
  return provably_different(a, b) ? 0 : both(less_equal(a, b), less_equal(b, a));
}

Dim is_multiple_of(const Dim& x, const Dim& divisor) { return equal(x % divisor, 0); }
Dim both(const Dim& a, const Dim& b) { return min(a, b); }
Dim either(const Dim& a, const Dim& b) { return max(a, b); }
Dim negation(const Dim& condition) { return 1 - condition; }

Dim select(const Dim& condition, const Dim& if_true, const Dim& if_false) {
  if (condition.is_constant()) return condition != 0 ? if_true : if_false;
  // A single 0-or-1 atom is what the prover can split on.
  const Dim flag = DimFactory::atom(Kind::kAtLeastZero, {condition - 1}, {0, 1});
  const bool is_flag = condition.as_atom() != nullptr && condition.as_atom()->kind == Kind::kAtLeastZero;
  return if_false + (is_flag ? condition : flag) * (if_true - if_false);
}

}  // namespace camshaft
