#include "reference/host_calls.h"

#include <camshaft/error.h>
#include <fmt/format.h>

#include <map>
#include <mutex>

#include "base/check.h"
#include "reference/calls/builtin.h"

namespace camshaft {
namespace {

struct Registry {
  std::mutex mutex;
  std::map<std::string, HostFunction> functions{
      {"count_ngrams", calls::count_ngrams},     {"decode_image", calls::decode_image},
      {"determinant", calls::determinant},       {"find_keys", calls::find_keys},
      {"format_numbers", calls::format_numbers}, {"join_strings", calls::join_strings},
      {"match_regex", calls::match_regex},       {"normalize_strings", calls::normalize_strings},
      {"parse_numbers", calls::parse_numbers},   {"split_strings", calls::split_strings},
  };
};

Registry& registry() {
  static Registry instance;
  return instance;
}

}  // namespace

void calls::expect_operands(Operands operands, size_t count, std::optional<DType> dtype) {
  check(operands.size() == count, "a call has the operands that its function takes");
  for (const Tensor& operand : operands) check(!dtype || operand.dtype() == dtype, "a call's operands have its types");
}

void register_host_function(const std::string& callee, HostFunction function) {
  const std::scoped_lock lock(registry().mutex);
  if (!registry().functions.emplace(callee, std::move(function)).second) {
    throw Error(fmt::format("a host function named \"{}\" is already registered", callee), "choose another name");
  }
}

const HostFunction& host_function_named(const std::string& callee) {
  const std::scoped_lock lock(registry().mutex);
  const auto found = registry().functions.find(callee);
  if (found == registry().functions.end()) {
    throw Error(fmt::format("no host function named \"{}\" is registered", callee),
                "load the plugin that provides it, or use the release of Camshaft that built this engine");
  }
  return found->second;
}

}  // namespace camshaft
