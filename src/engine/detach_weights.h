#pragma once

#include "ir/model.h"
#include "onnx/tensor_file.h"

namespace camshaft {

/// Copies the tensors that still lie in a mapped file, so that the model no longer follows what becomes of the file.
void detach_weights(Model& model);
void detach_weights(std::span<NamedTensor> weights);

}  // namespace camshaft
