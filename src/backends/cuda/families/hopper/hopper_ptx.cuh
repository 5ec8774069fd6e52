// One wrapper for each Hopper instruction in use. Shared-memory addresses are 32-bit offsets.
#pragma once

#include "hopper_parameters.cuh"
#include "prelude.cuh"

namespace camshaft::cuda::hopper {

constexpr int kWarpgroupWarps = 4;
constexpr int kWarpgroupSize = kWarpgroupWarps * kWarpSize;

INLINE uint32_t shared_address(const void* pointer) { return uint32_t(__cvta_generic_to_shared(pointer)); }

INLINE uint32_t lane_index() { return threadIdx.x % kWarpSize; }

/// The shuffle tells the compiler that the whole warp agrees, which keeps descriptors in uniform registers.
INLINE uint32_t warp_index() { return __shfl_sync(kAllLanes, threadIdx.x / kWarpSize, 0); }

/// True in one lane of a converged warp.
INLINE bool elect_one() {
  uint32_t elected;
  asm volatile("{.reg .pred p; elect.sync _|p, 0xffffffff; selp.u32 %0, 1, 0, p;}" : "=r"(elected));
  return elected;
}

template <int kRegisters>
INLINE void grow_registers() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(kRegisters));
}

template <int kRegisters>
INLINE void shrink_registers() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(kRegisters));
}

template <int kThreads>
INLINE void sync_named(uint32_t name) {
  asm volatile("bar.sync %0, %1;" ::"r"(name), "n"(kThreads) : "memory");
}

/// Makes the barriers that this block initialized usable by the whole cluster.
INLINE void publish_barriers_to_cluster() {
  asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
  asm volatile("barrier.cluster.arrive.relaxed.aligned;" ::: "memory");
  asm volatile("barrier.cluster.wait.aligned;" ::: "memory");
}

/// Orders ordinary accesses to shared memory before those of the copy engine.
INLINE void fence_async_proxy() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

/// A predicate in place of a branch, so that the compiler can interleave the arithmetic of several such stores.
INLINE void store_shared_if(uint32_t condition, uint32_t address, const uint4& value) {
  asm volatile("{.reg .pred p; setp.ne.u32 p, %0, 0; @p st.shared.v4.b32 [%1], {%2, %3, %4, %5};}"
               :
               : "r"(condition), "r"(address), "r"(value.x), "r"(value.y), "r"(value.z), "r"(value.w)
               : "memory");
}

/// The same place in the shared memory of block `rank` of the cluster.
INLINE uint32_t address_in_block(uint32_t address, uint32_t rank) {
  uint32_t mapped;
  asm("mapa.shared::cluster.u32 %0, %1, %2;" : "=r"(mapped) : "r"(address), "r"(rank));
  return mapped;
}

/// An mbarrier. A phase ends once all its arrivals and all the bytes that it expects have come.
struct Barrier {
  uint64_t state;

  INLINE uint32_t address() const { return shared_address(this); }

  INLINE void initialize(uint32_t arrivals) {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(address()), "r"(arrivals) : "memory");
  }

  INLINE void arrive() { asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(address()) : "memory"); }

  INLINE void arrive_in_block(uint32_t rank) {
    asm volatile("mbarrier.arrive.shared::cluster.b64 _, [%0];" ::"r"(address_in_block(address(), rank)) : "memory");
  }

  INLINE void arrive_expecting(uint32_t bytes) {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(address()), "r"(bytes) : "memory");
  }

  INLINE bool try_wait(uint32_t parity) {
    uint32_t done;
    asm volatile("{.reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], %2; selp.u32 %0, 1, 0, p;}"
                 : "=r"(done)
                 : "r"(address()), "r"(parity)
                 : "memory");
    return done;
  }

  /// Waits for the end of the phase with this parity. On a new barrier, parity 1 has already ended.
  INLINE void wait(uint32_t parity) {
#ifdef CAMSHAFT_BOUNDED_WAITS  // Turns a deadlock into an error while a kernel is being developed.
    if (try_wait(parity)) return;
    const uint32_t start = uint32_t(clock64());
    while (!try_wait(parity)) {
      if (uint32_t(clock64()) - start > 1u << 29) __trap();
    }
#else
    while (!try_wait(parity)) {
    }
#endif
  }
};

/// Writes 16 bytes to another block's shared memory, and counts them on a barrier there.
INLINE void send(uint32_t address, uint32_t barrier, float x, float y, float z, float w) {
  asm volatile("st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v4.f32 [%0], {%2, %3, %4, %5}, [%1];"
               :
               : "r"(address), "r"(barrier), "f"(x), "f"(y), "f"(z), "f"(w)
               : "memory");
}

INLINE void prefetch_tensor_map(const TensorMap& map) { asm volatile("prefetch.tensormap [%0];" ::"l"(&map)); }

/// With kMulticast, the following copies reach the same address and barrier in both blocks of the cluster.
constexpr uint16_t kBothBlocks = 0b11;

template <bool kMulticast>
INLINE void copy_box(uint32_t to, Barrier& barrier, const TensorMap& map, int x0, int x1, int x2) {
#define CAMSHAFT_COPY(multicast, mask)                                                                 \
  asm volatile("cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes" multicast \
               " [%0], [%1, {%3, %4, %5}], [%2]" mask ";" ::"r"(to),                                   \
               "l"(&map), "r"(barrier.address()), "r"(x0), "r"(x1), "r"(x2), "h"(kBothBlocks)          \
               : "memory")
  if constexpr (kMulticast) {
    CAMSHAFT_COPY(".multicast::cluster", ", %6");
  } else {
    CAMSHAFT_COPY("", "");
  }
#undef CAMSHAFT_COPY
}

template <bool kMulticast>
INLINE void copy_box(uint32_t to, Barrier& barrier, const TensorMap& map, int x0, int x1, int x2, int x3, int x4) {
#define CAMSHAFT_COPY(multicast, mask)                                                                          \
  asm volatile("cp.async.bulk.tensor.5d.shared::cluster.global.mbarrier::complete_tx::bytes" multicast          \
               " [%0], [%1, {%3, %4, %5, %6, %7}], [%2]" mask ";" ::"r"(to),                                    \
               "l"(&map), "r"(barrier.address()), "r"(x0), "r"(x1), "r"(x2), "r"(x3), "r"(x4), "h"(kBothBlocks) \
               : "memory")
  if constexpr (kMulticast) {
    CAMSHAFT_COPY(".multicast::cluster", ", %8");
  } else {
    CAMSHAFT_COPY("", "");
  }
#undef CAMSHAFT_COPY
}

/// Copies a run of pixels that starts at (x, y) of `image` and follows the filter's path, each displaced by (dx, dy).
template <bool kMulticast>
INLINE void copy_pixels(uint32_t to, Barrier& barrier, const TensorMap& map, int channel, int x, int y, int image,
                        uint16_t dx, uint16_t dy) {
#define CAMSHAFT_COPY(multicast, mask)                                                                        \
  asm volatile("cp.async.bulk.tensor.4d.shared::cluster.global.im2col.mbarrier::complete_tx::bytes" multicast \
               " [%0], [%1, {%3, %4, %5, %6}], [%2], {%7, %8}" mask ";" ::"r"(to),                            \
               "l"(&map), "r"(barrier.address()), "r"(channel), "r"(x), "r"(y), "r"(image), "h"(dx), "h"(dy), \
               "h"(kBothBlocks)                                                                               \
               : "memory")
  if constexpr (kMulticast) {
    CAMSHAFT_COPY(".multicast::cluster", ", %9");
  } else {
    CAMSHAFT_COPY("", "");
  }
#undef CAMSHAFT_COPY
}

INLINE void prefetch_box(const TensorMap& map, int x0, int x1, int x2, int x3, int x4) {
  asm volatile("cp.async.bulk.prefetch.tensor.5d.L2.global [%0, {%1, %2, %3, %4, %5}];"
               :
               : "l"(&map), "r"(x0), "r"(x1), "r"(x2), "r"(x3), "r"(x4));
}

}  // namespace camshaft::cuda::hopper
