// Changes one field of a protobuf message at a time, so that most results still parse. It needs no schema: only
// libcamshaft.so may use ONNX's, which rules out libprotobuf-mutator.
#pragma once

#include <cstring>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "base/hash.h"
#include "fuzz/harness.h"

namespace camshaft::fuzz {

class MessageMutator {
 public:
  /// Nothing if `bytes` are not a message.
  std::optional<std::string> mutate(std::string_view bytes, Random& random) {
    std::optional<Fields> fields = parse(bytes, 0);
    if (!fields || fields->empty()) return std::nullopt;
    std::vector<Place> places;
    list_places(*fields, 0, places);
    remember(places[random() % places.size()], random);
    remember(places[random() % places.size()], random);
    change(places[random() % places.size()], random);
    return serialize(*fields);
  }

 private:
  enum WireType : uint8_t { kVarint = 0, kFixed64 = 1, kDelimited = 2, kFixed32 = 5 };
  struct Field {
    uint64_t tag = 0;
    uint64_t number = 0;
    std::string bytes;
    std::vector<Field> children;  ///< In place of `bytes`, if they parse as a message.

    WireType type() const { return static_cast<WireType>(tag & 7); }
  };
  using Fields = std::vector<Field>;
  struct Place {
    Fields* siblings;
    size_t position;
    uint64_t parent_path;  ///< A hash of the tags above, which stands for the parent's type.

    Field& field() const { return (*siblings)[position]; }
    uint64_t path() const { return hash_combine(parent_path, field().tag); }
  };

  static std::optional<uint64_t> take_varint(std::string_view& bytes) {
    uint64_t number = 0;
    for (int shift = 0; shift < 64 && !bytes.empty(); shift += 7) {
      const auto byte = static_cast<uint8_t>(bytes.front());
      bytes.remove_prefix(1);
      number |= uint64_t{byte & 0x7fU} << shift;
      if (byte < 0x80) return number;
    }
    return std::nullopt;
  }

  static void append_varint(std::string& bytes, uint64_t number) {
    for (; number >= 0x80; number >>= 7) bytes += static_cast<char>(number | 0x80);
    bytes += static_cast<char>(number);
  }

  static std::optional<Fields> parse(std::string_view bytes, int depth) {
    Fields fields;
    while (!bytes.empty()) {
      Field field{.tag = take_varint(bytes).value_or(0)};
      const WireType type = field.type();
      if (field.tag < 8 || field.tag > 255 || depth > 24 || (type > kDelimited && type != kFixed32)) return {};
      const std::optional<uint64_t> number = type == kFixed32 ? 4 : type == kFixed64 ? 8 : take_varint(bytes);
      if (!number || (type != kVarint && *number > bytes.size())) return {};
      if (type == kVarint) {
        field.number = *number;
      } else {
        field.bytes = bytes.substr(0, *number);
        bytes.remove_prefix(*number);
      }
      if (type == kDelimited) field.children = parse(field.bytes, depth + 1).value_or(Fields());
      if (!field.children.empty()) field.bytes.clear();
      fields.push_back(std::move(field));
    }
    return fields;
  }

  static std::string serialize(const Fields& fields) {
    std::string bytes;
    for (const Field& field : fields) {
      const std::string payload = field.bytes + serialize(field.children);
      append_varint(bytes, field.tag);
      if (field.type() == kVarint) append_varint(bytes, field.number);
      if (field.type() == kDelimited) append_varint(bytes, payload.size());
      bytes += payload;
    }
    return bytes;
  }

  static void list_places(Fields& fields, uint64_t parent_path, std::vector<Place>& places) {
    for (size_t position = 0; position < fields.size(); ++position) {
      const Place place = places.emplace_back(Place{&fields, position, parent_path});
      list_places(fields[position].children, place.path(), places);
    }
  }

  void remember(const Place& place, Random& random) {
    constexpr size_t kMostKept = 512;
    Fields& kept = seen_[place.path()];
    (kept.size() < kMostKept ? kept.emplace_back() : kept[random() % kMostKept]) = place.field();
  }

  static void change_bytes(Field& field, Random& random) {
    std::string& bytes = field.bytes;
    if (bytes.size() >= 8 && random() % 2 == 0) {
      char* word = &bytes[random() % (bytes.size() / 8) * 8];
      int64_t number = 0;
      std::memcpy(&number, word, sizeof number);
      number = telling_number(number, random);
      std::memcpy(word, &number, sizeof number);
    } else if (bytes.size() >= 4 && random() % 2 == 0) {
      using Limits = std::numeric_limits<float>;
      constexpr std::array kFloats = {0.0F, -1.0F, 0.5F, 1e-30F, 1e10F, 1e30F, Limits::infinity(), Limits::quiet_NaN()};
      std::memcpy(&bytes[random() % (bytes.size() / 4) * 4], &kFloats[random() % kFloats.size()], sizeof(float));
    } else if (field.type() == kDelimited) {
      const size_t size = bytes.size();
      bytes.resize(size + 8);
      bytes.resize(LLVMFuzzerMutate(reinterpret_cast<uint8_t*>(bytes.data()), size, bytes.size()));
    }
  }

  void change(const Place& place, Random& random) {
    Field& field = place.field();
    const auto at = place.siblings->begin() + static_cast<ptrdiff_t>(place.position);
    // What another input held in the same place: an operator's name, an attribute, a node or a type.
    const Fields& others = seen_[place.path()];
    const Field other = others.empty() ? field : others[random() % others.size()];
    const auto choice = random() % 10;
    if (choice == 0) {
      place.siblings->erase(at);
    } else if (choice == 1) {
      place.siblings->insert(at, random() % 2 == 0 ? Field(field) : other);
    } else if (choice < 4 || !field.children.empty()) {
      field = other;
    } else if (field.type() == kVarint) {
      field.number = telling_number(static_cast<int64_t>(field.number), random);
    } else {
      change_bytes(field, random);
    }
  }

  std::unordered_map<uint64_t, Fields> seen_;
};

}  // namespace camshaft::fuzz
