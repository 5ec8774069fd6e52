// The host functions. Engine files call each by its own name.
// Comments give the operands, then the attributes in braces.
#pragma once

#include <camshaft/error.h>

#include <optional>

#include "calls/host_calls.h"

namespace camshaft::calls {

using Operands = std::span<const Tensor>;
using Results = std::vector<Tensor>;

/// (float64 x[..., n, n]) -> [...]
Results determinant(const Attributes& attributes, Operands operands);
/// (uint8 file[n]) -> uint8 [height, width, 3], in RGB.
Results decode_image(const Attributes& attributes, Operands operands);

/// (numbers) -> the shortest strings that parse back to them.
Results format_numbers(const Attributes& attributes, Operands operands);
/// (strings) {dtype}
Results parse_numbers(const Attributes& attributes, Operands operands);

/// (strings, strings of the same shape)
Results join_strings(const Attributes& attributes, Operands operands);
/// (strings) {pattern}: whether the whole of each matches, in RE2's syntax.
Results match_regex(const Attributes& attributes, Operands operands);
/// (strings, stop words) {case: keep, lower or upper; case_sensitive} -> a vector of the rest, or one empty string.
Results normalize_strings(const Attributes& attributes, Operands operands);
/// (strings) {delimiter, most_splits} -> (pieces along a new last axis, int64 counts), as Python's str.split gives
/// them.
Results split_strings(const Attributes& attributes, Operands operands);

/// (x, keys[n]) -> the int64 position of the last key that equals each element, or n. NaN equals NaN.
Results find_keys(const Attributes& attributes, Operands operands);
/// (x, a KeyTable's keys and slots): the same, without building the table in each run.
Results probe_keys(const Attributes& attributes, Operands operands);
/// (x, the keys' identities in order, the position of each): the same. Only earlier releases' engines call it.
Results search_keys(const Attributes& attributes, Operands operands);
/// (int64 tokens[rows, n], an NgramTrie's tensors) {width, shortest, longest, most_skips} -> float32 [rows, width], as
/// in ONNX's TfIdfVectorizer.
Results walk_ngrams(const Attributes& attributes, Operands operands);
/// (tokens[rows, n], pool) {starts, columns, shortest, longest, most_skips}: the same, up to the last column. Only
/// earlier releases' engines call it.
Results count_ngrams(const Attributes& attributes, Operands operands);

/// Fails unless the operands are `count` tensors, of type `dtype` if one is given. An engine file may hold any call.
void expect_operands(Operands operands, size_t count, std::optional<DType> dtype = {});

}  // namespace camshaft::calls
