"""The ways in which scripts get memory and a stream. Each buffer is made from a NumPy array, and read back into one."""

import ctypes

import numpy as np


class Host:
    stream = 0

    def upload(self, array):
        buffer = array.copy()
        return buffer, buffer.ctypes.data

    def download(self, buffer):
        return buffer


class Torch:
    def __init__(self):
        import torch

        self.torch = torch
        self.torch_stream = torch.cuda.Stream()
        self.stream = self.torch_stream.cuda_stream

    def upload(self, array):
        with self.torch.cuda.stream(self.torch_stream):
            buffer = self.torch.from_numpy(array).cuda()
        return buffer, buffer.data_ptr()

    def download(self, buffer):
        self.torch_stream.synchronize()
        return buffer.cpu().numpy()


class Cupy:
    def __init__(self):
        import cupy

        self.cupy = cupy
        self.cupy_stream = cupy.cuda.Stream(non_blocking=True)
        self.cupy_stream.use()
        self.stream = self.cupy_stream.ptr

    def upload(self, array):
        buffer = self.cupy.asarray(array)
        return buffer, buffer.data.ptr

    def download(self, buffer):
        return buffer.get()


class OwnContext:
    """The driver's API in a context from cuCtxCreate, as pycuda works."""

    def __init__(self):
        self.driver = ctypes.CDLL("libcuda.so.1")
        context, stream = ctypes.c_void_p(), ctypes.c_void_p()
        self.call("cuInit", 0)
        self.call("cuCtxCreate_v2", ctypes.byref(context), 0, 0)
        self.call("cuStreamCreate", ctypes.byref(stream), 0)
        self.stream = stream.value

    def call(self, name, *arguments):
        status = getattr(self.driver, name)(*arguments)
        assert status == 0, f"{name} gave {status}"

    def upload(self, array):
        array, address = np.ascontiguousarray(array), ctypes.c_uint64()
        size = ctypes.c_size_t(array.nbytes)
        self.call("cuMemAlloc_v2", ctypes.byref(address), size)
        self.call("cuMemcpyHtoD_v2", address, ctypes.c_void_p(array.ctypes.data), size)
        return (address, np.empty_like(array)), address.value

    def download(self, buffer):
        address, array = buffer
        self.call("cuStreamSynchronize", ctypes.c_void_p(self.stream))
        self.call("cuMemcpyDtoH_v2", ctypes.c_void_p(array.ctypes.data), address, ctypes.c_size_t(array.nbytes))
        return array
