#include "base/parallel_copy.h"

#ifdef __SSE2__
#include <emmintrin.h>
#endif

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <cstring>
#include <mutex>
#include <system_error>
#include <thread>

#include "base/parallel.h"
#include "base/rounding.h"

namespace camshaft {
namespace {

constexpr size_t kPieceBytes = size_t{64} << 10;
constexpr size_t kLeastSharedBytes = size_t{512} << 10;
/// More would only compete for the memory's bandwidth.
constexpr int kMostThreads = 12;
/// Copies come in bursts, and waking a thread takes about this long.
constexpr std::chrono::microseconds kWakefulTime{100};

/// An ordinary store reads its cache line first. memcpy spares that only for far larger pieces than ours.
void copy_past_cache(std::byte* to, const std::byte* from, size_t bytes) {
  size_t done = 0;
#ifdef __SSE2__  // Arm's cores notice a run of stores by themselves.
  constexpr size_t kVectorBytes = sizeof(__m128i);
  if (reinterpret_cast<uintptr_t>(to) % kVectorBytes == 0) {
    for (; done + kVectorBytes <= bytes; done += kVectorBytes) {
      _mm_stream_si128(reinterpret_cast<__m128i*>(to + done),
                       _mm_loadu_si128(reinterpret_cast<const __m128i*>(from + done)));
    }
    _mm_sfence();
  }
#endif
  std::memcpy(to + done, from + done, bytes - done);
}

class Crew {
 public:
  Crew() {
    try {
      for (int i = 1; i < std::min(available_processors() * 3 / 4, kMostThreads); ++i) {
        std::thread([this] { serve(); }).detach();
      }
    } catch (const std::system_error&) {
      // At the limit on threads, those that did start do the work.
    }
  }

  /// False, with nothing done, while another copy is under way.
  bool try_copy(std::byte* to, const std::byte* from, size_t bytes) {
    const std::unique_lock lock(mutex_, std::try_to_lock);
    if (!lock) return false;
    to_ = to;
    from_ = from;
    bytes_ = bytes;
    unfinished_ = static_cast<int>(divide_up(bytes, kPieceBytes));
    untaken_ = unfinished_.load();
    untaken_.notify_all();
    take_pieces();
    while (unfinished_ != 0) std::this_thread::yield();
    return true;
  }

 private:
  void take_pieces() {
    for (int left = untaken_; left > 0;) {
      if (!untaken_.compare_exchange_weak(left, left - 1)) continue;
      const size_t offset = (divide_up(bytes_, kPieceBytes) - left) * kPieceBytes;
      copy_past_cache(to_ + offset, from_ + offset, std::min(kPieceBytes, bytes_ - offset));
      --unfinished_;
      left = untaken_;
    }
  }

  [[noreturn]] void serve() {
    while (true) {
      take_pieces();
      const auto bedtime = std::chrono::steady_clock::now() + kWakefulTime;
      while (untaken_ == 0 && std::chrono::steady_clock::now() < bedtime) std::this_thread::yield();
      untaken_.wait(0);
    }
  }

  std::mutex mutex_;
  // The copy under way. It stays the same for as long as a thread holds one of its pieces.
  std::byte* to_ = nullptr;
  const std::byte* from_ = nullptr;
  size_t bytes_ = 0;
  std::atomic<int> untaken_ = 0;
  std::atomic<int> unfinished_ = 0;
};

Crew& crew() {
  static auto* const instance = new Crew;  // Never destroyed, since its threads last as long as the process.
  return *instance;
}

}  // namespace

void parallel_copy(void* to, const void* from, size_t bytes) {
  if (bytes >= kLeastSharedBytes &&
      crew().try_copy(static_cast<std::byte*>(to), static_cast<const std::byte*>(from), bytes)) {
    return;
  }
  std::memcpy(to, from, bytes);
}

}  // namespace camshaft
