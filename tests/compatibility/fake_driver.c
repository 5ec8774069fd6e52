// As much of libcuda.so.1 as describes some cards and keeps their memory, contexts and captures. It runs no kernel, and
// aborts where the real driver might crash. fake_driver.py defines CUDA, CARD, ARCHITECTURE, CARDS and BUSY_CARD, and
// adds the other functions, which succeed and do nothing.
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { kMultiprocessorCount = 16, kIntegrated = 18, kCapabilityMajor = 75, kCapabilityMinor = 76, kMostSharedBytes = 97 };
enum { kInvalidValue = 1, kUnavailable = 46, kInvalidContext = 201, kCaptureUnsupported = 900 };
enum { kRelaxed = 2, kPerThreadStream = 2, kMost = 4096 };

// For the tests to read.
int contexts_made, allocations, pinned_bytes, stream_waits, spoiled_captures;

int cuDriverGetVersion(int* version) {
  *version = CUDA;
  return 0;
}

int cuDeviceGetCount(int* count) {
  *count = CARDS;
  return 0;
}

int cuDeviceGet(int* device, int index) {
  *device = index;
  return 0;
}

int cuDeviceGetName(char* name, int size, int device) {
  snprintf(name, size, "%s", CARD);
  return 0;
}

int cuDeviceGetAttribute(int* value, int attribute, int device) {
  if (attribute == kMultiprocessorCount) *value = 80;
  if (attribute == kIntegrated) *value = ARCHITECTURE == 87;
  if (attribute == kMostSharedBytes) *value = (ARCHITECTURE == 90 ? 227 : 99) << 10;
  if (attribute == kCapabilityMajor) *value = ARCHITECTURE / 10;
  if (attribute == kCapabilityMinor) *value = ARCHITECTURE % 10;
  return 0;
}

/// NVRTC asks for the driver's cache of compiled code.
int cuGetExportTable(void) { return kInvalidValue; }

// Captures, one at a time.

static uintptr_t captured_stream;
static uint64_t captures;
static _Thread_local int capture_mode;
static struct Object {
  void* data;
  void (*destroy)(void*);
} objects[kMost];
static int object_count;

/// Begins one, or with 0 ends it.
void capture(uintptr_t stream) {
  captured_stream = stream;
  ++captures;
}

void destroy_captured_graphs(void) {
  for (; object_count > 0; --object_count) objects[object_count - 1].destroy(objects[object_count - 1].data);
}

static void note_unsafe_call(void) { spoiled_captures += captured_stream != 0 && capture_mode != kRelaxed; }

int cuThreadExchangeStreamCaptureMode(int* mode) {
  const int former = capture_mode;
  capture_mode = *mode;
  *mode = former;
  return 0;
}

int cuStreamGetCaptureInfo_v3(uintptr_t stream, int* status, uint64_t* id) {
  *status = stream == captured_stream;
  if (id != NULL) *id = captures;
  return 0;
}

int cuUserObjectCreate(void** object, void* data, void (*destroy)(void*)) {
  objects[object_count++] = (struct Object){data, destroy};
  return 0;
}

// Streams.

int cuStreamCreate(uintptr_t* stream) {
  static _Atomic uintptr_t latest = 1 << 20;
  *stream = ++latest;
  return 0;
}

int cuStreamGetId(uintptr_t stream, uint64_t* id) {
  static _Atomic uint64_t threads;
  static _Thread_local uint64_t of_this_thread;
  if (of_this_thread == 0) of_this_thread = ++threads << 32;
  *id = stream == kPerThreadStream ? of_this_thread : stream;
  return stream == captured_stream ? kCaptureUnsupported : 0;
}

int cuStreamWaitEvent(void) {
  ++stream_waits;
  return 0;
}

int cuStreamSynchronize(uintptr_t stream) {
  note_unsafe_call();
  spoiled_captures += stream != 0 && stream == captured_stream;
  return 0;
}

int cuEventCreate(void** event) {
  *event = event;
  return 0;
}

int cuModuleGetFunction(void** function) {
  *function = function;
  return 0;
}

// Memory, which is all the host's.

static struct Allocation {
  char* _Atomic start;
  size_t bytes;
  uint64_t id;
} memory[kMost];

static struct Allocation* allocation_at(const char* address) {
  for (struct Allocation* each = memory; each < memory + kMost; ++each) {
    if (each->start != NULL && address >= each->start && address < each->start + each->bytes) return each;
  }
  return NULL;
}

int cuMemAlloc_v2(char** address, size_t bytes) {
  static _Atomic uint64_t latest_id;
  note_unsafe_call();
  *address = aligned_alloc(256, (bytes + 255) / 256 * 256);
  struct Allocation* entry = memory;
  for (char* none = NULL; !__atomic_compare_exchange_n(&entry->start, &none, *address, 0, 5, 5); none = NULL) ++entry;
  entry->bytes = bytes;
  entry->id = ++latest_id;
  ++allocations;
  return 0;
}

int cuMemFree_v2(char* address) {
  note_unsafe_call();
  struct Allocation* entry = allocation_at(address);
  if (entry == NULL) abort();
  entry->bytes = 0;
  entry->start = NULL;
  free(address);
  --allocations;
  return 0;
}

int cuMemHostAlloc(char** address, size_t bytes) {
  pinned_bytes += (int)bytes;
  return cuMemAlloc_v2(address, bytes);
}

int cuMemFreeHost(char* address) {
  pinned_bytes -= (int)allocation_at(address)->bytes;
  return cuMemFree_v2(address);
}

/// Only for the buffer's id.
int cuPointerGetAttribute(uint64_t* id, int attribute, char* address) {
  const struct Allocation* entry = allocation_at(address);
  if (entry != NULL) *id = entry->id;
  return entry != NULL ? 0 : kInvalidValue;
}

/// Only for the range's start and size.
int cuPointerGetAttributes(unsigned count, int* attributes, void** values, char* address) {
  const struct Allocation* entry = allocation_at(address);
  *(char**)values[0] = entry != NULL ? entry->start : NULL;
  *(size_t*)values[1] = entry != NULL ? entry->bytes : 0;
  return 0;
}

int cuMemcpyHtoDAsync_v2(void* to, const void* from, size_t bytes) {
  memcpy(to, from, bytes);
  return 0;
}
int cuMemcpyDtoHAsync_v2(void*, const void*, size_t) __attribute__((alias("cuMemcpyHtoDAsync_v2")));
int cuMemcpyDtoDAsync_v2(void*, const void*, size_t) __attribute__((alias("cuMemcpyHtoDAsync_v2")));

// Contexts. A card's is the address of its flag.

static char is_active[CARDS];

int cuCtxGetDevice(void) { return kInvalidContext; }

int cuDevicePrimaryCtxRetain(char** context, int device) {
  if (device == BUSY_CARD) return kUnavailable;
  contexts_made += !is_active[device];
  *context = &is_active[device];
  **context = 1;
  return 0;
}

int cuCtxPushCurrent_v2(const char* context) {
  if (!*context) abort();
  return 0;
}

/// It takes every card's memory along.
int cuDevicePrimaryCtxReset_v2(int device) {
  for (struct Allocation* each = memory; each < memory + kMost; ++each) {
    if (each->start != NULL) cuMemFree_v2(each->start);
  }
  is_active[device] = 0;
  return 0;
}
