#include "backends/cuda/codegen/dim_printer.h"

#include <algorithm>

#include "base/dtypes.h"
#include "base/text.h"

namespace camshaft::cuda {
namespace {

std::string print_number(int64_t number) {
  if (number == Interval::kLowest) return "int64_t(1ull << 63)";
  return std::to_string(number) + (number > INT32_MIN && number <= INT32_MAX ? "" : "ll");
}

/// The lane is an int even where Index is wider, so its product with a literal is taken in 32 bits.
bool overflows_as_lane(const Term& term) {
  if (term.factors.size() != 1 || term.factors.front()->name != "lane") return false;
  const int64_t most = INT32_MAX / std::max<int64_t>(dim_of(term.factors.front()).bounds().max, 1);
  return term.coefficient > most || term.coefficient < -most;
}

}  // namespace

std::string_view storage_type_name(DType dtype) {
  switch (dtype) {
    case DType::kFloat16: return "Half";
    case DType::kBFloat16: return "BFloat16";
    case DType::kFloat32: return "float";
    case DType::kFloat64: return "double";
    case DType::kBool: return "bool";
    case DType::kInt8: return "int8_t";
    case DType::kInt16: return "int16_t";
    case DType::kInt32: return "int32_t";
    case DType::kInt64: return "int64_t";
    case DType::kUInt16: return "uint16_t";
    case DType::kUInt32: return "uint32_t";
    case DType::kUInt64: return "uint64_t";
    default: return "uint8_t";
  }
}

std::string_view level_type_name(DType dtype) { return dtype == kFloat8 ? "Float8" : storage_type_name(dtype); }

std::string_view register_type_name(DType dtype) { return storage_type_name(compute_type(dtype)); }

std::string DimPrinter::print(const Dim& dim, bool wide) const {
  std::string text;
  for (const Term& term : dim.terms()) {
    text += text.empty() ? "" : " + ";
    const bool is_wide = wide || overflows_as_lane(term);
    text += join(term.factors, " * ", [&](const auto& atom) { return print_atom(dim_of(atom), is_wide); });
    if (term.coefficient != 1) text += " * " + print_number(term.coefficient);
  }
  if (text.empty()) return print_number(dim.constant_term());
  return dim.constant_term() == 0 ? text : text + " + " + print_number(dim.constant_term());
}

std::string DimPrinter::print_atom(const Dim& dim, bool wide) const {
  const Atom& atom = *dim.as_atom();
  const auto named = names_.find(dim);
  if (atom.kind == Atom::Kind::kSymbol) {
    const std::string& text = named != names_.end() ? named->second : atom.name;
    return wide ? "int64_t(" + text + ")" : text;
  }
  if (named != names_.end() && !wide) return named->second;

  const bool is_unsigned = atom.operands.front().bounds().min >= 0 && atom.operands.back().bounds().min >= 0;
  const std::string operands = join(atom.operands, ", ", [&](const Dim& operand) { return print(operand, wide); });
  switch (atom.kind) {
    case Atom::Kind::kFloorDiv: return fmt::format("{}({})", is_unsigned ? "quotient" : "floor_quotient", operands);
    case Atom::Kind::kMod: return fmt::format("{}({})", is_unsigned ? "modulo" : "floor_modulo", operands);
    case Atom::Kind::kMin: return fmt::format("lesser({})", operands);
    case Atom::Kind::kMax: return fmt::format("greater({})", operands);
    case Atom::Kind::kBroadcast: return fmt::format("broadcast_extent({})", operands);
    default: return fmt::format("int({} >= 0)", operands);
  }
}

}  // namespace camshaft::cuda
