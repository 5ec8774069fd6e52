// Floor division and modulo, simplified by bounds and divisibility. Fused kernels' index arithmetic depends on these.
#include <algorithm>
#include <numeric>

#include "shape/polynomial.h"

namespace camshaft {
namespace {

using Kind = Atom::Kind;

/// x = factor * coarse + fine, with `fine` in [0, factor).
struct Digits {
  int64_t factor;
  Dim coarse;
  Dim fine;
};

/// The largest factor of `divisor` at which x parts into digits, such as 8 for (8 * i + lane) / 64.
std::optional<Digits> find_digits(const Dim& x, int64_t divisor) {
  std::optional<Digits> best;
  int64_t common = divisor;
  const auto consider = [&](int64_t factor) {
    if (factor == 1 || (best && factor <= best->factor)) return;
    const auto [quotient, rest] = split(x, factor);
    if (const auto carry = known_quotient(rest, factor)) best = {factor, quotient + *carry, rest - *carry * factor};
  };
  for (const Term& term : terms_to_try(x)) {
    const int64_t factor = std::gcd(floor_modulo(term.coefficient, divisor), divisor);
    consider(factor);
    if (factor > 1) common = std::gcd(common, factor);
  }
  if (common != divisor) consider(common);
  return best;
}

Interval quotient_bounds(Interval a, Interval b) {
  if (a.min < 0 || b.min < 0) {
    if (b.min != b.max || b.min <= 0) return {};
    return {a.min == Interval::kLowest ? a.min : floor_divide(a.min, b.min),
            a.max == Interval::kHighest ? a.max : floor_divide(a.max, b.min)};
  }
  return {b.min > 0 ? a.min / b.max : 0, a.max == Interval::kHighest ? a.max : a.max / std::max<int64_t>(b.min, 1)};
}

Dim divide_by_number(const Dim& x, int64_t divisor) {
  const auto [quotient, rest] = split(x, divisor);
  if (const auto known = known_quotient(rest, divisor)) return quotient + *known;
  if (const auto digits = find_digits(rest, divisor)) return quotient + digits->coarse / (divisor / digits->factor);

  const Dim variable = DimFactory::with_constant(rest, 0);
  const Atom* inner = variable.as_atom();
  if (inner != nullptr && inner->kind == Kind::kFloorDiv && inner->operands[1].is_constant() &&
      inner->operands[1].value() < kMaxExtent / divisor) {
    const Dim& first_divisor = inner->operands[1];
    return quotient + (inner->operands[0] + first_divisor * rest.constant_term()) / (first_divisor * divisor);
  }
  return quotient +
         DimFactory::atom(Kind::kFloorDiv, {rest, divisor}, quotient_bounds(rest.bounds(), {divisor, divisor}));
}

Dim modulo_number(const Dim& x, int64_t divisor) {
  const Dim rest = split(x, divisor).rest;
  if (const auto known = known_quotient(rest, divisor)) return rest - Dim(*known) * divisor;
  if (const auto digits = find_digits(rest, divisor)) {
    return digits->coarse % (divisor / digits->factor) * digits->factor + digits->fine;
  }
  const Atom* inner = rest.as_atom();
  if (inner != nullptr && inner->kind == Kind::kMod && inner->operands[1].is_constant() &&
      inner->operands[1].value() % divisor == 0) {
    return inner->operands[0] % divisor;
  }
  return DimFactory::atom(Kind::kMod, {rest, divisor}, {0, divisor - 1});
}

std::optional<Term> divide_exactly(const Term& term, const Term& divisor) {
  if (floor_modulo(term.coefficient, divisor.coefficient) != 0) return std::nullopt;
  Term quotient{floor_divide(term.coefficient, divisor.coefficient), term.factors};
  for (const auto& factor : divisor.factors) {
    const auto found = std::find_if(quotient.factors.begin(), quotient.factors.end(),
                                    [&](const auto& candidate) { return compare(*candidate, *factor) == 0; });
    if (found == quotient.factors.end()) return std::nullopt;
    quotient.factors.erase(found);
  }
  return quotient;
}

/// Polynomial long division.
Split split_symbolic(const Dim& x, const Dim& divisor) {
  constexpr int kMaxSteps = 32;
  Split parts{0, x};
  for (int step = 0; step < kMaxSteps; ++step) {
    std::optional<Term> next;
    for (const Term& term : parts.rest.terms()) {
      if ((next = divide_exactly(term, divisor.terms().front()))) break;
    }
    if (!next) break;
    const Dim piece = dim_of(*std::move(next));
    parts = {parts.quotient + piece, parts.rest - piece * divisor};
  }
  return parts;
}

bool is_remainder(const Dim& rest, const Dim& divisor) {
  return rest == 0 || (provably_le(0, rest) && provably_le(rest + 1, divisor));
}

/// A factor of every term of both, other than 1, if there is one.
std::optional<Dim> common_factor(const Dim& a, const Dim& b) {
  for (const auto& atom : b.terms().front().factors) {
    const Dim factor = dim_of(atom);
    if (atom->range.min >= 0 && split_symbolic(a, factor).rest == 0 && split_symbolic(b, factor).rest == 0)
      return factor;
  }
  return std::nullopt;
}

/// b without the numeric factor that its terms share.
std::pair<int64_t, Dim> take_content(const Dim& b) {
  int64_t content = b.constant_term();
  for (const Term& term : b.terms()) {
    if (content == Interval::kLowest || term.coefficient == Interval::kLowest) return {1, b};
    content = std::gcd(content, term.coefficient);
  }
  return {content, split(b, content).quotient};
}

}  // namespace

Split split(const Dim& x, int64_t divisor) {
  std::vector<Term> quotient;
  std::vector<Term> rest;
  for (const Term& term : x.terms()) {
    if (term.coefficient % divisor == 0) {
      quotient.push_back({term.coefficient / divisor, term.factors});
    } else {
      rest.push_back(term);
    }
  }
  return {DimFactory::sum(std::move(quotient), floor_divide(x.constant_term(), divisor)),
          DimFactory::sum(std::move(rest), floor_modulo(x.constant_term(), divisor))};
}

std::optional<int64_t> known_quotient(const Dim& x, int64_t divisor) {
  const Interval range = x.bounds();
  if (!is_bounded(range) || floor_divide(range.min, divisor) != floor_divide(range.max, divisor)) return std::nullopt;
  return floor_divide(range.min, divisor);
}

Dim operator/(const Dim& a, const Dim& b) {
  if (a.is_constant() && b.is_constant()) return floor_divide(a.value(), b.value());
  if (b == 0) return 0;
  if (b == 1) return a;
  if (b.is_constant()) return b.value() < 0 ? -a / -b : divide_by_number(a, b.value());

  if (const auto [quotient, rest] = split_symbolic(a, b); is_remainder(rest, b)) return quotient;
  if (const auto [content, primitive] = take_content(b); content > 1) {
    if (const auto [quotient, rest] = split_symbolic(a, primitive); is_remainder(rest, primitive))
      return quotient / content;
  }
  if (const auto factor = common_factor(a, b))
    return split_symbolic(a, *factor).quotient / split_symbolic(b, *factor).quotient;
  return DimFactory::atom(Kind::kFloorDiv, {a, b}, quotient_bounds(a.bounds(), b.bounds()));
}

Dim operator%(const Dim& a, const Dim& b) {
  if (a.is_constant() && b.is_constant()) return floor_modulo(a.value(), b.value());
  if (b == 0 || b == 1) return 0;
  if (b.is_constant()) return b.value() < 0 ? -(-a % -b) : modulo_number(a, b.value());

  if (const Dim rest = split_symbolic(a, b).rest; is_remainder(rest, b)) return rest;
  const Interval divisor = b.bounds();
  const int64_t largest = divisor.max == Interval::kHighest ? divisor.max : std::max<int64_t>(divisor.max - 1, 0);
  return DimFactory::atom(Kind::kMod, {a, b}, divisor.min >= 0 ? Interval{0, largest} : Interval{});
}

Dim ceil_div(const Dim& a, const Dim& b) { return (a + b - 1) / b; }

Dim recombine_digits(const Dim& sum) {
  for (const Term& term : terms_to_try(sum)) {
    for (size_t position = 0; position < term.factors.size(); ++position) {
      const Atom& atom = *term.factors[position];
      if (atom.kind != Kind::kMod) continue;
      const Dim& x = atom.operands[0];
      const Dim& divisor = atom.operands[1];
      const Dim rewritten = sum - dim_of(term) + cofactor(term, position) * (x - x / divisor * divisor);
      if (expression_size(rewritten) < expression_size(sum)) return recombine_digits(rewritten);
    }
  }
  return sum;
}

}  // namespace camshaft
