#include <camshaft/error.h>
#include <camshaft/io.h>
#include <fmt/format.h>

#include "base/text.h"

namespace camshaft {

std::string type_string(const IoSpec& spec) {
  std::string text = fmt::format("{}{}{}", spec.is_optional ? "optional " : "", spec.is_sequence ? "sequence of " : "",
                                 name_of(spec.dtype));
  if (!spec.shape) return text;
  const auto describe_extent = [](const Extent& extent) {
    return extent.size < 0 ? extent.name : std::to_string(extent.size);
  };
  return fmt::format("{}[{}]", text, join(*spec.shape, ", ", describe_extent));
}

const Tensor& IoValue::tensor() const {
  if (!is_tensor()) throw Error(has_value() ? "the value is a sequence, not a tensor" : "the optional value is empty");
  return std::get<Tensor>(content_);
}

const std::vector<Tensor>& IoValue::sequence() const {
  if (!is_sequence())
    throw Error(has_value() ? "the value is a tensor, not a sequence" : "the optional value is empty");
  return std::get<std::vector<Tensor>>(content_);
}

}  // namespace camshaft
