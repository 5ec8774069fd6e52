#include "plan/find_mask_bands.h"

#include <algorithm>

#include "ir/builder.h"
#include "ir/composites.h"
#include "ir/rewriter.h"
#include "plan/coordinates.h"
#include "plan/elemental.h"
#include "reference/evaluate_constant.h"

namespace camshaft {
namespace {

using enum ScalarFunction;

/// Kernels add a band's ends to 32-bit positions.
constexpr int64_t kWidestBand = 1 << 29;

/// An element that is `inside` where none of the bounds is negative, and `outside` elsewhere.
struct Region {
  Dims bounds;
  double inside = 0;
  double outside = 0;
};

/// A constant matrix that holds one number on some diagonals about the first, and another on the rest.
struct Diagonals {
  Interval distances{0, 0};
  double inside = 0;
  double outside = 0;

  static std::optional<Diagonals> of(const Tensor& matrix) {
    const std::vector<double> numbers = to_doubles(matrix);
    const int64_t columns = matrix.shape().back();
    const int64_t rows = std::ssize(numbers) / columns;
    Diagonals found{.inside = numbers.front(), .outside = numbers.front()};
    auto& [lowest, highest] = found.distances;
    while (highest + 1 < columns && numbers[highest + 1] == found.inside) ++highest;
    while (1 - lowest < rows && numbers[(1 - lowest) * columns] == found.inside) --lowest;
    found.outside = numbers[highest + 1 < columns ? columns - 1 : (rows - 1) * columns];
    for (int64_t row = 0; row < rows; ++row) {
      for (int64_t column = 0; column < columns; ++column) {
        const bool is_inside = lowest <= column - row && column - row <= highest;
        if (numbers[row * columns + column] != (is_inside ? found.inside : found.outside)) return std::nullopt;
      }
    }
    if (highest + 1 == columns) highest = Interval::kHighest;
    if (1 - lowest == rows) lowest = Interval::kLowest;
    return found;
  }
};

/// Works out elements as formulas of their coordinates.
class MaskReader {
 public:
  std::optional<Region> region_of(Value value, const Dims& at) {
    if (--steps_left_ < 0) return std::nullopt;
    if (is_reindexing(value.op())) return region_of(value.operand(0), operand_coordinates(value.node(), at));
    if (const std::optional<double> number = uniform_value(value)) return Region{{}, *number, *number};
    if (value.op() == Op::kConstant) return region_of_constant(value, at);
    if (value.op() != Op::kMap) return std::nullopt;
    if (value.is_map(kLess) || value.is_map(kLessEqual)) {
      const std::optional<Dim> low = position_of(value.operand(0), at);
      const std::optional<Dim> high = low ? position_of(value.operand(1), at) : std::nullopt;
      if (high) return Region{{*high - *low - (value.is_map(kLess) ? 1 : 0)}, 1, 0};
    }
    return region_of_map(value, at);
  }

 private:
  std::optional<Dim> position_of(Value value, const Dims& at) {
    // Narrower integers wrap.
    if (--steps_left_ < 0 || (value.dtype() != DType::kInt64 && value.dtype() != DType::kInt32)) return std::nullopt;
    if (is_reindexing(value.op())) return position_of(value.operand(0), operand_coordinates(value.node(), at));
    if (value.op() == Op::kIota) return at.front();
    if (value.op() == Op::kGather) return gathered_position(value, at);
    if (value.op() == Op::kConstant) return position_in(to_ints(*constant_of(value)), linearize(at, value.dims()));
    if (value.op() == Op::kDimValue && value.element_count() == 1) return known_contents(value).value().front();
    if (value.op() != Op::kMap) return std::nullopt;
    Dims terms;
    for (const Value operand : value.node().operands()) {
      const std::optional<Dim> term = position_of(operand, at);
      if (!term) return std::nullopt;
      terms.push_back(*term);
    }
    switch (function_of(value.node())) {
      case kCast: return terms[0];
      case kNeg: return -terms[0];
      case kAdd: return terms[0] + terms[1];
      case kSub: return terms[0] - terms[1];
      default: return std::nullopt;
    }
  }

  std::optional<Dim> gathered_position(Value gather, const Dims& at) {
    const auto first = at.begin() + axis_of(gather.node());
    const Dims index_at(first, first + gather.operand(1).rank());
    Dims source_at(at.begin(), first);
    for (const Value indices : std::span(gather.node().operands()).subspan(1)) {
      const std::optional<Dim> index = position_of(indices, index_at);
      if (!index || !provably_le(0, *index)) return std::nullopt;
      source_at.push_back(*index);
    }
    source_at.insert(source_at.end(), first + std::ssize(index_at), at.end());
    return position_of(gather.operand(0), source_at);
  }

  /// For numbers that count up in ones.
  static std::optional<Dim> position_in(const Ints& numbers, const Dim& index) {
    if (numbers.empty() || numbers.front() < -kMaxExtent || numbers.front() > kMaxExtent) return std::nullopt;
    const auto skips = [](int64_t before, int64_t after) { return after != before + 1; };
    if (std::ranges::adjacent_find(numbers, skips) != numbers.end()) return std::nullopt;
    return index + numbers.front();
  }

  static std::optional<Region> region_of_constant(Value value, const Dims& at) {
    if (value.rank() < 2 || value.element_count() != value.dim(-2) * value.dim(-1) || value.element_count() == 0)
      return std::nullopt;
    const std::optional<Diagonals> diagonals = Diagonals::of(*constant_of(value));
    if (!diagonals) return std::nullopt;
    const Dim distance = at.back() - at[at.size() - 2];
    Region region{{}, diagonals->inside, diagonals->outside};
    if (diagonals->distances.min != Interval::kLowest) region.bounds.push_back(distance - diagonals->distances.min);
    if (diagonals->distances.max != Interval::kHighest) region.bounds.push_back(diagonals->distances.max - distance);
    return region;
  }

  /// The map is tried on every combination of being inside and outside its operands' regions.
  std::optional<Region> region_of_map(Value map, const Dims& at) {
    constexpr int64_t kCases = 4;
    std::vector<Dims> sets;
    Values operands;
    for (const Value operand : map.node().operands()) {
      const std::optional<Region> region = region_of(operand, at);
      if (!region) return std::nullopt;
      const auto set = std::ranges::find(sets, region->bounds) - sets.begin();
      if (set == std::ssize(sets) && !region->bounds.empty()) sets.push_back(region->bounds);
      if (sets.size() > 2) return std::nullopt;
      std::vector<double> numbers;
      for (int64_t number = 0; number < kCases; ++number)
        numbers.push_back((number >> set & 1) == 0 ? region->inside : region->outside);
      operands.push_back(constant(map.graph(), tensor_of_doubles(operand.dtype(), {kCases}, numbers)));
    }
    std::vector<double> results = to_doubles(evaluate_constant(rebuild(map.node(), operands, {kCases})));
    results.resize(size_t{1} << sets.size());
    if (std::ranges::count(results, results.front()) == std::ssize(results))
      return Region{{}, results.front(), results.front()};
    for (size_t odd = 0; odd < results.size(); ++odd) {
      const double usual = results[odd ^ 1];
      if (std::ranges::count(results, usual) + 1 != std::ssize(results) || results[odd] == usual) continue;
      if (const std::optional<Dims> bounds = bounds_of_case(sets, odd)) return Region{*bounds, results[odd], usual};
    }
    return std::nullopt;
  }

  /// Bit i of `number` says that the case lies outside set i, which is a region only if that has one bound.
  static std::optional<Dims> bounds_of_case(const std::vector<Dims>& sets, size_t number) {
    Dims bounds;
    for (size_t set = 0; set < sets.size(); ++set) {
      const bool is_outside = (number >> set & 1) != 0;
      if (is_outside && sets[set].size() > 1) return std::nullopt;
      for (const Dim& bound : sets[set]) bounds.push_back(is_outside ? -1 - bound : bound);
    }
    return bounds;
  }

  int steps_left_ = 200;
};

std::optional<KeyBand> band_of(Value bias) {
  const Dims at = indices_over(bias.dims());
  std::optional<Region> open = MaskReader().region_of(bias, at);
  if (open && open->outside == 0 && open->bounds.size() == 1)
    open = Region{{-1 - open->bounds.front()}, 0, open->inside};
  if (!open || open->inside != 0 || !(open->bounds.empty() || open->outside < -kMaskDepth)) return std::nullopt;

  std::optional<Dim> lowest;
  std::optional<Dim> highest;
  for (Dim bound : open->bounds) {
    const std::optional<Dims> strides = take_strides(bound, at);
    if (!strides || (*strides)[0] != 0 || (*strides)[1] != 0) return std::nullopt;
    const Dim& slope = (*strides)[3];
    if ((slope != 1 && slope != -1) || (bias.dim(2) != 1 && (*strides)[2] != -slope)) return std::nullopt;
    if (slope == 1) lowest = max(lowest.value_or(-bound), -bound);
    if (slope == -1) highest = min(highest.value_or(bound), bound);
  }
  return KeyBand{lowest.value_or(-bias.dim(2)), highest.value_or(bias.dim(3))};
}

}  // namespace

void find_mask_bands(Graph& graph) {
  ValueMap<std::optional<KeyBand>> found;
  const auto rule = [&](Rewriter& rewriter, Value root) {
    const Node& node = root.node();
    if (!is_attention(root.op()) || node.operand_count() != 4 || !(node.attributes().real("scale") > 0))
      return Outcome::no_match();
    const Value bias = root.operand(3);
    if (!found.contains(bias)) found.emplace(bias, band_of(bias));
    const std::optional<KeyBand>& band = found.at(bias);
    if (!band) return Outcome::no_match();
    if (!band->suits(bias.dim(2), bias.dim(3))) return Outcome::declined("the mask may leave a query with no key");
    const auto& [lowest, highest] = *band;
    if (std::max(std::abs(lowest.constant_term()), std::abs(highest.constant_term())) > kWidestBand)
      return Outcome::declined("the band is too wide");
    Attributes attributes = node.attributes();
    if (!provably_le(lowest, 1 - bias.dim(2)) || !provably_le(bias.dim(3) - 1, highest))
      attributes.set("band", Dims{lowest, highest});
    return rewriter.replace(
        root, rebuild(node, {root.operand(0), root.operand(1), root.operand(2)}, root.dims(), attributes));
  };
  apply_rules_once(graph, {{"find_mask_bands", rule}});
}

}  // namespace camshaft
