#include "onnx/registry.h"

#include <tuple>

#include "base/text.h"
#include "onnx/import.h"
#include "onnx/operators/custom.h"

namespace camshaft {
namespace {

auto sort_key(const OnnxOperator& row) { return std::tuple(row.domain, row.name, row.since); }

std::vector<OnnxOperator> gather_operators() {
  std::vector<OnnxOperator> rows;
  for (const OperatorTable family : {
           attention_operators(),
           cast_operators(),
           classical_operators(),
           control_flow_operators(),
           convolution_operators(),
           detection_operators(),
           elementwise_operators(),
           experimental_operators(),
           host_operators(),
           indexing_operators(),
           linear_model_operators(),
           loss_operators(),
           matrix_operators(),
           microsoft_attention_operators(),
           expert_operators(),
           microsoft_operators(),
           normalization_operators(),
           patch_operators(),
           pooling_operators(),
           quantization_operators(),
           random_operators(),
           recurrent_operators(),
           reduction_operators(),
           region_operators(),
           resize_operators(),
           sampling_operators(),
           selection_operators(),
           sequence_operators(),
           shape_operators(),
           signal_operators(),
           slicing_operators(),
           source_operators(),
           training_operators(),
           tree_operators(),
           microsoft_quantized_operators(),
           packed_weight_operators(),
       }) {
    rows.insert(rows.end(), family.begin(), family.end());
  }
  std::ranges::sort(rows, {}, sort_key);
  return rows;
}

/// Every row of every family, sorted by domain, name and opset.
const std::vector<OnnxOperator>& all_operators() {
  static const std::vector<OnnxOperator> rows = gather_operators();
  return rows;
}

const OnnxOperator* find_row(std::string_view domain, std::string_view name, int opset) {
  const std::vector<OnnxOperator>& rows = all_operators();
  const auto later = std::ranges::upper_bound(rows, std::tuple(domain, name, opset), {}, sort_key);
  if (later == rows.begin()) return nullptr;
  const OnnxOperator& row = *std::prev(later);
  return row.domain == domain && row.name == name ? &row : nullptr;
}

}  // namespace

const OnnxOperator* find_operator(std::string_view domain, std::string_view name, int opset) {
  if (const OnnxOperator* custom = custom_operator_row(domain, name)) return custom;
  if (const OnnxOperator* row = find_row(domain, name, opset)) return row;
  return find_row(kAnyDomain, name, opset);
}

bool lists_operator(std::string_view name) {
  return std::ranges::count(all_operators(), name, &OnnxOperator::name) > 0;
}

std::string operator_table() {
  std::string table = "| Operator | Domain | From opset | Notes |\n| --- | --- | --- | --- |\n";
  const std::vector<OnnxOperator>& rows = all_operators();
  for (auto row = rows.begin(); row != rows.end();) {
    const OnnxOperator& first = *row;
    std::vector<std::string_view> notes;
    for (; row != rows.end() && row->domain == first.domain && row->name == first.name; ++row) {
      if (!row->note.empty() && std::ranges::count(notes, row->note) == 0) notes.push_back(row->note);
    }
    table += fmt::format("| {} | {} | {} | {} |\n", first.name, first.domain.empty() ? "ai.onnx" : first.domain,
                         first.since, join(notes, "; "));
  }
  return table;
}

}  // namespace camshaft
