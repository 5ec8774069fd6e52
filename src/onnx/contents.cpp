#include "onnx/contents.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/hash.h"
#include "ir/builder.h"
#include "ir/purity.h"

namespace camshaft {
namespace {

constexpr int64_t kMostSmallElements = 64;
/// Values are examined as they are made, so a walk back that goes further than this has met something unusual.
constexpr int kDeepestWalk = 64;

bool holds_integers(Value value) { return is_integer(value.dtype()) || value.dtype() == DType::kBool; }

bool keeps_non_negative(ScalarFunction function) {
  using enum ScalarFunction;
  constexpr ScalarFunction kFunctions[] = {kIdentity, kCast, kFloor, kCeil, kRound, kSqrt, kRsqrt, kAdd,
                                           kMul,      kDiv,  kPow,   kMin,  kMax,   kAbs,  kSelect};
  return std::ranges::count(kFunctions, function) > 0;
}

Problem out_of_range(Interval range) {
  const std::string bound = range.max >= kMaxExtent ? fmt::format("at least {}", range.min)
                                                    : fmt::format("from {} to {}", range.min, range.max);
  return {.cause = fmt::format("an input holds a size, count or position that is out of range: it must be {}", bound),
          .remedy = "check the values and shapes of the model's inputs"};
}

}  // namespace

bool is_small(const Type& type) {
  int64_t count = 1;
  for (const Dim& dim : type.dims) {
    if (!dim.is_constant() || dim.value() > kMostSmallElements) return false;
    count *= dim.value();
    if (count > kMostSmallElements) return false;
  }
  return true;
}

bool is_arbitrary(const Dim& dim) {
  if (dim.is_constant()) return false;
  Dims symbols;
  collect_symbols(dim, symbols);
  return std::ranges::any_of(symbols, [](const Dim& symbol) { return symbol.bounds().min < 0; });
}

void Contents::note_extents(const Dims& dims) {
  for (const Dim& dim : dims) {
    if (dim.bounds().min < 0) extents_.insert(dim);
  }
}

bool Contents::is_non_negative(const Dim& dim) const {
  return provably_le(0, dim) || extents_.contains(dim) || (outer_ != nullptr && outer_->is_non_negative(dim));
}

Value Contents::first_alike(Value value, const Values& operands) {
  const Node& node = value.node();
  uint64_t hash = hash_combine(static_cast<uint64_t>(node.op()), node.attributes().hash());
  for (const Value& operand : operands) hash = hash_combine(hash, ValueHash()(operand));
  const auto [first, last] = recipes_by_hash_.equal_range(hash);
  for (auto entry = first; entry != last; ++entry) {
    const auto& [other, other_operands] = entry->second;
    if (other.op() == node.op() && other.index() == value.index() && other.type() == value.type() &&
        other_operands == operands && other.node().attributes() == node.attributes()) {
      return other;
    }
  }
  recipes_by_hash_.emplace(hash, std::pair(value, operands));
  return value;
}

bool Contents::keeps_sign(const Node& node) {
  const auto is_plain = [&](Value operand) { return recipes_.at(operand)->is_non_negative; };
  switch (node.op()) {
    case Op::kConstant: {
      const Tensor& tensor = *constant_of(node.result());
      if (is_opaque(tensor.dtype()) || tensor.dtype() == DType::kString) return false;
      return std::ranges::all_of(to_doubles(tensor), [](double number) { return number >= 0; });
    }
    case Op::kDimValue:
      return std::ranges::all_of(node.attributes().dims("values"),
                                 [&](const Dim& dim) { return is_non_negative(dim); });
    case Op::kMap: {
      // A cast to a narrower integer wraps.
      const bool may_wrap =
          is_signed_integer(node.result().dtype()) && size_of(node.result().dtype()) < sizeof(int32_t);
      return !may_wrap && keeps_non_negative(function_of(node)) && std::ranges::all_of(node.operands(), is_plain);
    }
    case Op::kGather: return is_plain(node.operand(0));
    case Op::kReshape:
    case Op::kBroadcast:
    case Op::kSlice:
    case Op::kConcat:
    case Op::kReduce: return std::ranges::all_of(node.operands(), is_plain);
    default: return false;
  }
}

const std::optional<Contents::Recipe>& Contents::recipe_of(Value value, int depth) {
  static const std::optional<Recipe> none;
  if (!is_small(value.type()) || !is_pure(value.op())) return none;
  const auto [entry, is_new] = recipes_.try_emplace(value);
  std::optional<Recipe>& recipe = entry->second;
  if (!is_new || depth > kDeepestWalk) return recipe;
  Values operands;
  for (const Value& operand : value.node().operands()) {
    const std::optional<Recipe>& inner = recipe_of(operand, depth + 1);
    if (!inner) return recipe;
    operands.push_back(inner->first_alike);
  }
  recipe = Recipe{first_alike(value, operands), keeps_sign(value.node())};
  return recipe;
}

const Dims& Contents::read(Value value) {
  const std::optional<Recipe>& recipe = recipe_of(value);
  const auto [entry, is_new] = symbols_.try_emplace(recipe ? recipe->first_alike : value);
  if (!is_new) return entry->second;
  const std::string name = value.node().origin() ? value.node().origin()->name : "value";
  if (value.dtype() == DType::kBool) return entry->second = read_dims(value, {0, 1}, name);
  if (!recipe || !recipe->is_non_negative) return entry->second = read_dims(value, {}, name);
  // The maximum changes only what a division by zero left unspecified.
  return entry->second = read_dims(max(value, 0), {0, Interval::kHighest}, name);
}

Value Contents::settled(Value value) {
  if (value.op() == Op::kConstant || !is_small(value.type())) return value;
  const bool has_recipe = recipe_of(value).has_value();
  if (!holds_integers(value) || known_contents(value)) return value;
  if (const std::optional<Tensor> tensor = try_constant(value)) return constant(graph_, *tensor);
  if (!has_recipe || value.dtype() == DType::kUInt64) return value;
  return dim_value(graph_, read(value), *to_constants(value.dims()), value.dtype());
}

/// Takes a list apart, so that what is known of some elements is kept when others must be read.
Dims Contents::elements_of(Value value, int depth) {
  if (std::optional<Dims> known = known_contents(value)) return *std::move(known);
  if (const std::optional<Tensor> tensor = try_constant(value)) return to_dims(to_ints(*tensor));
  const Values& operands = value.node().operands();
  const bool is_list = value.op() == Op::kReshape || (value.op() == Op::kConcat && axis_of(value.node()) == 0);
  const auto has_fixed_shape = [](Value operand) { return to_constants(operand.dims()).has_value(); };
  if (!is_list || depth > kDeepestWalk || !std::ranges::all_of(operands, has_fixed_shape)) return read(value);
  Dims elements;
  for (const Value& operand : operands) {
    const Dims part = elements_of(operand, depth + 1);
    elements.insert(elements.end(), part.begin(), part.end());
  }
  return elements;
}

Dims Contents::as_dims(Value value, Interval range) {
  Dims elements = elements_of(value, 0);
  if (range.min == Interval::kLowest && range.max == Interval::kHighest) return elements;
  for (Dim& element : elements) {
    const bool is_size = !element.is_constant() && !is_arbitrary(element);
    if (range.min != Interval::kLowest && (range.min > 0 || !is_non_negative(element))) {
      graph_.require(negation(less(element, range.min)), out_of_range(range));
    }
    if (range.max != Interval::kHighest && (range.max < kMaxExtent || !is_size)) {
      graph_.require(less_equal(element, range.max), out_of_range(range));
    }
    element = named(element, range);
  }
  return elements;
}

Dim Contents::named(const Dim& dim, Interval range) { return is_arbitrary(dim) ? symbol_for(dim, range) : dim; }

Dim Contents::shortened(const Dim& extent) {
  constexpr int64_t kLongExpression = 64;
  return is_arbitrary(extent) || expression_size(extent) > kLongExpression ? symbol_for(extent, {0, kMaxExtent})
                                                                           : extent;
}

Value Contents::nonzero_positions(Value x) {
  Value& positions = nonzero_positions_[x];
  if (!positions) positions = nonzero(reshape(x.dtype() == DType::kBool ? x : ~equal(x, 0), {x.element_count()}));
  return positions;
}

Dim Contents::symbol_for(const Dim& dim, Interval range) {
  Dim bounded = range.min == Interval::kLowest ? dim : max(dim, range.min);
  if (range.max != Interval::kHighest) bounded = min(bounded, range.max);
  const auto [entry, is_new] = names_.try_emplace(bounded);
  if (is_new) {
    const Value value = dim_value(graph_, bounded);
    entry->second = Dim::symbol(value.node().origin() ? value.node().origin()->name : "size", range);
    graph_.add(Op::kReadDim, {value}, {{"defines", Dims{entry->second}}}, {});
  }
  return entry->second;
}

}  // namespace camshaft
