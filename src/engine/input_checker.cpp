#include "engine/input_checker.h"

#include <camshaft/system.h>
#include <fmt/format.h>

#include <algorithm>

#include "base/text.h"
#include "engine/ports.h"

namespace camshaft {
namespace {

std::string describe_tensor(const Tensor& tensor) {
  return fmt::format("{}[{}]", name_of(tensor.dtype()), join(tensor.shape()));
}

std::string describe_value(const IoValue& value) {
  if (!value.has_value()) return "nothing";
  if (value.is_tensor()) return describe_tensor(value.tensor());
  if (value.sequence().empty()) return "an empty sequence";
  return fmt::format("a sequence of {}, starting with {}", value.sequence().size(),
                     describe_tensor(value.sequence()[0]));
}

bool fits(const std::vector<Extent>& extents, const Shape& shape) {
  const auto allows = [](const Extent& extent, int64_t size) { return extent.size < 0 || extent.size == size; };
  return std::equal(extents.begin(), extents.end(), shape.begin(), shape.end(), allows);
}

std::string remedy_for_rank(const std::vector<Extent>& extents, Shape shape) {
  shape.insert(shape.begin(), 1);
  if (fits(extents, shape)) return "add the batch axis in front, as x[None] does in NumPy";
  if (shape.size() == 4 && fits(extents, {1, shape[3], shape[1], shape[2]})) {
    return "it looks like one channels-last image (HWC), and the model takes a channels-first batch (NCHW): pass "
           "x.transpose(2, 0, 1)[None]";
  }
  return "reshape the input";
}

std::string remedy_for_size(const std::vector<Extent>& extents, const Shape& s) {
  if (s.size() == 4 && fits(extents, {s[0], s[3], s[1], s[2]})) {
    return "it looks channels-last (NHWC), and the model takes channels-first (NCHW): pass x.transpose(0, 3, 1, 2)";
  }
  if (s.size() == 4 && fits(extents, {s[0], s[2], s[3], s[1]})) {
    return "it looks channels-first (NCHW), and the model takes channels-last (NHWC): pass x.transpose(0, 2, 3, 1)";
  }
  return "resize the input, or export the model again with this axis dynamic";
}

void throw_if_any(std::vector<Diagnostic>& diagnostics) {
  if (!diagnostics.empty()) throw Error(std::move(diagnostics));
}

}  // namespace

InputChecker::InputChecker(std::span<const Port> inputs, Device device)
    : specs_(specs_of(inputs)), device_(device), symbol_at_(inputs.size()) {
  for (size_t input = 0; input < inputs.size(); ++input) {
    const Dims dims = inputs[input].dims.value_or(Dims{});
    symbol_at_[input].assign(dims.size(), -1);
    if (!is_plain_input(inputs[input])) continue;
    for (size_t axis = 0; axis < dims.size(); ++axis) {
      if (!dims[axis].is_symbol()) continue;
      const size_t symbol = std::find(symbols_.begin(), symbols_.end(), dims[axis]) - symbols_.begin();
      if (symbol == symbols_.size()) {
        symbols_.push_back(dims[axis]);
        uses_.emplace_back();
      }
      uses_[symbol].push_back({input, axis});
      symbol_at_[input][axis] = static_cast<int>(symbol);
    }
  }
}

Bindings InputChecker::bindings_of(const SymbolValues& values) const {
  Bindings bindings;
  for (size_t i = 0; i < symbols_.size(); ++i) {
    if (values[i] != kUnbound) bindings.bind(symbols_[i], values[i]);
  }
  return bindings;
}

void InputChecker::check(std::span<const IoValue> inputs, SymbolValues& values) const {
  check_count(inputs.size());
  values.assign(symbols_.size(), kUnbound);
  std::vector<Diagnostic> diagnostics;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (const auto mismatch = match_value(i, inputs[i], values)) {
      diagnostics.push_back(diagnose(i, *mismatch, describe_value(inputs[i])));
    }
  }
  throw_if_any(diagnostics);
}

SymbolValues InputChecker::check_shapes(std::span<const Shape> shapes) const {
  check_count(shapes.size());
  ShapeHint by_name;
  for (size_t i = 0; i < shapes.size(); ++i) by_name[specs_[i].name] = shapes[i];
  return check_hint(by_name);
}

SymbolValues InputChecker::check_hint(const ShapeHint& hint) const {
  SymbolValues values(symbols_.size(), kUnbound);
  std::vector<Diagnostic> diagnostics;
  for (const auto& [name, shape] : hint) {
    const size_t input = index_of(specs_, name, "input");
    if (const auto mismatch = match_shape(input, shape, values)) {
      diagnostics.push_back(diagnose(input, *mismatch, fmt::format("the shape [{}]", join(shape))));
    }
  }
  throw_if_any(diagnostics);
  return values;
}

void InputChecker::check_count(size_t count) const {
  if (count == specs_.size()) return;
  const auto quote = [](const IoSpec& spec) { return fmt::format("\"{}\"", spec.name); };
  throw Error(fmt::format("the model takes {} inputs, and {} were given", specs_.size(), count),
              fmt::format("pass these, in order: {}", join(specs_, ", ", quote)));
}

auto InputChecker::match_value(size_t input, const IoValue& value, SymbolValues& values) const
    -> std::optional<Mismatch> {
  const IoSpec& spec = specs_[input];
  if (!value.has_value()) {
    if (spec.is_optional) return std::nullopt;
    return Mismatch{"is missing", "pass a value for it"};
  }
  if (value.is_sequence() != spec.is_sequence) {
    return spec.is_sequence ? Mismatch{"is a tensor, not a sequence", "pass a list of tensors"}
                            : Mismatch{"is a sequence, not a tensor", "pass one tensor"};
  }
  if (value.is_tensor()) return match_tensor(input, value.tensor(), values);
  for (const Tensor& element : value.sequence()) {
    if (auto mismatch = match_tensor(input, element, values)) return mismatch;
  }
  return std::nullopt;
}

auto InputChecker::match_tensor(size_t input, const Tensor& tensor, SymbolValues& values) const
    -> std::optional<Mismatch> {
  const DType dtype = specs_[input].dtype;
  if (tensor.dtype() != dtype) {
    return Mismatch{fmt::format("is {}, not {}", name_of(tensor.dtype()), name_of(dtype)),
                    dtype == DType::kString
                        ? "pass an array of strings"
                        : fmt::format("convert it to {0}, as x.astype(\"{0}\") does in NumPy", name_of(dtype))};
  }
  if (!tensor.device().is_cpu() && tensor.device() != device_) {
    return Mismatch{
        fmt::format("is on {}, and the engine on {}", to_string(tensor.device()), to_string(device_)),
        fmt::format("move it to {}, or load the engine on {}", to_string(device_), to_string(tensor.device()))};
  }
  if (tensor.data() == nullptr && tensor.element_count() != 0) {
    return Mismatch{"has a null address", "pass a tensor that has memory"};
  }
  return match_shape(input, tensor.shape(), values);
}

auto InputChecker::match_shape(size_t input, const Shape& shape, SymbolValues& values) const
    -> std::optional<Mismatch> {
  if (!specs_[input].shape) return std::nullopt;
  const std::vector<Extent>& extents = *specs_[input].shape;
  // ONNX Runtime takes a scalar in any shape, and many callers give [1].
  if (extents.empty() && std::ranges::count(shape, 1) == std::ssize(shape)) return std::nullopt;
  if (shape.size() != extents.size()) {
    return Mismatch{fmt::format("has rank {}, not {}", shape.size(), extents.size()), remedy_for_rank(extents, shape)};
  }
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const int64_t size = shape[axis];
    if (extents[axis].size >= 0 && size != extents[axis].size) {
      return Mismatch{fmt::format("has size {} on axis {}, not {}", size, axis, extents[axis].size),
                      remedy_for_size(extents, shape)};
    }
    if (size < 0 || size > kMaxExtent) {
      return Mismatch{fmt::format("has size {} on axis {}", size, axis), fmt::format("use 0 to {}", kMaxExtent)};
    }
  }
  return symbols_.empty() ? std::nullopt : bind_symbols(input, shape, values);
}

auto InputChecker::bind_symbols(size_t input, const Shape& shape, SymbolValues& values) const
    -> std::optional<Mismatch> {
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const int symbol = symbol_at_[input][axis];
    if (symbol < 0) continue;
    int64_t& value = values[symbol];
    if (value != kUnbound && value != shape[axis]) return conflict(input, axis, shape[axis], value);
    value = shape[axis];
  }
  return std::nullopt;
}

auto InputChecker::conflict(size_t input, size_t axis, int64_t given, int64_t bound) const -> Mismatch {
  const int symbol = symbol_at_[input][axis];
  const auto describe_use = [&](const Axis& use) {
    return fmt::format("axis {} of \"{}\"", use.axis, specs_[use.input].name);
  };
  return {fmt::format("has {} = {} on axis {}, but it is {} elsewhere", symbols_[symbol], given, axis, bound),
          fmt::format("give these the same size: {}", join(uses_[symbol], ", ", describe_use))};
}

Diagnostic InputChecker::diagnose(size_t input, const Mismatch& mismatch, const std::string& given) const {
  return {.cause = fmt::format("input \"{}\" {}", specs_[input].name, mismatch.cause),
          .details = {"expected: " + type_string(specs_[input]), "given:    " + given},
          .remedy = mismatch.remedy};
}

}  // namespace camshaft
