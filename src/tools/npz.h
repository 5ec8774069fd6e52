// NumPy's .npz format: a zip archive of .npy files.
#pragma once

#include <camshaft/io.h>

#include <span>
#include <string>

#include "onnx/tensor_file.h"

namespace camshaft {

/// The name that write_npz() stores. A zip entry's cannot start with a slash, as torch's intermediate values do.
std::string name_in_npz(const std::string& name);

/// Its entries may be compressed.
NamedValues read_npz(const std::string& path);
void write_npz(const std::string& path, std::span<const NamedTensor> tensors);

}  // namespace camshaft
