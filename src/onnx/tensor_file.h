#pragma once

#include <camshaft/tensor.h>

#include <string>

namespace camshaft {

struct NamedTensor {
  std::string name;  ///< May be empty.
  Tensor tensor;
};

/// Reads a file that holds one serialized TensorProto, as the .pb files of ONNX's test data do.
NamedTensor read_tensor_file(const std::string& path);

}  // namespace camshaft
