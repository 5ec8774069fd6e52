#include "passes/settle_extents.h"

#include <algorithm>

#include "base/work.h"
#include "ir/clone.h"

namespace camshaft {
namespace {

using Kind = Atom::Kind;

/// Appends the Dims that a condition requires to be at least zero.
void collect_nonnegatives(const Dim& condition, Dims& found) {
  const Atom* const atom = condition.as_atom();
  if (atom != nullptr && atom->kind == Kind::kMin) {
    for (const Dim& operand : atom->operands) collect_nonnegatives(operand, found);
  } else {
    found.push_back(atom != nullptr && atom->kind == Kind::kAtLeastZero ? atom->operands[0] : condition - 1);
  }
}

Dims symbols_in(const Dim& dim) {
  Dims symbols;
  collect_symbols(dim, symbols);
  return symbols;
}

/// Equations between extents, each solved for one atom.
class Equations {
 public:
  bool is_empty() const { return solutions_.empty(); }

  void learn(const Dim& condition) {
    Dims nonnegatives;
    collect_nonnegatives(condition, nonnegatives);
    for (const Dim& dim : nonnegatives) {
      if (std::ranges::count(nonnegatives, -dim) > 0 || provably_le(dim, 0)) solve(rewritten(dim));
    }
  }

  Dim rewritten(const Dim& dim) {
    Dim sum = dim.constant_term();
    for (const Term& term : dim.terms()) {
      Dim product = term.coefficient;
      for (const auto& factor : term.factors) product *= rewritten_atom(dim_of(factor));
      sum += product;
    }
    return sum;
  }

 private:
  Dim rewritten_atom(const Dim& atom) {
    if (const auto known = rewritten_.find(atom); known != rewritten_.end()) return known->second;
    count_work(kStepsPerNode);
    rewritten_.emplace(atom, atom);  // Solutions that lead back to it then end.
    Dim result = atom;
    if (const auto solution = solutions_.find(atom); solution != solutions_.end()) {
      result = rewritten(solution->second);
    } else if (!atom.is_symbol()) {
      Dims operands;
      for (const Dim& operand : atom.as_atom()->operands) operands.push_back(rewritten(operand));
      if (operands != atom.as_atom()->operands)
        result = rewritten(apply(atom.as_atom()->kind, std::span<const Dim>(operands)));
    }
    return rewritten_[atom] = result;
  }

  /// Proofs rely on extents' signs, so a solution has no negative part.
  static bool is_sum_of_extents(const Dim& dim) {
    return dim.constant_term() >= 0 &&
           std::ranges::all_of(dim.terms(), [](const Term& term) { return term.coefficient > 0; });
  }

  /// A symbol gives way to older ones, which are those of earlier inputs, and a formula to one that is no longer.
  static bool is_simpler(const Dim& solution, const Dim& atom) {
    if (!is_sum_of_extents(solution)) return false;
    if (!atom.is_symbol()) return expression_size(solution) <= expression_size(atom);
    const auto is_older = [&](const Dim& symbol) { return symbol.as_atom()->serial < atom.as_atom()->serial; };
    return !mentions(solution, atom) &&
           (solution.terms().size() > 1 || std::ranges::all_of(symbols_in(solution), is_older));
  }

  void solve(const Dim& zero) {
    for (const bool wants_symbol : {true, false}) {
      for (const Term& term : zero.terms()) {
        if (term.factors.size() != 1 || (term.coefficient != 1 && term.coefficient != -1)) continue;
        const Dim atom = dim_of(term.factors[0]);
        const Dim solution = atom - zero * term.coefficient;
        if (atom.is_symbol() != wants_symbol || !is_simpler(solution, atom)) continue;
        solutions_.emplace(atom, solution);
        rewritten_.clear();
        return;
      }
    }
  }

  std::unordered_map<Dim, Dim, DimHash> solutions_;
  std::unordered_map<Dim, Dim, DimHash> rewritten_;
};

}  // namespace

std::unique_ptr<Graph> with_settled_extents(const Graph& graph) {
  Equations equations;
  std::vector<Guard> guards = graph.guards();
  for (Guard& guard : guards) {
    // Those on the inputs' shapes are checked in order and before anything runs, so later ones may rely on them. One
    // that can no longer hold must still wait for a run.
    if (const Dim simpler = equations.rewritten(guard.condition); simpler != 0) guard.condition = simpler;
    const auto is_read_from_data = [&](const Dim& symbol) { return graph.definer_of(symbol) != nullptr; };
    if (std::ranges::none_of(symbols_in(guard.condition), is_read_from_data)) equations.learn(guard.condition);
  }
  if (equations.is_empty()) return nullptr;
  return clone_with_equal_dims(graph, guards, [&](const Dim& dim) { return equations.rewritten(dim); });
}

}  // namespace camshaft
