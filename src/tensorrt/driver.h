// The calling thread's CUDA context, which the program may have made itself. All of this works with no driver too.
#pragma once

#include <camshaft/tensor.h>

#include <optional>

namespace camshaft::tensorrt {

/// Absent if the thread has no context.
std::optional<Device> current_gpu();
bool is_device_address(const void* address);
/// Fills a host tensor from the host or the GPU, whichever `address` is on.
void read_into(const Tensor& tensor, const void* address);
void record_event(void* event, void* stream);
void synchronize_stream(void* stream);

}  // namespace camshaft::tensorrt
