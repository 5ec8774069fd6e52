#include "backends/cpu/tiles/compiler.h"

#include <algorithm>
#include <cstring>
#include <unordered_map>

#include "backends/cpu/simd/typed_maps.h"
#include "backends/cpu/tiles/ramp_tests.h"
#include "base/check.h"
#include "base/dtypes.h"
#include "ir/builder.h"

namespace camshaft::cpu {
namespace {

using Kind = TileOperation::Kind;
using Fn = ScalarFunction;

class TileCompiler {
 public:
  TileCompiler(const Site& site, const LoopNest& nest, const TileOptions& options)
      : site_(site), nest_(nest), options_(options), emitted_(nest.instructions.size(), -1) {}

  TileProgram compile() {
    // A bad index is an error even where nothing is read through it.
    for (const Instruction& instruction : nest_.instructions) {
      if (instruction.kind == Instruction::Kind::kBindIndex) bind_index(instruction);
    }
    const int result = convert(emit(nest_.result), options_.stored);
    // The last operation fills the destination, so it must be the result, and one that computes.
    if (operations_[result].kind == Kind::kMap) {
      append(operations_[result]);
    } else if (result + 1 != std::ssize(operations_) || !operations_[result].needs_storage()) {
      append({.kind = Kind::kMap, .dtype = options_.stored, .operands = {result}, .function = copier(result)});
    }
    return {std::move(operations_), nest_.extents, split(nest_.destination).linear, options_.keeps_columns,
            options_.reorders};
  }

 private:
  /// A Dim as its part that is linear in the loop indices, and the rest.
  struct SplitDim {
    LinearIndex linear;
    Dim rest;
  };

  SplitDim split(const Dim& dim) const {
    SplitDim parts{.linear = {dim.constant_term(), Ints(nest_.indices.size())}, .rest = dim - dim.constant_term()};
    for (const Term& term : dim.terms()) {
      if (term.factors.size() != 1) continue;
      const auto index = std::find(nest_.indices.begin(), nest_.indices.end(), dim_of(term.factors[0]));
      if (index == nest_.indices.end()) continue;
      parts.linear.strides[index - nest_.indices.begin()] = term.coefficient;
      parts.rest = parts.rest - *index * term.coefficient;
    }
    return parts;
  }

  MapFunction copier(int operation) const { return copy_function(size_of(operations_[operation].dtype)); }

  int append(TileOperation operation) {
    operations_.push_back(std::move(operation));
    return static_cast<int>(operations_.size()) - 1;
  }

  int literal(DType dtype, uint64_t bits) { return append({.kind = Kind::kLiteral, .dtype = dtype, .literal = bits}); }
  int integer(int64_t value) { return literal(DType::kInt64, static_cast<uint64_t>(value)); }

  int call(const MapFunction& function, DType dtype, std::vector<int> operands) {
    const auto is_literal = [&](int operand) { return operations_[operand].kind == Kind::kLiteral; };
    if (!std::all_of(operands.begin(), operands.end(), is_literal)) {
      return append({.kind = Kind::kMap, .dtype = dtype, .operands = std::move(operands), .function = function});
    }
    TileView views[3];
    for (size_t i = 0; i < operands.size(); ++i) views[i] = {&operations_[operands[i]].literal};
    alignas(uint64_t) std::byte bits[sizeof(uint64_t)] = {};
    function({bits, 0, 1, 1}, views);
    return literal(dtype, std::bit_cast<uint64_t>(bits));
  }

  int apply(Fn function, std::vector<int> operands) {
    const DType dtype = operations_[operands.back()].dtype;
    if (dtype == DType::kInt64 && operands.size() == 2) {
      const RampFinder ramps(site_.group(), operations_, column_loop());
      if (std::optional<TileOperation> test = ramps.test_for(function, operands[0], operands[1])) return append(*test);
    }
    return call(map_function(function, dtype), info_of(function).gives_bool ? DType::kBool : dtype,
                std::move(operands));
  }

  int convert(int operation, DType to) {
    const DType from = operations_[operation].dtype;
    if (from == to) return operation;
    // Narrowing what was just widened gives back its bits.
    if (is_half(to) && operations_[operation].function == convert_function(to, DType::kFloat32)) {
      return operations_[operation].operands[0];
    }
    return call(convert_function(from, to), to, {operation});
  }

  int widen(int operation) { return convert(operation, compute_type(operations_[operation].dtype)); }

  int emit(int position) {
    if (emitted_[position] < 0) emitted_[position] = widen(emit_stored(nest_.instructions[position]));
    return emitted_[position];
  }

  /// The instruction's value, in its own type or its compute type.
  int emit_stored(const Instruction& instruction) {
    switch (instruction.kind) {
      case Instruction::Kind::kArgument:
        return convert(append({.kind = Kind::kArgument, .dtype = options_.argument}), compute_type(instruction.dtype));
      case Instruction::Kind::kLoad: return emit_load(instruction);
      case Instruction::Kind::kLiteral: {
        uint64_t bits = 0;
        std::memcpy(&bits, instruction.literal.data(), size_of(instruction.literal.dtype()));
        return literal(instruction.literal.dtype(), bits);
      }
      case Instruction::Kind::kIndex: return convert(emit_dim(instruction.index), compute_type(instruction.dtype));
      case Instruction::Kind::kMap: return emit_map(instruction);
      case Instruction::Kind::kChoose:
        if (const auto holds = instruction.condition.constant()) return emit(instruction.operands[*holds != 0 ? 0 : 1]);
        return apply(Fn::kSelect, {convert(emit_dim(instruction.condition), DType::kBool),
                                   emit(instruction.operands[0]), emit(instruction.operands[1])});
      case Instruction::Kind::kBindIndex: break;
    }
    fail_internal("an index binding is read as a register");
  }

  int emit_map(const Instruction& instruction) {
    std::vector<int> operands;
    for (const int operand : instruction.operands) operands.push_back(emit(operand));
    switch (instruction.function) {
      case Fn::kIdentity: return operands[0];
      case Fn::kCast: return convert(operands[0], instruction.dtype);
      case Fn::kBitcast: {
        const int bits = convert(operands[0], nest_.instructions[instruction.operands[0]].dtype);
        return call(copier(bits), instruction.dtype, {bits});
      }
      case Fn::kSaturate:
      case Fn::kDecode: {
        const DType dtype = compute_type(instruction.dtype);
        return call({nullptr, instruction.function, operations_[operands[0]].dtype, dtype}, dtype, operands);
      }
      default: return apply(instruction.function, std::move(operands));
    }
  }

  int emit_load(const Instruction& instruction) {
    const Value input = site_.group().inputs[instruction.slot];
    if (instruction.condition == Dim(0) || site_.count_of(input) == 0) return literal(input.dtype(), 0);

    const SplitDim index = split(instruction.index);
    TileOperation load{.kind = Kind::kView, .dtype = input.dtype(), .slot = instruction.slot, .index = index.linear};
    if (!index.rest.is_constant() || !instruction.condition.is_constant()) {
      load.kind = Kind::kGather;
      load.operands = {emit_dim(index.rest), emit_dim(instruction.condition), integer(0)};
      return append(std::move(load));
    }
    const int view = append(std::move(load));
    return has_unit_step(index.linear) ? view : call(copier(view), input.dtype(), {view});
  }

  /// The loop that will become the columns, or -1 if there is only one element.
  int column_loop() const {
    int loop = static_cast<int>(nest_.extents.size()) - 1;
    while (loop >= 0 && nest_.extents[loop] == 1 && !options_.keeps_columns) --loop;
    return loop;
  }

  /// Whether its stride is 0 or 1.
  bool has_unit_step(const LinearIndex& index) const {
    const int loop = column_loop();
    return loop < 0 || index.strides[loop] == 0 || index.strides[loop] == 1;
  }

  /// Whether the operation reads a short table of constants, all of them in [0, extent).
  bool is_always_within(int operation, int64_t extent) const {
    constexpr int64_t kLongestTable = 1 << 16;
    if (operations_[operation].kind != Kind::kView) return false;
    const Tensor* const table = constant_of(site_.group().inputs[operations_[operation].slot]);
    return table != nullptr && table->element_count() <= kLongestTable &&
           are_in_range(table->elements<int64_t>().data(), table->element_count(), extent);
  }

  void bind_index(const Instruction& instruction) {
    if (instruction.condition == Dim(0)) {
      dims_[instruction.index] = integer(0);
      return;
    }
    const int index = convert(emit(instruction.operands[0]), DType::kInt64);
    const int wrapped = is_always_within(index, instruction.extent.value())
                            ? index
                            : append({.kind = Kind::kWrapIndex,
                                      .operands = {index, emit_dim(instruction.condition)},
                                      .extent = instruction.extent.value(),
                                      .node = instruction.node});
    if (!instruction.index.is_constant()) dims_[instruction.index] = wrapped;
  }

  int emit_dim(const Dim& dim) {
    if (dim.is_constant()) return integer(dim.value());
    if (const auto found = dims_.find(dim); found != dims_.end()) return found->second;
    const SplitDim parts = split(dim);
    const Atom* const atom = dim.as_atom();
    const int result = atom != nullptr && !parts.rest.is_constant() ? emit_atom(*atom) : emit_sum(parts);
    return dims_[dim] = result;
  }

  int emit_sum(const SplitDim& parts) {
    std::optional<int> sum;
    const auto is_zero = [](int64_t stride) { return stride == 0; };
    if (!std::all_of(parts.linear.strides.begin(), parts.linear.strides.end(), is_zero)) {
      sum = append({.kind = Kind::kRamp, .index = parts.linear});
    } else if (parts.linear.constant != 0) {
      sum = integer(parts.linear.constant);
    }
    for (const Term& term : parts.rest.terms()) {
      int product = emit_dim(dim_of(term.factors[0]));
      for (size_t i = 1; i < term.factors.size(); ++i) {
        product = apply(Fn::kMul, {product, emit_dim(dim_of(term.factors[i]))});
      }
      if (term.coefficient != 1) product = apply(Fn::kMul, {product, integer(term.coefficient)});
      sum = sum ? apply(Fn::kAdd, {*sum, product}) : product;
    }
    return *sum;
  }

  int emit_atom(const Atom& atom) {
    check(atom.kind != Atom::Kind::kSymbol, "every symbol of a fused group is bound");
    const int a = emit_dim(atom.operands[0]);
    if (atom.kind == Atom::Kind::kAtLeastZero) return convert(apply(Fn::kLessEqual, {integer(0), a}), DType::kInt64);
    const int b = emit_dim(atom.operands[1]);
    switch (atom.kind) {
      case Atom::Kind::kFloorDiv:
        // Integer kDiv truncates, so a dividend that may be negative sheds its remainder first.
        if (atom.operands[0].bounds().min >= 0 && atom.operands[1].bounds().min >= 0) return apply(Fn::kDiv, {a, b});
        return apply(Fn::kDiv, {apply(Fn::kSub, {a, apply(Fn::kMod, {a, b})}), b});
      case Atom::Kind::kMod: return apply(Fn::kMod, {a, b});
      case Atom::Kind::kMin: return apply(Fn::kMin, {a, b});
      case Atom::Kind::kMax: return apply(Fn::kMax, {a, b});
      default: return apply(Fn::kSelect, {apply(Fn::kEqual, {a, integer(1)}), b, a});
    }
  }

  const Site& site_;
  const LoopNest& nest_;
  const TileOptions& options_;
  std::vector<TileOperation> operations_;
  std::vector<int> emitted_;
  std::unordered_map<Dim, int, DimHash> dims_;
};

}  // namespace

TileProgram compile_tiles(const Site& site, LoopNest nest, const TileOptions& options) {
  split_divided_loops(nest, options.keeps_columns);
  return TileCompiler(site, nest, options).compile();
}

}  // namespace camshaft::cpu
