#pragma once

#include <camshaft/tensor.h>

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

namespace camshaft {

/// The length of one axis, as far as it is known before the run.
struct Extent {
  int64_t size = -1;  ///< -1 if it varies.
  std::string name;   ///< If it varies: a symbol such as "batch", or a formula over symbols.
};

/// One of an engine's inputs or outputs.
struct IoSpec {
  std::string name;
  DType dtype = DType::kFloat32;
  /// Absent for a sequence, or if even the rank is not known before the run.
  std::optional<std::vector<Extent>> shape;
  bool is_sequence = false;
  bool is_optional = false;
  /// Whether this is an input that the host reads, such as one that gives a shape. It may be passed in device memory,
  /// but the run then waits for the device.
  bool is_read_on_host = false;
};

/// Such as "float32[batch, 3]" or "optional sequence of int64".
std::string type_string(const IoSpec& spec);

/// What goes into an input or comes from an output: a tensor, a sequence of tensors, or an empty optional.
class IoValue {
 public:
  /// An empty optional.
  IoValue() = default;
  IoValue(Tensor tensor) : content_(std::move(tensor)) {}  // NOLINT(google-explicit-constructor)
  explicit IoValue(std::vector<Tensor> sequence) : content_(std::move(sequence)) {}

  bool has_value() const { return content_.index() != 0; }
  bool is_tensor() const { return std::holds_alternative<Tensor>(content_); }
  bool is_sequence() const { return std::holds_alternative<std::vector<Tensor>>(content_); }
  /// Each fails if the value is of another kind.
  const Tensor& tensor() const;
  const std::vector<Tensor>& sequence() const;

 private:
  std::variant<std::monostate, Tensor, std::vector<Tensor>> content_;
};

using NamedValues = std::map<std::string, IoValue>;

}  // namespace camshaft
