#include "ir/attributes.h"

#include <algorithm>
#include <bit>

#include "base/check.h"
#include "base/hash.h"
#include "base/text.h"

namespace camshaft {
namespace {

template <class T>
const T& get(const Attributes& attributes, std::string_view name) {
  const T* value = std::get_if<T>(attributes.find(name));
  if (value == nullptr) fail_internal(fmt::format("the node has the attribute \"{}\"", name));
  return *value;
}

struct HashOf {
  uint64_t operator()(int64_t value) const { return value; }
  uint64_t operator()(double value) const { return std::bit_cast<uint64_t>(value); }
  uint64_t operator()(const std::string& text) const { return hash_bytes(text.data(), text.size()); }
  uint64_t operator()(const Ints& ints) const { return hash_bytes(ints.data(), ints.size() * sizeof(int64_t)); }
  uint64_t operator()(const Dims& dims) const {
    uint64_t hash = 0;
    for (const Dim& dim : dims) hash = hash_combine(hash, dim.hash());
    return hash;
  }
  uint64_t operator()(const Tensor& tensor) const {
    const uint64_t hash = (*this)(tensor.shape());
    if (tensor.dtype() == DType::kString || tensor.element_count() == 0) return hash;
    const size_t sample = std::min<size_t>(tensor.size_bytes(), 256);
    const auto* bytes = static_cast<const char*>(tensor.data());
    return hash_combine(hash_combine(hash, hash_bytes(bytes, sample)),
                        hash_bytes(bytes + tensor.size_bytes() - sample, sample));
  }
};

bool same(const Attribute& a, const Attribute& b) {
  return a.index() == b.index() && std::visit(
                                       [&]<class T>(const T& value) {
                                         if constexpr (std::is_same_v<T, Tensor>) {
                                           return identical(value, std::get<T>(b));
                                         } else {
                                           return value == std::get<T>(b);
                                         }
                                       },
                                       a);
}

}  // namespace

void Attributes::set(std::string_view name, Attribute value) {
  for (Entry& entry : entries_) {
    if (entry.first == name) {
      entry.second = std::move(value);
      return;
    }
  }
  entries_.emplace_back(name, std::move(value));
}

const Attribute* Attributes::find(std::string_view name) const {
  for (const Entry& entry : entries_) {
    if (entry.first == name) return &entry.second;
  }
  return nullptr;
}

int64_t Attributes::integer(std::string_view name) const { return get<int64_t>(*this, name); }
double Attributes::real(std::string_view name) const { return get<double>(*this, name); }
const std::string& Attributes::text(std::string_view name) const { return get<std::string>(*this, name); }
const Ints& Attributes::ints(std::string_view name) const { return get<Ints>(*this, name); }
const Dims& Attributes::dims(std::string_view name) const { return get<Dims>(*this, name); }
const Tensor& Attributes::tensor(std::string_view name) const { return get<Tensor>(*this, name); }

uint64_t Attributes::hash() const {
  uint64_t hash = 0;  // A sum, since the order of entries means nothing.
  for (const auto& [name, value] : entries_) hash += hash_combine(HashOf()(name), std::visit(HashOf(), value));
  return hash;
}

bool operator==(const Attributes& a, const Attributes& b) {
  return a.entries_.size() == b.entries_.size() && std::all_of(a.begin(), a.end(), [&](const Attributes::Entry& entry) {
           const Attribute* other = b.find(entry.first);
           return other != nullptr && same(entry.second, *other);
         });
}

}  // namespace camshaft
