// As much of libcuda.so.1 as describes one card. fake_driver.py defines CUDA, CARD and ARCHITECTURE, and adds the other
// functions, which succeed and do nothing.
#include <stdio.h>

enum { kMultiprocessorCount = 16, kCapabilityMajor = 75, kCapabilityMinor = 76, kMostSharedBytes = 97 };
enum { kNotSupported = 801 };

int cuDriverGetVersion(int* version) {
  *version = CUDA;
  return 0;
}

int cuDeviceGetCount(int* count) {
  *count = 1;
  return 0;
}

int cuDeviceGetName(char* name, int size, int device) {
  snprintf(name, size, "%s", CARD);
  return 0;
}

int cuDeviceGetAttribute(int* value, int attribute, int device) {
  if (attribute == kMultiprocessorCount) *value = 80;
  if (attribute == kMostSharedBytes) *value = (ARCHITECTURE == 90 ? 227 : 99) << 10;
  if (attribute == kCapabilityMajor) *value = ARCHITECTURE / 10;
  if (attribute == kCapabilityMinor) *value = ARCHITECTURE % 10;
  return 0;
}

// NVRTC looks for a driver too, and calls this without checking that it is there.
int cuGetExportTable(const void** table, const void* id) { return kNotSupported; }
