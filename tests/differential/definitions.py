"""Operators by their formulas in ONNX's specification, for its reference evaluator.

That evaluator and onnxruntime both run these through ONNX's function bodies, which are less accurate: they have float32
constants whatever the type, take a variance as a difference of moments, and overflow before Softplus does.
"""

import math

import numpy as np
from onnx.reference.op_run import OpRun


class Gelu(OpRun):
    def _run(self, x, approximate):
        wide = x.astype(float)
        if approximate == "tanh":
            curve = np.tanh(math.sqrt(2 / math.pi) * (wide + 0.044715 * wide**3))
        else:
            curve = np.vectorize(math.erf, [float])(wide / math.sqrt(2))
        return (np.asarray(0.5 * wide * (1 + curve), x.dtype),)


class HardSwish(OpRun):
    def _run(self, x):
        return (np.asarray(x * np.clip(x.astype(float) / 6 + 0.5, 0, 1), x.dtype),)


class GroupNormalization(OpRun):
    def _run(self, x, scale, bias, epsilon, num_groups, stash_type):
        groups = x.astype(float).reshape(len(x), num_groups, -1)
        y = (groups - groups.mean(-1, keepdims=True)) / np.sqrt(groups.var(-1, keepdims=True) + epsilon)
        y = y.reshape(*x.shape[:2], -1) * scale[:, None] + bias[:, None]
        return (y.reshape(x.shape).astype(x.dtype),)


class Softplus(OpRun):
    def _run(self, x):
        return (np.asarray(np.logaddexp(x.astype(float), 0), x.dtype),)


DEFINITIONS = [Gelu, GroupNormalization, HardSwish, Softplus]
