"""Stands in for the onnx_tensorrt package."""

from camshaft.compat.onnx_tensorrt import backend

__all__ = ["backend"]
