// For aarch64, where the zip library is the system's.
#include <camshaft/error.h>
#include <fmt/format.h>
#include <zip.h>

#include <deque>
#include <memory>
#include <tuple>

#include "tools/zip/zip.h"

namespace camshaft {
namespace {

/// An archive in memory.
class Archive {
 public:
  /// `action` says what failed, in errors. `flags` are those of zip_open.
  Archive(std::string action, std::string_view bytes, int flags) : action_(std::move(action)) {
    zip_error_t error;
    zip_error_init(&error);
    const std::unique_ptr<zip_error_t, decltype(&zip_error_fini)> message_owner(&error, zip_error_fini);
    source_.reset(zip_source_buffer_create(bytes.data(), bytes.size(), 0, &error));
    if (source_) zip_.reset(zip_open_from_source(source_.get(), flags, &error));
    if (!zip_) fail(zip_error_strerror(&error));
    zip_source_keep(source_.get());  // The archive took the first reference.
  }

  zip_t* get() { return zip_.get(); }
  void require(bool succeeded) {
    if (!succeeded) fail(zip_strerror(get()));
  }
  [[noreturn]] void fail(std::string_view why) const { throw Error(fmt::format("cannot {}: {}", action_, why)); }

  std::string extract(zip_uint64_t index, size_t size) {
    const std::unique_ptr<zip_file_t, decltype(&zip_fclose)> file(zip_fopen_index(get(), index, 0), zip_fclose);
    require(file != nullptr);
    std::string bytes(size, '\0');
    const zip_int64_t count = zip_fread(file.get(), bytes.data(), size);
    char beyond = 0;  // libzip compares the checksum only when a read finds the end.
    const zip_int64_t surplus = zip_fread(file.get(), &beyond, 1);
    if (count < 0 || surplus < 0) fail(zip_file_strerror(file.get()));
    if (count != std::ssize(bytes) || surplus != 0) fail("an entry is not of its stated size");
    return bytes;
  }

  /// Writes what was added, and returns the archive's bytes.
  std::string finish() {
    require(zip_close(get()) == 0);
    std::ignore = zip_.release();
    zip_stat_t written;
    const auto require_of_source = [&](bool succeeded) {
      if (!succeeded) fail(zip_error_strerror(zip_source_error(source_.get())));
    };
    require_of_source(zip_source_stat(source_.get(), &written) == 0 && zip_source_open(source_.get()) == 0);
    std::string bytes(written.size, '\0');
    require_of_source(zip_source_read(source_.get(), bytes.data(), bytes.size()) == std::ssize(bytes));
    return bytes;
  }

 private:
  std::string action_;
  std::unique_ptr<zip_source_t, decltype(&zip_source_free)> source_{nullptr, zip_source_free};
  std::unique_ptr<zip_t, decltype(&zip_discard)> zip_{nullptr, zip_discard};
};

}  // namespace

void read_zip(std::string_view archive, const std::string& action, const std::function<void(ZipEntry)>& take) {
  Archive reader(action, archive, ZIP_RDONLY);
  if (archive.empty()) reader.fail("it is empty");  // libzip takes that for an archive without entries.
  for (zip_int64_t i = 0; i < zip_get_num_entries(reader.get(), 0); ++i) {
    zip_stat_t entry;
    reader.require(zip_stat_index(reader.get(), i, ZIP_FL_ENC_RAW, &entry) == 0);
    if (entry.size / kMaxCompressionRatio > archive.size()) reader.fail("an entry's size is impossible");
    take({entry.name, reader.extract(i, entry.size)});
  }
}

std::string make_zip(size_t count, const std::string& action, const std::function<ZipEntry(size_t)>& make_entry) {
  // libzip writes nothing for no entries, and other readers want the record that ends an archive.
  constexpr size_t kEndRecordBytes = 22;
  if (count == 0) return std::string("PK\5\6").append(kEndRecordBytes - 4, '\0');

  std::deque<ZipEntry> entries;  // libzip reads them only at the end.
  Archive writer(action, {}, ZIP_TRUNCATE);
  for (size_t i = 0; i < count; ++i) {
    const auto& [name, bytes] = entries.emplace_back(make_entry(i));
    zip_source_t* source = zip_source_buffer(writer.get(), bytes.data(), bytes.size(), 0);
    writer.require(source != nullptr);
    const zip_int64_t index = zip_file_add(writer.get(), name.c_str(), source, ZIP_FL_ENC_GUESS);
    if (index < 0) zip_source_free(source);
    writer.require(index >= 0 && zip_set_file_compression(writer.get(), index, ZIP_CM_STORE, 0) == 0);
  }
  return writer.finish();
}

}  // namespace camshaft
