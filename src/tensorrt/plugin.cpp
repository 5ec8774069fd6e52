#include "tensorrt/plugin.h"

#include <fmt/format.h>

#include <cstring>
#include <mutex>
#include <nlohmann/json.hpp>

#include "tensorrt/plugin_calls.h"

namespace camshaft::tensorrt {
namespace {

using nvinfer1::DimensionOperation;
using nvinfer1::PluginFieldType;

constexpr std::pair<PluginFieldType, DType> kFieldTypes[] = {
    {PluginFieldType::kFLOAT16, DType::kFloat16},  {PluginFieldType::kFLOAT32, DType::kFloat32},
    {PluginFieldType::kFLOAT64, DType::kFloat64},  {PluginFieldType::kINT8, DType::kInt8},
    {PluginFieldType::kINT16, DType::kInt16},      {PluginFieldType::kINT32, DType::kInt32},
    {PluginFieldType::kBF16, DType::kBFloat16},    {PluginFieldType::kINT64, DType::kInt64},
    {PluginFieldType::kFP8, DType::kFloat8E4M3FN},
};

std::optional<DType> dtype_of_field(PluginFieldType type) {
  for (const auto& [theirs, ours] : kFieldTypes) {
    if (theirs == type) return ours;
  }
  return std::nullopt;
}

// A formula is three numbers: one of these or a DimensionOperation, and two arguments. Engine files hold them.
constexpr int64_t kConstant = -1;
constexpr int64_t kExtent = -2;
constexpr size_t kFormulaLength = 3;

Dim apply_operation(int64_t operation, const Dim& a, const Dim& b) {
  switch (static_cast<DimensionOperation>(operation)) {
    case DimensionOperation::kSUM: return a + b;
    case DimensionOperation::kPROD: return a * b;
    case DimensionOperation::kMAX: return max(a, b);
    case DimensionOperation::kMIN: return min(a, b);
    case DimensionOperation::kSUB: return a - b;
    case DimensionOperation::kEQUAL: return equal(a, b);
    case DimensionOperation::kLESS: return less(a, b);
    case DimensionOperation::kFLOOR_DIV: return a / b;
    case DimensionOperation::kCEIL_DIV: return ceil_div(a, b);
  }
  throw Error(fmt::format("{} is not a DimensionOperation", operation));
}

struct Registry {
  std::mutex mutex;
  std::map<PluginIdentity, std::shared_ptr<PluginCreator>> creators;
};

Registry& registry() {
  static auto* const instance = new Registry;  // Never destroyed: its creators' libraries may be gone by then.
  return *instance;
}

}  // namespace

PluginField PluginField::of(const std::string& name, const Tensor& tensor) {
  const std::string bytes(static_cast<const char*>(tensor.data()), tensor.size_bytes());
  for (const auto& [theirs, ours] : kFieldTypes) {
    if (ours == tensor.dtype()) return {name, theirs, tensor.element_count(), bytes};
  }
  return {name, PluginFieldType::kUNKNOWN, std::ssize(bytes), bytes};
}

size_t PluginField::size_of(PluginFieldType type) {
  return camshaft::size_of(dtype_of_field(type).value_or(DType::kInt8));
}

std::optional<Tensor> PluginField::tensor() const {
  const std::optional<DType> dtype = dtype_of_field(type);
  if (!dtype) return std::nullopt;
  const Tensor numbers(*dtype, {static_cast<int64_t>(bytes.size() / size_of(type))});
  bytes.copy(static_cast<char*>(numbers.data()), numbers.size_bytes());
  return numbers;
}

std::string pack_fields(const SerializedFields& serialized) {
  nlohmann::json rows = nlohmann::json::array();
  for (const auto& [name, type, length, bytes] : serialized.fields)
    rows.push_back({name, type, length, nlohmann::json::binary({bytes.begin(), bytes.end()})});
  std::string packed;
  nlohmann::json::to_cbor({{"fields", rows}, {"tactic", serialized.tactic}}, packed);
  return packed;
}

SerializedFields unpack_fields(std::string_view packed) {
  SerializedFields serialized;
  try {
    const nlohmann::json all = nlohmann::json::from_cbor(packed);
    serialized.tactic = all.at("tactic");
    for (const nlohmann::json& row : all.at("fields")) {
      const auto& bytes = row.at(3).get_binary();
      serialized.fields.push_back({row.at(0), row.at(1), row.at(2), {bytes.begin(), bytes.end()}});
    }
  } catch (const nlohmann::json::exception&) {
    throw Error("the engine holds no fields for the plugin", "register the kind of creator that it was built with");
  }
  return serialized;
}

Formulas::Formula Formulas::add(int64_t kind, int64_t a, int64_t b) {
  record_.insert(record_.end(), {kind, a, b});
  return static_cast<Formula>(record_.size() / kFormulaLength - 1);
}

Formulas::Formula Formulas::constant(int64_t value) { return add(kConstant, value, 0); }
Formulas::Formula Formulas::extent(int input, int axis) { return add(kExtent, input, axis); }

Formulas::Formula Formulas::combine(DimensionOperation operation, Formula a, Formula b) {
  const auto kind = static_cast<int64_t>(operation);
  const std::optional<int64_t> first = constant_of(a);
  const std::optional<int64_t> second = constant_of(b);
  return first && second ? constant(apply_operation(kind, *first, *second).value()) : add(kind, a, b);
}

std::optional<int64_t> Formulas::constant_of(Formula formula) const {
  const size_t start = formula * kFormulaLength;
  return record_.at(start) == kConstant ? std::optional(record_[start + 1]) : std::nullopt;
}

Dims Formulas::evaluate(const Ints& record, const std::vector<Dims>& inputs) {
  Dims values;
  for (size_t i = 0; i + kFormulaLength <= record.size(); i += kFormulaLength) {
    const auto [kind, a, b] = std::tie(record[i], record[i + 1], record[i + 2]);
    values.push_back(kind == kConstant ? Dim(a)
                     : kind == kExtent ? inputs.at(a).at(b)
                                       : apply_operation(kind, values.at(a), values.at(b)));
  }
  return values;
}

bool register_creator(const PluginIdentity& identity, std::shared_ptr<PluginCreator> creator) {
  register_plugin_operators();
  const std::scoped_lock lock(registry().mutex);
  std::shared_ptr<PluginCreator>& entry = registry().creators[identity];
  if (entry && !entry->is_native()) return false;
  entry = std::move(creator);
  return true;
}

bool deregister_creator(const PluginIdentity& identity) {
  const std::shared_ptr<PluginCreator> outlives_lock = find_creator(identity);
  const std::scoped_lock lock(registry().mutex);
  return registry().creators.erase(identity) > 0;
}

std::shared_ptr<PluginCreator> find_creator(const PluginIdentity& identity) {
  const std::scoped_lock lock(registry().mutex);
  const auto found = registry().creators.find(identity);
  return found == registry().creators.end() ? nullptr : found->second;
}

std::shared_ptr<PluginCreator> require_creator(const PluginIdentity& identity) {
  if (std::shared_ptr<PluginCreator> creator = find_creator(identity); creator && !creator->is_native()) return creator;
  throw Error(fmt::format("no creator is registered for the plugin {}, version \"{}\", in the namespace \"{}\"",
                          identity.name, identity.version, identity.space),
              "link or load the plugin's library first");
}

std::map<PluginIdentity, std::shared_ptr<PluginCreator>> all_creators() {
  const std::scoped_lock lock(registry().mutex);
  return registry().creators;
}

}  // namespace camshaft::tensorrt
