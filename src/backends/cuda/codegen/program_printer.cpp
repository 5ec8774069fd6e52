#include "backends/cuda/codegen/program_printer.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "backends/cuda/tactic.h"
#include "base/check.h"
#include "base/dtypes.h"
#include "base/text.h"
#include "ir/quantization.h"

namespace camshaft::cuda {
namespace {

using Kind = Instruction::Kind;

std::string print_literal(const Tensor& literal) {
  const DType dtype = literal.dtype();
  const std::string_view type = register_type_name(dtype);
  if (!is_float(dtype)) {
    uint64_t bits = 0;
    std::memcpy(&bits, literal.data(), size_of(dtype));
    return fmt::format("{}({}ull)", type, bits);
  }
  const double value = to_doubles(literal).front();
  if (std::isfinite(value)) return fmt::format("{}({:#.17g})", type, value);
  return fmt::format("{}(bit_cast<double>({:#x}ull))", type, std::bit_cast<uint64_t>(value));
}

}  // namespace

ProgramPrinter::ProgramPrinter(const KernelGroup& group, const ElementalProgram& program, DimPrinter dims, Lanes lanes)
    : group_(group),
      instructions_(program.instructions()),
      dims_(std::move(dims)),
      lanes_(std::move(lanes)),
      is_printed_(instructions_.size()) {
  if (lanes_.width > 1) varying_symbols_.push_back(lanes_.index);
  for (const Instruction& instruction : instructions_) {
    const bool is_argument = instruction.kind == Kind::kArgument;
    bool is_varying = is_argument || varies(instruction.index) || varies(instruction.condition);
    bool needs_argument = is_argument;
    for (const int operand : instruction.operands) {
      is_varying |= is_varying_[operand];
      needs_argument |= needs_argument_[operand];
    }
    for (const int binder : binders_of(instruction)) needs_argument |= needs_argument_[binder];
    if (instruction.kind == Kind::kBindIndex) {
      dims_.name(instruction.index, fmt::format("v{}{}", is_varying_.size(), is_varying ? "[lane]" : ""));
      if (is_varying) varying_symbols_.push_back(instruction.index);
    }
    is_varying_.push_back(is_varying);
    needs_argument_.push_back(needs_argument);
  }
}

bool ProgramPrinter::varies(const Dim& dim) const {
  return std::any_of(varying_symbols_.begin(), varying_symbols_.end(),
                     [&](const Dim& symbol) { return mentions(dim, symbol); });
}

std::vector<int> ProgramPrinter::binders_of(const Instruction& instruction) const {
  std::vector<int> binders;
  for (const Instruction* earlier = instructions_.data(); earlier != &instruction; ++earlier) {
    if (earlier->kind == Kind::kBindIndex &&
        (mentions(instruction.index, earlier->index) || mentions(instruction.condition, earlier->index))) {
      binders.push_back(static_cast<int>(earlier - instructions_.data()));
    }
  }
  return binders;
}

bool ProgramPrinter::is_contiguous(const Instruction& load) const {
  if (lanes_.width == 1 || varies(load.condition)) return false;
  const auto affine = as_affine(load.index, lanes_.index);
  const auto alignment = std::min<int64_t>(lanes_.width, static_cast<int64_t>(16 / size_of(load.dtype)));
  return affine && affine->stride == 1 && !varies(affine->start) && provably_multiple_of(affine->start, alignment);
}

std::vector<int> ProgramPrinter::early_loads() const {
  std::vector<int> loads;
  for (int number = 0; number < std::ssize(instructions_); ++number) {
    if (instructions_[number].kind == Kind::kLoad && !needs_argument_[number]) loads.push_back(number);
  }
  return loads;
}

bool ProgramPrinter::may_use(int load, const Dim& index) const {
  const Instruction& instruction = instructions_[load];
  return mentions(instruction.index, index) || mentions(instruction.condition, index) ||
         !binders_of(instruction).empty();
}

std::string ProgramPrinter::raw_type(int load) const {
  const std::string element(storage_type_name(instructions_[load].dtype));
  return is_varying_[load] ? fmt::format("Pack<{}, {}>", element, lanes_.width) : element;
}

std::string ProgramPrinter::print_raw(int load) {
  if (const auto found = provided_.find(load); found != provided_.end()) return found->second;
  const Instruction& instruction = instructions_[load];
  for (const int binder : binders_of(instruction)) print(binder);
  if (!is_contiguous(instruction)) {
    const std::string_view type = storage_type_name(instruction.dtype);
    std::string element =
        guarded(instruction, fmt::format("in{}[{}]", instruction.slot, print_dim(instruction.index)), type);
    if (!is_varying_[load]) return element;
    define(type, fmt::format("raw{}", load), element, true);
    return fmt::format("raw{}", load);
  }
  const std::string start = print_dim(as_affine(instruction.index, lanes_.index)->start);
  return guarded(instruction, fmt::format("load<{}>(in{} + ({}))", lanes_.width, instruction.slot, start),
                 raw_type(load));
}

std::string ProgramPrinter::guarded(const Instruction& load, const std::string& access, std::string_view type) {
  return load.condition == 1 ? access : fmt::format("({}) ? {} : {}{{}}", print_dim(load.condition), access, type);
}

std::string ProgramPrinter::print_dim(const Dim& dim) {
  name_atoms(dim);
  return dims_.print(dim);
}

void ProgramPrinter::name_atoms(const Dim& dim) {
  for (const Term& term : dim.terms()) {
    for (const auto& factor : term.factors) {
      const Dim atom = dim_of(factor);
      if (atom.is_symbol() || dims_.has_name(atom)) continue;
      for (const Dim& operand : factor->operands) name_atoms(operand);
      const std::string name = fmt::format("t{}", temporaries_++);
      const bool is_varying = varies(atom);
      define("Index", name, dims_.print(atom), is_varying);
      dims_.name(atom, is_varying ? name + "[lane]" : name);
    }
  }
}

void ProgramPrinter::define(std::string_view type, const std::string& name, const std::string& value, bool is_varying) {
  statements_ += is_varying ? fmt::format("    LANES({}, {}, {}) = {};\n", type, lanes_.width, name, value)
                            : fmt::format("    const {} {} = {};\n", type, name, value);
}

std::string ProgramPrinter::operand(int number) const {
  return fmt::format("v{}{}", number, is_varying_[number] ? "[lane]" : "");
}

std::string ProgramPrinter::print_pack(int result) {
  // An index is checked even if no load needs it, as along an axis of extent 1.
  for (int number = 0; number < std::ssize(instructions_); ++number) {
    if (instructions_[number].kind == Kind::kBindIndex) print(number);
  }
  print(result);
  return is_varying_[result] ? fmt::format("v{}", result) : fmt::format("splat<{}>(v{})", lanes_.width, result);
}

void ProgramPrinter::print(int number) {
  if (is_printed_[number]) return;
  is_printed_[number] = true;
  const Instruction& instruction = instructions_[number];
  const std::string name = fmt::format("v{}", number);
  if (instruction.kind == Kind::kLoad) {
    const std::string raw = print_raw(number);
    return define("auto", name, fmt::format("widen({})", raw), false);
  }
  for (const int operand : instruction.operands) print(operand);
  for (const int binder : binders_of(instruction)) print(binder);
  if (const std::string whole = pack_expression(number); !whole.empty()) return define("auto", name, whole, false);
  const std::string value = expression(number);
  define(instruction.kind == Kind::kBindIndex ? "Index" : register_type_name(instruction.dtype), name, value,
         is_varying_[number]);
}

std::string ProgramPrinter::pack_expression(int number) const {
  const Instruction& instruction = instructions_[number];
  if (instruction.kind != Kind::kMap) return "";
  const int source = instruction.operands[0];
  if (instruction.function == ScalarFunction::kSaturate) {
    return fmt::format("saturate<{}, {}>(v{})", level_type_name(instruction.dtype),
                       storage_type_name(instruction.dtype), source);
  }
  const bool widens_bytes = instruction.function == ScalarFunction::kCast && instruction.dtype == DType::kFloat32 &&
                            is_byte(instructions_[source].dtype) && is_varying_[source] && lanes_.width % 4 == 0;
  return widens_bytes ? fmt::format("floats_of(v{})", source) : "";
}

std::string ProgramPrinter::expression(int number) {
  const Instruction& instruction = instructions_[number];
  switch (instruction.kind) {
    case Kind::kArgument:
      return group_.pairs.empty() ? "result[lane]" : fmt::format("result[2 * lane + {}]", instruction.slot);
    case Kind::kLoad: break;
    case Kind::kLiteral: return print_literal(instruction.literal);
    case Kind::kIndex: return dims_.print(instruction.index, true);
    case Kind::kMap: return map_expression(instruction);
    case Kind::kChoose:
      return fmt::format("({}) ? {} : {}", print_dim(instruction.condition), operand(instruction.operands[0]),
                         operand(instruction.operands[1]));
    case Kind::kBindIndex: {
      const auto sites = fault_sites_of(group_);
      const std::string extent = print_dim(instruction.extent);
      return fmt::format("checked_index({}, {}, {}, fault, {})", operand(instruction.operands[0]), extent,
                         print_dim(instruction.condition),
                         std::find(sites.begin(), sites.end(), instruction.node) - sites.begin());
    }
  }
  fail_internal("the instruction computes a value");
}

std::string ProgramPrinter::map_expression(const Instruction& instruction) const {
  const std::string operands = join(instruction.operands, ", ", [&](int number) { return operand(number); });
  const std::string_view to = storage_type_name(instruction.dtype);
  switch (instruction.function) {
    case ScalarFunction::kIdentity: return operands;
    case ScalarFunction::kCast: return fmt::format("map_cast<{}>({})", to, operands);
    case ScalarFunction::kBitcast:
      return fmt::format("map_bitcast<{}, {}>({})", to, storage_type_name(instructions_[instruction.operands[0]].dtype),
                         operands);
    case ScalarFunction::kGelu:
      if (is_half(instruction.dtype)) return fmt::format("gelu_to_half_precision({})", operands);
      [[fallthrough]];
    default: return fmt::format("map_{}({})", info_of(instruction.function).name, operands);
  }
}

}  // namespace camshaft::cuda
