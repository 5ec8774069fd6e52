#pragma once

#include <camshaft/io.h>

#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "array_library.h"
#include "python.h"

namespace camshaft::python {

/// A model's inputs or outputs, with their names as Python objects.
struct NamedPorts {
  explicit NamedPorts(std::vector<IoSpec> all);

  std::vector<IoSpec> specs;
  std::vector<nb::str> names;
};

/// The last run's inputs, kept so that the next need not allocate each one's shape. The GIL guards it.
class SpareValues {
 public:
  std::vector<IoValue> take() { return std::exchange(values_, {}); }
  /// No elements are kept alive.
  void keep(std::vector<IoValue> values);

 private:
  std::vector<IoValue> values_;
};

/// Carries one run's values from Python and back. Outputs come back in the library that the inputs came in.
class Exchange {
 public:
  explicit Exchange(StreamChoice stream = std::nullopt) : borrowings_{.stream = stream} {}

  /// `given` is a dict by name, or a list or tuple in the graph's order. The values live as long as the exchange.
  /// They are written over `values`, and returned.
  std::vector<IoValue> take_inputs(nb::handle given, const NamedPorts& inputs, std::vector<IoValue> values = {});
  /// `pool` may be null if every output is on the host.
  nb::dict give_outputs(std::span<const IoValue> values, const NamedPorts& outputs,
                        const std::shared_ptr<ContextPool>& pool) const;

  Borrowings& borrowings() { return borrowings_; }
  /// The context whose work makes the outputs that are on a GPU.
  void set_producer(std::shared_ptr<Context> producer) { producer_ = std::move(producer); }

 private:
  void take_in_order(nb::handle given, const NamedPorts& inputs, std::vector<IoValue>& values);
  void take_by_name(const nb::dict& given, const NamedPorts& inputs, std::vector<IoValue>& values);
  void take_value(nb::handle value, const IoSpec& input, IoValue& taken);
  Tensor take_tensor(nb::handle value, const IoSpec& input);
  nb::object give_value(const IoValue& value, const std::shared_ptr<ContextPool>& pool) const;
  nb::object give_tensor(const Tensor& tensor, const std::shared_ptr<ContextPool>& pool) const;

  Borrowings borrowings_;
  std::shared_ptr<Context> producer_;
  // Of the last input. The library is null unless it speaks DLPack.
  nb::object last_type_;
  const ArrayLibrary* last_library_ = nullptr;
  // Of the first DLPack input on each side.
  const ArrayLibrary* host_library_ = nullptr;
  const ArrayLibrary* device_library_ = nullptr;
};

}  // namespace camshaft::python
