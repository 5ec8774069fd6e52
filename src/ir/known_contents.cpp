#include "ir/known_contents.h"

#include <algorithm>

#include "ir/builder.h"

namespace camshaft {
namespace {

/// Tensors with more elements are left to the constant folder.
constexpr int64_t kMaxKnownElements = 64;
constexpr int64_t kMaxExpressionSize = 256;

bool is_countable(DType dtype) { return dtype == DType::kBool || (is_integer(dtype) && dtype != DType::kUInt64); }

std::optional<Shape> small_shape(const Type& type) {
  std::optional<Shape> shape = to_constants(type.dims);
  if (!shape || !is_countable(type.dtype)) return std::nullopt;
  const auto is_small = [](int64_t extent) { return extent >= 0 && extent <= kMaxKnownElements; };
  if (type.rank() > 8 || !std::all_of(shape->begin(), shape->end(), is_small)) return std::nullopt;
  return element_count(*shape) <= kMaxKnownElements ? shape : std::nullopt;
}

/// Whether `dim` needs no wrapping to be stored as `dtype`. Sizes are taken to fit int32, as exporters assume.
bool fits(const Dim& dim, DType dtype) {
  if (dtype == DType::kInt64 || dtype == DType::kBool || (dtype == DType::kInt32 && !dim.is_constant())) return true;
  const int64_t limit = int64_t{1} << (bit_width(dtype) - (is_signed_integer(dtype) ? 1 : 0));
  return dim.bounds().min >= (is_signed_integer(dtype) ? -limit : 0) && dim.bounds().max < limit;
}

std::optional<Dim> truncated_quotient(const Dim& a, const Dim& b) {
  if (b == 0) return 0;
  if (a.is_constant() && b.is_constant()) return b == -1 ? -a : a.value() / b.value();
  if (!provably_le(0, b)) return std::nullopt;
  return provably_le(0, a) ? a / b : max(a, 0) / b - max(-a, 0) / b;
}

std::optional<Dim> fold_function(ScalarFunction function, const Dims& x, DType dtype) {
  using enum ScalarFunction;
  const bool is_bool = dtype == DType::kBool;
  switch (function) {
    case kCast: return is_bool ? negation(equal(x[0], 0)) : x[0];
    case kNeg: return -x[0];
    case kAbs: return max(x[0], -x[0]);
    case kAdd: return x[0] + x[1];
    case kSub: return x[0] - x[1];
    case kMul: return x[0] * x[1];
    case kDiv: return truncated_quotient(x[0], x[1]);
    case kMod: return x[0] % x[1];
    case kRem: return provably_le(0, x[0]) && provably_le(0, x[1]) ? std::optional(x[0] % x[1]) : std::nullopt;
    case kMin: return min(x[0], x[1]);
    case kMax: return max(x[0], x[1]);
    case kEqual: return equal(x[0], x[1]);
    case kLess: return less(x[0], x[1]);
    case kLessEqual: return less_equal(x[0], x[1]);
    case kSelect: return select(x[0], x[1], x[2]);
    case kNot: return is_bool ? negation(x[0]) : -1 - x[0];
    case kAnd: return is_bool ? std::optional(both(x[0], x[1])) : std::nullopt;
    case kOr: return is_bool ? std::optional(either(x[0], x[1])) : std::nullopt;
    case kXor: return is_bool ? std::optional(negation(equal(x[0], x[1]))) : std::nullopt;
    default: return std::nullopt;
  }
}

struct Contents {
  Shape shape;
  Dims elements;

  const Dim& at(const Ints& coordinates) const {
    int64_t position = 0;
    for (size_t axis = 0; axis < shape.size(); ++axis) position = position * shape[axis] + coordinates[axis];
    return elements.at(position);
  }
};

Ints coordinates_of(int64_t position, const Shape& shape) {
  Ints coordinates(shape.size());
  for (size_t axis = shape.size(); axis-- > 0; position /= shape[axis]) coordinates[axis] = position % shape[axis];
  return coordinates;
}

/// Works out one element of a node's result at a time.
struct Folder {
  const Attributes& attributes;
  std::vector<Contents> operands;
  DType dtype;

  std::optional<Dim> element(Op op, int64_t position, Ints at) const {
    const Contents& x = operands.front();
    switch (op) {
      case Op::kMap: return mapped(position);
      case Op::kReshape: return x.elements.at(position);
      case Op::kTranspose: {
        Ints source(at.size());
        for (size_t axis = 0; axis < at.size(); ++axis) source[attributes.ints("permutation")[axis]] = at[axis];
        return x.at(source);
      }
      case Op::kBroadcast:
        for (size_t axis = 0; axis < at.size(); ++axis) at[axis] = std::min(at[axis], x.shape[axis] - 1);
        return x.at(at);
      case Op::kSlice: return sliced(std::move(at));
      case Op::kConcat: return concatenated(std::move(at));
      case Op::kGather: return gathered(at);
      case Op::kReduce: return reduced(at);
      default: return std::nullopt;
    }
  }

  std::optional<Dim> mapped(int64_t position) const {
    Dims arguments;
    for (const Contents& operand : operands) arguments.push_back(operand.elements.at(position));
    return fold_function(static_cast<ScalarFunction>(attributes.integer("function")), arguments, dtype);
  }

  std::optional<Dim> sliced(Ints at) const {
    const auto starts = to_constants(attributes.dims("starts"));
    if (!starts) return std::nullopt;
    for (size_t axis = 0; axis < at.size(); ++axis)
      at[axis] = (*starts)[axis] + at[axis] * attributes.ints("steps")[axis];
    return operands.front().at(at);
  }

  std::optional<Dim> concatenated(Ints at) const {
    const int64_t axis = attributes.integer("axis");
    for (const Contents& part : operands) {
      if (at[axis] < part.shape[axis]) return part.at(at);
      at[axis] -= part.shape[axis];
    }
    return std::nullopt;
  }

  std::optional<Dim> gathered(const Ints& at) const {
    const auto index_begin = at.begin() + attributes.integer("axis");
    const auto index_end = index_begin + std::ssize(operands[1].shape);
    Ints source(at.begin(), index_begin);
    for (size_t i = 1; i < operands.size(); ++i) {
      const int64_t extent = operands.front().shape[source.size()];
      const auto index = operands[i].at(Ints(index_begin, index_end)).constant();
      if (!index || *index < -extent || *index >= extent) return std::nullopt;
      source.push_back(*index < 0 ? *index + extent : *index);
    }
    source.insert(source.end(), index_end, at.end());
    return operands.front().at(source);
  }

  std::optional<Dim> reduced(const Ints& at) const {
    const Contents& x = operands.front();
    const auto combiner = static_cast<Combiner>(attributes.integer("combiner"));
    std::optional<Dim> total;
    for (int64_t position = 0; position < std::ssize(x.elements); ++position) {
      Ints kept = coordinates_of(position, x.shape);
      for (const int64_t axis : attributes.ints("axes")) kept[axis] = 0;
      if (kept != at) continue;
      const Dim& next = x.elements[position];
      switch (combiner) {
        case Combiner::kSum: total = total.value_or(0) + next; break;
        case Combiner::kProduct: total = total.value_or(1) * next; break;
        case Combiner::kMin: total = min(total.value_or(next), next); break;
        case Combiner::kMax: total = max(total.value_or(next), next); break;
        default: return std::nullopt;
      }
    }
    return total;
  }
};

/// The elements that a node of this description would give, if its operands' contents decide them.
std::optional<Dims> fold_contents(Op op, const Values& operands, const Attributes& attributes, const Type& type) {
  const std::optional<Shape> shape = operands.empty() ? std::nullopt : small_shape(type);
  if (!shape) return std::nullopt;
  Folder folder{.attributes = attributes, .dtype = type.dtype};
  for (const Value operand : operands) {
    std::optional<Dims> elements = known_contents(operand);
    if (!elements) return std::nullopt;
    folder.operands.push_back({*to_constants(operand.dims()), *std::move(elements)});
  }
  Dims result;
  try {
    for (int64_t position = 0; position < element_count(*shape); ++position) {
      const std::optional<Dim> element = folder.element(op, position, coordinates_of(position, *shape));
      if (!element || !fits(*element, type.dtype) || expression_size(*element) > kMaxExpressionSize)
        return std::nullopt;
      result.push_back(*element);
    }
  } catch (const Error&) {
    return std::nullopt;  // Tensor arithmetic wraps where Dim arithmetic overflows.
  }
  return result;
}

}  // namespace

std::optional<Dims> known_contents(Value value) {
  if (value.op() == Op::kDimValue) return value.node().attributes().dims("values");
  if (value.op() != Op::kConstant && value.op() != Op::kIota) return std::nullopt;
  const std::optional<Shape> shape = small_shape(value.type());
  if (!shape) return std::nullopt;
  if (const Tensor* tensor = constant_of(value)) return to_dims(to_ints(*tensor));
  Dims positions;
  while (std::ssize(positions) < shape->front()) positions.emplace_back(std::ssize(positions));
  return positions;
}

Value add_value(Op op, Values operands, Attributes attributes, Type type) {
  Graph& graph = operands.front().graph();
  if (const auto contents = fold_contents(op, operands, attributes, type)) {
    return dim_value(graph, *contents, *to_constants(type.dims), type.dtype);
  }
  const Value value = graph.add(op, std::move(operands), std::move(attributes), {type}).result();
  // These results must have exactly the extents that were asked for.
  if (op == Op::kMap || op == Op::kBroadcast || op == Op::kReshape) return value;
  Dims named = type.dims;
  for (Dim& dim : named) {
    if (expression_size(dim) <= kMaxExpressionSize) continue;
    const Dim symbol =
        Dim::symbol("size", {std::max<int64_t>(dim.bounds().min, 0), std::min(dim.bounds().max, kMaxExtent)});
    graph.add(Op::kReadDim, {dim_value(graph, dim)}, {{"defines", Dims{symbol}}}, {});
    dim = symbol;
  }
  if (named == type.dims) return value;
  return graph.add(Op::kReshape, {value}, {}, {{type.dtype, std::move(named)}}).result();
}

}  // namespace camshaft
