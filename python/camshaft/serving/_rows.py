"""Runs several sets of inputs as one, where the model allows it."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from camshaft import Engine, Error, IoSpec

Arrays = Mapping[str, NDArray[Any]]
Batching = Literal["auto", "on", "off"]


def obstacle_to_batching(engine: Engine, batching: Batching) -> str | None:
    """Why each set of inputs must have a run of its own, if it must."""
    if batching == "auto":
        return engine._core.row_dependence()
    return None if batching == "on" else "it was turned off"


def row_count(inputs: Arrays) -> int:
    """The first extent that all the inputs share, or 0."""
    extents = {array.shape[0] if array.ndim else 0 for array in inputs.values()}
    return extents.pop() if len(extents) == 1 else 0


def joining_key(inputs: Arrays) -> Hashable:
    """Equal for sets of inputs that can be joined along their first axis."""
    if row_count(inputs) == 0:
        return object()
    return frozenset((name, array.dtype, array.shape[1:]) for name, array in inputs.items())


def run_together(engine: Engine, members: Sequence[Arrays]) -> Sequence[Arrays | Error]:
    """Each member's outputs or failure. They have one joining key, and a bad one does not harm the others."""
    if len(members) == 1:
        return [_run(engine, members[0])]
    outputs = _run(engine, {name: np.concatenate([member[name] for member in members]) for name in members[0]})
    ends = np.cumsum([row_count(member) for member in members])
    if isinstance(outputs, Error) or row_count(outputs) != ends[-1]:
        return [_run(engine, member) for member in members]
    pieces = {name: np.split(array, ends[:-1]) for name, array in outputs.items()}
    return [{name: split[i] for name, split in pieces.items()} for i in range(len(members))]


def _run(engine: Engine, inputs: Arrays) -> Arrays | Error:
    absent = {spec.name: None for spec in engine.inputs if spec.is_optional}
    try:
        outputs = engine.run({**absent, **inputs})
    except Error as error:
        return error
    return {name: array for name, array in outputs.items() if array is not None}


def as_float32_if_foreign(array: NDArray[Any]) -> NDArray[Any]:
    """Files have no way to name bfloat16 and the narrower types. float32 holds all their values."""
    return array.astype(np.float32) if array.dtype.type.__module__ == "ml_dtypes" else array


def required_inputs(engine: Engine) -> list[IoSpec]:
    """Those that are not optional, or all if every one is. If there is just one, its value needs no name."""
    return [spec for spec in engine.inputs if not spec.is_optional] or engine.inputs


def require_tensors(engine: Engine) -> None:
    """Neither the protocol nor the files of a batch job have a form for a sequence."""
    for spec in [*engine.inputs, *engine.outputs]:
        if spec.is_sequence:
            raise Error(f'"{spec.name}" is a sequence\n  remedy: export the model with tensors as inputs and outputs')


def convert_numbers(values: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
    """`values` as `dtype`. Rounding to a float type is meant, but losing a fraction or wrapping is a ValueError."""
    if values.dtype.kind not in "biuf":
        raise ValueError(f"it must hold only numbers that fit {dtype}")
    with np.errstate(all="ignore"):
        converted = values.astype(dtype)
    if dtype.kind in "biu" and not np.array_equal(converted, values):
        raise ValueError(f"it holds a value that {dtype} cannot")
    return converted
