// Turns a group's elemental nodes into straight-line code for one element. All re-indexing becomes Dim arithmetic on
// the loop indices. The CUDA back end prints this code, and the CPU back end runs it over tiles.
#pragma once

#include <unordered_map>
#include <vector>

#include "plan/kernel_group.h"

namespace camshaft {

/// Gives one register, which is numbered as the instruction is. A register of a half type holds a float32.
struct Instruction {
  enum class Kind : uint8_t {
    kArgument,  ///< Argument number `slot`, which the kernel supplies: an element of the anchor's result.
    kLoad,      ///< What lies `index` elements into group.inputs[slot], or zero, with nothing read, unless `condition`
                ///< holds.
    kLiteral,   ///< The one element of `literal`.
    kIndex,     ///< `index` as a number.
    kMap,       ///< `function` of `operands`. Only kCast rounds to a half type.
    kChoose,    ///< operands[0] if `condition` holds, and otherwise operands[1].
    /// Binds the symbol `index` to operands[0], plus `extent` if that is negative. If that is still outside
    /// [0, extent), it binds 0, and reports a bad index at `node` if `condition` holds. Its register is never read.
    kBindIndex,
  };
  Kind kind = Kind::kLiteral;
  DType dtype = DType::kFloat32;
  std::vector<int> operands;
  ScalarFunction function = ScalarFunction::kIdentity;
  int slot = 0;
  Dim index;
  Dim condition = 1;
  Dim extent;
  Tensor literal;
  const Node* node = nullptr;
};

class ElementalProgram {
 public:
  explicit ElementalProgram(const KernelGroup& group) : group_(&group) {}

  /// Has the kernel supply `value`, as the next argument. It may be needed only at the position being computed.
  void add_argument(Value value);

  /// The register that holds `value` at `coordinates`, which are in range and made of Dim::index symbols.
  int element_at(Value value, const Dims& coordinates);
  /// The same at a row-major position. It is fastest when `position` is a sum of indices times strides.
  int element_at_position(Value value, const Dim& position);

  /// Each after those whose registers or symbols it uses.
  const std::vector<Instruction>& instructions() const { return instructions_; }

 private:
  struct Element;
  int emit(Value value, const Element& element);
  int emit_node(const Node& node, const Element& element);
  int emit_pad(const Node& node, const Element& element);
  int emit_concat(const Node& node, const Element& element);
  int emit_gather(const Node& node, const Element& element);
  int emit_block_weight(const Node& node, const Element& element);
  int append(Instruction instruction);

  struct Emitted {
    Dim position;
    Dim condition;
    int result;
  };
  const KernelGroup* group_;
  Values arguments_;
  ValueMap<std::vector<Emitted>> emitted_;
  std::vector<Instruction> instructions_;
};

/// The row-major position of `coordinates` in `dims`, and the reverse.
Dim linearize(const Dims& coordinates, const Dims& dims);
Dims delinearize(const Dim& position, const Dims& dims);

/// `dim` as start + stride * index, where neither mentions `index`, if it has that form.
struct Affine {
  Dim start;
  Dim stride;
};
std::optional<Affine> as_affine(const Dim& dim, const Dim& index);

}  // namespace camshaft
