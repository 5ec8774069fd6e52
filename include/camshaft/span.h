#pragma once

#include <cstddef>
#include <iterator>
#include <type_traits>
#include <utility>

namespace camshaft {

/// A view of consecutive elements, for callers whose C++17 has no std::span. Whatever makes one of those makes one of
/// these.
template <class T>
class Span {
  template <class Pointer>
  using IfPointsAtT = std::enable_if_t<std::is_convertible_v<std::remove_pointer_t<Pointer> (*)[], T (*)[]>>;
  template <class Iterator>
  using IfGivesT = IfPointsAtT<decltype(&*std::declval<Iterator>())>;

 public:
  Span() = default;
  template <class Range, class = IfPointsAtT<decltype(std::data(std::declval<Range&>()))>>
  Span(Range&& range) : data_(std::data(range)), size_(std::size(range)) {}  // NOLINT: implicit, as std::span is.
  template <size_t kSize>
  Span(T (&array)[kSize]) : data_(array), size_(kSize) {}  // NOLINT: the same, for a braced list.
  template <class Iterator, class = IfGivesT<Iterator>>
  Span(Iterator first, size_t size) : data_(size > 0 ? &*first : nullptr), size_(size) {}
  template <class Iterator, class = IfGivesT<Iterator>>
  Span(Iterator first, Iterator last) : Span(first, static_cast<size_t>(last - first)) {}

  T* data() const { return data_; }
  size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  T* begin() const { return data_; }
  T* end() const { return data_ + size_; }
  T& operator[](size_t index) const { return data_[index]; }

 private:
  T* data_ = nullptr;
  size_t size_ = 0;
};

}  // namespace camshaft
