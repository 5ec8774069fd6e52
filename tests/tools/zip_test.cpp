#include "tools/zip/zip.h"

#include <camshaft/error.h>
#include <gmock/gmock.h>

#include <utility>
#include <vector>

namespace camshaft {
namespace {

using namespace std::string_literals;
using Entries = std::vector<std::pair<std::string, std::string>>;

Entries read(std::string_view archive) {
  Entries entries;
  read_zip(archive, "read it", [&](ZipEntry entry) { entries.emplace_back(entry.name, entry.bytes); });
  return entries;
}

std::string make(const Entries& entries) {
  return make_zip(entries.size(), "write it", [&](size_t i) { return ZipEntry{entries[i].first, entries[i].second}; });
}

/// As numpy.savez_compressed() lays it out: deflated, with a zip64 field in the local header alone.
const std::string kDeflated =
    "\x50\x4b\x03\x04\x2d\x00\x00\x00\x08\x00\x00\x00\x21\x00\x13\x2d\x43\x1b\xff\xff\xff\xff\xff\xff\xff\xff\x05\x00"
    "\x14\x00\x61\x2e\x6e\x70\x79\x01\x00\x10\x00\x2c\x01\x00\x00\x00\x00\x00\x00\x07\x00\x00\x00\x00\x00\x00\x00\xab"
    "\xa8\x18\x05\xc4\x02\x00\x50\x4b\x01\x02\x2d\x03\x2d\x00\x00\x00\x08\x00\x00\x00\x21\x00\x13\x2d\x43\x1b\x07\x00"
    "\x00\x00\x2c\x01\x00\x00\x05\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x80\x01\x00\x00\x00\x00\x61\x2e\x6e\x70"
    "\x79\x50\x4b\x05\x06\x00\x00\x00\x00\x01\x00\x01\x00\x33\x00\x00\x00\x3e\x00\x00\x00\x00\x00"s;
const Entries kInflated = {{"a.npy", std::string(300, 'x')}};

TEST(Zip, EntriesComeBackInOrder) {
  const Entries entries = {{"é/b", "\0PK\5\6"s}, {"empty", ""}, {"a", std::string(100'000, '\xff')}};
  EXPECT_EQ(read(make(entries)), entries);
  EXPECT_EQ(read(make({})), Entries{});
}

TEST(Zip, DeflatedEntriesAreRead) { EXPECT_EQ(read(kDeflated), kInflated); }

TEST(Zip, ATruncatedArchiveIsRefused) {
  for (const std::string& archive : {kDeflated, make(kInflated)}) {
    for (size_t size = 0; size < archive.size(); ++size) EXPECT_THROW(read(archive.substr(0, size)), Error) << size;
  }
}

TEST(Zip, ChangedContentsAreRefused) {
  std::string archive = make(kInflated);
  archive[archive.find("xxxx")] = 'y';
  EXPECT_THAT([&] { read(archive); }, testing::ThrowsMessage<Error>(testing::HasSubstr("cannot read it: CRC")));
}

}  // namespace
}  // namespace camshaft
