#pragma once

#include <algorithm>
#include <list>
#include <map>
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
  /// Whether the latest find() or insert() that gave a T was at these values.
  bool is_latest(const SymbolIds& key, const SymbolTable& symbols) const {
    return !entries_.empty() && symbols.match(key, entries_.front().position->first);
  }

  /// What that one gave. There must have been one.
  T& latest() { return entries_.front().value; }

  T* find(const SymbolIds& key, const SymbolTable& symbols) {
    if (is_latest(key, symbols)) return &entries_.front().value;
    sought_.clear();
    for (const int id : key) sought_.push_back(symbols[id]);
    const auto found = index_.find(sought_);
    if (found == index_.end()) return nullptr;
    entries_.splice(entries_.begin(), entries_, found->second);
    return &entries_.front().value;
  }

  /// Only where find() gave nothing.
  T& insert(const SymbolIds& key, const SymbolTable& symbols, T value) {
    std::list<Entry> added;
    added.push_front({{}, std::move(value)});
    added.front().position = index_.emplace(symbols.values_of(key), added.begin()).first;
    entries_.splice(entries_.begin(), added);
    return entries_.front().value;
  }

  /// Forgets all but the most recent.
  void trim(size_t capacity) {
    for (; entries_.size() > capacity; entries_.pop_back()) index_.erase(entries_.back().position);
  }

 private:
  struct Entry;
  using Index = std::map<Ints, typename std::list<Entry>::iterator>;
  struct Entry {
    typename Index::iterator position;
    T value;
  };
  std::list<Entry> entries_;  ///< Most recent first.
  Index index_;
  Ints sought_;  ///< Kept so that a search allocates nothing.
};

}  // namespace camshaft
