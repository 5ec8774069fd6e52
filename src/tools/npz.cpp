#include "tools/npz.h"

#include <camshaft/error.h>
#include <fmt/format.h>

#define MINIZ_NO_ZLIB_APIS
#include <miniz/miniz.h>

#include "base/files.h"
#include "tools/npy.h"
#include "tools/write_file.h"

namespace camshaft {
namespace {

constexpr std::string_view kSuffix = ".npy";
/// The most that deflate can achieve. An entry that claims more is lying about its size.
constexpr uint64_t kMaxCompressionRatio = 1032;

class Archive {
 public:
  /// `action` says what failed, in errors.
  explicit Archive(std::string action) : action_(std::move(action)) {}
  Archive(const Archive&) = delete;
  Archive& operator=(const Archive&) = delete;
  ~Archive() { mz_zip_end(&zip_); }

  mz_zip_archive* get() { return &zip_; }
  void require(mz_bool succeeded) {
    if (succeeded == 0) fail(mz_zip_get_error_string(mz_zip_get_last_error(&zip_)));
  }
  [[noreturn]] void fail(std::string_view why) const { throw Error(fmt::format("cannot {}: {}", action_, why)); }

 private:
  std::string action_;
  mz_zip_archive zip_{};
};

}  // namespace

std::string name_in_npz(const std::string& name) {
  return name.substr(std::min(name.find_first_not_of('/'), name.size()));
}

NamedValues read_npz(const std::string& path) {
  const SharedBytes file = map_file(path);
  if (!file.bytes.starts_with("PK")) throw Error(path + " is not a .npz file", "write it with numpy.savez()");
  Archive archive("read " + path);
  archive.require(mz_zip_reader_init_mem(archive.get(), file.bytes.data(), file.bytes.size(), 0));
  NamedValues values;
  for (mz_uint i = 0; i < mz_zip_reader_get_num_files(archive.get()); ++i) {
    mz_zip_archive_file_stat entry;
    archive.require(mz_zip_reader_file_stat(archive.get(), i, &entry));
    if (entry.m_uncomp_size / kMaxCompressionRatio > file.bytes.size()) archive.fail("an entry's size is impossible");
    std::string bytes(entry.m_uncomp_size, '\0');
    archive.require(mz_zip_reader_extract_to_mem(archive.get(), i, bytes.data(), bytes.size(), 0));
    std::string name = entry.m_filename;
    if (name.ends_with(kSuffix)) name.resize(name.size() - kSuffix.size());
    values[name] = decode_npy(bytes, fmt::format("\"{}\" in {}", name, path));
  }
  return values;
}

void write_npz(const std::string& path, std::span<const NamedTensor> tensors) {
  Archive archive("write " + path);
  archive.require(mz_zip_writer_init_heap(archive.get(), 0, 0));
  for (const auto& [name, tensor] : tensors) {
    const std::string entry = fmt::format("{}{}", name_in_npz(name), kSuffix);
    const std::string bytes = encode_npy(tensor);
    archive.require(mz_zip_writer_add_mem(archive.get(), entry.c_str(), bytes.data(), bytes.size(), MZ_NO_COMPRESSION));
  }
  void* memory = nullptr;
  size_t size = 0;
  archive.require(mz_zip_writer_finalize_heap_archive(archive.get(), &memory, &size));
  const std::unique_ptr<void, void (*)(void*)> owner(memory, mz_free);
  write_file(path, {static_cast<const char*>(memory), size});
}

}  // namespace camshaft
