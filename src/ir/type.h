#pragma once

#include <camshaft/dtype.h>

#include <string>
#include <vector>

#include "shape/dim.h"

namespace camshaft {

/// Every value is a dense tensor whose element type and rank are known.
struct Type {
  DType dtype = DType::kFloat32;
  Dims dims;

  int rank() const { return static_cast<int>(dims.size()); }
  Dim element_count() const { return product(dims); }
  bool operator==(const Type&) const = default;
};

using Types = std::vector<Type>;

/// Such as "f32[batch, 3]".
std::string to_string(const Type& type);

}  // namespace camshaft
