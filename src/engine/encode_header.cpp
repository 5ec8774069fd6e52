#include <algorithm>
#include <bit>

#include "base/check.h"
#include "engine/header_codec.h"
#include "schemas/engine_format_generated.h"

namespace camshaft {
namespace {

using flatbuffers::Offset;

class Encoder {
 public:
  explicit Encoder(BlobWriter& blobs) : blobs_(blobs) {}

  std::string encode(const Model& model, const EngineRecord& record) {
    const auto inputs = list(model.inputs, &Encoder::port);
    const auto outputs = list(model.outputs, &Encoder::port);
    const auto main_graph = graph(model.graph);
    const auto rest = model.deferred ? deferred(*model.deferred) : 0;
    const auto build_options = options(record.options);
    const auto planned_for = record.planned_for ? target(*record.planned_for) : 0;
    const auto plans = list(record.plans, &Encoder::plan);
    const auto kept_source = record.source ? source(*record.source) : 0;

    // These tables come last, since all of the above adds to them. Origins add expressions, and those add symbols.
    const auto origins = list(origins_, &Encoder::origin);
    std::sort(symbols_.begin(), symbols_.end(), is_older);
    const auto symbols = list(symbols_, &Encoder::symbol);
    const auto expressions = list(expressions_, &Encoder::expression);
    builder_.Finish(format::CreateHeader(builder_, blob_table(), symbols, expressions, origins, inputs, outputs,
                                         main_graph, rest, build_options, planned_for, plans, kept_source));
    return {reinterpret_cast<const char*>(builder_.GetBufferPointer()), builder_.GetSize()};
  }

 private:
  static bool is_older(const Dim& a, const Dim& b) { return a.as_atom()->serial < b.as_atom()->serial; }

  template <class Range, class Item, class Encoded>
  Offset<flatbuffers::Vector<Encoded>> list(const Range& items, Encoded (Encoder::*encode_item)(const Item&)) {
    std::vector<Encoded> encoded;
    for (const auto& item : items) encoded.push_back((this->*encode_item)(item));
    return builder_.CreateVector(encoded);
  }

  Offset<flatbuffers::String> text(const std::string& value) { return builder_.CreateSharedString(value); }

  /// An expression is numbered after its parts.
  uint32_t position_of_dim(const Dim& dim) {
    if (const auto found = expression_positions_.find(dim); found != expression_positions_.end()) return found->second;
    if (const Atom* atom = dim.as_atom()) {
      check(!atom->extent, "no loop index stands in a graph");
      if (dim.is_symbol()) symbols_.push_back(dim);
      for (const Dim& operand : atom->operands) position_of_dim(operand);
    } else {
      for (const Term& term : dim.terms()) {
        for (const auto& factor : term.factors) position_of_factor(factor);
      }
    }
    expressions_.push_back(dim);
    return expression_positions_[dim] = static_cast<uint32_t>(expressions_.size() - 1);
  }

  uint32_t position_of_factor(const std::shared_ptr<const Atom>& factor) { return position_of_dim(dim_of(factor)); }

  uint32_t position_of_origin(const OriginRef& source) {
    const auto [entry, is_new] = origin_positions_.try_emplace(source.get(), static_cast<uint32_t>(origins_.size()));
    if (is_new) origins_.push_back(source);
    return entry->second;
  }

  uint32_t number_of(const Value& value) { return value_numbers_.at(value); }
  auto dims(const Dims& values) { return list(values, &Encoder::position_of_dim); }

  Offset<format::Symbol> symbol(const Dim& dim) {
    const Atom& atom = *dim.as_atom();
    return format::CreateSymbol(builder_, text(atom.name), atom.range.min, atom.range.max);
  }

  Offset<format::Term> term(const Term& value) {
    return format::CreateTerm(builder_, value.coefficient, list(value.factors, &Encoder::position_of_factor));
  }

  Offset<format::Expression> expression(const Dim& dim) {
    using Kind = format::ExpressionKind;
    const Atom* atom = dim.as_atom();
    if (atom == nullptr) {
      const auto terms = dim.is_constant() ? 0 : list(dim.terms(), &Encoder::term);
      return format::CreateExpression(builder_, Kind::Sum, dim.constant_term(), terms);
    }
    if (dim.is_symbol()) {
      const auto position = std::lower_bound(symbols_.begin(), symbols_.end(), dim, is_older) - symbols_.begin();
      return format::CreateExpression(builder_, Kind::Symbol, 0, 0, static_cast<uint32_t>(position));
    }
    const auto kind = std::find(kAtomKindsInFiles.begin(), kAtomKindsInFiles.end(), atom->kind);
    check(kind != kAtomKindsInFiles.end(), "engine files know every kind of atom");
    return format::CreateExpression(builder_, static_cast<Kind>(kind - kAtomKindsInFiles.begin() + 1), 0, 0, 0,
                                    dims(atom->operands));
  }

  Offset<format::Type> type(const Type& value) {
    return format::CreateType(builder_, static_cast<uint8_t>(value.dtype), dims(value.dims));
  }

  Offset<format::Tensor> tensor(const Tensor& value) {
    const auto dtype = static_cast<uint8_t>(value.dtype());
    const auto shape = builder_.CreateVector(value.shape());
    if (value.dtype() == DType::kString) {
      return format::CreateTensor(builder_, dtype, shape, 0, list(value.elements<std::string>(), &Encoder::text));
    }
    return format::CreateTensor(builder_, dtype, shape,
                                blobs_.add({static_cast<const char*>(value.data()), value.size_bytes()}));
  }

  Offset<format::Integer> value_of(int64_t value) { return format::CreateInteger(builder_, value); }
  Offset<format::Real> value_of(double value) { return format::CreateReal(builder_, std::bit_cast<uint64_t>(value)); }
  Offset<format::Text> value_of(const std::string& value) { return format::CreateText(builder_, text(value)); }
  Offset<format::Ints> value_of(const Ints& value) {
    return format::CreateInts(builder_, builder_.CreateVector(value));
  }
  Offset<format::Dims> value_of(const Dims& value) { return format::CreateDims(builder_, dims(value)); }
  Offset<format::Tensor> value_of(const Tensor& value) { return tensor(value); }

  template <class Table>
  Offset<format::Attribute> attribute_holding(const std::string& name, Offset<Table> value) {
    return format::CreateAttribute(builder_, text(name), format::AttributeValueTraits<Table>::enum_value,
                                   value.Union());
  }

  Offset<format::Attribute> attribute(const Attributes::Entry& entry) {
    return std::visit([&](const auto& value) { return attribute_holding(entry.first, value_of(value)); }, entry.second);
  }

  Offset<format::OriginInput> origin_input(const Origin::Input& input) {
    const auto name = text(input.name);
    return format::CreateOriginInput(builder_, input.position, name, type(input.type));
  }

  Offset<format::Origin> origin(const OriginRef& value) {
    const auto name = text(value->name);
    const auto op_type = text(value->op_type);
    return format::CreateOrigin(builder_, name, op_type, value->opset, list(value->inputs, &Encoder::origin_input));
  }

  Offset<format::Guard> guard(const Guard& value) {
    const auto cause = text(value.problem.cause);
    const auto remedy = text(value.problem.remedy);
    flatbuffers::Optional<uint32_t> source;
    if (value.origin) source = position_of_origin(value.origin);
    return format::CreateGuard(builder_, position_of_dim(value.condition), cause, remedy, source);
  }

  Offset<format::Node> node(const Node& value) {
    Attributes named = value.attributes();
    if (value.op() == Op::kMap) named.set("function", std::string(info_of(function_of(value)).name));
    const auto op = text(std::string(name_of(value.op())));
    const auto operands = list(value.operands(), &Encoder::number_of);
    const auto attributes = list(named, &Encoder::attribute);
    const auto results = list(value.result_types(), &Encoder::type);
    const auto regions = list(value.regions(), &Encoder::graph);
    return format::CreateNode(builder_, op, operands, attributes, results, regions,
                              list(value.origins(), &Encoder::position_of_origin));
  }

  Offset<format::Graph> graph(const std::unique_ptr<Graph>& value) {
    uint32_t next_number = 0;
    Types parameter_types;
    for (const Value parameter : value->parameters()) {
      value_numbers_[parameter] = next_number++;
      parameter_types.push_back(parameter.type());
    }
    std::vector<Offset<format::Node>> encoded;
    for (const Node* member : value->ordered_nodes()) {
      if (member->op() == Op::kParameter) continue;
      encoded.push_back(node(*member));
      for (const Value result : member->results()) value_numbers_[result] = next_number++;
    }
    const auto parameters = list(parameter_types, &Encoder::type);
    const auto nodes = builder_.CreateVector(encoded);
    const auto results = list(value->results(), &Encoder::number_of);
    return format::CreateGraph(builder_, parameters, nodes, results, list(value->guards(), &Encoder::guard));
  }

  Offset<format::Port> port(const Port& value) {
    const auto name = text(value.name);
    const auto default_value = value.default_value ? tensor(*value.default_value) : 0;
    return format::CreatePort(builder_, name, value.is_sequence(), value.is_optional(),
                              static_cast<uint8_t>(value.dtype), value.dims ? dims(*value.dims) : 0, default_value);
  }

  Offset<format::Deferred> deferred(const Deferred& value) {
    const uint32_t onnx = blobs_.add(value.onnx);
    const auto weights = list(value.weights, &Encoder::tensor);
    std::vector<format::Need> needs;
    for (const Deferred::Need need : value.needs) needs.push_back(static_cast<format::Need>(need));
    return format::CreateDeferred(builder_, onnx, weights, builder_.CreateVector(needs));
  }

  Offset<format::Weight> weight(const NamedTensor& value) {
    const auto name = text(value.name);
    return format::CreateWeight(builder_, name, tensor(value.tensor));
  }

  Offset<format::Source> source(const SplitModel& value) {
    const uint32_t onnx = blobs_.add(value.onnx);
    return format::CreateSource(builder_, onnx, list(value.weights, &Encoder::weight));
  }

  Offset<format::InputShape> input_shape(const ShapeHint::value_type& entry) {
    const auto name = text(entry.first);
    return format::CreateInputShape(builder_, name, builder_.CreateVector(entry.second));
  }

  Offset<format::ShapeHint> shape_hint(const ShapeHint& hint) {
    return format::CreateShapeHint(builder_, list(hint, &Encoder::input_shape));
  }

  Offset<format::Note> note(const std::pair<const std::string, std::string>& entry) {
    const auto key = text(entry.first);
    return format::CreateNote(builder_, key, text(entry.second));
  }

  Offset<format::Options> options(const BuildOptions& value) {
    const auto precision = text(std::string(name_of(value.precision)));
    const auto notes = list(value.notes, &Encoder::note);
    const auto keep_fp32 = value.keep_fp32.empty() ? 0 : builder_.CreateVectorOfStrings(value.keep_fp32);
    const auto outputs = value.outputs.empty() ? 0 : builder_.CreateVectorOfStrings(value.outputs);
    const auto weights = value.weights == WeightFormat::kFloat ? 0 : text(std::string(name_of(value.weights)));
    const auto state = value.state.empty() ? 0 : list(value.state, &Encoder::note);
    const auto overridable = value.overridable.empty() ? 0 : builder_.CreateVectorOfStrings(value.overridable);
    return format::CreateOptions(builder_, precision, list(value.shapes, &Encoder::shape_hint), value.effort,
                                 value.tuning_limit_seconds, notes, keep_fp32, outputs, weights, state, overridable);
  }

  Offset<format::PlannedFor> target(const PlannedFor& value) {
    const auto release = text(value.release);
    return format::CreatePlannedFor(builder_, release, value.is_gpu, text(value.device));
  }

  Offset<format::Plan> plan(const Plans::value_type& entry) {
    return format::CreatePlan(builder_, builder_.CreateString(entry.first), blobs_.add(entry.second.bytes));
  }

  Offset<flatbuffers::Vector<Offset<format::Blob>>> blob_table() {
    const auto checksums = checksums_of(blobs_.blobs());
    std::vector<Offset<format::Blob>> encoded;
    for (size_t i = 0; i < checksums.size(); ++i) {
      encoded.push_back(
          format::CreateBlobDirect(builder_, blobs_.offset_of(i), blobs_.blobs()[i].size(), &checksums[i]));
    }
    return builder_.CreateVector(encoded);
  }

  flatbuffers::FlatBufferBuilder builder_;
  BlobWriter& blobs_;
  Dims symbols_;
  Dims expressions_;
  std::unordered_map<Dim, uint32_t, DimHash> expression_positions_;
  Origins origins_;
  std::unordered_map<const Origin*, uint32_t> origin_positions_;
  ValueMap<uint32_t> value_numbers_;
};

}  // namespace

std::string encode_header(const Model& model, const EngineRecord& record, BlobWriter& blobs) {
  return Encoder(blobs).encode(model, record);
}

}  // namespace camshaft
