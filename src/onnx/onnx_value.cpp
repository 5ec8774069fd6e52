#include "onnx/onnx_value.h"

#include <algorithm>

#include "ir/builder.h"

namespace camshaft {
namespace {

SharedDims all_shared(std::span<const Dim> dims) { return {dims.begin(), dims.end()}; }

std::optional<SharedDims> shared_by_both(const std::optional<SharedDims>& a, const std::optional<SharedDims>& b) {
  if (!a || !b || a->size() != b->size()) return std::nullopt;
  SharedDims shared = *a;
  for (size_t axis = 0; axis < shared.size(); ++axis) {
    if (shared[axis] != (*b)[axis]) shared[axis].reset();
  }
  return shared;
}

std::optional<SharedDims> shared_by_all(const Values& elements) {
  if (elements.empty()) return std::nullopt;
  std::optional<SharedDims> shared = all_shared(elements.front().dims());
  for (const Value& element : elements) shared = shared_by_both(shared, all_shared(element.dims()));
  return shared;
}

bool is_empty_list(const Layout& layout) { return layout.kind == Layout::Kind::kListed && layout.ranks.empty(); }

Value flat(Value x) { return reshape(x, {x.element_count()}); }

Value table_of_width(Value table, const Dim& width) {
  return table.dim(1) == width ? table : pad(table, {0, 0}, {0, width - table.dim(1)}, -1);
}

}  // namespace

DType OnnxValue::dtype() const {
  if (listed() != nullptr) return listed()->dtype;
  return packed() != nullptr ? packed()->data.dtype() : std::get<Value>(content).dtype();
}

int Layout::tensor_count() const {
  return (is_optional ? 1 : 0) + (kind == Kind::kPacked ? 2 : static_cast<int>(ranks.size()));
}

Layout layout_of(const OnnxValue& value) {
  Layout layout{.is_optional = static_cast<bool>(value.is_present), .dtype = value.dtype()};
  if (const ListedSequence* listed = value.listed()) {
    layout.kind = Layout::Kind::kListed;
    for (const Value& element : listed->elements) layout.ranks.push_back(element.rank());
    layout.shared_dims = shared_by_all(listed->elements);
  } else if (const PackedSequence* packed = value.packed()) {
    layout.kind = Layout::Kind::kPacked;
    layout.shared_dims = packed->shared_dims;
  } else {
    layout.ranks = {value.tensor()->rank()};
  }
  return layout;
}

Layout port_layout(const OnnxValue& value) {
  Layout layout = layout_of(value);
  if (layout.kind == Layout::Kind::kListed) {
    layout.kind = Layout::Kind::kPacked;
    layout.ranks.clear();
  }
  return layout;
}

std::optional<Layout> common_layout(const Layout& a, const Layout& b) {
  if (a.dtype != b.dtype) return std::nullopt;
  Layout common = a;
  common.is_optional = a.is_optional || b.is_optional;
  common.shared_dims = is_empty_list(a)   ? b.shared_dims
                       : is_empty_list(b) ? a.shared_dims
                                          : shared_by_both(a.shared_dims, b.shared_dims);
  if (a.kind == b.kind && a.ranks == b.ranks) return common;
  if (a.kind == Layout::Kind::kTensor || b.kind == Layout::Kind::kTensor) return std::nullopt;
  common.kind = Layout::Kind::kPacked;
  common.ranks.clear();
  return common;
}

Values flatten(Graph& graph, const OnnxValue& value, const Layout& layout) {
  Values tensors;
  if (layout.is_optional) tensors.push_back(value.is_present ? value.is_present : scalar(graph, DType::kBool, 1));
  if (layout.kind == Layout::Kind::kPacked) {
    const PackedSequence packed = pack(graph, value);
    tensors.insert(tensors.end(), {packed.data, packed.table});
  } else if (const ListedSequence* listed = value.listed()) {
    tensors.insert(tensors.end(), listed->elements.begin(), listed->elements.end());
  } else {
    tensors.push_back(*value.tensor());
  }
  return tensors;
}

OnnxValue unflatten(const Layout& layout, std::span<const Value>& tensors) {
  std::span<const Value> own = tensors.first(layout.tensor_count());
  tensors = tensors.subspan(own.size());
  OnnxValue value;
  if (layout.is_optional) {
    value.is_present = own.front();
    own = own.subspan(1);
  }
  switch (layout.kind) {
    case Layout::Kind::kTensor: value.content = own.front(); break;
    case Layout::Kind::kListed: value.content = ListedSequence{layout.dtype, {own.begin(), own.end()}}; break;
    case Layout::Kind::kPacked: value.content = PackedSequence{own[0], own[1], layout.shared_dims}; break;
  }
  return value;
}

PackedSequence pack(Graph& graph, const OnnxValue& sequence) {
  if (sequence.packed() != nullptr) return *sequence.packed();
  const Values& elements = sequence.listed()->elements;
  if (elements.empty()) return {placeholder(graph, sequence.dtype(), {0}), placeholder(graph, DType::kInt64, {0, 0})};
  const int width = std::ranges::max(elements, {}, &Value::rank).rank();
  Values parts;
  Values rows;
  for (const Value& element : elements) {
    parts.push_back(flat(element));
    Dims row = element.dims();
    row.resize(width, -1);
    rows.push_back(dim_value(graph, row, {1, width}));
  }
  return {concat(parts, 0), concat(rows, 0), shared_by_all(elements)};
}

PackedSequence unstack(Value stacked) {
  const Dims dims(stacked.dims().begin() + 1, stacked.dims().end());
  const Value row = dim_value(stacked.graph(), dims, {1, std::ssize(dims)});
  return {flat(stacked), broadcast(row, {stacked.dim(0), std::ssize(dims)}), all_shared(dims)};
}

OnnxValue join_sequences(Graph& graph, const OnnxValue& a, const OnnxValue& b) {
  if (a.listed() != nullptr && b.listed() != nullptr) {
    ListedSequence joined = *a.listed();
    joined.elements.insert(joined.elements.end(), b.listed()->elements.begin(), b.listed()->elements.end());
    return {std::move(joined)};
  }
  if (a.listed() != nullptr && a.listed()->elements.empty()) return b;
  if (b.listed() != nullptr && b.listed()->elements.empty()) return a;
  const PackedSequence first = pack(graph, a);
  const PackedSequence second = pack(graph, b);
  const Dim width = max(first.table.dim(1), second.table.dim(1));
  return {PackedSequence{concat({first.data, second.data}, 0),
                         concat({table_of_width(first.table, width), table_of_width(second.table, width)}, 0),
                         shared_by_both(first.shared_dims, second.shared_dims)}};
}

Value placeholder(Graph& graph, DType dtype, const Shape& shape) {
  const Tensor one = dtype == DType::kString ? Tensor(dtype, {}) : zero_tensor(dtype, {});
  return element_count(shape) == 0 ? constant(graph, Tensor(dtype, shape))
                                   : broadcast(constant(graph, one), to_dims(shape));
}

}  // namespace camshaft
