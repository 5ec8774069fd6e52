// Loads the input as an engine file, after mending its checksums, which would otherwise refuse every change.
#include <algorithm>
#include <cstring>
#include <string>

#include "base/hash.h"
#include "engine/blobs.h"
#include "fuzz/harness.h"
#include "schemas/engine_format_generated.h"

using namespace camshaft;
using namespace camshaft::fuzz;

namespace {

// docs/engine-file.md gives the layout.
constexpr size_t kHeaderSizeAt = 16;
constexpr size_t kHeaderChecksumAt = 24;
constexpr size_t kFileSizeAt = 32;
constexpr size_t kHeaderAt = 64;

template <class T>
T load(const void* place) {
  T number;
  std::memcpy(&number, place, sizeof number);
  return number;
}

template <class T>
void store(void* place, T number) {
  std::memcpy(place, &number, sizeof number);
}

std::string_view header_of(std::string_view file) {
  return file.substr(kHeaderAt, load<uint64_t>(&file[kHeaderSizeAt]));
}

/// Inputs are short, so a blob has one checksum. They are stored last, since the parts of a header may overlap.
void mend_blob_checksums(std::string& file) {
  const std::string_view header = header_of(file);
  flatbuffers::Verifier verifier(reinterpret_cast<const uint8_t*>(header.data()), header.size());
  if (!format::VerifyHeaderBuffer(verifier)) return;
  const std::string_view data =
      std::string_view(file).substr(std::min(align_for_blob(kHeaderAt + header.size()), file.size()));
  std::vector<std::pair<size_t, uint64_t>> checksums;
  for (const format::Blob* blob : *format::GetHeader(header.data())->blobs()) {
    if (blob->offset() > data.size() || blob->checksums()->size() == 0) continue;
    const std::string_view bytes = data.substr(blob->offset(), blob->size());
    checksums.emplace_back(reinterpret_cast<const char*>(blob->checksums()->Data()) - file.data(),
                           hash_bytes(bytes.data(), bytes.size()));
  }
  for (const auto& [position, checksum] : checksums) store(&file[position], checksum);
}

void mend_checksums(std::string& file) {
  if (file.size() < kHeaderAt) return;
  mend_blob_checksums(file);
  const std::string_view header = header_of(file);
  store<uint64_t>(&file[kHeaderChecksumAt], hash_bytes(header.data(), header.size()));
  store<uint64_t>(&file[kFileSizeAt], file.size());
}

template <class T>
void change_number(uint8_t* data, size_t size, Random& random) {
  uint8_t* place = data + random() % (size / sizeof(T)) * sizeof(T);
  store(place, static_cast<T>(telling_number(load<T>(place), random)));
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  std::string file(view_of(data, size));
  mend_checksums(file);
  expect_result_or_refusal([&] {
    const Engine engine = Engine::load_from_bytes(file, impatient_cpu());
    engine.steps();
    engine.to_bytes();
  });
  return 0;
}

/// A FlatBuffer is full of offsets, so most changes keep everything in its place.
extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t max_size, unsigned seed) {
  Random random(seed);
  const auto choice = random() % 8;
  if (size < kHeaderAt || choice == 0) return LLVMFuzzerMutate(data, size, max_size);
  if (choice == 1) change_number<int8_t>(data, size, random);
  if (choice == 2) change_number<int16_t>(data, size, random);
  if (choice == 3 || choice == 4) change_number<int64_t>(data, size, random);
  if (choice > 4) change_number<int32_t>(data, size, random);
  return size;
}
