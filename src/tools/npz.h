// NumPy's .npz format: a zip archive of .npy files.
#pragma once

#include <camshaft/io.h>

#include <span>
#include <string>

#include "onnx/tensor_file.h"

namespace camshaft {

/// Its entries may be compressed.
NamedValues read_npz(const std::string& path);
void write_npz(const std::string& path, std::span<const NamedTensor> tensors);

}  // namespace camshaft
