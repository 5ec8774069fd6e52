#pragma once

#include <algorithm>
#include <list>
#include <vector>

#include "plan/tasks.h"

namespace camshaft {

/// The values of a program's symbols during a run. Setting and comparing them allocates nothing.
class SymbolTable {
 public:
  explicit SymbolTable(const Dims& symbols) : symbols_(symbols), entries_(symbols.size()) {
    for (size_t id = 0; id < symbols.size(); ++id) entries_[id].range = symbols[id].bounds();
  }

  int64_t operator[](int id) const { return entries_[id].value; }
  /// Whether `value` is within the range that proofs have assumed for the symbol.
  bool allows(int id, int64_t value) const {
    return value >= entries_[id].range.min && value <= entries_[id].range.max;
  }

  void set(int id, int64_t value) {
    Entry& entry = entries_[id];
    entry.value = value;
    if (!entry.is_changed) changed_.push_back(id);
    entry.is_changed = true;
  }

  bool match(const SymbolIds& ids, const Ints& values) const {
    return std::ranges::equal(ids, values, [&](int id, int64_t value) { return entries_[id].value == value; });
  }

  Ints values_of(const SymbolIds& ids) const {
    Ints values;
    for (const int id : ids) values.push_back(entries_[id].value);
    return values;
  }

  /// The same values, for evaluating Dims.
  Bindings& bindings() {
    for (const int id : changed_) {
      bindings_.bind(symbols_[id], entries_[id].value);
      entries_[id].is_changed = false;
    }
    changed_.clear();
    return bindings_;
  }

 private:
  struct Entry {
    int64_t value = 0;
    Interval range;
    bool is_changed = false;
  };
  const Dims& symbols_;
  std::vector<Entry> entries_;
  SymbolIds changed_;
  Bindings bindings_;
};

/// Remembers a T for each of the most recently seen values of some symbols.
template <class T>
class ShapeCache {
 public:
  static constexpr size_t kCapacity = 64;

  T* find(const SymbolIds& key, const SymbolTable& symbols) {
    const auto found =
        std::ranges::find_if(entries_, [&](const Entry& entry) { return symbols.match(key, entry.key); });
    if (found == entries_.end()) return nullptr;
    entries_.splice(entries_.begin(), entries_, found);
    return &found->value;
  }

  T& insert(const SymbolIds& key, const SymbolTable& symbols, T value) {
    if (entries_.size() == kCapacity) entries_.pop_back();
    entries_.push_front({symbols.values_of(key), std::move(value)});
    return entries_.front().value;
  }

 private:
  struct Entry {
    Ints key;
    T value;
  };
  std::list<Entry> entries_;  ///< Most recent first.
};

}  // namespace camshaft
