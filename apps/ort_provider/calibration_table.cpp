#include "calibration_table.h"

#include <camshaft/error.h>
#include <flatbuffers/flatbuffers.h>
#include <fmt/format.h>

#include <charconv>

#include "base/files.h"
#include "tools/quantize/calibration_cache.h"

namespace camshaft::ort {
namespace {

constexpr flatbuffers::voffset_t kFirstField = 4;
constexpr flatbuffers::voffset_t kSecondField = 6;

/// A tensor's name, and its largest magnitude as text.
struct Entry : flatbuffers::Table {
  const flatbuffers::String* text(flatbuffers::voffset_t field) const {
    return GetPointer<const flatbuffers::String*>(field);
  }

  // NOLINTNEXTLINE(readability-identifier-naming): FlatBuffers calls it.
  bool Verify(flatbuffers::Verifier& verifier) const {
    const auto has_text = [&](flatbuffers::voffset_t field) {
      return VerifyOffsetRequired(verifier, field) && verifier.VerifyString(text(field));
    };
    return VerifyTableStart(verifier) && has_text(kFirstField) && has_text(kSecondField) && verifier.EndTable();
  }
};

struct Entries : flatbuffers::Table {
  const auto* all() const { return GetPointer<const flatbuffers::Vector<flatbuffers::Offset<Entry>>*>(kFirstField); }

  // NOLINTNEXTLINE(readability-identifier-naming): FlatBuffers calls it.
  bool Verify(flatbuffers::Verifier& verifier) const {
    return VerifyTableStart(verifier) && VerifyOffsetRequired(verifier, kFirstField) && verifier.VerifyVector(all()) &&
           verifier.VerifyVectorOfTables(all()) && verifier.EndTable();
  }
};

}  // namespace

std::string read_calibration_table(const std::string& path, bool is_native) {
  const SharedBytes file = map_file(path);
  if (is_native) return std::string(file.bytes);
  const auto refuse = [&] {
    throw Error(fmt::format("{} is not one of ONNX Runtime's calibration tables", path),
                "for one of TensorRT's, set trt_int8_use_native_calibration_table");
  };
  flatbuffers::Verifier verifier(reinterpret_cast<const uint8_t*>(file.bytes.data()), file.bytes.size());
  if (!verifier.VerifyBuffer<Entries>()) refuse();
  std::map<std::string, float> magnitudes;
  for (const Entry* const entry : *flatbuffers::GetRoot<Entries>(file.bytes.data())->all()) {
    const std::string_view text = entry->text(kSecondField)->string_view();
    float& magnitude = magnitudes[entry->text(kFirstField)->str()];
    if (std::from_chars(text.begin(), text.end(), magnitude).ec != std::errc()) refuse();
  }
  return calibration_cache_of(magnitudes);
}

}  // namespace camshaft::ort
