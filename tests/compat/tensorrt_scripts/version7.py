"""As written for TensorRT 7: version7.py MODEL INPUT.npy OUTPUT.npy BUFFERS fp16|fp32"""

import sys

import buffers
import numpy as np
import tensorrt as trt

model_path, input_path, output_path, kind, precision = sys.argv[1:]
memory = getattr(buffers, kind)()
images = np.load(input_path)
LOGGER = trt.Logger(trt.Logger.WARNING)
EXPLICIT_BATCH = 1 << int(trt.NetworkDefinitionCreationFlag.EXPLICIT_BATCH)


def build_engine():
    with (
        trt.Builder(LOGGER) as builder,
        builder.create_network(EXPLICIT_BATCH) as network,
        trt.OnnxParser(network, LOGGER) as parser,
    ):
        builder.max_workspace_size = 1 << 30
        builder.max_batch_size = len(images)
        builder.fp16_mode = precision == "fp16"
        with open(model_path, "rb") as model:
            if not parser.parse(model.read()):
                sys.exit("\n".join(str(parser.get_error(i)) for i in range(parser.num_errors)))
        network.get_input(0).shape = images.shape
        return builder.build_cuda_engine(network)


with open(output_path + ".trt", "wb") as file:
    file.write(build_engine().serialize())
with open(output_path + ".trt", "rb") as file, trt.Runtime(LOGGER) as runtime:
    engine = runtime.deserialize_cuda_engine(file.read())

allocations = []
for binding in engine:
    size = trt.volume(engine.get_binding_shape(binding)) * engine.max_batch_size
    host = np.zeros(size, trt.nptype(engine.get_binding_dtype(binding)))
    if engine.binding_is_input(binding):
        np.copyto(host, images.ravel())
    allocations.append(memory.upload(host))

with engine.create_execution_context() as context:
    bindings = [address for _, address in allocations]
    context.execute_async(batch_size=len(images), bindings=bindings, stream_handle=memory.stream)
    np.save(output_path, memory.download(allocations[1][0]).reshape(engine.get_binding_shape(1)))
