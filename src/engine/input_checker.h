#pragma once

#include <camshaft/io.h>
#include <camshaft/options.h>

#include <optional>
#include <span>
#include <vector>

#include "ir/model.h"

namespace camshaft {

/// The value of each symbol in the inputs' shapes, in the order of InputChecker::symbols().
using SymbolValues = Ints;
inline constexpr int64_t kUnbound = -1;

/// Holds inputs to what the model declares. Each failure lists every mismatch, with what was expected and given.
class InputChecker {
 public:
  InputChecker(std::span<const Port> inputs, Device device);

  const Dims& symbols() const { return symbols_; }
  Bindings bindings_of(const SymbolValues& values) const;

  /// Fills `values`, whose memory the caller keeps so that a run allocates nothing here.
  void check(std::span<const IoValue> inputs, SymbolValues& values) const;
  SymbolValues check_shapes(std::span<const Shape> shapes) const;
  /// The symbols that the hint does not reach are kUnbound.
  SymbolValues check_hint(const ShapeHint& hint) const;

 private:
  struct Mismatch {
    std::string cause;  ///< Follows the input's name.
    std::string remedy;
  };
  struct Axis {
    size_t input;
    size_t axis;
  };

  void check_count(size_t count) const;
  std::optional<Mismatch> match_value(size_t input, const IoValue& value, SymbolValues& values) const;
  std::optional<Mismatch> match_tensor(size_t input, const Tensor& tensor, SymbolValues& values) const;
  std::optional<Mismatch> match_shape(size_t input, const Shape& shape, SymbolValues& values) const;
  std::optional<Mismatch> bind_symbols(size_t input, const Shape& shape, SymbolValues& values) const;
  Mismatch conflict(size_t input, size_t axis, int64_t given, int64_t bound) const;
  Diagnostic diagnose(size_t input, const Mismatch& mismatch, const std::string& given) const;

  std::vector<IoSpec> specs_;
  Device device_;
  Dims symbols_;
  std::vector<std::vector<Axis>> uses_;      ///< For each symbol, where it stands.
  std::vector<std::vector<int>> symbol_at_;  ///< For each input and axis, the symbol's position, or -1.
};

}  // namespace camshaft
