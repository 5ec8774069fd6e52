#include "calls/ngram_trie.h"

#include <camshaft/error.h>

#include <algorithm>
#include <unordered_map>

#include "base/check.h"

namespace camshaft::calls {
namespace {

int64_t edge_key(int64_t node, int64_t token) { return node << 32 | token; }

std::vector<Tensor> build_trie(const Tensor& pool, const Ints& starts, const Ints& columns) {
  const Ints tokens = to_ints(KeyTable(pool).positions_of(pool));
  Ints node_columns(tokens.size() + 1, -1);
  Ints edges;
  std::unordered_map<int64_t, int64_t> children;
  const auto child_of = [&](int64_t node, int64_t token) {
    const auto [entry, is_new] = children.emplace(edge_key(node, token), std::ssize(node_columns));
    if (is_new) {
      edges.push_back(entry->first);
      node_columns.push_back(-1);
    }
    return entry->second;
  };

  auto column = columns.begin();
  for (int64_t length = 1; length <= std::ssize(starts); ++length) {
    const int64_t begin = starts[length - 1];
    const int64_t end = length < std::ssize(starts) ? starts[length] : std::ssize(tokens);
    if (begin < 0 || end < begin || end > std::ssize(tokens) || (end - begin) / length > columns.end() - column) {
      throw Error("ngram_counts and ngram_indexes do not describe the pool", "export the model again");
    }
    for (int64_t at = begin; at + length <= end; at += length) {
      int64_t node = tokens[at];
      for (int64_t i = 1; i < length; ++i) node = child_of(node, tokens[at + i]);
      node_columns[node] = *column++;
    }
  }
  const KeyTable table(tensor_of_ints(DType::kInt64, {std::ssize(edges)}, edges));
  return {table.keys(), table.slots(), tensor_of_ints(DType::kInt64, {std::ssize(node_columns)}, node_columns)};
}

}  // namespace

NgramTrie::NgramTrie(const Tensor& pool, const Ints& starts, const Ints& columns)
    : NgramTrie(build_trie(pool, starts, columns)) {}

NgramTrie::NgramTrie(std::span<const Tensor> tensors) : edges_(tensors[0], tensors[1]), columns_(tensors[2]) {
  check(tensors[0].dtype() == DType::kInt64 && columns_.dtype() == DType::kInt64 &&
            columns_.element_count() > tensors[0].element_count(),
        "each node of a trie has a column");
}

Tensor NgramTrie::count(const Tensor& tokens, const Attributes& attributes, int64_t width) const {
  check(tokens.rank() == 2 && tokens.dtype() == DType::kInt64 && width >= 0, "n-grams have rows and columns");
  const int64_t size = tokens.shape()[1];
  const int64_t shortest = attributes.integer("shortest");
  const int64_t longest = attributes.integer("longest");
  const int64_t most_skips = std::min(attributes.integer("most_skips"), size);
  const std::span<const int64_t> columns = columns_.elements<int64_t>();
  const int64_t first_child = std::ssize(columns) - edges_.keys().element_count();

  const Tensor counts = zero_tensor(DType::kFloat32, {tokens.shape()[0], width});
  for (int64_t row = 0; row < counts.shape()[0]; ++row) {
    const int64_t* const line = tokens.elements<int64_t>().data() + row * size;
    float* const totals = counts.elements<float>().data() + row * width;
    const auto add = [&](int64_t node, int64_t length) {
      if (length >= shortest && columns[node] >= 0 && columns[node] < width) ++totals[columns[node]];
    };
    for (int64_t start = 0; start < size; ++start) {
      if (line[start] < 0 || line[start] >= first_child - 1) continue;
      add(line[start], 1);
      for (int64_t step = 1; longest > 1 && step <= most_skips + 1; ++step) {
        int64_t node = line[start];
        for (int64_t length = 2, at = start + step; length <= longest && at < size; ++length, at += step) {
          node = first_child + edges_.position_of(edge_key(node, line[at]));
          if (node == std::ssize(columns)) break;
          add(node, length);
        }
      }
    }
  }
  return counts;
}

}  // namespace camshaft::calls
