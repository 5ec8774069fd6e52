"""NumPy's side of the exchange, for the inputs that the extension module cannot take as they are."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

_NARROW_BITS = {"int4": 4, "uint4": 4, "float4_e2m1fn": 4, "int2": 2, "uint2": 2}


def dtype_named(name: str) -> np.dtype[Any]:
    if name == "string":
        return np.dtype(object)
    if hasattr(np, name) or name == "bool":
        return np.dtype(name)
    import ml_dtypes

    scalar_type: type[np.generic] = getattr(ml_dtypes, name)
    return np.dtype(scalar_type)


def make_dense(value: object, expected: np.dtype[Any]) -> tuple[NDArray[Any], str]:
    """Gives `value` as a row-major, aligned array in the machine's byte order, with the name of its element type.

    An array keeps its type, so that a wrong one is reported. Lists and Python numbers have none, and take `expected`.
    """
    array = np.asarray(value) if hasattr(value, "dtype") else _from_python(value, expected)
    if array.dtype.kind in "OSTU":
        is_text = array.dtype.kind != "O" or all(issubclass(kind, str | bytes) for kind in set(map(type, array.flat)))
        return array, "string" if is_text else f"{type(value).__name__} of objects"
    array = np.require(array, array.dtype.newbyteorder("="), ["C_CONTIGUOUS", "ALIGNED"])
    if bits := _NARROW_BITS.get(array.dtype.name):
        array = np.asarray(array.view(np.uint8) & np.uint8(2**bits - 1)).view(array.dtype)
    return array, array.dtype.name


def _from_python(value: object, expected: np.dtype[Any]) -> NDArray[Any]:
    try:
        array = np.asarray(value)
    except ValueError:  # Rows of different lengths.
        return np.array(None)
    if array.dtype.kind not in "biuf" or (expected.kind == "O" and array.size > 0):
        return array
    with np.errstate(all="ignore"):
        converted = array.astype(expected)
    # Rounding to a float type is meant. Losing a fraction, or wrapping an integer, is not.
    return converted if expected.kind not in "biu" or np.array_equal(converted, array) else array
