#include "plan/kernel_group.h"

#include <algorithm>
#include <unordered_set>

#include "base/hash.h"
#include "base/text.h"
#include "ir/builder.h"
#include "plan/coordinates.h"

namespace camshaft {
namespace {

/// Writes a group with its values and symbols numbered by position.
class StructureWriter {
 public:
  explicit StructureWriter(const KernelGroup& group) {
    for (const Dim& symbol : symbols_of(group)) {
      const Interval range = symbol.bounds();
      symbols_.emplace(symbol, Dim::symbol(fmt::format("s{}", symbols_.size()), range));
      text_ += fmt::format("{}..{};", range.min, range.max);
    }
    for (const Value input : group.inputs) {
      text_ += input.op() == Op::kConstant ? "constant" : "input";
      define(input);
    }
    for (const Node* node : group.nodes) write(*node);
    for (const Value output : group.outputs) refer_to(output);
    for (size_t slot = 0; slot < group.inputs.size(); ++slot) write(group.input_spacing(slot), std::to_string(slot));
    write(group.output_spacing, "output");
  }

  std::string take_text() { return std::move(text_); }

 private:
  void write(const Node& node) {
    text_ += name_of(node.op());
    for (const Value operand : node.operands()) refer_to(operand);
    for (const auto& [name, attribute] : node.attributes()) {
      text_ += " " + name + "=";
      std::visit([&](const auto& value) { write(value); }, attribute);
    }
    for (const Value result : node.results()) define(result);
  }

  void write(int64_t number) { text_ += std::to_string(number); }
  void write(double number) { text_ += fmt::format("{}", number); }
  void write(const std::string& text) { text_ += fingerprint(text); }
  void write(const Ints& ints) { text_ += join(ints, ","); }
  void write(const Tensor& tensor) {
    text_ += describe(tensor.dtype(), tensor.shape()) +
             fingerprint({static_cast<const char*>(tensor.data()), tensor.size_bytes()});
  }
  void write(const Dims& dims) {
    text_ += join(dims, ",", [&](const Dim& dim) {
      return to_string(substitute(dim, [&](const Dim& symbol) { return std::optional(symbols_.at(symbol)); }));
    });
  }

  void write(const Spacing& spacing, std::string_view of) {
    if (spacing.is_dense()) return;
    const Dim position = Dim::symbol("position");
    symbols_.emplace(position, position);
    text_ += fmt::format(" {} at ", of);
    write(Dims{spacing.distance_to(position)});
  }

  void define(Value value) {
    numbers_.emplace(value, numbers_.size());
    text_ += fmt::format(" {}[", short_name_of(value.dtype()));
    write(value.dims());
    text_ += "];";
  }

  void refer_to(Value value) {
    if (const auto found = numbers_.find(value); found != numbers_.end()) {
      text_ += fmt::format(" %{}", found->second);
    } else if (const Tensor* literal = constant_of(value)) {
      write(*literal);
    }
  }

  std::unordered_map<Dim, Dim, DimHash> symbols_;
  ValueMap<size_t> numbers_;
  std::string text_;
};

}  // namespace

bool is_elemental(const Node& node) {
  const Op op = node.op();
  return op == Op::kMap || is_reindexing(op) || op == Op::kPad || op == Op::kConcat || op == Op::kGather ||
         op == Op::kIota || op == Op::kDimValue || op == Op::kDequantizeBlocks;
}

bool keeps_positions(const KernelGroup& group, Value input) {
  std::unordered_set<Value, ValueHash> derived{input};
  for (const Node* node : group.nodes) {
    if (std::ranges::none_of(node->operands(), [&](Value operand) { return derived.contains(operand); })) continue;
    if (node->op() != Op::kMap && node->op() != Op::kReshape) return false;
    derived.insert(node->result());
  }
  return true;
}

double typical_count(Value value) {
  double count = 1;
  for (const Dim& dim : value.dims())
    count *= static_cast<double>(substitute(dim, [](const Dim&) { return Dim(64); }).constant_term());
  return count;
}

Dims symbols_of(const KernelGroup& group) {
  Dims symbols;
  for (const Node* node : group.nodes) {
    for (const Dim& symbol : symbols_used_by(*node)) collect_symbols(symbol, symbols);
  }
  for (const Spacing& spacing : group.input_spacings) spacing.collect_symbols(symbols);
  group.output_spacing.collect_symbols(symbols);
  std::sort(symbols.begin(), symbols.end(),
            [](const Dim& a, const Dim& b) { return a.as_atom()->serial < b.as_atom()->serial; });
  return symbols;
}

std::string structure_of(const KernelGroup& group) { return StructureWriter(group).take_text(); }

Origins origins_of(const KernelGroup& group) {
  Origins origins;
  std::unordered_set<const Origin*> seen;
  for (const Node* node : group.nodes) {
    for (const OriginRef& origin : node->origins()) {
      if (seen.insert(origin.get()).second) origins.push_back(origin);
    }
  }
  return origins;
}

}  // namespace camshaft
