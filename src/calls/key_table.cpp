#include "calls/key_table.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "base/check.h"
#include "base/dtypes.h"
#include "base/host_tensor.h"

namespace camshaft::calls {
namespace {

/// With fewer, searches that go beyond their first slot are common enough to upset the branch predictor.
constexpr int64_t kLeastSlotsPerKey = 3;

template <class Visit>
void visit_keys(const Tensor& identities, const Visit& visit) {
  if (identities.dtype() == DType::kString) return visit(identities.elements<std::string>());
  visit(identities.elements<int64_t>());
}

Tensor empty_slots(int64_t key_count) {
  const auto count = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(key_count * kLeastSlotsPerKey)));
  const Tensor slots(DType::kInt32, {count});
  std::ranges::fill(slots.elements<int32_t>(), -1);
  return slots;
}

}  // namespace

Tensor identities_of(const Tensor& x) {
  if (x.dtype() == DType::kString || x.dtype() == DType::kInt64) return x;
  if (!is_float(x.dtype())) return tensor_of_ints(DType::kInt64, x.shape(), to_ints(x));
  const Tensor identities(DType::kInt64, x.shape());
  std::ranges::transform(to_doubles(x), identities.elements<int64_t>().begin(), [](double number) -> int64_t {
    return std::isnan(number) ? -1 : number == 0 ? 0 : std::bit_cast<int64_t>(number);
  });
  return identities;
}

KeyTable::KeyTable(const Tensor& keys) : KeyTable(identities_of(keys), empty_slots(keys.element_count())) {
  visit_keys(keys_, [&](auto all) {
    for (size_t i = 0; i < all.size(); ++i) places_[slot_of(all[i])] = static_cast<uint32_t>(i);
  });
}

KeyTable::KeyTable(Tensor keys, Tensor slots)
    : keys_(std::move(keys)), slots_(std::move(slots)), count_(keys_.element_count()) {
  const auto size = static_cast<size_t>(slots_.element_count());
  check((keys_.dtype() == DType::kString || keys_.dtype() == DType::kInt64) && slots_.dtype() == DType::kInt32 &&
            std::has_single_bit(size),
        "a table of keys has a power of two of slots");
  places_ = {static_cast<uint32_t*>(slots_.data()), size};
}

Tensor KeyTable::positions_of(const Tensor& x) const {
  const Tensor wanted = identities_of(x);
  check(wanted.dtype() == keys_.dtype(), "keys have the type of what is looked up");
  const Tensor positions(DType::kInt64, x.shape());
  visit_keys(wanted, [&](auto all) {
    std::ranges::transform(all, positions.elements<int64_t>().begin(),
                           [&](const auto& key) { return position_of(key); });
  });
  return positions;
}

}  // namespace camshaft::calls
