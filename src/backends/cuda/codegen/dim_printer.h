#pragma once

#include <camshaft/dtype.h>

#include <string>
#include <unordered_map>

#include "shape/dim.h"

namespace camshaft::cuda {

/// The kernel's type for elements of `dtype` in memory, and in registers.
std::string_view storage_type_name(DType dtype);
/// The same, except that it tells a Float8 from the uint8_t that holds it.
std::string_view level_type_name(DType dtype);
std::string_view register_type_name(DType dtype);

/// Writes Dims as expressions over kernels/indexing.cuh. A symbol with no given name is written as its own.
class DimPrinter {
 public:
  void name(const Dim& atom, std::string text) { names_[atom] = std::move(text); }
  bool has_name(const Dim& atom) const { return names_.contains(atom); }
  /// With `wide`, the arithmetic is in 64 bits whatever the kernel's Index is.
  std::string print(const Dim& dim, bool wide = false) const;

 private:
  std::string print_atom(const Dim& dim, bool wide) const;

  std::unordered_map<Dim, std::string, DimHash> names_;
};

}  // namespace camshaft::cuda
