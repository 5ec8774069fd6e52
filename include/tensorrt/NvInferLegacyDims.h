// Shapes.
#pragma once

#include <cstdint>

#include "NvInferVersion.h"

namespace nvinfer1 {

#if CAMSHAFT_TENSORRT_INTERFACE < 10
using DimExtent = int32_t;
#else
using DimExtent = int64_t;
#endif

/// -1 is an extent that varies. A rank of -1 stands for a failure.
class Dims {
 public:
  static constexpr int32_t MAX_DIMS = 8;
  int32_t nbDims;
  DimExtent d[MAX_DIMS];
};

#if CAMSHAFT_TENSORRT_INTERFACE < 10
using Dims32 = Dims;
#else
using Dims64 = Dims;
#endif

class Dims2 : public Dims {
 public:
  Dims2() : Dims2(0, 0) {}
  Dims2(DimExtent d0, DimExtent d1) : Dims{2, {d0, d1}} {}
};

class DimsHW : public Dims2 {
 public:
  DimsHW() = default;
  DimsHW(DimExtent height, DimExtent width) : Dims2(height, width) {}

  DimExtent& h() { return d[0]; }
  DimExtent h() const { return d[0]; }
  DimExtent& w() { return d[1]; }
  DimExtent w() const { return d[1]; }
};

class Dims3 : public Dims {
 public:
  Dims3() : Dims3(0, 0, 0) {}
  Dims3(DimExtent d0, DimExtent d1, DimExtent d2) : Dims{3, {d0, d1, d2}} {}
};

class Dims4 : public Dims {
 public:
  Dims4() : Dims4(0, 0, 0, 0) {}
  Dims4(DimExtent d0, DimExtent d1, DimExtent d2, DimExtent d3) : Dims{4, {d0, d1, d2, d3}} {}
};

}  // namespace nvinfer1
