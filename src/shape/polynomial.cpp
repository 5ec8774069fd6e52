#include "shape/polynomial.h"

#include <camshaft/error.h>

#include <algorithm>
#include <atomic>

#include "base/check.h"
#include "base/hash.h"

namespace camshaft {
namespace {

using Factors = std::vector<std::shared_ptr<const Atom>>;
__extension__ using Wide = __int128;

[[noreturn]] void fail_overflow() {
  throw Error("a size computed from the model's shapes does not fit in 64 bits",
              "check the shapes and the constants that feed them");
}

int64_t saturate(Wide value) {
  return static_cast<int64_t>(std::clamp<Wide>(value, Interval::kLowest, Interval::kHighest));
}
bool is_infinite(int64_t bound) { return bound == Interval::kLowest || bound == Interval::kHighest; }

int64_t multiply_bounds(int64_t a, int64_t b) {
  if (a == 0 || b == 0) return 0;
  if (is_infinite(a) || is_infinite(b)) return (a < 0) == (b < 0) ? Interval::kHighest : Interval::kLowest;
  return saturate(Wide{a} * b);
}

/// Higher degrees come first, so that a polynomial's first term leads it in long division.
std::strong_ordering compare(const Factors& a, const Factors& b) {
  if (a.size() != b.size()) return b.size() <=> a.size();
  for (size_t i = 0; i < a.size(); ++i) {
    if (const auto order = compare(*a[i], *b[i]); order != 0) return order;
  }
  return std::strong_ordering::equal;
}

Factors multiply(const Factors& a, const Factors& b) {
  Factors factors(a.size() + b.size());
  std::merge(a.begin(), a.end(), b.begin(), b.end(), factors.begin(),
             [](const auto& x, const auto& y) { return compare(*x, *y) < 0; });
  const auto repeats_condition = [](const auto& x, const auto& y) {
    return x->range.min >= 0 && x->range.max <= 1 && compare(*x, *y) == 0;
  };
  factors.erase(std::unique(factors.begin(), factors.end(), repeats_condition), factors.end());
  return factors;
}

void append_scaled(std::vector<Term>& terms, const Dim& dim, int64_t scale) {
  if (scale == 0) return;
  for (const Term& term : dim.terms()) terms.push_back({checked_multiply(term.coefficient, scale), term.factors});
}

Dim make_symbol(std::string name, Interval range, std::optional<Dim> extent) {
  static std::atomic<uint64_t> next_serial{1};
  const uint64_t serial = next_serial++;
  return dim_of(std::make_shared<const Atom>(Atom{.range = range,
                                                  .hash = hash_combine(0, serial),
                                                  .serial = serial,
                                                  .name = std::move(name),
                                                  .extent = std::move(extent)}));
}

}  // namespace

int64_t checked_add(int64_t a, int64_t b) {
  int64_t sum = 0;
  if (__builtin_add_overflow(a, b, &sum)) fail_overflow();
  return sum;
}

int64_t checked_multiply(int64_t a, int64_t b) {
  int64_t product = 0;
  if (__builtin_mul_overflow(a, b, &product)) fail_overflow();
  return product;
}

int64_t floor_divide(int64_t a, int64_t b) {
  if (b == 0) return 0;
  if (b == -1) return checked_multiply(a, -1);
  return a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
}

int64_t floor_modulo(int64_t a, int64_t b) {
  if (b == 0 || b == -1) return 0;
  const int64_t rest = a % b;
  return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

Interval operator+(Interval a, Interval b) {
  const bool no_min = a.min == Interval::kLowest || b.min == Interval::kLowest;
  const bool no_max = a.max == Interval::kHighest || b.max == Interval::kHighest;
  return {no_min ? Interval::kLowest : saturate(Wide{a.min} + b.min),
          no_max ? Interval::kHighest : saturate(Wide{a.max} + b.max)};
}

Interval operator*(Interval a, Interval b) {
  const auto [low, high] = std::minmax({multiply_bounds(a.min, b.min), multiply_bounds(a.min, b.max),
                                        multiply_bounds(a.max, b.min), multiply_bounds(a.max, b.max)});
  return {low, high};
}

std::strong_ordering compare(const Atom& a, const Atom& b) {
  if (&a == &b) return std::strong_ordering::equal;
  if (a.kind != b.kind) return a.kind <=> b.kind;
  for (size_t i = 0; i < a.operands.size(); ++i) {
    if (const auto order = compare(a.operands[i], b.operands[i]); order != 0) return order;
  }
  return a.serial <=> b.serial;
}

std::strong_ordering compare(const Dim& a, const Dim& b) {
  const auto left = a.terms();
  const auto right = b.terms();
  if (left.size() != right.size()) return right.size() <=> left.size();
  for (size_t i = 0; i < left.size() && left.data() != right.data(); ++i) {
    if (const auto order = compare(left[i].factors, right[i].factors); order != 0) return order;
    if (left[i].coefficient != right[i].coefficient) return left[i].coefficient <=> right[i].coefficient;
  }
  return a.constant_term() <=> b.constant_term();
}

Dim DimFactory::sum(std::vector<Term> terms, int64_t constant) {
  std::sort(terms.begin(), terms.end(), [](const Term& a, const Term& b) { return compare(a.factors, b.factors) < 0; });
  Polynomial polynomial{.range = {0, 0}};
  for (Term& term : terms) {
    if (term.factors.empty()) {
      constant = checked_add(constant, term.coefficient);
    } else if (!polynomial.terms.empty() && compare(polynomial.terms.back().factors, term.factors) == 0) {
      polynomial.terms.back().coefficient = checked_add(polynomial.terms.back().coefficient, term.coefficient);
    } else {
      polynomial.terms.push_back(std::move(term));
    }
  }
  std::erase_if(polynomial.terms, [](const Term& term) { return term.coefficient == 0; });
  Dim dim(constant);
  if (polynomial.terms.empty()) return dim;

  for (const Term& term : polynomial.terms) {
    Interval range{term.coefficient, term.coefficient};
    polynomial.hash = hash_combine(polynomial.hash, term.coefficient);
    for (const auto& factor : term.factors) {
      range = range * factor->range;
      polynomial.hash = hash_combine(polynomial.hash, factor->hash);
      polynomial.size = saturate(Wide{polynomial.size} + factor->size);
    }
    polynomial.range = polynomial.range + range;
  }
  dim.polynomial_ = std::make_shared<const Polynomial>(std::move(polynomial));
  return dim;
}

Dim DimFactory::with_constant(const Dim& dim, int64_t constant) {
  Dim changed = dim;
  changed.constant_ = constant;
  return changed;
}

Dim DimFactory::atom(Atom::Kind kind, Dims operands, Interval range) {
  if (range.min == range.max && is_bounded(range)) return range.min;
  Atom atom{.kind = kind, .operands = std::move(operands), .range = range, .hash = static_cast<uint64_t>(kind)};
  for (const Dim& operand : atom.operands) {
    atom.hash = hash_combine(atom.hash, operand.hash());
    atom.size = saturate(Wide{atom.size} + expression_size(operand));
  }
  return dim_of(std::make_shared<const Atom>(std::move(atom)));
}

Dim dim_of(std::shared_ptr<const Atom> atom) { return dim_of(Term{1, {std::move(atom)}}); }

Dim cofactor(const Term& term, size_t position) {
  Term rest = term;
  rest.factors.erase(rest.factors.begin() + static_cast<ptrdiff_t>(position));
  return dim_of(std::move(rest));
}

Dim Dim::symbol(std::string name, Interval range) { return make_symbol(std::move(name), range, std::nullopt); }

Dim Dim::index(std::string name, const Dim& extent) {
  return make_symbol(std::move(name), {0, std::clamp<int64_t>(extent.bounds().max, 1, kMaxExtent) - 1}, extent);
}

int64_t Dim::value() const {
  check(is_constant(), "the Dim is a constant");
  return constant_;
}

const Atom* Dim::as_atom() const {
  if (constant_ != 0 || terms().size() != 1) return nullptr;
  const Term& term = terms().front();
  return term.coefficient == 1 && term.factors.size() == 1 ? term.factors.front().get() : nullptr;
}

bool Dim::is_symbol() const {
  const Atom* atom = as_atom();
  return atom != nullptr && atom->kind == Atom::Kind::kSymbol;
}

Interval Dim::bounds() const {
  const Interval constant{constant_, constant_};
  return polynomial_ ? polynomial_->range + constant : constant;
}

uint64_t Dim::hash() const { return hash_combine(polynomial_ ? polynomial_->hash : 0, constant_); }

std::span<const Term> Dim::terms() const { return polynomial_ ? polynomial_->terms : std::span<const Term>(); }

bool operator==(const Dim& a, const Dim& b) {
  if (a.constant_ != b.constant_) return false;
  if (a.polynomial_ == b.polynomial_) return true;
  return a.polynomial_ && b.polynomial_ && a.polynomial_->hash == b.polynomial_->hash && compare(a, b) == 0;
}

int64_t expression_size(const Dim& dim) { return dim.is_constant() ? 0 : DimFactory::polynomial_of(dim)->size; }

Dim operator+(const Dim& a, const Dim& b) {
  const int64_t constant = checked_add(a.constant_term(), b.constant_term());
  if (a.is_constant() || b.is_constant()) return DimFactory::with_constant(a.is_constant() ? b : a, constant);
  std::vector<Term> terms(a.terms().begin(), a.terms().end());
  terms.insert(terms.end(), b.terms().begin(), b.terms().end());
  return DimFactory::sum(std::move(terms), constant);
}

Dim operator-(const Dim& a) { return a * -1; }
Dim operator-(const Dim& a, const Dim& b) { return a + -b; }

Dim operator*(const Dim& a, const Dim& b) {
  const int64_t constant = checked_multiply(a.constant_term(), b.constant_term());
  if (a.is_constant() && b.is_constant()) return constant;
  if (a == 1) return b;
  if (b == 1) return a;
  // A product of k sums has 2^k terms.
  constexpr size_t kMaxTerms = 4096;
  if ((a.terms().size() + 1) * (b.terms().size() + 1) > kMaxTerms && !a.is_constant() && !b.is_constant()) {
    throw Error("the formula of a size has over 4096 terms, the limit", "give some dynamic axes a fixed size");
  }
  std::vector<Term> terms;
  append_scaled(terms, a, b.constant_term());
  append_scaled(terms, b, a.constant_term());
  for (const Term& left : a.terms()) {
    for (const Term& right : b.terms()) {
      terms.push_back({checked_multiply(left.coefficient, right.coefficient), multiply(left.factors, right.factors)});
    }
  }
  return DimFactory::sum(std::move(terms), constant);
}

Dim product(std::span<const Dim> dims) {
  if (std::find(dims.begin(), dims.end(), Dim(0)) != dims.end()) return 0;
  Dim result = 1;
  for (const Dim& dim : dims) result *= dim;
  return result;
}

}  // namespace camshaft
