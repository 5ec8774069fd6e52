#include "exchange.h"

#include <fmt/format.h>

#include "dlpack_tensors.h"
#include "engine/ports.h"
#include "numpy_arrays.h"

namespace camshaft::python {
namespace {

bool is_list_or_tuple(nb::handle value) { return PyList_Check(value.ptr()) || PyTuple_Check(value.ptr()); }

/// Null if there is none. Most dicts are in the model's order, so the entry at `position` is tried before any lookup.
nb::object find_value(const nb::dict& given, const nb::str& name, Py_ssize_t& position) {
  PyObject* key = nullptr;
  PyObject* value = nullptr;
  const bool is_next = PyDict_Next(given.ptr(), &position, &key, &value) != 0 && PyUnicode_CheckExact(key) &&
                       PyUnicode_Compare(key, name.ptr()) == 0;
  return nb::borrow(is_next ? value : PyDict_GetItem(given.ptr(), name.ptr()));
}

}  // namespace

NamedPorts::NamedPorts(std::vector<IoSpec> all) : specs(std::move(all)) {
  for (const IoSpec& spec : specs) names.push_back(to_python(spec.name));
}

void SpareValues::keep(std::vector<IoValue> values) {
  for (IoValue& value : values) {
    if (!value.is_tensor() || value.tensor().owner()) value = {};
  }
  values_ = std::move(values);
}

std::vector<IoValue> Exchange::take_inputs(nb::handle given, const NamedPorts& inputs, std::vector<IoValue> values) {
  borrowings_.owners.reserve(inputs.specs.size());
  if (PyDict_Check(given.ptr())) {
    take_by_name(nb::borrow<nb::dict>(given), inputs, values);
  } else if (nb::hasattr(given, "keys")) {
    take_by_name(nb::borrow<nb::dict>(nb::builtins()["dict"](given)), inputs, values);
  } else if (is_list_or_tuple(given)) {
    take_in_order(given, inputs, values);
  } else {
    const std::string example = inputs.specs.empty() ? "" : fmt::format("\"{}\": array", inputs.specs[0].name);
    throw Error(fmt::format("the inputs are a {}, not a dict or a list", nb::inst_name(given).c_str()),
                fmt::format("pass them by name, as in {{{}}}", example));
  }
  return values;
}

void Exchange::take_in_order(nb::handle given, const NamedPorts& inputs, std::vector<IoValue>& values) {
  size_t count = 0;
  for (const nb::handle value : given) {
    if (count == values.size()) values.emplace_back();
    // Extra values are only counted, for the engine's message.
    if (count < inputs.specs.size()) take_value(value, inputs.specs[count], values[count]);
    ++count;
  }
  values.resize(count);
}

void Exchange::take_by_name(const nb::dict& given, const NamedPorts& inputs, std::vector<IoValue>& values) {
  values.resize(inputs.specs.size());
  size_t taken = 0;
  Py_ssize_t position = 0;
  for (size_t i = 0; i < values.size(); ++i) {
    const nb::object value = find_value(given, inputs.names[i], position);
    take_value(value ? nb::handle(value) : nb::handle(Py_None), inputs.specs[i], values[i]);
    if (value) ++taken;
  }
  if (taken != given.size()) {
    for (const auto [name, value] : given) index_of(inputs.specs, to_text(nb::str(name)), "input");
  }
}

void Exchange::take_value(nb::handle value, const IoSpec& input, IoValue& taken) {
  if (value.is_none()) {
    taken = {};
  } else if (input.is_sequence && is_list_or_tuple(value)) {
    std::vector<Tensor> elements;
    for (const nb::handle element : value) elements.push_back(take_tensor(element, input));
    taken = IoValue(std::move(elements));
  } else {
    const IoValue tensor = take_tensor(value, input);
    taken = tensor;  // A copy reuses the memory of the shape that was there.
  }
}

Tensor Exchange::take_tensor(nb::handle value, const IoSpec& input) {
  if (!value.type().is(last_type_)) {
    last_library_ = is_numpy_array(value) ? nullptr : ArrayLibrary::of(value);
    last_type_ = nb::borrow(value.type());
  }
  const ArrayLibrary* const library = last_library_;
  if (library == nullptr) return tensor_from_numpy(value, input, borrowings_.owners);
  try {
    Tensor tensor = library->borrow(value, borrowings_);
    const ArrayLibrary*& first = tensor.device().is_cpu() ? host_library_ : device_library_;
    if (first == nullptr) first = library;
    return tensor;
  } catch (const Error& error) {
    Diagnostic diagnostic = error.diagnostics().front();
    diagnostic.cause = fmt::format("input \"{}\" cannot be used: {}", input.name, diagnostic.cause);
    diagnostic.details.push_back("expected: " + type_string(input));
    throw Error(std::move(diagnostic));
  }
}

nb::dict Exchange::give_outputs(std::span<const IoValue> values, const NamedPorts& outputs,
                                const std::shared_ptr<ContextPool>& pool) const {
  nb::dict by_name;
  for (size_t i = 0; i < values.size(); ++i) by_name[outputs.names[i]] = give_value(values[i], pool);
  return by_name;
}

nb::object Exchange::give_value(const IoValue& value, const std::shared_ptr<ContextPool>& pool) const {
  if (value.is_tensor()) return give_tensor(value.tensor(), pool);
  if (!value.has_value()) return nb::none();
  nb::list elements;
  for (const Tensor& element : value.sequence()) elements.append(give_tensor(element, pool));
  return elements;
}

nb::object Exchange::give_tensor(const Tensor& tensor, const std::shared_ptr<ContextPool>& pool) const {
  const bool is_on_host = tensor.device().is_cpu();
  const ArrayLibrary* library = is_on_host ? host_library_ : device_library_;
  if (library != nullptr && has_dlpack_form(tensor.dtype())) {
    return library->wrap({tensor, borrowings_.stream.value_or(nullptr), pool, producer_});
  }
  return to_numpy(is_on_host ? tensor : ContextPool::Lease(*pool, borrowings_.stream).context()->to_host(tensor));
}

}  // namespace camshaft::python
