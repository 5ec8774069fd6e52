#pragma once

#include <fmt/format.h>

#include "base/dtypes.h"
#include "tensorrt/layers/table.h"
#include "tensorrt/lowering.h"

namespace camshaft::tensorrt {

/// A tensor among a layer's nodes. The default one is an omitted input.
struct Operand {
  std::string name;
  Value value;

  explicit operator bool() const { return static_cast<bool>(value); }
  int rank() const { return value.rank(); }
  DType dtype() const { return value.dtype(); }
  const Dim& dim(int axis) const { return value.dim(axis); }
};

using Operands = std::vector<Operand>;
using OnnxAttributes = std::vector<AttributeSyntax>;

/// Writes one layer's nodes. Operands have the implicit batch as their first axis, which a constant has as 1.
class LayerWriter {
 public:
  LayerWriter(Lowering& lowering, const Layer& layer, Lowering::Fragment& fragment);
  /// Gives the layer's outputs.
  Values write();

  const Layer& layer() const { return layer_; }
  Lowering& lowering() const { return lowering_; }
  /// Unlike the layer's name, no other layer of a build has it.
  const std::string& key() const { return prefix_; }
  [[noreturn]] void fail(std::string cause, std::string remedy = {}) const;

  // Inputs.

  bool has_input(int position) const;
  Operand input(int position);
  Operands inputs();
  Operand operand_of(const NetworkTensor& tensor);
  /// 1 with an implicit batch, and otherwise 0.
  int hidden_axes() const { return lowering_.network().options().has_implicit_batch ? 1 : 0; }
  /// An input that holds a shape or a count, without the implicit batch.
  Operand shape_input(int position);
  /// That input if the layer has it, and otherwise the setting.
  Operand shape_from(int position, std::string_view setting);

  // Settings.

  bool has(std::string_view name) const { return layer_.settings.contains(name); }
  template <class T>
  const T& get(std::string_view name) const {
    const T* value = std::get_if<T>(&layer_.setting(name));
    if (value == nullptr) fail(fmt::format("its {} is of the wrong kind", name));
    return *value;
  }
  int64_t integer(std::string_view name) const { return get<int64_t>(name); }
  double real(std::string_view name) const { return get<double>(name); }
  template <class Enum>
  bool is(std::string_view name, Enum value) const {
    return integer(name) == static_cast<int64_t>(value);
  }
  /// The word that an enumeration's number stands for.
  std::string choice(std::string_view name, std::initializer_list<std::string_view> words) const;
  /// As an axis of `x`. A negative one stands for the channels: the third from last, or else the first.
  int64_t axis(std::string_view name, const Operand& x) const;
  /// The axes of `x` that a bit mask picks.
  Ints axes(std::string_view name, const Operand& x) const;
  /// Omitted if they are empty.
  Operand weights(std::string_view name, const Shape& shape, DType dtype);
  /// An extent that the layer's weights fix.
  int64_t fixed_dim(const Operand& x, int axis) const;

  // Nodes.

  Operand op(std::string op_type, const Operands& inputs, OnnxAttributes attributes = {});
  Operands op(NodeSyntax node, const Operands& inputs, int output_count);
  Operand constant(Tensor tensor, std::string name = {});
  Operand ints(const Ints& values);
  Operand scalar(double value, DType dtype);
  /// A value that something other than the layer's nodes defines.
  Operand placeholder(std::string name, const Type& type);

  Operand cast(const Operand& x, DType dtype);
  /// All in the widest of their types.
  Operands promoted(Operands operands);
  Operand concat(const Operands& parts, int64_t axis = 0);
  Operand reshape(const Operand& x, const Operand& shape);
  Operand transpose(const Operand& x, const Ints& permutation);
  /// Moves one axis, and keeps the order of the others.
  Operand move_axis(const Operand& x, int64_t from, int64_t to);
  Operand slice(const Operand& x, int64_t axis, int64_t start, int64_t end);
  /// The extents of the axes from `start` up to `end`.
  Operand extents(const Operand& x, int64_t start, int64_t end);
  /// With the whole implicit batch, even if it is a constant.
  Operand batched(const Operand& x);
  /// With an implicit batch of 1, for what is the same in every row.
  Operand unbatched(const Operand& x);

 private:
  std::string new_name() { return fmt::format("{}:{}", prefix_, name_count_++); }
  void name_output(const Operand& result, const std::string& name);

  Lowering& lowering_;
  const Layer& layer_;
  Lowering::Fragment& fragment_;
  Scope scope_;
  std::string prefix_;
  int name_count_ = 0;
};

/// The elements of a small integer tensor, if they are the same in every run.
std::optional<Ints> known_ints(const Operand& x);
/// From `first` up to `end`.
Ints count_from(int64_t first, int64_t end);

}  // namespace camshaft::tensorrt
