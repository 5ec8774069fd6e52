// The types that the C API and the plugin interface share.
#pragma once

// NOLINTBEGIN(modernize-*,performance-enum-size): this header is C.
#include <stddef.h>
#include <stdint.h>

/// Element types are numbered as ONNX numbers them, so every type of camshaft::DType can be named by its number.
enum {
  CAMSHAFT_ABSENT = 0,  ///< An optional input that is left out.
  CAMSHAFT_FLOAT32 = 1,
  CAMSHAFT_UINT8 = 2,
  CAMSHAFT_INT8 = 3,
  CAMSHAFT_UINT16 = 4,
  CAMSHAFT_INT16 = 5,
  CAMSHAFT_INT32 = 6,
  CAMSHAFT_INT64 = 7,
  CAMSHAFT_STRING = 8,  ///< Each element is a CamshaftString.
  CAMSHAFT_BOOL = 9,
  CAMSHAFT_FLOAT16 = 10,
  CAMSHAFT_FLOAT64 = 11,
  CAMSHAFT_UINT32 = 12,
  CAMSHAFT_UINT64 = 13,
  CAMSHAFT_BFLOAT16 = 16,
};

enum { CAMSHAFT_CPU = 0, CAMSHAFT_CUDA = 1 };

typedef struct CamshaftDevice {
  int32_t kind;  ///< CAMSHAFT_CPU or CAMSHAFT_CUDA.
  int32_t index;
} CamshaftDevice;

typedef struct CamshaftString {
  const char* data;
  size_t size;
} CamshaftString;

/// A dense row-major array. It owns nothing.
typedef struct CamshaftTensor {
  int32_t dtype;
  int32_t rank;
  const int64_t* shape;
  void* data;
  CamshaftDevice device;  ///< Zero is the host.
} CamshaftTensor;
// NOLINTEND(modernize-*,performance-enum-size)
