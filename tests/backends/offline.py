"""Compiling for a GPU that is not here, which needs only NVRTC."""

import camshaft


def compile_for(model, precision="fp32", architecture=90):
    """The number of kernels."""
    engine = camshaft.build(model, device=f"sm_{architecture}", precision=precision)
    return sum(step.kind == "kernel" for step in engine.steps())
