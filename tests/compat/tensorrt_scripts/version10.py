"""As written for TensorRT 10: version10.py MODEL INPUT.npy OUTPUT.npy BUFFERS fp16|fp32"""

import sys

import buffers
import numpy as np
import tensorrt as trt

model_path, input_path, output_path, kind, precision = sys.argv[1:]
memory = getattr(buffers, kind)()
images = np.load(input_path)

logger = trt.Logger(trt.Logger.WARNING)
trt.init_libnvinfer_plugins(logger, "")
builder = trt.Builder(logger)
network = builder.create_network(0)
assert trt.OnnxParser(network, logger).parse_from_file(model_path)
config = builder.create_builder_config()
config.set_memory_pool_limit(trt.MemoryPoolType.WORKSPACE, 1 << 30)
config.clear_flag(trt.BuilderFlag.TF32)
if precision == "fp16":
    config.set_flag(trt.BuilderFlag.FP16)
profile = builder.create_optimization_profile()
image = images.shape[1:]
profile.set_shape(network.get_input(0).name, min=(1, *image), opt=(4, *image), max=(8, *image))
config.add_optimization_profile(profile)

engine = trt.Runtime(logger).deserialize_cuda_engine(builder.build_serialized_network(network, config))
context = engine.create_execution_context()
allocations = {}
for name in map(engine.get_tensor_name, range(engine.num_io_tensors)):
    dtype = np.dtype(trt.nptype(engine.get_tensor_dtype(name)))
    if engine.get_tensor_mode(name) == trt.TensorIOMode.INPUT:
        host = np.zeros(engine.get_tensor_profile_shape(name, 0)[-1], dtype)
        host[: len(images)] = images
        assert context.set_input_shape(name, images.shape)
    else:
        host = np.zeros(context.get_max_output_size(name) // dtype.itemsize, dtype)
    allocations[name], address = memory.upload(host)
    context.set_tensor_address(name, address)

assert context.execute_async_v3(stream_handle=memory.stream)
output = engine.get_tensor_name(1)
shape = context.get_tensor_shape(output)
np.save(output_path, memory.download(allocations[output])[: trt.volume(shape)].reshape(shape))
