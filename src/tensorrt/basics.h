// What all of TensorRT's interface shares: its element types, profiles and logging.
#pragma once

#include <camshaft/error.h>
#include <camshaft/tensor.h>
#include <tensorrt/nvinfer/enums.h>

#include <algorithm>
#include <array>
#include <functional>
#include <map>
#include <string>

#include "base/log.h"

namespace camshaft::tensorrt {

using nvinfer1::DataType;

/// Each fails for a type that the other side lacks.
DType dtype_of(DataType type);
DataType data_type_of(DType dtype);

/// A flat tensor over the program's own memory.
Tensor weights_at(const void* values, DataType type, int64_t count);

/// The least, usual and greatest.
using Bounds = std::array<Shape, 3>;

struct Profile {
  std::map<std::string, Bounds> shapes;
  std::map<std::string, Bounds> values;  ///< Of shape inputs.
};

/// Whether the three have one rank, and rise from the least to the greatest.
bool is_ordered(const Bounds& bounds);

/// For a shape of at least two axes.
template <class T>
std::vector<T> with_channels_last(std::vector<T> shape) {
  std::rotate(shape.begin() + 1, shape.begin() + 2, shape.end());
  return shape;
}

template <class T>
std::vector<T> with_channels_second(std::vector<T> shape) {
  std::rotate(shape.begin() + 1, shape.end() - 1, shape.end());
  return shape;
}

/// The program's own logger.
using Log = std::function<void(LogLevel, const std::string&)>;

template <class Flag>
bool has_bit(uint32_t mask, Flag flag) {
  return (mask >> static_cast<int>(flag) & 1U) != 0;
}

}  // namespace camshaft::tensorrt
