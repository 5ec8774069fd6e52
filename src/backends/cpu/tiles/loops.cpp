#include "backends/cpu/tiles/loops.h"

#include <algorithm>
#include <numeric>
#include <set>

#include "base/rounding.h"
#include "plan/coordinates.h"

namespace camshaft::cpu {
namespace {

/// Each piece is compiled apart, so their number is bounded.
constexpr size_t kMaxPieces = 256;
/// Below this, a second piece costs more than the conditions that it saves.
constexpr int64_t kLeastElementsToCut = 256;
constexpr int64_t kLeastElementsToAlign = 16 << 10;

void rewrite_dims(LoopNest& nest, const std::function<std::optional<Dim>(const Dim&)>& replacement) {
  const auto rewrite = [&](Dim& dim) {
    if (!dim.is_constant()) dim = substitute(dim, replacement);
  };
  for (Instruction& instruction : nest.instructions) {
    rewrite(instruction.index);
    rewrite(instruction.condition);
    rewrite(instruction.extent);
  }
  rewrite(nest.destination);
}

Dim loop_index(int64_t extent) { return extent == 1 ? Dim(0) : Dim::index("i", extent); }

void replace_index(LoopNest& nest, const Dim& index, const Dim& replacement) {
  rewrite_dims(nest, [&](const Dim& symbol) { return symbol == index ? std::optional(replacement) : std::nullopt; });
}

LoopNest specialize(const ElementalProgram& program, int result, const Dims& indices, const Dims& dims,
                    const Bindings& bindings) {
  LoopNest nest{.extents = bindings.evaluate(dims), .instructions = program.instructions(), .result = result};
  for (const int64_t extent : nest.extents) nest.indices.push_back(loop_index(extent));
  rewrite_dims(nest, [&](const Dim& symbol) -> std::optional<Dim> {
    const auto found = std::find(indices.begin(), indices.end(), symbol);
    if (found != indices.end()) return nest.indices[found - indices.begin()];
    if (const std::optional<int64_t> value = bindings.find(symbol)) return Dim(*value);
    return std::nullopt;
  });
  nest.destination = linearize(nest.indices, to_dims(nest.extents));
  return nest;
}

void for_each_atom(const Dim& dim, const std::function<void(const Atom&)>& visit) {
  for (const Term& term : dim.terms()) {
    for (const auto& atom : term.factors) {
      visit(*atom);
      for (const Dim& operand : atom->operands) for_each_atom(operand, visit);
    }
  }
}

/// A proper factor of the loop's extent that some load divides its index by, or 0.
int64_t find_divisor(const LoopNest& nest, size_t loop) {
  int64_t found = 0;
  const auto inspect = [&](const Atom& atom) {
    if (found != 0 || (atom.kind != Atom::Kind::kFloorDiv && atom.kind != Atom::Kind::kMod)) return;
    const std::optional<Affine> dividend = as_affine(atom.operands[0], nest.indices[loop]);
    if (!dividend || !dividend->stride.is_constant() || !atom.operands[1].is_constant()) return;
    const int64_t divisor = atom.operands[1].value();
    if (divisor <= 0) return;
    const int64_t period = divisor / std::gcd(divisor, dividend->stride.value());
    if (period > 1 && period < nest.extents[loop] && nest.extents[loop] % period == 0) found = period;
  };
  if (nest.extents[loop] < 4) return 0;
  for (const Instruction& instruction : nest.instructions) for_each_atom(instruction.index, inspect);
  return found;
}

/// The values of the loop's index at which a condition on that index alone changes.
std::set<int64_t> find_cuts(const LoopNest& nest, size_t loop) {
  std::set<int64_t> cuts;
  const auto inspect = [&](const Atom& atom) {
    if (atom.kind != Atom::Kind::kAtLeastZero) return;
    const std::optional<Affine> line = as_affine(atom.operands[0], nest.indices[loop]);
    if (!line || !line->start.is_constant() || !line->stride.is_constant()) return;
    const int64_t stride = line->stride.value();
    const int64_t cut = stride == 1 ? -line->start.value() : stride == -1 ? line->start.value() + 1 : 0;
    if (cut > 0 && cut < nest.extents[loop]) cuts.insert(cut);
  };
  if (nest.extents[loop] < 2) return cuts;
  for (const Instruction& instruction : nest.instructions) {
    for_each_atom(instruction.condition, inspect);
    // A condition on an index of 0 or 1 has been simplified to arithmetic.
    const std::optional<Affine> line =
        nest.extents[loop] == 2 ? as_affine(instruction.condition, nest.indices[loop]) : std::nullopt;
    if (line && line->stride != 0) cuts.insert(1);
  }
  return cuts;
}

/// Where a load divides the loop's index by a short period that its ends do not keep to, as in a crop of interleaved
/// pixels: the ends of the whole periods, between which the loop can be split in two.
std::set<int64_t> find_whole_periods(const LoopNest& nest, size_t loop) {
  constexpr int64_t kLongestPeriod = 16;
  constexpr int64_t kLeastPeriods = 16;
  const int64_t extent = nest.extents[loop];
  std::set<int64_t> cuts;
  const auto inspect = [&](const Atom& atom) {
    if (!cuts.empty() || (atom.kind != Atom::Kind::kFloorDiv && atom.kind != Atom::Kind::kMod)) return;
    const int64_t period = atom.operands[1].constant().value_or(0);
    if (period < 2 || period > kLongestPeriod || extent < kLeastPeriods * period) return;
    const std::optional<int64_t> start = (atom.operands[0] - nest.indices[loop]).constant();
    if (!start || *start < 0) return;
    for (const int64_t cut : {round_up(*start, period) - *start, extent - (*start + extent) % period}) {
      if (cut > 0 && cut < extent) cuts.insert(cut);
    }
  };
  for (const Instruction& instruction : nest.instructions) for_each_atom(instruction.index, inspect);
  return cuts;
}

/// Any function of an index that is 0 or 1 is a line through its two values.
Dim straightened(const Dim& dim, const Dim& index) {
  Dim result = dim;
  for (const Term& term : dim.terms()) {
    const Dim factor = dim_of(term.factors.front());
    if (term.factors.size() != 1 || factor.is_symbol()) continue;
    const auto at = [&](int64_t value) {
      return substitute(factor,
                        [&](const Dim& symbol) { return symbol == index ? std::optional(Dim(value)) : std::nullopt; });
    };
    if (const Dim first = at(0); first.is_constant())
      if (const Dim second = at(1); second.is_constant())
        result += (first + (second - first) * index - factor) * term.coefficient;
  }
  return result;
}

LoopNest restricted(LoopNest nest, size_t loop, Range range) {
  const Dim index = loop_index(range.count);
  replace_index(nest, nest.indices[loop], index + range.first);
  nest.indices[loop] = index;
  nest.extents[loop] = range.count;
  return nest;
}

}  // namespace

LoopNest loops_over(const Site& site, Value value, const Dims& dims, Value argument) {
  const GroupAnalyses::Elements& elements = site.analyses().elements_of(value, dims, argument);
  return specialize(elements.program, elements.result, elements.indices, dims, site.bindings());
}

LoopNest loops_over_output(const Site& site, const Dims& dims, Value argument) {
  const KernelGroup& group = site.group();
  LoopNest nest = loops_over(site, group.outputs.front(), dims, argument);
  if (group.output_spacing.is_dense()) return nest;
  const Ints strides = site.bindings().evaluate(group.output_spacing.strides_for(dims).value());
  nest.destination = 0;
  for (size_t axis = 0; axis < dims.size(); ++axis) nest.destination += nest.indices[axis] * strides[axis];
  return nest;
}

LoopNest loops_over_transpose(const KernelGroup& group, const Bindings& bindings, Value value,
                              const Ints& permutation) {
  ElementalProgram program(group);
  const Dims coordinates = indices_over(value.dims());
  Dims indices;
  Dims dims;
  for (const int64_t axis : permutation) {
    indices.push_back(coordinates[axis]);
    dims.push_back(value.dims()[axis]);
  }
  const int result = program.element_at(value, coordinates);
  return specialize(program, result, indices, dims, bindings);
}

void split_divided_loops(LoopNest& nest, bool keeps_last) {
  // Innermost first: a division often sheds its outer indices only once its inner ones are gone.
  for (int loop = static_cast<int>(nest.extents.size()) - (keeps_last ? 2 : 1); loop >= 0; --loop) {
    const int64_t divisor = find_divisor(nest, loop);
    if (divisor == 0) continue;
    const Dim inner = loop_index(divisor);
    const Dim outer = loop_index(nest.extents[loop] / divisor);
    replace_index(nest, nest.indices[loop], outer * divisor + inner);
    nest.indices[loop] = outer;
    nest.extents[loop] /= divisor;
    nest.indices.insert(nest.indices.begin() + loop + 1, inner);
    nest.extents.insert(nest.extents.begin() + loop + 1, divisor);
    loop += 2;  // Either half may divide further.
  }
  for (size_t loop = 0; loop < nest.extents.size(); ++loop) {
    if (nest.extents[loop] != 2) continue;
    for (Instruction& instruction : nest.instructions) {
      if (instruction.kind == Instruction::Kind::kLoad)
        instruction.index = straightened(instruction.index, nest.indices[loop]);
    }
  }
}

std::vector<LoopNest> cut_at_conditions(const LoopNest& nest) {
  std::vector<LoopNest> pieces = {nest};
  if (element_count(nest.extents) < kLeastElementsToCut) return pieces;
  for (size_t loop = 0; loop < nest.extents.size(); ++loop) {
    std::set<int64_t> ends = find_cuts(nest, loop);
    if (ends.empty() && element_count(nest.extents) >= kLeastElementsToAlign) ends = find_whole_periods(nest, loop);
    if (ends.empty() || pieces.size() * (ends.size() + 1) > kMaxPieces) continue;
    ends.insert(nest.extents[loop]);
    std::vector<LoopNest> finer;
    for (const LoopNest& piece : pieces) {
      int64_t first = 0;
      for (const int64_t end : ends) {
        finer.push_back(restricted(piece, loop, {first, end - first}));
        first = end;
      }
    }
    pieces = std::move(finer);
  }
  return pieces;
}

}  // namespace camshaft::cpu
