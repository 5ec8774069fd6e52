// Stands in for miniz.cpp on aarch64, over zlib. The offsets are those of PKWARE's APPNOTE.TXT, section 4.3.
#include <camshaft/error.h>
#include <fmt/format.h>

#define ZLIB_CONST
#include <zlib.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "tools/zip/zip.h"

namespace camshaft {
namespace {

constexpr std::string_view kLocalHeader = "PK\3\4";
constexpr std::string_view kCentralHeader = "PK\1\2";
constexpr std::string_view kEnd = "PK\5\6";
constexpr std::string_view kZip64End = "PK\6\6";
constexpr std::string_view kZip64Locator = "PK\6\7";
constexpr size_t kLocalHeaderBytes = 30;
constexpr size_t kCentralHeaderBytes = 46;
constexpr size_t kEndBytes = 22;
constexpr size_t kZip64LocatorBytes = 20;
constexpr uint16_t kZip64Field = 1;
constexpr uint16_t kZip64Version = 45;
constexpr uint16_t kEncrypted = 1;
constexpr uint16_t kUtf8Names = 1 << 11;
constexpr uint16_t kStored = 0;
constexpr uint16_t kDeflated = 8;
/// In place of a size or offset that is in the zip64 field.
constexpr uint32_t kInZip64 = UINT32_MAX;

uint32_t checksum(std::string_view bytes) {
  return static_cast<uint32_t>(crc32_z(0, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size()));
}

class Reader {
 public:
  Reader(std::string_view archive, const std::string& action) : archive_(archive), action_(action) {
    const size_t end = archive.rfind(kEnd);
    if (end == std::string_view::npos || archive.size() - end < kEndBytes) fail("failed finding central directory");
    count_ = number<uint16_t>(end + 10);
    next_ = number<uint32_t>(end + 16);
    if (end < kZip64LocatorBytes || !archive.substr(end - kZip64LocatorBytes).starts_with(kZip64Locator)) return;
    const auto zip64_end = number<uint64_t>(end - kZip64LocatorBytes + 8);
    expect(zip64_end, kZip64End);
    count_ = number<uint64_t>(zip64_end + 32);
    next_ = number<uint64_t>(zip64_end + 48);
  }

  uint64_t count() const { return count_; }

  ZipEntry next() {
    const uint64_t header = next_;
    expect(header, kCentralHeader);
    const auto method = number<uint16_t>(header + 10);
    if ((number<uint16_t>(header + 8) & kEncrypted) != 0) fail("unsupported encryption");
    if (method != kStored && method != kDeflated) fail("unsupported method");
    const std::string_view name = slice(header + kCentralHeaderBytes, number<uint16_t>(header + 28));
    const uint64_t fields = header + kCentralHeaderBytes + name.size();
    const uint64_t fields_end = fields + number<uint16_t>(header + 30);
    next_ = fields_end + number<uint16_t>(header + 32);

    uint64_t wide = zip64_numbers(fields, fields_end);
    const auto widened = [&](uint64_t offset) -> uint64_t {
      const auto narrow = number<uint32_t>(header + offset);
      return narrow == kInZip64 ? number<uint64_t>(std::exchange(wide, wide + 8)) : narrow;
    };
    const uint64_t size = widened(24);
    const uint64_t packed_size = widened(20);
    const uint64_t local = widened(42);
    if (size / kMaxCompressionRatio > archive_.size()) fail("an entry's size is impossible");

    expect(local, kLocalHeader);
    const std::string_view packed =
        slice(local + kLocalHeaderBytes + number<uint16_t>(local + 26) + number<uint16_t>(local + 28), packed_size);
    std::string bytes = method == kStored ? std::string(packed) : inflated(packed, size);
    if (bytes.size() != size || checksum(bytes) != number<uint32_t>(header + 16)) fail("CRC-32 check failed");
    return {std::string(name), std::move(bytes)};
  }

 private:
  [[noreturn]] void fail(std::string_view why) const { throw Error(fmt::format("cannot {}: {}", action_, why)); }
  [[noreturn]] void fail_as_corrupted() const { fail("invalid header or archive is corrupted"); }

  std::string_view slice(uint64_t offset, uint64_t size) const {
    if (offset > archive_.size() || size > archive_.size() - offset) fail_as_corrupted();
    return archive_.substr(offset, size);
  }
  void expect(uint64_t offset, std::string_view signature) const {
    if (slice(offset, signature.size()) != signature) fail_as_corrupted();
  }
  template <class T>
  T number(uint64_t offset) const {
    T value{};
    std::memcpy(&value, slice(offset, sizeof(T)).data(), sizeof(T));
    return value;
  }

  /// Where the zip64 field's numbers begin, or else the archive's end, where reading them fails.
  uint64_t zip64_numbers(uint64_t fields, uint64_t end) const {
    for (; fields + 4 <= end; fields += 4 + number<uint16_t>(fields + 2)) {
      if (number<uint16_t>(fields) == kZip64Field) return fields + 4;
    }
    return archive_.size();
  }

  std::string inflated(std::string_view packed, uint64_t size) const {
    std::string bytes(size, '\0');
    z_stream stream{.next_in = reinterpret_cast<const Bytef*>(packed.data()),
                    .next_out = reinterpret_cast<Bytef*>(bytes.data())};
    if (inflateInit2(&stream, -MAX_WBITS) != Z_OK) fail("allocation failed");
    int status = Z_OK;
    while (status == Z_OK) {  // zlib counts what is available in 32 bits.
      stream.avail_in = static_cast<uInt>(std::min<uint64_t>(packed.size() - stream.total_in, UINT32_MAX));
      stream.avail_out = static_cast<uInt>(std::min<uint64_t>(size - stream.total_out, UINT32_MAX));
      status = inflate(&stream, Z_NO_FLUSH);
    }
    bytes.resize(stream.total_out);
    inflateEnd(&stream);
    if (status != Z_STREAM_END) fail("decompression failed or archive is corrupted");
    return bytes;
  }

  std::string_view archive_;
  std::string action_;
  uint64_t count_ = 0;
  uint64_t next_ = 0;
};

template <class... Numbers>
void append(std::string& bytes, Numbers... numbers) {
  (bytes.append(reinterpret_cast<const char*>(&numbers), sizeof(numbers)), ...);
}

/// What an entry's two headers share, from the version needed to the length of the name.
std::string shared_header(const ZipEntry& entry) {
  constexpr uint32_t kStartOf1980 = 0x21 << 16;
  std::string header;
  append(header, kZip64Version, kUtf8Names, kStored, kStartOf1980, checksum(entry.bytes), kInZip64, kInZip64,
         static_cast<uint16_t>(entry.name.size()));
  return header;
}

}  // namespace

void read_zip(std::string_view archive, const std::string& action, const std::function<void(ZipEntry)>& take) {
  Reader reader(archive, action);
  for (uint64_t i = 0; i < reader.count(); ++i) take(reader.next());
}

/// Always in the zip64 form, so that large archives take no path of their own.
std::string make_zip(size_t count, const std::string& action, const std::function<ZipEntry(size_t)>& make_entry) {
  std::string archive;
  std::string directory;
  for (size_t i = 0; i < count; ++i) {
    const ZipEntry entry = make_entry(i);
    if (entry.name.size() > UINT16_MAX) throw Error(fmt::format("cannot {}: invalid filename", action));
    const uint64_t size = entry.bytes.size();
    const std::string shared = shared_header(entry);

    append(directory.append(kCentralHeader), kZip64Version);
    append(directory.append(shared), uint16_t{28}, uint16_t{}, uint16_t{}, uint16_t{}, uint32_t{}, kInZip64);
    append(directory.append(entry.name), kZip64Field, uint16_t{24}, size, size, uint64_t{archive.size()});

    append(archive.append(kLocalHeader).append(shared), uint16_t{20});
    append(archive.append(entry.name), kZip64Field, uint16_t{16}, size, size);
    archive.append(entry.bytes);
  }
  const uint64_t directory_start = archive.size();
  const uint64_t zip64_end = directory_start + directory.size();
  append(archive.append(directory).append(kZip64End), uint64_t{44}, kZip64Version, kZip64Version, uint32_t{},
         uint32_t{}, uint64_t{count}, uint64_t{count}, uint64_t{directory.size()}, directory_start);
  append(archive.append(kZip64Locator), uint32_t{}, zip64_end, uint32_t{1});
  append(archive.append(kEnd), uint32_t{}, uint16_t{UINT16_MAX}, uint16_t{UINT16_MAX}, kInZip64, kInZip64, uint16_t{});
  return archive;
}

}  // namespace camshaft
