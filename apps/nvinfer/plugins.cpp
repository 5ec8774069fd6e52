#include "plugins.h"

#include <fmt/format.h>

namespace nvinfer1::detail {

void require_success(int32_t status, std::string_view function) {
  if (status != 0) throw Error(fmt::format("the plugin's {} gave {}", function, status));
}

std::vector<core::PluginField> copy_fields(const PluginFieldCollection* fields, bool names_only) {
  std::vector<core::PluginField> copies;
  for (int32_t i = 0; fields != nullptr && fields->fields != nullptr && i < fields->nbFields; ++i) {
    const PluginField& field = fields->fields[i];
    core::PluginField& copy = copies.emplace_back(core::PluginField{to_text(field.name), field.type, field.length});
    if (names_only || field.data == nullptr || field.length <= 0) continue;
    const bool is_packed = field.type == PluginFieldType::kINT4 || field.type == PluginFieldType::kFP4;
    const size_t size = field.type == PluginFieldType::kDIMS ? sizeof(Dims) : core::PluginField::size_of(field.type);
    copy.bytes.assign(static_cast<const char*>(field.data), is_packed ? (field.length + 1) / 2 : size * field.length);
  }
  return copies;
}

FieldList::FieldList(std::vector<core::PluginField> fields) : owned_(std::move(fields)) {
  for (core::PluginField& field : owned_) {
    field.bytes.reserve(2 * sizeof(std::string));  // On the heap, and so aligned for any number.
    fields_.emplace_back(field.name.c_str(), field.bytes.data(), field.type, static_cast<int32_t>(field.length));
  }
  collection_ = {static_cast<int32_t>(fields_.size()), fields_.data()};
}

Descriptions::Descriptions(const core::PluginPorts& ports) : inputs(ports.input_count), outputs(ports.output_count()) {
  for (const auto& [dtype, shape, bounds, address] : ports.all) {
    plain.push_back({to_dims(shape), core::data_type_of(dtype), TensorFormat::kLINEAR, 1});
    dynamic.push_back({plain.back(), to_dims(bounds[0]), to_dims(bounds[2]), to_dims(bounds[1])});
    addresses.push_back(address);
  }
}

const IDimensionExpr* ExpressionBuilder::operation(DimensionOperation op, const IDimensionExpr& first,
                                                   const IDimensionExpr& second) noexcept {
  try {
    return wrap(formulas_.combine(op, static_cast<const Expression&>(first).formula,
                                  static_cast<const Expression&>(second).formula));
  } catch (const Error&) {
    failure_ = std::current_exception();
    return &first;
  }
}

const IDimensionExpr* ExpressionBuilder::declareSizeTensor(int32_t, const IDimensionExpr&,
                                                           const IDimensionExpr& greatest) {
  failure_ = std::make_exception_ptr(Error("a plugin's shapes cannot depend on data",
                                           "give the greatest shape and a count, and follow the plugin with a slice"));
  return &greatest;
}

std::vector<DimsExprs> ExpressionBuilder::wrap(const core::Formulas::Shapes& shapes) {
  std::vector<DimsExprs> all;
  for (const auto& shape : shapes) {
    if (shape.size() > Dims::MAX_DIMS) throw Error(fmt::format("a plugin cannot take {} axes", shape.size()));
    DimsExprs& dims = all.emplace_back();
    for (const core::Formulas::Formula formula : shape) dims.d[dims.nbDims++] = wrap(formula);
  }
  return all;
}

core::Formulas::Shapes ExpressionBuilder::unwrap(const std::vector<DimsExprs>& shapes) const {
  if (failure_) std::rethrow_exception(failure_);
  core::Formulas::Shapes all;
  for (const DimsExprs& dims : shapes) {
    if (dims.nbDims < 0 || dims.nbDims > Dims::MAX_DIMS)
      throw Error(fmt::format("the plugin gives a rank of {}", dims.nbDims));
    all.emplace_back();
    for (int32_t axis = 0; axis < dims.nbDims; ++axis)
      all.back().push_back(static_cast<const Expression*>(require_made(dims.d[axis], "shape"))->formula);
  }
  return all;
}

}  // namespace nvinfer1::detail
