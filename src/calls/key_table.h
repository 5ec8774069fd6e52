#pragma once

#include <camshaft/tensor.h>

#include <span>
#include <string>

#include "base/hash.h"

namespace camshaft::calls {

/// Numbers as int64 that are equal where the numbers are, or are both NaN. Strings stay as they are.
Tensor identities_of(const Tensor& x);

/// A hash table with linear probing. It is two tensors, which engine files hold, so its hash may never change.
class KeyTable {
 public:
  explicit KeyTable(const Tensor& keys);
  /// From the tensors that another gave.
  KeyTable(Tensor keys, Tensor slots);

  /// Their identities, in the order given.
  const Tensor& keys() const { return keys_; }
  /// Positions among the keys, or -1, as int32. There is a power of two of them.
  const Tensor& slots() const { return slots_; }

  /// The position of the last key that equals this one, or the number of keys.
  template <class Key>
  int64_t position_of(const Key& key) const {
    const uint32_t position = places_[slot_of(key)];
    return position < count_ ? position : count_;
  }
  /// The same for each element, as int64.
  Tensor positions_of(const Tensor& x) const;

 private:
  static uint64_t hash_of(int64_t key) { return static_cast<uint64_t>(key ^ key >> 32) * 0x9e3779b97f4a7c15 >> 32; }
  static uint64_t hash_of(const std::string& key) { return hash_bytes(key.data(), key.size()); }

  /// The slot that holds the key, or the empty one that ends the search.
  template <class Key>
  size_t slot_of(const Key& key) const {
    const auto* const keys = static_cast<const Key*>(keys_.data());
    const size_t mask = places_.size() - 1;
    size_t slot = hash_of(key) & mask;
    // A table from a damaged file may have no empty slot.
    for (size_t left = mask; left > 0 && places_[slot] < count_ && keys[places_[slot]] != key; --left)
      slot = (slot + 1) & mask;
    return slot;
  }

  Tensor keys_;
  Tensor slots_;
  std::span<uint32_t> places_;
  int64_t count_;
};

}  // namespace camshaft::calls
