#include <algorithm>

#include "base/check.h"
#include "calls/builtin.h"
#include "calls/key_table.h"
#include "calls/ngram_trie.h"

namespace camshaft::calls {
namespace {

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

}  // namespace

Results find_keys(const Attributes& /*attributes*/, Operands operands) {
  expect_operands(operands, 2);
  check(operands[0].dtype() == operands[1].dtype(), "keys have the type of what is looked up");
  return {KeyTable(operands[1]).positions_of(operands[0])};
}

Results probe_keys(const Attributes& /*attributes*/, Operands operands) {
  expect_operands(operands, 3);
  return {KeyTable(operands[1], operands[2]).positions_of(operands[0])};
}

Results search_keys(const Attributes& /*attributes*/, Operands operands) {
  expect_operands(operands, 3);
  const Tensor x = identities_of(operands[0]);
  const Tensor& sorted = operands[1];
  check(sorted.dtype() == x.dtype() && operands[2].dtype() == DType::kInt64 && sorted.shape() == operands[2].shape(),
        "sorted keys come with their positions");
  const std::span<const int64_t> places = operands[2].elements<int64_t>();
  const Ints found = x.dtype() == DType::kString
                         ? search<std::string>(x.elements<std::string>(), sorted.elements<std::string>(), places)
                         : search<int64_t>(x.elements<int64_t>(), sorted.elements<int64_t>(), places);
  return {tensor_of_ints(DType::kInt64, x.shape(), found)};
}

Results walk_ngrams(const Attributes& attributes, Operands operands) {
  expect_operands(operands, 4);
  return {NgramTrie(operands.subspan(1)).count(operands[0], attributes, attributes.integer("width"))};
}

Results count_ngrams(const Attributes& attributes, Operands operands) {
  const Tensor tokens = find_keys(attributes, operands).front();
  const Ints& columns = attributes.ints("columns");
  check(!columns.empty() && std::ranges::min(columns) >= 0, "n-grams have columns");
  const NgramTrie trie(operands[1], attributes.ints("starts"), columns);
  return {trie.count(tokens, attributes, std::ranges::max(columns) + 1)};
}

}  // namespace camshaft::calls
