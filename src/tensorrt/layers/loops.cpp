// The layers on a loop's boundary. Their nodes read names that only fold_loops() defines.
#include "tensorrt/layers/loops.h"

#include <algorithm>
#include <limits>

#include "ir/builder.h"
#include "tensorrt/layers/writer.h"
#include "tensorrt/rename.h"

namespace camshaft::tensorrt {
namespace {

using nvinfer1::LoopOutput;
using nvinfer1::TripLimit;

int64_t loop_of(const Layer& member) { return std::get<int64_t>(member.setting("loop")); }
std::string name_in_loop(const Layer& member, std::string_view what) {
  return fmt::format("loop {}:{}", loop_of(member), what);
}
std::string result_name(const Lowering& lowering, const NetworkTensor& tensor) {
  return lowering.name_of(tensor) + ":result";
}

const NetworkTensor* limit_of(const Network& network, const Layer& member, TripLimit kind) {
  for (const Layer* limit : boundaries_of(network, member, LayerType::kTRIP_LIMIT)) {
    if (std::get<int64_t>(limit->setting("kind")) == static_cast<int64_t>(kind)) return limit->inputs.at(0);
  }
  return nullptr;
}

bool stacks(const Layer& output) {
  return std::get<int64_t>(output.setting("kind")) != static_cast<int64_t>(LoopOutput::kLAST_VALUE);
}

Operands write_trip_limit(LayerWriter& /*w*/) { return {}; }

Operands write_recurrence(LayerWriter& w) {
  if (w.hidden_axes() > 0) w.fail("it needs an explicit batch");
  return {w.placeholder(w.lowering().name_of(*w.layer().outputs[0]), w.input(0).value.type())};
}

Operands write_iterator(LayerWriter& w) {
  if (w.hidden_axes() > 0) w.fail("it needs an explicit batch");
  Operand trip = w.placeholder(name_in_loop(w.layer(), "trip"), {DType::kInt64, {}});
  if (w.integer("reverse") != 0) trip = w.op("Sub", {w.scalar(-1, DType::kInt64), trip});
  return {w.op("Gather", {w.input(0), trip}, {{"axis", w.axis("axis", w.input(0))}})};
}

Operands write_loop_output(LayerWriter& w) {
  const Network& network = w.lowering().network();
  Type type = w.input(0).value.type();
  if (!stacks(w.layer())) {
    const Layer* source = w.layer().inputs[0]->producer;
    if (source == nullptr || source->type != LayerType::kRECURRENCE || loop_of(*source) != loop_of(w.layer()))
      w.fail("a last value must be that of one of the loop's recurrences");
    return {w.placeholder(result_name(w.lowering(), *w.layer().inputs[0]), type)};
  }
  const NetworkTensor* count = limit_of(network, w.layer(), TripLimit::kCOUNT);
  const bool is_counted = count != nullptr && limit_of(network, w.layer(), TripLimit::kWHILE) == nullptr;
  const std::optional<Dims> trips = is_counted ? known_contents(w.operand_of(*count).value) : std::nullopt;
  type.dims.insert(type.dims.begin(), trips ? trips->at(0) : Dim::symbol("trips"));
  Operand y = w.placeholder(result_name(w.lowering(), *w.layer().outputs[0]), type);
  if (w.is("kind", LoopOutput::kREVERSE))
    y = w.op("Slice", {y, w.ints({-1}), w.ints({std::numeric_limits<int64_t>::min()}), w.ints({0}), w.ints({-1})});
  if (w.has_input(1)) {
    const Operand missing = w.op("Sub", {w.shape_input(1), w.extents(y, 0, 1)});
    y = w.op("Pad", {y, w.concat({w.ints({0}), missing}), {}, w.ints({0})});
  }
  return {w.move_axis(y, 0, w.axis("axis", y))};
}

class LoopFolder {
 public:
  LoopFolder(Lowering& lowering, const Layer& member, GraphSyntax& graph)
      : lowering_(lowering), member_(member), graph_(graph) {}

  void fold() {
    const Network& network = lowering_.network();
    const NetworkTensor* count = limit_of(network, member_, TripLimit::kCOUNT);
    const NetworkTensor* condition = limit_of(network, member_, TripLimit::kWHILE);
    if (count == nullptr && condition == nullptr) throw Error("a loop has no trip limit", "call addTripLimit");
    loop_.inputs = {count != nullptr ? name_in_loop(member_, "count") : "", ""};
    if (count != nullptr) {
      graph_.nodes.push_back({.name = loop_.name,
                              .op_type = "Cast",
                              .inputs = {name(*count)},
                              .outputs = {loop_.inputs[0]},
                              .attributes = {{"to", static_cast<int64_t>(DType::kInt64)}}});
    }
    body_.inputs = {{name_in_loop(member_, "trip"), {.dtype = DType::kInt64}},
                    {name_in_loop(member_, "goes"), {.dtype = DType::kBool}}};
    body_.outputs = {body_.inputs[1]};
    add_recurrences();
    for (const Layer* output : boundaries_of(network, member_, LayerType::kLOOP_OUTPUT)) {
      if (stacks(*output)) add_result(*output->inputs.at(0), *output->outputs[0]);
    }
    take_body();
    if (condition != nullptr) {
      // TensorRT tests the condition before each trip, and ONNX after it.
      loop_.inputs[1] = repeat_for(name(*condition), first_values_, ":first", graph_.nodes);
      body_.outputs[0] = {repeat_for(name(*condition), next_values_, ":next", body_.nodes)};
    }
    order_nodes(body_);
    remove_unused_nodes(body_);
    order_nodes(body_);
    loop_.attributes = {{"body", std::make_shared<const GraphSyntax>(std::move(body_))}};
    graph_.nodes.push_back(std::move(loop_));
  }

 private:
  const std::string& name(const NetworkTensor& tensor) const { return lowering_.name_of(tensor); }

  void add_result(const NetworkTensor& inner, const NetworkTensor& owner) {
    loop_.outputs.push_back(result_name(lowering_, owner));
    const std::string& copy = body_.outputs.emplace_back(ValueSyntax{name(owner) + ":out"}).name;
    body_.nodes.push_back({.name = loop_.name, .op_type = "Identity", .inputs = {name(inner)}, .outputs = {copy}});
  }

  void add_recurrences() {
    for (const Layer* recurrence : boundaries_of(lowering_.network(), member_, LayerType::kRECURRENCE)) {
      if (recurrence->inputs.size() < 2 || recurrence->inputs[1] == nullptr)
        throw Error(fmt::format("recurrence \"{}\" has no next value", recurrence->name), "set its second input");
      const std::string& current = name(*recurrence->outputs[0]);
      body_.inputs.push_back({current});
      loop_.inputs.push_back(first_values_[current] = name(*recurrence->inputs[0]));
      next_values_[current] = name(*recurrence->inputs[1]);
      add_result(*recurrence->inputs[1], *recurrence->outputs[0]);
    }
  }

  void take_body() {
    order_nodes(graph_);
    std::unordered_set<std::string> inside;
    for (const ValueSyntax& input : body_.inputs) inside.insert(input.name);
    std::vector<NodeSyntax> outside;
    for (NodeSyntax& node : graph_.nodes) {
      const bool is_inside =
          std::ranges::any_of(names_used_by(node), [&](const std::string* x) { return inside.contains(*x); });
      if (is_inside) inside.insert(node.outputs.begin(), node.outputs.end());
      inside.erase("");
      (is_inside ? body_.nodes : outside).push_back(std::move(node));
    }
    graph_.nodes = std::move(outside);
  }

  /// Adds nodes that compute `wanted` from other values of the recurrences, and gives its name there.
  std::string repeat_for(const std::string& wanted, Renaming names, std::string_view suffix,
                         std::vector<NodeSyntax>& nodes) const {
    GraphSyntax part{.inputs = body_.inputs, .outputs = {{wanted}}, .nodes = body_.nodes};
    order_nodes(part);
    remove_unused_nodes(part);
    for (NodeSyntax& node : part.nodes) {
      for (const std::string& output : node.outputs) names[output] = output + std::string(suffix);
      rename(node, names);
      nodes.push_back(std::move(node));
    }
    return names.contains(wanted) ? names[wanted] : wanted;
  }

  Lowering& lowering_;
  const Layer& member_;
  GraphSyntax& graph_;
  NodeSyntax loop_{.name = name_in_loop(member_, "loop"), .op_type = "Loop"};
  GraphSyntax body_;
  Renaming first_values_;
  Renaming next_values_;
};

}  // namespace

std::vector<const Layer*> boundaries_of(const Network& network, const Layer& member, LayerType type) {
  std::vector<const Layer*> found;
  for (const Layer& layer : network.layers()) {
    if (layer.type == type && !layer.node && loop_of(layer) == loop_of(member)) found.push_back(&layer);
  }
  return found;
}

std::vector<const NetworkTensor*> tensors_of_loop(const Network& network, const Layer& member) {
  std::vector<const NetworkTensor*> tensors;
  for (const LayerType type : {LayerType::kRECURRENCE, LayerType::kLOOP_OUTPUT}) {
    for (const Layer* layer : boundaries_of(network, member, type))
      tensors.insert(tensors.end(), layer->inputs.begin(), layer->inputs.end());
  }
  std::erase(tensors, nullptr);
  return tensors;
}

void fold_loops(Lowering& lowering, std::span<const Layer* const> layers, GraphSyntax& graph) {
  std::map<int64_t, const Layer*, std::greater<>> members;  // A loop inside another is added after it.
  for (const Layer* layer : layers) {
    if (layer->type == LayerType::kLOOP_OUTPUT && !layer->node) members[loop_of(*layer)] = layer;
  }
  for (const auto& [loop, member] : members) LoopFolder(lowering, *member, graph).fold();
}

LayerKinds loop_layers() {
  const Setting zero = int64_t{0};
  return {
      {LayerType::kITERATOR, "Iterator", write_iterator, {{"axis", zero}, {"reverse", zero}}},
      {LayerType::kLOOP_OUTPUT, "LoopOutput", write_loop_output, {{"axis", zero}}},
      {LayerType::kRECURRENCE, "Recurrence", write_recurrence},
      {LayerType::kTRIP_LIMIT, "TripLimit", write_trip_limit, {}, 0},
  };
}

}  // namespace camshaft::tensorrt
