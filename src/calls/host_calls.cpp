#include "calls/host_calls.h"

#include <camshaft/error.h>
#include <fmt/format.h>

#include <utility>

#include "base/check.h"
#include "calls/builtin.h"

namespace camshaft {
namespace {

constexpr std::pair<std::string_view, HostFunction> kFunctions[] = {
    {"count_ngrams", calls::count_ngrams},     {"decode_image", calls::decode_image},
    {"determinant", calls::determinant},       {"find_keys", calls::find_keys},
    {"format_numbers", calls::format_numbers}, {"join_strings", calls::join_strings},
    {"match_regex", calls::match_regex},       {"normalize_strings", calls::normalize_strings},
    {"parse_numbers", calls::parse_numbers},   {"probe_keys", calls::probe_keys},
    {"search_keys", calls::search_keys},       {"split_strings", calls::split_strings},
    {"walk_ngrams", calls::walk_ngrams},
};

}  // namespace

void calls::expect_operands(Operands operands, size_t count, std::optional<DType> dtype) {
  check(operands.size() == count, "a call has the operands that its function takes");
  for (const Tensor& operand : operands) check(!dtype || operand.dtype() == dtype, "a call's operands have its types");
}

HostFunction host_function_named(std::string_view callee) {
  for (const auto& [name, function] : kFunctions) {
    if (name == callee) return function;
  }
  throw Error(fmt::format("there is no host function named \"{}\"", callee),
              "use the release of Camshaft that built this engine");
}

}  // namespace camshaft
