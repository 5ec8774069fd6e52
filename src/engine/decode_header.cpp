#include <fmt/format.h>

#include <algorithm>
#include <bit>

#include "base/work.h"
#include "engine/header_codec.h"
#include "schemas/engine_format_generated.h"

namespace camshaft {
namespace {

using Positions = flatbuffers::Vector<uint32_t>;

/// Far above what models need. Shared parts let a few bytes stand for an expression too large to evaluate.
constexpr int64_t kMaxExpressionSize = int64_t{1} << 20;
/// Expressions are evaluated by recursion.
constexpr int kMaxExpressionDepth = 1024;
constexpr flatbuffers::uoffset_t kMaxTableDepth = 512;

void expect(bool holds, std::string_view otherwise) {
  if (!holds) throw Error(std::string(otherwise));
}

template <class T>
T known(std::optional<T> found, std::string_view what, std::string_view name) {
  if (!found) throw Error(fmt::format("it uses the {} \"{}\", which this release does not know", what, name));
  return *found;
}

template <class T>
const T& at(const std::vector<T>& table, uint32_t position) {
  expect(position < table.size(), "it refers to something that it does not hold");
  return table[position];
}

template <class T>
std::vector<T> pick(const std::vector<T>& table, const Positions& positions) {
  std::vector<T> picked;
  for (const uint32_t position : positions) picked.push_back(at(table, position));
  return picked;
}

/// Copies bytes, since FlatBuffers' verifier does not check that 64-bit elements are aligned.
template <class T>
std::vector<T> numbers(const flatbuffers::Vector<T>& stored) {
  std::vector<T> values(stored.size());
  std::copy_n(stored.Data(), values.size() * sizeof(T), reinterpret_cast<uint8_t*>(values.data()));
  return values;
}

DType dtype(uint8_t number) { return known(dtype_numbered(number), "element type", std::to_string(number)); }

BuildOptions options(const format::Options& stored) {
  BuildOptions result{.precision = parse_precision(stored.precision()->string_view()),
                      .effort = stored.effort(),
                      .tuning_limit_seconds = stored.tuning_limit_seconds()};
  for (const format::Note* note : *stored.notes()) result.notes[note->key()->str()] = note->text()->str();
  if (stored.keep_fp32() != nullptr) {
    for (const auto* pattern : *stored.keep_fp32()) result.keep_fp32.push_back(pattern->str());
  }
  if (stored.outputs() != nullptr) {
    for (const auto* name : *stored.outputs()) result.outputs.push_back(name->str());
  }
  if (stored.overridable() != nullptr) {
    for (const auto* pattern : *stored.overridable()) result.overridable.push_back(pattern->str());
  }
  if (stored.state() != nullptr) {
    for (const format::Note* pair : *stored.state()) result.state[pair->key()->str()] = pair->text()->str();
  }
  if (stored.weights() != nullptr) result.weights = parse_weight_format(stored.weights()->string_view());
  for (const format::ShapeHint* stored_hint : *stored.shapes()) {
    ShapeHint& hint = result.shapes.emplace_back();
    for (const format::InputShape* input : *stored_hint->inputs())
      hint[input->name()->str()] = numbers(*input->shape());
  }
  return result;
}

class Decoder {
 public:
  Decoder(const format::Header& header, const SharedBytes& data) : header_(header), owner_(data.owner) {
    read_blobs(data.bytes);
    for (const format::Symbol* symbol : *header.symbols()) {
      expect(symbol->lowest() <= symbol->highest(), "a symbol's range is empty");
      symbols_.push_back(Dim::symbol(symbol->name()->str(), {symbol->lowest(), symbol->highest()}));
    }
    for (const format::Expression* stored : *header.expressions()) {
      count_work(kStepsPerNode);
      depths_.push_back(depth_of(*stored));
      expect(depths_.back() <= kMaxExpressionDepth, "a size's formula is too deep");
      expressions_.push_back(expression(*stored));
      expect(expression_size(expressions_.back()) <= kMaxExpressionSize, "a size's formula is too long");
    }
    for (const format::Origin* stored : *header.origins()) origins_.push_back(origin(*stored));
  }

  Model model() const {
    Model result{.graph = graph(*header_.graph())};
    for (const format::Port* input : *header_.inputs()) result.inputs.push_back(port(*input));
    for (const format::Port* output : *header_.outputs()) result.outputs.push_back(port(*output));
    if (header_.deferred() != nullptr) result.deferred = deferred(*header_.deferred());
    return result;
  }

  EngineRecord record() const {
    EngineRecord result{.options = options(*header_.options())};
    if (const format::PlannedFor* target = header_.planned_for()) {
      result.planned_for = {target->release()->str(), target->is_gpu(), target->device()->str()};
    }
    for (const format::Plan* plan : *header_.plans())
      result.plans[plan->key()->str()] = {at(blobs_, plan->blob()), owner_};
    result.options.refittable = header_.source() != nullptr;
    if (result.options.refittable) result.source = std::make_shared<SplitModel>(source(*header_.source()));
    return result;
  }

 private:
  void read_blobs(std::string_view data) {
    size_t end = 0;
    for (const format::Blob* blob : *header_.blobs()) {
      expect(blob->offset() >= end && blob->offset() % kBlobAlignment == 0 && blob->offset() <= data.size() &&
                 blob->size() <= data.size() - blob->offset(),
             "a weight lies outside its place");
      blobs_.push_back(data.substr(blob->offset(), blob->size()));
      end = blob->offset() + blob->size();
    }
    const auto checksums = checksums_of(blobs_);
    for (uint32_t i = 0; i < checksums.size(); ++i) {
      expect(numbers(*header_.blobs()->Get(i)->checksums()) == checksums[i],
             "its weights or plans do not match their checksum");
    }
  }

  int depth_of(const format::Expression& stored) const {
    int deepest = 0;
    const auto include = [&](const Positions* parts) {
      if (parts == nullptr) return;
      for (const uint32_t part : *parts) deepest = std::max(deepest, at(depths_, part));
    };
    include(stored.operands());
    if (stored.terms() != nullptr) {
      for (const format::Term* term : *stored.terms()) include(term->factors());
    }
    return deepest + 1;
  }

  Dim sum(const format::Expression& stored) const {
    Dim total = stored.constant();
    if (stored.terms() == nullptr) return total;
    for (const format::Term* term : *stored.terms()) {
      const Dims factors = dims(*term->factors());
      // A product of sums would be multiplied out, to any size. The algebra leaves none, but may split an atom in two.
      size_t term_count = 1;
      for (const Dim& factor : factors) {
        term_count *= std::max<size_t>(factor.terms().size() + (factor.constant_term() != 0 ? 1 : 0), 1);
        expect(term_count <= 1024, "a size's formula is too long");
      }
      total += product(factors) * term->coefficient();
    }
    return total;
  }

  Dim expression(const format::Expression& stored) const {
    if (stored.kind() == format::ExpressionKind::Sum) return sum(stored);
    if (stored.kind() == format::ExpressionKind::Symbol) return at(symbols_, stored.symbol());
    const size_t position = static_cast<size_t>(stored.kind()) - 1;
    expect(position < kAtomKindsInFiles.size(), "it uses a function of sizes that this release does not know");
    const Atom::Kind kind = kAtomKindsInFiles[position];
    const size_t arity = kind == Atom::Kind::kAtLeastZero ? 1 : 2;
    expect(stored.operands() != nullptr && stored.operands()->size() == arity, "a size's formula lacks an operand");
    const Dims operands = dims(*stored.operands());
    return camshaft::apply(kind, operands);
  }

  Dims dims(const Positions& positions) const { return pick(expressions_, positions); }
  Type type(const format::Type& stored) const { return {dtype(stored.dtype()), dims(*stored.dims())}; }

  Tensor tensor(const format::Tensor& stored) const {
    const DType element = dtype(stored.dtype());
    const Shape shape = numbers(*stored.shape());
    const auto count = static_cast<size_t>(element_count(shape));
    if (element == DType::kString) {
      expect(stored.strings() != nullptr && stored.strings()->size() == count, "a tensor lacks some of its strings");
      Tensor strings(element, shape);
      for (uint32_t i = 0; i < count; ++i) strings.elements<std::string>()[i] = stored.strings()->Get(i)->str();
      return strings;
    }
    const std::string_view bytes = at(blobs_, stored.blob());
    expect(bytes.size() % size_of(element) == 0 && bytes.size() / size_of(element) == count,
           "a weight's size does not match its shape");
    expect(element != DType::kBool || bytes.find_first_not_of(std::string_view("\0\1", 2)) == std::string_view::npos,
           "a boolean is neither true nor false");
    return {element, shape, const_cast<char*>(bytes.data()), owner_};
  }

  Attribute attribute(const format::Attribute& stored) const {
    if (const auto* value = stored.value_as_Integer()) return value->value();
    if (const auto* value = stored.value_as_Real()) return std::bit_cast<double>(value->bits());
    if (const auto* value = stored.value_as_Text()) return value->value()->str();
    if (const auto* value = stored.value_as_Ints()) return numbers(*value->values());
    if (const auto* value = stored.value_as_Dims()) return dims(*value->dims());
    if (const auto* value = stored.value_as_Tensor()) return tensor(*value);
    throw Error("it uses a kind of attribute that this release does not know");
  }

  OriginRef origin(const format::Origin& stored) const {
    Origin result{.name = stored.name()->str(), .op_type = stored.op_type()->str(), .opset = stored.opset()};
    for (const format::OriginInput* input : *stored.inputs()) {
      result.inputs.push_back({input->position(), input->name()->str(), type(*input->type())});
    }
    return std::make_shared<const Origin>(std::move(result));
  }

  Attributes attributes(Op op, const format::Node& stored) const {
    Attributes result;
    for (const format::Attribute* entry : *stored.attributes())
      result.set(entry->name()->string_view(), attribute(*entry));
    if (op == Op::kMap) {
      const std::string name = result.text("function");
      result.set("function", static_cast<int64_t>(known(scalar_function_named(name), "function", name)));
    }
    return result;
  }

  Values add_node(Graph& into, const format::Node& stored, const Values& values) const {
    const Op op = known(op_named(stored.op()->string_view()), "primitive", stored.op()->string_view());
    expect(op != Op::kParameter && op != Op::kReturn, "a parameter or return stands among the nodes");
    Types results;
    for (const format::Type* result : *stored.results()) results.push_back(type(*result));
    Regions regions;
    for (const format::Graph* region : *stored.regions()) regions.push_back(graph(*region));
    const Graph::OriginScope scope(into, pick(origins_, *stored.origins()));
    return into
        .add(op, pick(values, *stored.operands()), attributes(op, stored), std::move(results), std::move(regions))
        .results();
  }

  std::unique_ptr<Graph> graph(const format::Graph& stored) const {
    auto result = std::make_unique<Graph>();
    Values values;
    for (const format::Type* parameter : *stored.parameters())
      values.push_back(result->add_parameter(type(*parameter)));
    for (const format::Node* node : *stored.nodes()) {
      for (const Value value : add_node(*result, *node, values)) values.push_back(value);
    }
    result->set_results(pick(values, *stored.results()));
    for (const format::Guard* guard : *stored.guards()) {
      result->add_guard({.condition = at(expressions_, guard->condition()),
                         .problem = {guard->cause()->str(), guard->remedy()->str()},
                         .origin = guard->origin() ? at(origins_, *guard->origin()) : nullptr});
    }
    return result;
  }

  Port port(const format::Port& stored) const {
    using Kind = Port::Kind;
    const Kind required = stored.is_sequence() ? Kind::kSequence : Kind::kTensor;
    const Kind optional = stored.is_sequence() ? Kind::kOptionalSequence : Kind::kOptionalTensor;
    Port result{stored.name()->str(), stored.is_optional() ? optional : required, dtype(stored.dtype())};
    if (stored.dims() != nullptr && !stored.is_sequence()) result.dims = dims(*stored.dims());
    if (stored.default_value() != nullptr) {
      result.default_value = tensor(*stored.default_value());
      expect(result.kind == Kind::kTensor && result.dims && result.default_value->dtype() == result.dtype,
             "an input's default value is of another type");
    }
    return result;
  }

  SplitModel source(const format::Source& stored) const {
    SplitModel result{.onnx = std::string(at(blobs_, stored.onnx_blob()))};
    for (const format::Weight* weight : *stored.weights())
      result.weights.push_back({weight->name()->str(), tensor(*weight->value())});
    return result;
  }

  Deferred deferred(const format::Deferred& stored) const {
    Deferred result{.onnx = std::string(at(blobs_, stored.onnx_blob()))};
    for (const format::Tensor* weight : *stored.weights()) result.weights.push_back(tensor(*weight));
    for (uint32_t i = 0; i < stored.needs()->size(); ++i) {
      const format::Need need = stored.needs()->Get(i);
      expect(need <= format::Need::MAX, "its deferred part has a need that this release does not know");
      result.needs.push_back(static_cast<Deferred::Need>(need));
    }
    return result;
  }

  const format::Header& header_;
  const std::shared_ptr<const void> owner_;
  std::vector<std::string_view> blobs_;
  Dims symbols_;
  Dims expressions_;
  std::vector<int> depths_;  ///< Of the expressions.
  Origins origins_;
};

}  // namespace

EngineFile decode_header(std::string_view header, const SharedBytes& data) {
  expect(header.size() < FLATBUFFERS_MAX_BUFFER_SIZE, "its header is too large");
  // A table takes at least four bytes, so more visits than this mean that tables are shared, which we never write.
  const auto max_tables = static_cast<flatbuffers::uoffset_t>(header.size() / 4);
  flatbuffers::Verifier verifier(reinterpret_cast<const uint8_t*>(header.data()), header.size(), kMaxTableDepth,
                                 max_tables);
  expect(format::VerifyHeaderBuffer(verifier), "its header is malformed");
  const Decoder decoder(*format::GetHeader(header.data()), data);
  return {decoder.model(), decoder.record()};
}

}  // namespace camshaft
