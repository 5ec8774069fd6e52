#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <map>
#include <numeric>

#include "base/check.h"
#include "base/dtypes.h"
#include "calls/builtin.h"

namespace camshaft::calls {
namespace {

/// Integers that are equal where the numbers are, or are both NaN.
Ints identities_of(const Tensor& numbers) {
  if (!is_float(numbers.dtype())) return to_ints(numbers);
  Ints identities;
  for (const double number : to_doubles(numbers)) {
    identities.push_back(std::isnan(number) ? -1 : number == 0 ? 0 : std::bit_cast<int64_t>(number));
  }
  return identities;
}

template <class Key>
Results sorted_with_positions(std::span<const Key> keys, DType dtype) {
  Ints positions(keys.size());
  std::iota(positions.begin(), positions.end(), 0);
  std::ranges::stable_sort(positions, {}, [&](int64_t i) -> const Key& { return keys[i]; });
  const Tensor sorted(dtype, {std::ssize(keys)});
  std::ranges::transform(positions, sorted.elements<Key>().begin(), [&](int64_t i) { return keys[i]; });
  return {sorted, tensor_of_ints(DType::kInt64, sorted.shape(), positions)};
}

template <class Key>
Ints search(std::span<const Key> wanted, std::span<const Key> sorted, std::span<const int64_t> positions) {
  Ints found;
  for (const Key& key : wanted) {
    // Unlike std::upper_bound's, this search has no branch that depends on the key.
    size_t last = 0;
    for (size_t count = sorted.size(); count > 1; count -= count / 2)
      last += key < sorted[last + count / 2] ? 0 : count / 2;
    found.push_back(!sorted.empty() && sorted[last] == key ? positions[last] : std::ssize(sorted));
  }
  return found;
}

Ints positions_in_index(const Tensor& x, const Tensor& sorted, const Tensor& positions) {
  const std::span<const int64_t> places = positions.elements<int64_t>();
  if (x.dtype() != DType::kString) return search<int64_t>(identities_of(x), sorted.elements<int64_t>(), places);
  return search<std::string>(x.elements<std::string>(), sorted.elements<std::string>(), places);
}

/// The column of each n-gram in the pool, whose n-grams of length i + 1 begin at starts[i].
std::map<Ints, int64_t> columns_by_ngram(const Ints& pool, const Ints& starts, const Ints& columns) {
  std::map<Ints, int64_t> table;
  auto column = columns.begin();
  for (int64_t length = 1; length <= std::ssize(starts); ++length) {
    const int64_t begin = starts[length - 1];
    const int64_t end = length < std::ssize(starts) ? starts[length] : std::ssize(pool);
    if (begin < 0 || end < begin || end > std::ssize(pool) || (end - begin) / length > columns.end() - column) {
      throw Error("ngram_counts and ngram_indexes do not describe the pool", "export the model again");
    }
    for (int64_t at = begin; at + length <= end; at += length) {
      table[Ints(pool.begin() + at, pool.begin() + at + length)] = *column++;
    }
  }
  return table;
}

void count_in_row(const Attributes& attributes, const std::map<Ints, int64_t>& table, std::span<const int64_t> tokens,
                  float* counts) {
  const int64_t shortest = attributes.integer("shortest");
  const int64_t longest = std::min(attributes.integer("longest"), std::ssize(attributes.ints("starts")));
  const int64_t most_skips = std::min(attributes.integer("most_skips"), std::ssize(tokens));
  for (int64_t skips = 0; skips <= most_skips; ++skips) {
    for (int64_t start = 0; start < std::ssize(tokens); ++start) {
      Ints ngram;
      for (int64_t at = start; at < std::ssize(tokens) && std::ssize(ngram) < longest; at += skips + 1) {
        ngram.push_back(tokens[at]);
        // A single token is the same at every skip distance, and counts once.
        if (std::ssize(ngram) < shortest || (ngram.size() == 1 && skips > 0)) continue;
        if (const auto found = table.find(ngram); found != table.end()) ++counts[found->second];
      }
    }
  }
}

}  // namespace

Results find_keys(const Attributes& /*attributes*/, Operands operands) {
  expect_operands(operands, 2);
  check(operands[0].dtype() == operands[1].dtype(), "keys have the type of what is looked up");
  const Results index = key_index(operands[1]);
  return {tensor_of_ints(DType::kInt64, operands[0].shape(), positions_in_index(operands[0], index[0], index[1]))};
}

Results key_index(const Tensor& keys) {
  return keys.dtype() == DType::kString
             ? sorted_with_positions<std::string>(keys.elements<std::string>(), DType::kString)
             : sorted_with_positions<int64_t>(identities_of(keys), DType::kInt64);
}

Results search_keys(const Attributes& /*attributes*/, Operands operands) {
  expect_operands(operands, 3);
  const Tensor& x = operands[0];
  const Tensor& sorted = operands[1];
  const bool is_text = x.dtype() == DType::kString;
  check(sorted.dtype() == (is_text ? DType::kString : DType::kInt64) && operands[2].dtype() == DType::kInt64 &&
            sorted.shape() == operands[2].shape(),
        "sorted keys come with their positions");
  return {tensor_of_ints(DType::kInt64, x.shape(), positions_in_index(x, sorted, operands[2]))};
}

Results count_ngrams(const Attributes& attributes, Operands operands) {
  expect_operands(operands, 2);
  const Ints& columns = attributes.ints("columns");
  check(operands[0].rank() == 2 && !columns.empty() && std::ranges::min(columns) >= 0, "n-grams have rows and columns");
  // Positions in the pool stand for the tokens, whether those are strings or numbers.
  check(operands[0].dtype() == operands[1].dtype(), "keys have the type of what is looked up");
  const Results index = key_index(operands[1]);
  const auto table =
      columns_by_ngram(positions_in_index(operands[1], index[0], index[1]), attributes.ints("starts"), columns);
  const Ints tokens = positions_in_index(operands[0], index[0], index[1]);
  const int64_t length = operands[0].shape()[1];
  const int64_t width = std::ranges::max(columns) + 1;
  const Tensor counts = zero_tensor(DType::kFloat32, {operands[0].shape()[0], width});
  for (int64_t row = 0; row < counts.shape()[0]; ++row) {
    count_in_row(attributes, table, std::span(tokens).subspan(row * length, length),
                 &counts.elements<float>()[row * width]);
  }
  return {counts};
}

}  // namespace camshaft::calls
