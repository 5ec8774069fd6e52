#pragma once

#include <camshaft/tensor.h>

#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "base/host_tensor.h"
#include "shape/dim.h"

namespace camshaft {

using Attribute = std::variant<int64_t, double, std::string, Ints, Dims, Tensor>;

/// A node's named settings, in the one schema that printing, comparing and engine files all use.
class Attributes {
 public:
  using Entry = std::pair<std::string, Attribute>;

  Attributes() = default;
  Attributes(std::initializer_list<Entry> entries) : entries_(entries) {}

  void set(std::string_view name, Attribute value);
  const Attribute* find(std::string_view name) const;

  // Each fails if the attribute is absent or of another kind.
  int64_t integer(std::string_view name) const;
  bool flag(std::string_view name) const { return integer(name) != 0; }
  double real(std::string_view name) const;
  const std::string& text(std::string_view name) const;
  const Ints& ints(std::string_view name) const;
  const Dims& dims(std::string_view name) const;
  const Tensor& tensor(std::string_view name) const;

  auto begin() const { return entries_.begin(); }
  auto end() const { return entries_.end(); }
  /// Cheap even for large tensors, of which it samples the ends.
  uint64_t hash() const;
  friend bool operator==(const Attributes& a, const Attributes& b);

 private:
  std::vector<Entry> entries_;
};

}  // namespace camshaft
