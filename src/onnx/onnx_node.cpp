#include "onnx/onnx_node.h"

#include "base/text.h"
#include "onnx/scope.h"

namespace camshaft {
namespace {

/// No list of sizes or positions that an operator takes as Dims is longer.
constexpr int64_t kMostDims = int64_t{1} << 20;

void require_integers(const OnnxNode& node, int position, DType dtype) {
  if (is_integer(dtype) || dtype == DType::kBool) return;
  node.fail({.cause = fmt::format("input {} must hold integers, not {}", position, name_of(dtype))});
}

}  // namespace

OnnxNode::OnnxNode(const NodeSyntax& syntax, int opset, std::span<const OnnxValue> inputs, Scope& scope)
    : syntax_(syntax),
      op_type_(syntax.op_type),
      opset_(opset),
      inputs_(inputs.data()),
      input_count_(static_cast<int>(inputs.size())),
      scope_(scope) {
  while (input_count_ > 0 && inputs_[input_count_ - 1].is_omitted()) --input_count_;
}

OnnxNode OnnxNode::as(std::string_view op_type, int opset, std::span<const OnnxValue> inputs) const {
  OnnxNode other(syntax_, opset, inputs, scope_);
  other.op_type_ = op_type;
  return other;
}

Graph& OnnxNode::graph() const { return scope_.graph(); }

bool OnnxNode::has_input(int position) const { return position < input_count_ && !inputs_[position].is_omitted(); }

const OnnxValue& OnnxNode::any_input(int position) const {
  if (!has_input(position)) fail({.cause = fmt::format("input {} is required, but the node has none", position)});
  return inputs_[position];
}

Value OnnxNode::input(int position) const {
  const Value* tensor = any_input(position).tensor();
  if (tensor == nullptr) fail({.cause = fmt::format("input {} must be a tensor, not a sequence", position)});
  return *tensor;
}

Values OnnxNode::inputs(int first) const {
  Values values{input(first)};
  for (int position = first + 1; position < input_count_; ++position) values.push_back(input(position));
  return values;
}

Value OnnxNode::input_of_rank(int position, int rank) const {
  const Value x = input(position);
  // As in ONNX Runtime, a scalar will do for a vector of one.
  if (x.rank() == 0 && rank == 1) return unsqueeze(x, 0);
  if (x.rank() != rank) fail({.cause = fmt::format("input {} must have rank {}, not {}", position, rank, x.rank())});
  return x;
}

Value OnnxNode::input_of_min_rank(int position, int rank) const {
  const Value x = input(position);
  if (x.rank() < rank)
    fail({.cause = fmt::format("input {} must have rank {} or more, not {}", position, rank, x.rank())});
  return x;
}

Value OnnxNode::scalar_input(int position) const {
  const Value x = input(position);
  if (x.rank() == 0) return x;
  require(equal(x.element_count(), 1),
          {.cause = fmt::format("input {} must hold exactly one element", position), .remedy = "give it a scalar"});
  return reshape(x, {});
}

std::optional<Tensor> OnnxNode::try_constant(Value value) const { return scope_.contents().try_constant(value); }

Dims OnnxNode::input_as_dims(int position, Interval range) const {
  require_integers(*this, position, input(position).dtype());
  needed_shape(position);
  return as_dims(input(position), range);
}

Dim OnnxNode::input_as_dim(int position, Interval range) const {
  require_integers(*this, position, input(position).dtype());
  return as_dims(scalar_input(position), range).front();
}

Dims OnnxNode::as_dims(Value value, Interval range) const {
  if (!provably_le(value.element_count(), kMostDims)) fail({.cause = "an input holds too many sizes or positions"});
  return scope_.contents().as_dims(value, range);
}

Tensor OnnxNode::needed_constant(int position) const {
  if (std::optional<Tensor> tensor = try_constant(input(position))) return *std::move(tensor);
  defer(position, Deferred::Need::kValue);
}

Ints OnnxNode::needed_ints(int position) const {
  require_integers(*this, position, input(position).dtype());
  // An empty list needs no run.
  return input(position).element_count() == 0 ? Ints() : to_ints(needed_constant(position));
}

int64_t OnnxNode::needed_integer(int position) const {
  scalar_input(position);
  return to_ints(needed_constant(position)).at(0);
}

int64_t OnnxNode::needed_extent(int position, int axis) const {
  const Value x = input(position);
  if (const std::optional<int64_t> extent = x.dim(resolve_axis(graph(), axis, x.rank())).constant()) return *extent;
  defer(position, Deferred::Need::kShape);
}

Shape OnnxNode::needed_shape(int position) const {
  if (std::optional<Shape> shape = to_constants(input(position).dims())) return *std::move(shape);
  defer(position, Deferred::Need::kShape);
}

void OnnxNode::defer(int position, Deferred::Need need, std::vector<Diagnostic> reasons) const {
  const Value* tensor = any_input(position).tensor();
  const bool follows_from_shapes = tensor != nullptr && (need == Deferred::Need::kShape || known_contents(*tensor));
  if (reasons.empty()) {
    reasons.push_back(diagnose(
        scope_.region().origin(),
        {.cause = fmt::format("the {} of input {} decides a rank or an attribute, but is computed inside the same "
                              "loop, branch or function",
                              need == Deferred::Need::kShape ? "shape" : "value", position),
         .remedy = "make it a constant, or compute it in the main graph"}));
  }
  throw Undecided({&syntax_, position, need, follows_from_shapes}, std::move(reasons));
}

const AttributeSyntax* OnnxNode::find_attribute(std::string_view name) const {
  const auto found = std::ranges::find(syntax_.attributes, name, &AttributeSyntax::name);
  return found == syntax_.attributes.end() ? nullptr : &*found;
}

template <class T>
const T& OnnxNode::attribute(std::string_view name, std::string_view kind) const {
  const AttributeSyntax* attribute = find_attribute(name);
  if (attribute == nullptr)
    fail({.cause = fmt::format("the attribute \"{}\" is required, but the node has none", name)});
  const T* value = std::get_if<T>(&attribute->value);
  if (value == nullptr) fail({.cause = fmt::format("the attribute \"{}\" must be {}", name, kind)});
  return *value;
}

bool OnnxNode::has_attribute(std::string_view name) const { return find_attribute(name) != nullptr; }

int64_t OnnxNode::integer(std::string_view name) const { return attribute<int64_t>(name, "an integer"); }

int64_t OnnxNode::integer(std::string_view name, int64_t fallback) const {
  return has_attribute(name) ? integer(name) : fallback;
}

int64_t OnnxNode::positive_integer(std::string_view name) const {
  const int64_t number = integer(name);
  if (number <= 0 || number > kMaxExtent) {
    fail({.cause = fmt::format("the attribute \"{}\" must be a positive size, not {}", name, number)});
  }
  return number;
}

int64_t OnnxNode::positive_integer(std::string_view name, int64_t fallback) const {
  return has_attribute(name) ? positive_integer(name) : fallback;
}

double OnnxNode::real(std::string_view name) const { return attribute<double>(name, "a float"); }

double OnnxNode::real(std::string_view name, double fallback) const {
  return has_attribute(name) ? real(name) : static_cast<float>(fallback);
}

std::string OnnxNode::text(std::string_view name) const { return attribute<std::string>(name, "a string"); }

std::string OnnxNode::text(std::string_view name, std::string_view fallback) const {
  return has_attribute(name) ? text(name) : std::string(fallback);
}

Ints OnnxNode::ints(std::string_view name) const { return attribute<Ints>(name, "a list of integers"); }

Ints OnnxNode::ints(std::string_view name, Ints fallback) const {
  return has_attribute(name) ? ints(name) : std::move(fallback);
}

std::vector<double> OnnxNode::reals(std::string_view name) const {
  return attribute<std::vector<double>>(name, "a list of floats");
}

std::vector<double> OnnxNode::reals(std::string_view name, std::vector<double> fallback) const {
  return has_attribute(name) ? reals(name) : std::move(fallback);
}

std::vector<std::string> OnnxNode::texts(std::string_view name) const {
  return attribute<std::vector<std::string>>(name, "a list of strings");
}

std::vector<std::string> OnnxNode::texts(std::string_view name, std::vector<std::string> fallback) const {
  return has_attribute(name) ? texts(name) : std::move(fallback);
}

Tensor OnnxNode::tensor(std::string_view name) const { return attribute<Tensor>(name, "a tensor"); }

const GraphSyntax& OnnxNode::subgraph(std::string_view name) const { return *attribute<SubgraphRef>(name, "a graph"); }

const TypeSyntax& OnnxNode::type_attribute(std::string_view name) const {
  return attribute<TypeSyntax>(name, "a type");
}

DType OnnxNode::dtype(std::string_view name) const {
  if (const std::optional<DType> dtype = dtype_numbered(integer(name))) return *dtype;
  fail({.cause = fmt::format("the attribute \"{}\" names the unsupported element type {}", name, integer(name)),
        .remedy = "use a real type; a complex number can be a last axis of two"});
}

DType OnnxNode::dtype(std::string_view name, DType fallback) const {
  return has_attribute(name) ? dtype(name) : fallback;
}

int OnnxNode::axis(std::string_view name, int64_t fallback, int rank) const {
  return resolve_axis(graph(), integer(name, fallback), rank);
}

size_t OnnxNode::word_position(std::string_view name, std::span<const std::string_view> words) const {
  const std::string word = text(name, words.front());
  const auto found = std::ranges::find(words, word);
  if (found == words.end()) {
    fail({.cause = fmt::format(R"(the attribute "{}" is "{}", but must be one of: {})", name, word, join(words))});
  }
  return found - words.begin();
}

int OnnxNode::output_count() const { return static_cast<int>(syntax_.outputs.size()); }

bool OnnxNode::wants_output(int position) const {
  return position < output_count() && !syntax_.outputs[position].empty();
}

void OnnxNode::fail(const Problem& problem) const {
  graph().fail(problem.remedy.empty() ? invalid_model(problem.cause) : problem);
}

}  // namespace camshaft
