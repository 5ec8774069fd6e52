#include "backends/cpu/tiles/byte_tables.h"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "ir/quantization.h"

namespace camshaft::cpu {
namespace {

using Kind = TileOperation::Kind;

constexpr int64_t kEntries = std::tuple_size_v<ByteTable>;
/// A shorter series of operations is about as quick as a lookup.
constexpr int kLeastDepth = 8;

/// An operation's results, as a function of the byte that operation `source` gives.
struct ByteFunction {
  int source = -1;
  int depth = 0;
  std::vector<uint64_t> results;  ///< Packed, in the operation's type.
};

bool may_be_source(const TileOperation& operation) {
  return is_byte(operation.dtype) && operation.varies_by_column &&
         (operation.kind != Kind::kView || operation.index.column_stride() == 1);
}

ByteFunction identity_on(int source) {
  ByteFunction identity{.source = source, .results = std::vector<uint64_t>(kEntries)};
  auto* const bytes = reinterpret_cast<uint8_t*>(identity.results.data());
  std::iota(bytes, bytes + kEntries, 0);
  return identity;
}

/// It has no source unless the operands are literals, or functions of the same byte.
ByteFunction compose(const TileOperation& map, const std::vector<TileOperation>& operations,
                     const std::vector<ByteFunction>& known) {
  ByteFunction composed;
  std::vector<TileView> views;
  for (const int operand : map.operands) {
    if (operations[operand].kind == Kind::kLiteral) {
      views.push_back({&operations[operand].literal, 0, 0});
      continue;
    }
    const ByteFunction& inner = known[operand];
    if (inner.source < 0 || (composed.source >= 0 && composed.source != inner.source)) return {};
    composed.source = inner.source;
    composed.depth = std::max(composed.depth, inner.depth + 1);
    views.push_back({inner.results.data()});
  }
  if (composed.source < 0) return {};
  composed.results.resize(kEntries);
  map.function({composed.results.data(), 0, 1, kEntries}, views.data());
  return composed;
}

}  // namespace

void tabulate_byte_functions(std::vector<TileOperation>& operations) {
  if (std::ssize(operations) <= kLeastDepth || std::ranges::none_of(operations, may_be_source)) return;
  std::vector<ByteFunction> known;
  for (TileOperation& operation : operations) {
    ByteFunction function = operation.kind == Kind::kMap ? compose(operation, operations, known) : ByteFunction();
    if (function.source < 0 && may_be_source(operation)) function = identity_on(static_cast<int>(known.size()));
    if (function.depth >= kLeastDepth && operation.element_bytes == 1) {
      auto table = std::make_shared<ByteTable>();
      std::memcpy(table->data(), function.results.data(), kEntries);
      operation.kind = Kind::kLookup;
      operation.operands = {function.source};
      operation.function = {};
      operation.table = std::move(table);
    }
    known.push_back(std::move(function));
  }
}

}  // namespace camshaft::cpu
