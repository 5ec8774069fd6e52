#include "ir/working_sizes.h"

#include <algorithm>

#include "base/rounding.h"
#include "base/text.h"

namespace camshaft {
namespace {

constexpr int64_t kFarthestMove = 512;
constexpr int64_t kLargestFactor = 256;
/// A rule is told if so many sizes in a row keep to it.
constexpr int64_t kSizesThatShowRule = 32;
/// In atoms of the guards, which makes well under a second.
constexpr int64_t kMostWork = 20'000'000;
constexpr size_t kMostInputsShown = 3;

Bindings with(Bindings sizes, const Dim& symbol, int64_t value) {
  sizes.bind(symbol, value);
  return sizes;
}

/// Looks for sizes near the given ones that meet some conditions.
class SizeSearch {
 public:
  SizeSearch(Dims conditions, const Bindings& given) : conditions_(std::move(conditions)), given_(given) {
    for (const Dim& condition : conditions_) {
      if (!hold({condition}, given)) collect_symbols(condition, suspects_);
    }
    // A step matters least to the largest, and the batch is rarely the cause.
    std::ranges::stable_sort(suspects_, std::greater(), [&](const Dim& symbol) { return given.evaluate(symbol); });
  }

  std::optional<Bindings> find() {
    std::optional<Bindings> sizes = move_each();
    return sizes ? sizes : round_together();
  }

  /// The least factor whose multiples near the symbol's size all work, with the other sizes as they are.
  std::optional<int64_t> factor_of(const Dim& symbol, const Bindings& sizes) {
    const Dims own = conditions_on(symbol);
    for (int64_t factor = 1; factor <= kLargestFactor; ++factor) {
      const int64_t first = round_up(sizes.evaluate(symbol), factor);
      int64_t count = 0;
      while (count < kSizesThatShowRule && hold(own, with(sizes, symbol, first + count * factor))) ++count;
      if (count == kSizesThatShowRule) return factor;
    }
    return std::nullopt;
  }

 private:
  bool hold(const Dims& conditions, const Bindings& sizes) {
    try {
      return std::ranges::all_of(conditions, [&](const Dim& condition) {
        work_ += expression_size(condition);
        return work_ < kMostWork && sizes.evaluate(condition) != 0;
      });
    } catch (const Error&) {
      return false;  // The sizes overflow.
    }
  }

  Dims conditions_on(const Dim& symbol) const {
    Dims own = conditions_;
    std::erase_if(own, [&](const Dim& condition) { return !mentions(condition, symbol); });
    return own;
  }

  /// Its neighbours, nearest first, and then the other suspects' sizes, which it may have to equal.
  Ints candidates_for(const Dim& symbol, const Bindings& sizes) const {
    const int64_t size = sizes.evaluate(symbol);
    Ints candidates{size};
    for (int64_t distance = 1; distance <= kFarthestMove; ++distance)
      candidates.insert(candidates.end(), {size + distance, size - distance});
    for (const Dim& other : suspects_) candidates.push_back(sizes.evaluate(other));
    std::erase_if(candidates, [&](int64_t value) { return value < 1 || value > symbol.bounds().max; });
    return candidates;
  }

  std::optional<Bindings> move_each() {
    Bindings sizes = given_;
    for (const Dim& symbol : suspects_) {
      if (work_ >= kMostWork) break;
      const Dims own = conditions_on(symbol);
      const auto works = [&](int64_t value) { return hold(own, with(sizes, symbol, value)); };
      const Ints candidates = candidates_for(symbol, sizes);
      const auto nearest = std::ranges::find_if(candidates, works);
      if (nearest == candidates.end() || *nearest == sizes.evaluate(symbol)) continue;
      // A round size is easier to keep to than the nearest.
      const int64_t factor = factor_of(symbol, with(sizes, symbol, *nearest)).value_or(1);
      sizes.bind(symbol, round_up(*nearest, factor));
    }
    return hold(conditions_, sizes) ? std::optional(sizes) : std::nullopt;
  }

  /// For conditions that two sizes break at once. Those that need not have moved are put back.
  std::optional<Bindings> round_together() {
    for (int64_t factor = 2; factor <= kLargestFactor; ++factor) {
      Bindings sizes = given_;
      for (const Dim& symbol : suspects_) sizes.bind(symbol, round_up(given_.evaluate(symbol), factor));
      if (!hold(conditions_, sizes)) continue;
      for (auto symbol = suspects_.rbegin(); symbol != suspects_.rend(); ++symbol) {
        Bindings restored = with(sizes, *symbol, given_.evaluate(*symbol));
        if (hold(conditions_, restored)) sizes = std::move(restored);
      }
      return sizes;
    }
    return std::nullopt;
  }

  Dims conditions_;
  const Bindings& given_;
  Dims suspects_;
  int64_t work_ = 0;
};

std::string describe_shape(const Port& input, const Bindings& sizes) {
  return fmt::format("[{}]", join(*input.dims, ", ", [&](const Dim& dim) { return to_string(sizes.apply_to(dim)); }));
}

/// Empty if no sizes are found.
std::string suggest_sizes(std::span<const Port> inputs, Dims conditions, const Bindings& given) {
  SizeSearch search(std::move(conditions), given);
  const std::optional<Bindings> found = search.find();
  if (!found) return {};
  std::vector<std::string> changes;
  Dims moved;
  for (const Port& input : inputs) {
    if (!input.dims || describe_shape(input, *found) == describe_shape(input, given)) continue;
    changes.push_back(fmt::format("input \"{}\" the shape {} in place of {}", input.name, describe_shape(input, *found),
                                  describe_shape(input, given)));
    for (const Dim& dim : *input.dims) {
      if (found->find(dim) != given.find(dim)) collect_symbols(dim, moved);
    }
  }
  const auto shown = std::span(changes).first(std::min(changes.size(), kMostInputsShown));
  std::string text = "give " + join(shown, ", and ");
  if (shown.size() < changes.size())
    text += fmt::format(", and {} more inputs likewise", changes.size() - shown.size());
  for (const Dim& symbol : moved) {
    const int64_t factor = search.factor_of(symbol, *found).value_or(1);
    if (factor > 1) text += fmt::format("; multiples of {} work for {}", factor, symbol);
  }
  return text;
}

}  // namespace

void require_working_sizes(const Model& model, const Bindings& input_sizes) {
  Dims conditions;
  const Guard* broken = nullptr;
  for (const Guard& guard : model.graph->guards()) {
    if (!input_sizes.can_evaluate(guard.condition)) continue;
    conditions.push_back(guard.condition);
    if (broken == nullptr && input_sizes.evaluate(guard.condition) == 0) broken = &guard;
  }
  if (broken == nullptr) return;
  Problem problem = broken->problem;
  const std::string suggestion = suggest_sizes(model.inputs, std::move(conditions), input_sizes);
  if (!suggestion.empty()) problem.remedy += (problem.remedy.empty() ? "" : ". For example, ") + suggestion;
  throw Error(diagnose(broken->origin, problem, input_sizes));
}

}  // namespace camshaft
