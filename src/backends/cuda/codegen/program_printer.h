#pragma once

#include <string>
#include <vector>

#include "backends/cuda/codegen/dim_printer.h"
#include "plan/elemental.h"

namespace camshaft::cuda {

/// The consecutive elements that one call of a lambda handles.
struct Lanes {
  explicit Lanes(int count = 1) : width(count), index(count == 1 ? Dim(0) : Dim::index("lane", count)) {}
  int width;
  Dim index;
};

/// Writes an ElementalProgram as the statements of one lambda. What is the same in every lane is computed once, and
/// loads of consecutive elements become one wide load.
class ProgramPrinter {
 public:
  ProgramPrinter(const KernelGroup& group, const ElementalProgram& program, DimPrinter dims, Lanes lanes);

  /// Writes whatever `result` needs, and returns an expression for it as a Pack.
  std::string print_pack(int result);
  /// An expression for a Dim that is the same in every lane.
  std::string print_dim(const Dim& dim);
  /// The statements written so far.
  const std::string& statements() const { return statements_; }

  /// The loads that can be issued with no argument in hand.
  std::vector<int> early_loads() const;
  bool is_one_access(int load) const { return !is_varying_[load] || is_contiguous(instructions_[load]); }
  /// Whether a load may depend on `index`.
  bool may_use(int load, const Dim& index) const;
  std::string raw_type(int load) const;
  /// Writes what an early load needs, and returns an expression for it as it is stored.
  std::string print_raw(int load);
  /// Takes an early load from `expression`.
  void provide(int load, std::string expression) { provided_[load] = std::move(expression); }

 private:
  bool varies(const Dim& dim) const;
  bool is_contiguous(const Instruction& load) const;
  std::vector<int> binders_of(const Instruction& instruction) const;
  void print(int number);
  void name_atoms(const Dim& dim);
  std::string operand(int number) const;
  /// For the conversions that take several lanes at once. Empty for all else.
  std::string pack_expression(int number) const;
  std::string expression(int number);
  std::string map_expression(const Instruction& instruction) const;
  std::string guarded(const Instruction& load, const std::string& access, std::string_view type);
  void define(std::string_view type, const std::string& name, const std::string& value, bool is_varying);

  const KernelGroup& group_;
  const std::vector<Instruction>& instructions_;
  DimPrinter dims_;
  Lanes lanes_;
  Dims varying_symbols_;
  std::vector<bool> is_varying_;
  std::vector<bool> needs_argument_;
  std::vector<bool> is_printed_;
  std::unordered_map<int, std::string> provided_;
  int temporaries_ = 0;
  std::string statements_;
};

}  // namespace camshaft::cuda
