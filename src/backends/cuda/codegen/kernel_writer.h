#pragma once

#include <memory>
#include <string>

#include "backends/cuda/codegen/program_printer.h"
#include "backends/cuda/tactic.h"

namespace camshaft::cuda {

/// A lambda that gives elements of a value, as a Pack of their register type.
struct Reader {
  std::string name;
  Value value;
  /// Its parameters: Dim::index symbols, whose names they take.
  Dims indices;
  Lanes lanes{};
  /// Which element a lane reads: these coordinates, or if they are absent, this row-major position.
  std::optional<Dims> coordinates;
  Dim position;
  /// Unless this holds, it reads nothing and gives `otherwise`. It is the same in every lane.
  Dim condition = 1;
  std::string otherwise = "0";
};

/// Writes one kernel: a call into a kernel header, and the lambdas that it needs. The kernel's parameters are any
/// extra ones, then in0..., out0..., `workspace`, `fault`, `sweep`, and the group's symbols.
class KernelWriter {
 public:
  KernelWriter(const KernelGroup& group, const Target& target, std::string_view header);

  /// Text before the kernel, such as a configuration struct.
  void declare(std::string_view text) { preamble_ += std::string(text) + "\n"; }
  void add_parameter(std::string_view declaration) { extra_parameters_ += std::string(declaration) + ", "; }
  void statement(std::string_view text) { body_ += "  " + std::string(text) + "\n"; }
  std::string print(const Dim& dim) const { return dims_.print(dim); }
  /// The parameter that points to one of the group's inputs.
  std::string input_name(Value input) const;

  void define(const Reader& reader);

  /// Defines the group's epilogue, for the elements of the anchor's result at `sum_position`:
  ///  - `fetch(indices...)` issues its loads, and returns them in a struct;
  ///  - `finish(indices..., Pack result, fetched)` computes, stores to out0 and returns what it stored, before
  ///  rounding;
  ///  - `kFetchIsConstant` says whether fetch may be called before wait_for_predecessor().
  /// The position less the lane is a multiple of the width, which is even if the group has pairs.
  ///
  /// With `splits_fetch`, the loads that are the same for any first index are left to `fetch_shared(the others...)`,
  /// whose struct is a last argument of `finish`.
  void define_epilogue(const Dims& indices, const Lanes& sum_lanes, const Dim& sum_position, bool splits_fetch = false);

  /// Defines the function from `source` to `value`, at a `position` that decides nothing but what is loaded:
  ///  - `fetch_terms(indices...)` issues all its loads, and returns them in a struct;
  ///  - `transform(Pack source, terms)` computes.
  void define_transform(Value source, Value value, const Dims& indices, const Lanes& lanes, const Dim& position);

  /// `attributes` are such as "__launch_bounds__(256)".
  std::shared_ptr<DeviceFunction> finish(std::string_view kind, std::string_view attributes) const;

 private:
  const KernelGroup& group_;
  const Target& target_;
  DimPrinter dims_;
  size_t symbol_count_ = 0;
  std::string preamble_;
  std::string extra_parameters_;
  std::string body_;
};

/// The arguments of a kernel that KernelWriter wrote, at one shape.
class KernelArguments {
 public:
  /// `symbols` are symbols_of() the kernel's group.
  KernelArguments(const Dims& symbols, const Bindings& bindings) : symbols_(bindings.evaluate(symbols)) {}
  /// `extra` points to the values of the extra parameters.
  void launch(Queue& queue, CUfunction function, LaunchShape shape, const Buffers& buffers,
              std::vector<void*> extra = {}) const;

 private:
  Ints symbols_;
};

/// The widest pack, up to `most` elements, that `count` is always a multiple of.
int pack_width(const Dim& count, int most);
/// The elements of `dtype` in one 16-byte access, up to 8.
int full_width(DType dtype);

}  // namespace camshaft::cuda
