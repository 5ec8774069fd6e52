// What an ONNX name stands for during import, and how that is laid out in a graph that holds only tensors.
#pragma once

#include <optional>
#include <span>
#include <variant>
#include <vector>

#include "ir/graph.h"

namespace camshaft {

/// A sequence whose length is known.
struct ListedSequence {
  DType dtype = DType::kFloat32;
  Values elements;
};

/// The extents that all the elements of a sequence share. Those that may differ are absent.
using SharedDims = std::vector<std::optional<Dim>>;

/// A sequence whose length shows only at run time, laid out as Port describes.
struct PackedSequence {
  Value data;
  Value table;
  std::optional<SharedDims> shared_dims;  ///< Absent if even the ranks may differ.

  const Dim& length() const { return table.dim(0); }
};

struct OnnxValue {
  /// std::monostate for an omitted input or output.
  std::variant<std::monostate, Value, ListedSequence, PackedSequence> content;
  /// Null unless this is an optional: a bool scalar. The content of an empty optional is a placeholder.
  Value is_present;

  bool is_omitted() const { return content.index() == 0; }
  const Value* tensor() const { return std::get_if<Value>(&content); }
  const ListedSequence* listed() const { return std::get_if<ListedSequence>(&content); }
  const PackedSequence* packed() const { return std::get_if<PackedSequence>(&content); }
  bool is_sequence() const { return listed() != nullptr || packed() != nullptr; }
  DType dtype() const;
};

using OnnxValues = std::vector<OnnxValue>;

/// How a value crosses the edge of a graph, as consecutive tensors.
struct Layout {
  enum class Kind : uint8_t { kTensor, kListed, kPacked };
  Kind kind = Kind::kTensor;
  bool is_optional = false;
  DType dtype = DType::kFloat32;
  Ints ranks;                             ///< Of the tensor, or of each listed element.
  std::optional<SharedDims> shared_dims;  ///< Of a sequence that is not an empty list.

  int tensor_count() const;
  bool operator==(const Layout&) const = default;
};

Layout layout_of(const OnnxValue& value);
/// The layout in which a value enters or leaves a model: any sequence is packed.
Layout port_layout(const OnnxValue& value);
/// A layout that suits both, if there is one. Tensors of different rank have none.
std::optional<Layout> common_layout(const Layout& a, const Layout& b);
/// `layout` is the value's own, or one that it has in common with another.
Values flatten(Graph& graph, const OnnxValue& value, const Layout& layout);
/// Takes its tensors from the front of `tensors`.
OnnxValue unflatten(const Layout& layout, std::span<const Value>& tensors);

PackedSequence pack(Graph& graph, const OnnxValue& sequence);
/// The slices of `stacked` along its first axis.
PackedSequence unstack(Value stacked);
/// The elements of `a`, then those of `b`.
OnnxValue join_sequences(Graph& graph, const OnnxValue& a, const OnnxValue& b);

/// A tensor of any type with no elements that matter.
Value placeholder(Graph& graph, DType dtype, const Shape& shape);

}  // namespace camshaft
