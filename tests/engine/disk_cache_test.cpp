#include "engine/disk_cache.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <fstream>
#include <functional>

#include "base/hash.h"

namespace camshaft {
namespace {

namespace fs = std::filesystem;
using testing::Optional;

class DiskCacheTest : public testing::Test {
 protected:
  void SetUp() override {
    std::string name = fs::temp_directory_path() / "camshaft-cache-XXXXXX";
    ASSERT_NE(mkdtemp(name.data()), nullptr);
    folder_ = name;
  }
  void TearDown() override {
    fs::permissions(folder_, fs::perms::owner_all);
    fs::remove_all(folder_);
  }

  fs::path file_of(std::string_view key) const { return folder_ / (fingerprint(key) + ".plan"); }
  int64_t file_count() const { return std::distance(fs::directory_iterator(folder_), {}); }
  uintmax_t total_bytes() const {
    uintmax_t total = 0;
    for (const auto& file : fs::directory_iterator(folder_)) total += file.file_size();
    return total;
  }

  fs::path folder_;
};

/// The process exits with 0 if `body` is true.
pid_t start_process(const std::function<bool()>& body) {
  const pid_t process = fork();
  if (process == 0) _exit(body() ? 0 : 1);
  return process;
}

int status_of(pid_t process) {
  int status = -1;
  waitpid(process, &status, 0);
  return status;
}

/// Writes beyond `bytes` raise SIGXFSZ, or if that is ignored, fail as on a full disk.
void limit_file_size(rlim_t bytes) {
  const rlimit size{bytes, bytes};
  const rlimit no_core{0, 0};
  setrlimit(RLIMIT_FSIZE, &size);
  setrlimit(RLIMIT_CORE, &no_core);
}

TEST_F(DiskCacheTest, ACutOrChangedEntryIsAbsentAndCanBeStoredAgain) {
  const DiskCache cache(folder_);
  cache.store("key", "some plan");
  for (uintmax_t position = 0, size = fs::file_size(file_of("key")); position < size; ++position) {
    fs::resize_file(file_of("key"), position);
    EXPECT_EQ(cache.find("key"), std::nullopt) << position;
    cache.store("key", "some plan");
    std::fstream(file_of("key")).seekp(static_cast<int64_t>(position)).put('#');
    EXPECT_EQ(cache.find("key"), std::nullopt) << position;
    cache.store("key", "some plan");
    EXPECT_THAT(cache.find("key"), Optional(std::string("some plan")));
  }
}

TEST_F(DiskCacheTest, AnEntryUnderAnothersNameIsAbsent) {
  const DiskCache cache(folder_);
  cache.store("one", "plan");
  fs::copy_file(file_of("one"), file_of("other"));
  EXPECT_EQ(cache.find("other"), std::nullopt);
}

TEST_F(DiskCacheTest, AFullDiskOrAKilledWriterKeepsTheOldEntry) {
  const DiskCache cache(folder_);
  cache.store("key", "old");
  const auto store_too_much = [&](void (*handler)(int)) {
    return status_of(start_process([&] {
      std::signal(SIGXFSZ, handler);
      limit_file_size(1000);
      cache.store("key", std::string(5000, 'x'));
      return true;
    }));
  };
  const int64_t files_before = file_count();
  EXPECT_EQ(store_too_much(SIG_IGN), 0);
  EXPECT_EQ(file_count(), files_before);
  EXPECT_EQ(WTERMSIG(store_too_much(SIG_DFL)), SIGXFSZ);
  EXPECT_THAT(cache.find("key"), Optional(std::string("old")));
}

TEST_F(DiskCacheTest, AReadOnlyFolderIsStillRead) {
  const DiskCache cache(folder_);
  cache.store("key", "plan");
  ASSERT_EQ(chmod(file_of("key").c_str(), 0444), 0);
  ASSERT_EQ(chmod(folder_.c_str(), 0555), 0);
  const auto use_as_another_user = [&] {
    constexpr uid_t kNobody = 65534;
    if (getuid() == 0 && setuid(kNobody) != 0) return false;
    cache.store("key", "changed");
    cache.store("new", "plan");
    return !cache.is_writable() && cache.find("key") == "plan" && !cache.find("new");
  };
  EXPECT_EQ(status_of(start_process(use_as_another_user)), 0);
}

TEST_F(DiskCacheTest, ProcessesThatShareAFolderSeeWholeEntriesAndLoseNone) {
  const auto plan_of = [](char writer) { return std::string(100'000, writer); };
  const auto write_and_read = [&](char writer) {
    const DiskCache cache(folder_ / "not yet made");
    for (int round = 0; round < 50; ++round) {
      cache.store("shared", plan_of(writer));
      cache.store(writer + std::to_string(round), "own");
      const std::optional<std::string> found = cache.find("shared");
      if (found != plan_of('a') && found != plan_of('b')) return false;
    }
    return true;
  };
  const pid_t first = start_process([&] { return write_and_read('a'); });
  const pid_t second = start_process([&] { return write_and_read('b'); });
  EXPECT_EQ(status_of(first), 0);
  EXPECT_EQ(status_of(second), 0);
  const DiskCache cache(folder_ / "not yet made");
  for (int round = 0; round < 50; ++round) {
    EXPECT_TRUE(cache.find('a' + std::to_string(round)) && cache.find('b' + std::to_string(round))) << round;
  }
}

TEST_F(DiskCacheTest, StaysWithinItsLimitByRemovingWhatWasLongestUnused) {
  constexpr uint64_t kLimit = 1 << 20;
  const std::string plan(20'000, 'x');
  std::ofstream(folder_ / "notes.plan") << "the user's own";
  fs::last_write_time(folder_ / "notes.plan", fs::file_time_type::clock::now() - std::chrono::hours(1000));
  const DiskCache cache(folder_, kLimit);
  cache.store("favourite", plan);
  for (int number = 0; number < 200; ++number) {
    cache.store(std::to_string(number), plan);
    // Time passes, whatever the resolution of the file system's clock.
    for (const auto& file : fs::directory_iterator(folder_)) {
      fs::last_write_time(file, file.last_write_time() - std::chrono::minutes(1));
    }
    ASSERT_TRUE(cache.find("favourite"));
    ASSERT_LE(total_bytes(), kLimit);
  }
  EXPECT_FALSE(cache.find("0"));
  EXPECT_TRUE(cache.find("170"));
  EXPECT_TRUE(fs::exists(folder_ / "notes.plan"));
}

TEST_F(DiskCacheTest, ListsTheFolderOnlyOnceEnoughWasStoredOrTheLimitChanged) {
  constexpr uint64_t kLimit = 1 << 20;
  const auto survives_a_store = [&](uint64_t limit, size_t bytes) {
    std::ofstream(file_of("old")) << std::string(2 * kLimit, 'x');
    DiskCache(folder_, limit).store("new", std::string(bytes, 'x'));
    return fs::exists(file_of("old"));
  };
  EXPECT_FALSE(survives_a_store(kLimit, 1));
  EXPECT_TRUE(survives_a_store(kLimit, kLimit / 10));
  EXPECT_FALSE(survives_a_store(kLimit, kLimit / 10));
  EXPECT_TRUE(survives_a_store(kLimit, 1));
  EXPECT_FALSE(survives_a_store(kLimit / 2, 1));
}

TEST_F(DiskCacheTest, TakesItsLimitFromTheEnvironment) {
  const auto store_under_limit = [&] {
    setenv("CAMSHAFT_CACHE_DIR", folder_.c_str(), 1);
    setenv("CAMSHAFT_CACHE_LIMIT_MB", "1", 1);
    // Each build makes its own DiskCache.
    for (int number = 0; number < 30; ++number)
      DiskCache::of_user().store(std::to_string(number), std::string(100'000, 'x'));
    return true;
  };
  EXPECT_EQ(status_of(start_process(store_under_limit)), 0);
  EXPECT_THAT(total_bytes(), testing::AllOf(testing::Gt(500'000), testing::Le(1 << 20)));
}

}  // namespace
}  // namespace camshaft
