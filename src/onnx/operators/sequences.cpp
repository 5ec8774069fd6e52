// Sequences and optionals. A sequence stays a list of values for as long as its length and the positions used are
// known.
#include "onnx/operators/axes.h"
#include "onnx/operators/loop_builder.h"
#include "onnx/registry.h"
#include "onnx/scope.h"

namespace camshaft {
namespace {

/// A longer sequence is kept packed, so that the graph does not grow with it.
constexpr int64_t kMostListed = 1 << 14;

const OnnxValue& sequence_input(const OnnxNode& node, int position) {
  const OnnxValue& value = node.any_input(position);
  if (!value.is_sequence()) node.fail({.cause = fmt::format("input {} must be a sequence, not a tensor", position)});
  return value;
}

Dim length_of(const OnnxValue& sequence) {
  return sequence.listed() != nullptr ? std::ssize(sequence.listed()->elements) : sequence.packed()->length();
}

/// The extents of every element, if they are all alike.
std::optional<Dims> uniform_dims(const PackedSequence& sequence) {
  if (!sequence.shared_dims) return std::nullopt;
  Dims dims;
  for (const std::optional<Dim>& dim : *sequence.shared_dims) {
    if (!dim) return std::nullopt;
    dims.push_back(*dim);
  }
  return dims;
}

/// Where in the data the element at `position` begins.
Dim offset_of(const OnnxNode& node, const PackedSequence& sequence, const Dim& position) {
  if (position == 0) return 0;
  if (position == sequence.length()) return sequence.data.dim(0);
  if (const std::optional<Dims> dims = uniform_dims(sequence)) return position * product(*dims);
  const Value sizes = reduce(abs(slice_axis(sequence.table, 0, 0, position)), {1}, Combiner::kProduct);
  return node.as_dims(reduce(sizes, {0}, Combiner::kSum), kExtents).front();
}

OnnxValue subsequence(const OnnxNode& node, const OnnxValue& sequence, const Dim& first, const Dim& end) {
  if (first == end) return {ListedSequence{sequence.dtype(), {}}};
  if (const ListedSequence* listed = sequence.listed(); listed != nullptr && first.is_constant() && end.is_constant()) {
    const auto elements = listed->elements.begin();
    return {ListedSequence{listed->dtype, {elements + first.value(), elements + end.value()}}};
  }
  const PackedSequence packed = pack(node.graph(), sequence);
  const Dim offset = offset_of(node, packed, first);
  return {PackedSequence{slice_axis(packed.data, 0, offset, offset_of(node, packed, end) - offset),
                         slice_axis(packed.table, 0, first, end - first), packed.shared_dims}};
}

/// Nothing if the element's rank is not known.
std::optional<Dims> element_dims(const OnnxNode& node, const PackedSequence& sequence, const Dim& position) {
  const Value row = pick(sequence.table, 0, position);
  if (const std::optional<Tensor> known = node.try_constant(row)) {
    Ints extents = to_ints(*known);
    std::erase(extents, -1);
    return to_dims(extents);
  }
  if (!sequence.shared_dims) return std::nullopt;
  Dims dims;
  for (const std::optional<Dim>& shared : *sequence.shared_dims) {
    const Value axis = integer_scalar(node.graph(), DType::kInt64, std::ssize(dims));
    dims.push_back(shared ? *shared : node.as_dims(gather(row, 0, {axis}), kExtents).front());
  }
  return dims;
}

Value element_from(const PackedSequence& sequence, const Dim& offset, const Dims& dims) {
  return reshape(slice_axis(sequence.data, 0, offset, product(dims)), dims);
}

/// The elements of a sequence input, for which the node may have to wait.
Values needed_elements(const OnnxNode& node, int position) {
  const OnnxValue& sequence = sequence_input(node, position);
  if (sequence.listed() != nullptr) return sequence.listed()->elements;
  const PackedSequence& packed = *sequence.packed();
  if (!packed.length().is_constant())
    node.defer(position, packed.shared_dims ? Deferred::Need::kShape : Deferred::Need::kValue);
  Values elements;
  Dim offset = 0;
  for (int64_t i = 0; i < packed.length().value(); ++i) {
    const std::optional<Dims> dims = element_dims(node, packed, i);
    if (!dims) node.defer(position, Deferred::Need::kValue);
    elements.push_back(element_from(packed, offset, *dims));
    offset += product(*dims);
  }
  return elements;
}

/// An input that counts from either end of a sequence, as a position from its front that is at most `highest`.
Dim position_input(const OnnxNode& node, int input, const Dim& length, const Dim& highest) {
  const Dim given = node.input_as_dim(input);
  node.require(both(less_equal(-length, given), less_equal(given, highest)),
               {.cause = fmt::format("position {} is out of range for a sequence of length {}", given, length),
                .remedy = "use a position within the sequence"});
  return node.scope().contents().named(select(less(given, 0), given + length, given), kExtents);
}

ListedSequence list_of(const OnnxNode& node, DType dtype, Values elements) {
  for (const Value& element : elements) {
    if (element.dtype() == dtype) continue;
    node.fail({.cause = fmt::format("a sequence of {} tensors cannot hold a {} one", name_of(dtype),
                                    name_of(element.dtype()))});
  }
  return {dtype, std::move(elements)};
}

OnnxValues import_sequence_empty(const OnnxNode& node) {
  return {{ListedSequence{node.dtype("dtype", DType::kFloat32), {}}}};
}

OnnxValues import_sequence_construct(const OnnxNode& node) {
  return {{list_of(node, node.input(0).dtype(), node.inputs())}};
}

Values import_sequence_length(const OnnxNode& node) {
  return {dim_value(node.graph(), length_of(sequence_input(node, 0)))};
}

Values import_sequence_at(const OnnxNode& node) {
  const OnnxValue& sequence = sequence_input(node, 0);
  const Dim length = length_of(sequence);
  if (std::optional<Dims> dims = sequence.packed() != nullptr ? uniform_dims(*sequence.packed()) : std::nullopt) {
    // A position that stays a tensor is not waited for, and does not make each trip of a loop a new shape.
    if (const Value index = node.scalar_input(1); is_integer(index.dtype()) && !known_contents(index)) {
      dims->insert(dims->begin(), length);
      return {gather(reshape(sequence.packed()->data, *dims), 0, {index})};
    }
  }
  const Dim position = position_input(node, 1, length, length - 1);
  if (sequence.listed() != nullptr && position.is_constant()) return {sequence.listed()->elements.at(position.value())};
  const PackedSequence packed = pack(node.graph(), sequence);
  const std::optional<Dims> dims = element_dims(node, packed, position);
  if (!dims) node.defer(node.try_constant(node.input(1)) ? 0 : 1, Deferred::Need::kValue);
  return {element_from(packed, offset_of(node, packed, position), *dims)};
}

OnnxValues import_sequence_insert(const OnnxNode& node) {
  const OnnxValue& sequence = sequence_input(node, 0);
  const OnnxValue added{list_of(node, sequence.dtype(), {node.input(1)})};
  const Dim length = length_of(sequence);
  const Dim position = node.has_input(2) ? position_input(node, 2, length, length) : length;
  const OnnxValue front = join_sequences(node.graph(), subsequence(node, sequence, 0, position), added);
  return {join_sequences(node.graph(), front, subsequence(node, sequence, position, length))};
}

OnnxValues import_sequence_erase(const OnnxNode& node) {
  const OnnxValue& sequence = sequence_input(node, 0);
  const Dim length = length_of(sequence);
  node.require(less(0, length),
               {.cause = "the sequence is empty", .remedy = "erase only from a sequence that has elements"});
  const Dim position = node.has_input(1) ? position_input(node, 1, length, length - 1) : length - 1;
  return {join_sequences(node.graph(), subsequence(node, sequence, 0, position),
                         subsequence(node, sequence, position + 1, length))};
}

OnnxValues import_split_to_sequence(const OnnxNode& node) {
  const Value x = node.input(0);
  const int axis = node.axis("axis", 0, x.rank());
  if (node.has_input(1) && node.input(1).rank() > 0) {
    return {{ListedSequence{x.dtype(), split_along(node, x, axis, node.input_as_dims(1, kExtents))}}};
  }
  const int64_t size = node.has_input(1) ? node.needed_integer(1) : 1;
  if (size <= 0) node.fail({.cause = fmt::format("the size of the parts must be positive, not {}", size)});
  const bool keeps_axis = node.has_input(1) || node.flag("keepdims", true);
  if (size == 1 && !(x.dim(axis).is_constant() && x.dim(axis).value() <= kMostListed)) {
    const Value stacked = move_axis(x, axis, 0);
    return {{unstack(keeps_axis ? unsqueeze(stacked, axis + 1) : stacked)}};
  }
  const int64_t extent = node.needed_extent(0, axis);
  if (extent / size > kMostListed) {
    node.fail(
        {.cause = fmt::format("the sequence would have over {} parts", kMostListed), .remedy = "use Reshape instead"});
  }
  Values parts;
  for (int64_t start = 0; start < extent; start += std::min(size, extent)) {
    parts.push_back(keeps_axis ? slice_axis(x, axis, start, std::min(size, extent - start)) : pick(x, axis, start));
  }
  return {{ListedSequence{x.dtype(), std::move(parts)}}};
}

/// The concatenation of a packed sequence, where the shapes let it be a view of the data. Otherwise null.
Value try_concat_packed(const OnnxNode& node, const PackedSequence& sequence, bool adds_axis) {
  if (!sequence.shared_dims) return {};
  const int axis = resolve_axis(node.graph(), node.integer("axis"),
                                static_cast<int>(sequence.shared_dims->size()) + (adds_axis ? 1 : 0));
  if (std::optional<Dims> dims = uniform_dims(sequence)) {
    Dims stacked_dims = *dims;
    stacked_dims.insert(stacked_dims.begin(), sequence.length());
    const Value stacked = move_axis(reshape(sequence.data, stacked_dims), 0, axis);
    if (adds_axis) return stacked;
    (*dims)[axis] *= sequence.length();
    return reshape(stacked, *dims);
  }
  PackedSequence rows = sequence;
  rows.shared_dims->front() = 1;
  std::optional<Dims> dims = uniform_dims(rows);
  if (adds_axis || axis != 0 || !dims) return {};
  dims->front() = node.as_dims(reduce(pick(sequence.table, 1, 0), {0}, Combiner::kSum), kExtents).front();
  return reshape(sequence.data, *dims);
}

Values import_concat_from_sequence(const OnnxNode& node) {
  const OnnxValue& sequence = sequence_input(node, 0);
  const bool adds_axis = node.flag("new_axis");
  node.require(less(0, length_of(sequence)),
               {.cause = "the sequence is empty", .remedy = "give it at least one element"});
  if (sequence.packed() != nullptr) {
    if (const Value whole = try_concat_packed(node, *sequence.packed(), adds_axis)) return {whole};
  }
  Values parts = needed_elements(node, 0);
  if (adds_axis) {
    for (Value& part : parts) part = unsqueeze(part, node.integer("axis"));
  }
  return {concat(parts, node.integer("axis"))};
}

/// Whether one loop can serve every length, where otherwise each list of shapes would be compiled for itself.
bool suits_loop(const OnnxNode& node) {
  for (int position = 0; position < node.input_count(); ++position) {
    const PackedSequence* const packed = node.any_input(position).packed();
    if (packed != nullptr && !packed->shared_dims) return false;
  }
  return !length_of(sequence_input(node, 0)).is_constant() &&
         std::ranges::all_of(node.subgraph("body").outputs,
                             [](const ValueSyntax& output) { return output.type.dtype.has_value(); });
}

OnnxValues map_in_loop(const OnnxNode& node) {
  const GraphSyntax& body = node.subgraph("body");
  const Dim length = length_of(node.any_input(0));
  for (int position = 1; position < node.input_count(); ++position) {
    if (!node.any_input(position).is_sequence()) continue;
    node.require(equal(length_of(node.any_input(position)), length),
                 {.cause = "the sequences differ in length", .remedy = "give each as many elements as the first"});
  }
  LoopStart start{dim_value(node.graph(), length), scalar(node.graph(), DType::kBool, 1)};
  for (const ValueSyntax& output : body.outputs) {
    start.appended.push_back(start.carried.size());
    start.carried.push_back({ListedSequence{output.type.dtype.value(), {}}});
  }
  return build_loop(node.scope(), start, [&](Scope& scope, Value number, OnnxValues results) {
    OnnxValues arguments;
    for (int position = 0; position < node.input_count(); ++position) {
      OnnxValue& argument = arguments.emplace_back(scope.region().adopt(node.any_input(position)));
      if (!argument.is_sequence()) continue;
      const OnnxValues operands{argument, {number}};
      argument = {import_sequence_at(OnnxNode(node.syntax(), node.opset(), operands, scope)).front()};
    }
    const OnnxValues outputs = scope.import_graph(body, arguments);
    for (size_t i = 0; i < results.size(); ++i) {
      if (outputs[i].tensor() == nullptr) node.fail({.cause = "the body must give tensors"});
      results[i] =
          join_sequences(scope.graph(), results[i], {list_of(node, results[i].dtype(), {*outputs[i].tensor()})});
    }
    return Iteration{scalar(scope.graph(), DType::kBool, 1), results};
  });
}

OnnxValues import_sequence_map(const OnnxNode& node) {
  try {
    if (suits_loop(node)) return map_in_loop(node);
  } catch (const Undecided&) {  // NOLINT(bugprone-empty-catch): the body needs each element's own shape or values.
  }
  const GraphSyntax& body = node.subgraph("body");
  std::vector<Values> columns{needed_elements(node, 0)};
  const size_t length = columns.front().size();
  for (int position = 1; position < node.input_count(); ++position) {
    const bool is_sequence = node.any_input(position).is_sequence();
    columns.push_back(is_sequence ? needed_elements(node, position) : Values(length, node.input(position)));
    require_count(node, node.syntax().inputs[position], columns.back().size(), length);
  }
  std::vector<Values> results(body.outputs.size());
  for (size_t i = 0; i < length; ++i) {
    OnnxValues arguments;
    for (const Values& column : columns) arguments.push_back({column[i]});
    const OnnxValues outputs = Scope(node.scope().region(), node.scope()).import_graph(body, arguments);
    for (size_t output = 0; output < outputs.size(); ++output) {
      if (outputs[output].tensor() == nullptr) node.fail({.cause = "the body must give tensors"});
      results[output].push_back(*outputs[output].tensor());
    }
  }
  OnnxValues outputs;
  for (size_t output = 0; output < results.size(); ++output) {
    const DType declared = body.outputs[output].type.dtype.value_or(DType::kFloat32);
    outputs.push_back({list_of(node, length > 0 ? results[output].front().dtype() : declared, results[output])});
  }
  return outputs;
}

OnnxValues import_optional(const OnnxNode& node) {
  Graph& graph = node.graph();
  if (node.has_input(0)) return {{node.any_input(0).content, scalar(graph, DType::kBool, 1)}};
  const TypeSyntax& type = node.type_attribute("type");
  if (!type.dtype) node.fail({.cause = "the attribute \"type\" must be a tensor or a sequence of tensors"});
  const Value no = scalar(graph, DType::kBool, 0);
  if (type.is_sequence) return {{ListedSequence{*type.dtype, {}}, no}};
  return {{placeholder(graph, *type.dtype, Shape(type.shape ? type.shape->size() : 1, 0)), no}};
}

Values import_optional_has_element(const OnnxNode& node) {
  if (node.has_input(0) && node.any_input(0).is_present) return {node.any_input(0).is_present};
  return {scalar(node.graph(), DType::kBool, node.has_input(0) ? 1 : 0)};
}

OnnxValues import_optional_get_element(const OnnxNode& node) {
  const OnnxValue& optional = node.any_input(0);
  if (optional.is_present) {
    node.require(node.as_dims(optional.is_present).front(),
                 {.cause = "the optional is empty", .remedy = "give it a value"});
  }
  return {{optional.content}};
}

constexpr OnnxOperator kOperators[] = {
    {.name = "ConcatFromSequence", .since = 11, .lower = import_concat_from_sequence},
    {.name = "Optional", .since = 15, .lower_any = import_optional},
    {.name = "OptionalGetElement", .since = 15, .lower_any = import_optional_get_element},
    {.name = "OptionalHasElement", .since = 15, .lower = import_optional_has_element},
    {.name = "SequenceAt", .since = 11, .lower = import_sequence_at},
    {.name = "SequenceConstruct", .since = 11, .lower_any = import_sequence_construct},
    {.name = "SequenceEmpty", .since = 11, .lower_any = import_sequence_empty},
    {.name = "SequenceErase", .since = 11, .lower_any = import_sequence_erase},
    {.name = "SequenceInsert", .since = 11, .lower_any = import_sequence_insert},
    {.name = "SequenceLength", .since = 11, .lower = import_sequence_length},
    {.name = "SequenceMap", .since = 17, .lower_any = import_sequence_map},
    {.name = "SplitToSequence", .since = 11, .lower_any = import_split_to_sequence},
};

}  // namespace

OperatorTable sequence_operators() { return kOperators; }

}  // namespace camshaft
