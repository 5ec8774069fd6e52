"""The cases that every back end must pass. case.py says how to write one."""

from . import (
    along_axes,
    control_flow,
    convolutions,
    decoders,
    detection,
    elementwise,
    indexing,
    masks,
    normalization,
    numerics,
    places,
    products,
    quantized,
    recurrent,
    reindexing,
    tensor_cores,
)

FAMILIES = (
    elementwise,
    reindexing,
    indexing,
    along_axes,
    products,
    convolutions,
    decoders,
    detection,
    normalization,
    control_flow,
    tensor_cores,
    places,
    quantized,
    masks,
    recurrent,
    numerics,
)
CASES = [case for family in FAMILIES for case in family.CASES]
