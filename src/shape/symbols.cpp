// Finding, replacing, evaluating and printing the symbols in a Dim.
#include <algorithm>

#include "base/check.h"
#include "base/text.h"
#include "shape/polynomial.h"

namespace camshaft {
namespace {

using Kind = Atom::Kind;

template <class Predicate>
bool any_symbol(const Dim& dim, const Predicate& predicate) {
  for (const Term& term : dim.terms()) {
    for (const auto& atom : term.factors) {
      if (atom->kind == Kind::kSymbol && predicate(atom)) return true;
      for (const Dim& operand : atom->operands) {
        if (any_symbol(operand, predicate)) return true;
      }
    }
  }
  return false;
}

std::string parenthesized(const Dim& dim) {
  return dim.is_constant() || dim.is_symbol() ? to_string(dim) : "(" + to_string(dim) + ")";
}

std::string to_string(const Atom& atom, bool stands_alone) {
  const auto infix = [&](std::string_view sign) {
    const std::string text = parenthesized(atom.operands[0]) + std::string(sign) + parenthesized(atom.operands[1]);
    return stands_alone ? text : "(" + text + ")";
  };
  switch (atom.kind) {
    case Kind::kSymbol: return atom.name;
    case Kind::kFloorDiv: return infix(" / ");
    case Kind::kMod: return infix(" % ");
    case Kind::kMin: return fmt::format("min({})", join(atom.operands));
    case Kind::kMax: return fmt::format("max({})", join(atom.operands));
    case Kind::kAtLeastZero: return fmt::format("({} >= 0)", atom.operands[0]);
    case Kind::kBroadcast: return fmt::format("broadcast({})", join(atom.operands));
  }
  fail_internal("the atom has a known kind");
}

void append_signed(std::string& text, int64_t number, const std::string& factors) {
  const uint64_t magnitude = number < 0 ? 0 - static_cast<uint64_t>(number) : number;
  text += text.empty() ? (number < 0 ? "-" : "") : (number < 0 ? " - " : " + ");
  if (magnitude != 1 || factors.empty()) text += std::to_string(magnitude) + (factors.empty() ? "" : " * ");
  text += factors;
}

}  // namespace

Dim apply(Atom::Kind kind, std::span<const Dim> operands) {
  check(kind != Kind::kSymbol && operands.size() == (kind == Kind::kAtLeastZero ? 1U : 2U),
        "the atom has its operands");
  switch (kind) {
    case Kind::kFloorDiv: return operands[0] / operands[1];
    case Kind::kMod: return operands[0] % operands[1];
    case Kind::kMin: return min(operands[0], operands[1]);
    case Kind::kMax: return max(operands[0], operands[1]);
    case Kind::kAtLeastZero: return at_least_zero(operands[0]);
    default: return broadcast_extent(operands[0], operands[1]);
  }
}

void collect_symbols(const Dim& dim, Dims& symbols) {
  any_symbol(dim, [&](const auto& atom) {
    const auto is_it = [&](const Dim& known) { return known.as_atom() == atom.get(); };
    if (std::none_of(symbols.begin(), symbols.end(), is_it)) symbols.push_back(dim_of(atom));
    return false;
  });
}

bool mentions(const Dim& dim, const Dim& symbol) {
  return any_symbol(dim, [wanted = symbol.as_atom()](const auto& atom) { return atom.get() == wanted; });
}

Dim substitute(const Dim& dim, const std::function<std::optional<Dim>(const Dim& symbol)>& replacement) {
  std::vector<Term> terms;
  for (const Term& term : dim.terms()) {
    Dim value = term.coefficient;
    for (const auto& atom : term.factors) {
      const Dim original = dim_of(atom);
      if (atom->kind == Kind::kSymbol) {
        value *= replacement(original).value_or(original);
        continue;
      }
      Dims operands;
      for (const Dim& operand : atom->operands) operands.push_back(substitute(operand, replacement));
      value *= operands == atom->operands ? original : apply(atom->kind, std::span<const Dim>(operands));
    }
    terms.insert(terms.end(), value.terms().begin(), value.terms().end());
    terms.push_back({.coefficient = value.constant_term()});
  }
  return DimFactory::sum(std::move(terms), dim.constant_term());
}

Dim substitute(const Dim& dim, const Dim& symbol, const Dim& replacement) {
  if (!mentions(dim, symbol)) return dim;
  return substitute(dim, [&](const Dim& found) { return found == symbol ? std::optional(replacement) : std::nullopt; });
}

Dims to_dims(std::span<const int64_t> numbers) { return {numbers.begin(), numbers.end()}; }

std::optional<std::vector<int64_t>> to_constants(std::span<const Dim> dims) {
  std::vector<int64_t> numbers;
  numbers.reserve(dims.size());
  for (const Dim& dim : dims) {
    if (!dim.is_constant()) return std::nullopt;
    numbers.push_back(dim.constant_term());
  }
  return numbers;
}

std::string to_string(const Dim& dim) {
  std::string text;
  for (const Term& term : dim.terms()) {
    const bool stands_alone = term.coefficient == 1 && term.factors.size() == 1;
    append_signed(text, term.coefficient,
                  join(term.factors, " * ", [&](const auto& atom) { return to_string(*atom, stands_alone); }));
  }
  if (dim.constant_term() != 0 || text.empty()) append_signed(text, dim.constant_term(), "");
  return text;
}

std::string to_string(std::span<const Dim> dims) { return "[" + join(dims) + "]"; }

void Bindings::bind(const Dim& symbol, int64_t value) {
  check(symbol.is_symbol(), "only symbols are bound");
  values_[symbol.as_atom()->serial] = value;
}

std::optional<int64_t> Bindings::find(const Dim& symbol) const {
  const auto found = symbol.is_symbol() ? values_.find(symbol.as_atom()->serial) : values_.end();
  return found == values_.end() ? std::nullopt : std::optional(found->second);
}

bool Bindings::can_evaluate(const Dim& dim) const {
  return !any_symbol(dim, [&](const auto& atom) { return !values_.contains(atom->serial); });
}

int64_t Bindings::evaluate(const Atom& atom) const {
  if (atom.kind == Kind::kSymbol) {
    const auto found = values_.find(atom.serial);
    if (found == values_.end()) fail_internal(fmt::format("the symbol {} is bound", atom.name));
    return found->second;
  }
  const int64_t a = evaluate(atom.operands.front());
  if (atom.kind == Kind::kAtLeastZero) return a >= 0 ? 1 : 0;
  const int64_t b = evaluate(atom.operands.back());
  switch (atom.kind) {
    case Kind::kFloorDiv: return floor_divide(a, b);
    case Kind::kMod: return floor_modulo(a, b);
    case Kind::kMin: return std::min(a, b);
    case Kind::kMax: return std::max(a, b);
    default: return a == 1 ? b : a;
  }
}

int64_t Bindings::evaluate(const Dim& dim) const {
  int64_t sum = dim.constant_term();
  for (const Term& term : dim.terms()) {
    int64_t value = term.coefficient;
    for (const auto& atom : term.factors) value = checked_multiply(value, evaluate(*atom));
    sum = checked_add(sum, value);
  }
  return sum;
}

std::vector<int64_t> Bindings::evaluate(std::span<const Dim> dims) const {
  std::vector<int64_t> numbers;
  numbers.reserve(dims.size());
  for (const Dim& dim : dims) numbers.push_back(evaluate(dim));
  return numbers;
}

Dim Bindings::apply_to(const Dim& dim) const {
  if (can_evaluate(dim)) return evaluate(dim);
  return substitute(dim, [&](const Dim& symbol) -> std::optional<Dim> { return find(symbol); });
}

}  // namespace camshaft
