#include "ir/model.h"

#include <camshaft/error.h>
#include <fmt/format.h>

#include <algorithm>

#include "base/check.h"

namespace camshaft {
namespace {

void copy_elements(const Tensor& from, int64_t from_offset, const Tensor& to, int64_t to_offset, int64_t count) {
  if (from.dtype() == DType::kString) {
    std::copy_n(from.elements<std::string>().data() + from_offset, count,
                to.elements<std::string>().data() + to_offset);
    return;
  }
  const auto width = static_cast<int64_t>(size_of(from.dtype()));
  std::copy_n(static_cast<const char*>(from.data()) + from_offset * width, count * width,
              static_cast<char*>(to.data()) + to_offset * width);
}

void append_sequence(const Port& input, const std::vector<Tensor>& elements, std::vector<Tensor>& arguments) {
  int64_t total = 0;
  int64_t width = 0;
  for (const Tensor& element : elements) {
    if (element.dtype() != input.dtype || !element.device().is_cpu()) {
      throw Error(fmt::format("input \"{}\" is a sequence of {} tensors on the host, but was given a {} one{}",
                              input.name, name_of(input.dtype), name_of(element.dtype()),
                              element.device().is_cpu() ? "" : " on a GPU"));
    }
    total += element.element_count();
    width = std::max<int64_t>(width, element.rank());
  }
  const Tensor data(input.dtype, {total});
  const Tensor table(DType::kInt64, {std::ssize(elements), width});
  std::ranges::fill(table.elements<int64_t>(), -1);
  int64_t offset = 0;
  int64_t* row = table.elements<int64_t>().data();
  for (const Tensor& element : elements) {
    copy_elements(element, 0, data, offset, element.element_count());
    std::ranges::copy(element.shape(), row);
    offset += element.element_count();
    row += width;
  }
  arguments.insert(arguments.end(), {data, table});
}

std::vector<Tensor> split_sequence(const Tensor& data, const Tensor& table) {
  constexpr std::string_view kConsistent = "a sequence's table describes its data";
  check(table.dtype() == DType::kInt64 && table.rank() == 2, kConsistent);
  const int64_t width = table.shape()[1];
  std::vector<Tensor> elements;
  int64_t offset = 0;
  for (int64_t i = 0; i < table.shape()[0]; ++i) {
    const std::span<const int64_t> row = table.elements<int64_t>().subspan(i * width, width);
    const Shape shape(row.begin(), std::ranges::find(row, -1));
    const int64_t count = element_count(shape);
    check(count <= data.element_count() - offset, kConsistent);
    copy_elements(data, offset, elements.emplace_back(data.dtype(), shape), 0, count);
    offset += count;
  }
  return elements;
}

/// What stands in for the content of an empty optional.
Tensor placeholder(const Port& input) {
  Shape shape;
  for (const Dim& dim : input.dims.value_or(Dims{0})) shape.push_back(dim.constant().value_or(0));
  return input.dtype == DType::kString ? Tensor(input.dtype, shape) : zero_tensor(input.dtype, shape);
}

void append_tensor(const Port& input, const Tensor& tensor, std::vector<Tensor>& arguments) {
  if (input.dims) {
    arguments.push_back(input.dims->empty() ? tensor.reshaped({}) : tensor);
    return;
  }
  arguments.push_back(tensor.reshaped({tensor.element_count()}));
  arguments.push_back(tensor_of_ints(DType::kInt64, {tensor.rank()}, tensor.shape()));
}

}  // namespace

void append_arguments(const Port& input, const PortValue& value, std::vector<Tensor>& arguments) {
  if (!value && input.default_value) return append_tensor(input, *input.default_value, arguments);
  if (input.is_optional()) {
    arguments.push_back(tensor_of_ints(DType::kBool, {}, Ints{value ? 1 : 0}));
  } else if (!value) {
    throw Error(fmt::format("input \"{}\" is not optional, but was given no value", input.name));
  }
  if (input.is_sequence()) {
    append_sequence(input, value.value_or(std::vector<Tensor>()), arguments);
  } else if (value && value->size() != 1) {
    throw Error(fmt::format("input \"{}\" is a tensor, but was given a sequence of {}", input.name, value->size()));
  } else {
    append_tensor(input, value ? value->front() : placeholder(input), arguments);
  }
}

int result_count_of(const Port& output) { return (output.is_optional() ? 1 : 0) + (output.is_sequence() ? 2 : 1); }

PortValue output_value(const Port& output, std::span<const Tensor> results) {
  check(std::ssize(results) == result_count_of(output), "an output is given all its results");
  if (output.is_optional()) {
    if (to_ints(results.front()) != Ints{1}) return std::nullopt;
    results = results.subspan(1);
  }
  return output.is_sequence() ? split_sequence(results[0], results[1]) : std::vector{results[0]};
}

std::string specialization_key(const Deferred& deferred, std::span<const Tensor> results) {
  check(results.size() == deferred.needs.size(), "a deferred part has a need for each result");
  std::string key;
  for (size_t i = 0; i < results.size(); ++i) {
    const Tensor& result = results[i];
    if (deferred.needs[i] == Deferred::Need::kNothing) continue;
    key += describe(result.dtype(), result.shape());
    if (deferred.needs[i] == Deferred::Need::kShape) continue;
    if (result.dtype() != DType::kString) {
      key += std::string_view(static_cast<const char*>(result.data()), result.size_bytes());
      continue;
    }
    for (const std::string& text : result.elements<std::string>()) key += fmt::format("{}:{}", text.size(), text);
  }
  return key;
}

}  // namespace camshaft
