#pragma once

#include <vector>

#include "calls/key_table.h"
#include "ir/attributes.h"

namespace camshaft::calls {

/// The n-grams that a TfIdfVectorizer counts. A token is a position in its pool, as a KeyTable of the pool gives it.
/// Node i, for i up to the pool's size, is that token alone, and each edge leads to one further node.
class NgramTrie {
 public:
  /// The pool's n-grams of length i + 1 begin at starts[i], and each has a column.
  NgramTrie(const Tensor& pool, const Ints& starts, const Ints& columns);
  /// From the three tensors that another gave.
  explicit NgramTrie(std::span<const Tensor> tensors);

  std::vector<Tensor> tensors() const { return {edges_.keys(), edges_.slots(), columns_}; }

  /// (int64 tokens[rows, n]) {shortest, longest, most_skips} -> float32 [rows, width].
  Tensor count(const Tensor& tokens, const Attributes& attributes, int64_t width) const;

 private:
  KeyTable edges_;
  /// For each node, as int64. -1 for one that only begins n-grams.
  Tensor columns_;
};

}  // namespace camshaft::calls
