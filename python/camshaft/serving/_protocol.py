"""The messages of the Open Inference Protocol, in JSON and with the binary-tensor extension."""

import json
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from camshaft import Engine, Error, IoSpec
from camshaft.serving._rows import Arrays, convert_numbers, required_inputs

JSON_LENGTH_HEADER = "inference-header-content-length"

_DATATYPES = {
    "bool": "BOOL",
    "object": "BYTES",
    "bfloat16": "BF16",
    **{f"float{bits}": f"FP{bits}" for bits in (16, 32, 64)},
    **{f"{sign}int{bits}": f"{sign.upper()}INT{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)},
}
_LENGTH_BYTES = 4  # Before each element of a binary BYTES tensor.

T = TypeVar("T")


@dataclass(frozen=True)
class InferRequest:
    id: str | None
    inputs: Arrays
    outputs: Mapping[str, bool]
    """The outputs to send, each with whether it goes in binary."""


def describe_model(engine: Engine, name: str) -> dict[str, Any]:
    """The model's metadata. Fails if the protocol has no name for one of its element types."""
    inputs, outputs = ([describe_port(spec) for spec in specs] for specs in (engine.inputs, engine.outputs))
    return {"name": name, "versions": ["1"], "platform": "camshaft", "inputs": inputs, "outputs": outputs}


def describe_port(spec: IoSpec) -> dict[str, Any]:
    if spec.dtype.name not in _DATATYPES:
        raise Error(f'"{spec.name}" is {spec.dtype}, which the protocol lacks\n  remedy: cast it inside the model')
    shape = [-1] if spec.shape is None else [size if isinstance(size, int) else -1 for size in spec.shape]
    return {"name": spec.name, "datatype": _DATATYPES[spec.dtype.name], "shape": shape}


def decode_request(engine: Engine, body: bytes, json_length: str | None, has_batch_axis: bool) -> InferRequest:
    """Raises ValueError with the cause. Whether the shapes suit the model is left for the engine to say."""
    if json_length is not None and not (json_length.isdecimal() and int(json_length) <= len(body)):
        raise ValueError(f"Inference-Header-Content-Length must be a number up to the body's {len(body)} bytes")
    split = len(body) if json_length is None else int(json_length)
    if split == 0 and json_length is not None:
        return _decode_raw_request(engine, body, has_batch_axis)
    try:
        message = json.loads(body[:split])
    except (ValueError, RecursionError) as error:
        raise ValueError(f"the request is not JSON: {error}") from None
    inputs = _decode_inputs(engine, _field(message, "inputs", list), memoryview(body)[split:])
    return InferRequest(_field(message, "id", str, "") or None, inputs, _wanted_outputs(engine, message))


def _decode_raw_request(engine: Engine, body: bytes, has_batch_axis: bool) -> InferRequest:
    """The body is all the elements of the only input, or its one string. Every output goes in binary."""
    specs = required_inputs(engine)
    if len(specs) != 1:
        raise ValueError(f"a raw binary request needs a model of one input, and this one has {len(specs)}")
    spec = specs[0]
    if spec.dtype.kind != "O" and len(body) % spec.dtype.itemsize != 0:
        raise ValueError(f'input "{spec.name}": {len(body)} bytes are not a whole number of {spec.dtype} elements')
    elements = np.array([body], spec.dtype) if spec.dtype.kind == "O" else _from_binary(memoryview(body), spec.dtype)
    shape = describe_port(spec)["shape"]
    if has_batch_axis and shape.count(-1) > 1:
        shape[0] = 1
    if shape.count(-1) > 1:
        raise ValueError(f'input "{spec.name}": a raw binary request cannot tell the free sizes of {shape} apart')
    try:
        inputs = {spec.name: elements.reshape(shape)}
    except ValueError:
        raise ValueError(f'input "{spec.name}": {elements.size} elements do not fill the shape {shape}') from None
    return InferRequest(None, inputs, {output.name: True for output in engine.outputs})


def _field(message: object, name: str, kind: type[T], default: T | None = None) -> T:
    value = message.get(name) if isinstance(message, dict) else None
    if value is None and isinstance(message, dict):  # Many JSON libraries write a field that is not set as null.
        value = default
    if not isinstance(value, kind):
        raise ValueError(f'expected an object whose "{name}" is of type {kind.__name__}')
    return value


def _parameters(message: object) -> dict[str, Any]:
    parameters = _field(message, "parameters", dict, {})
    for name, value in parameters.items():
        if _would_change_answer(name, value):
            raise ValueError(f'the parameter "{name}" is not supported')
    return parameters


def _would_change_answer(name: str, value: object) -> bool:
    """Others, such as a priority or a client's own tags, leave it as it is. So do 0, false and "", which mean unset."""
    if name == "content_type":  # MLServer's codecs, of which these leave the elements alone.
        return value not in (None, "np", "pd", "str")
    return bool(value) and (name == "classification" or name.startswith(("sequence_", "shared_memory_")))


def _spec_named(specs: list[IoSpec], entry: object, role: str) -> IoSpec:
    name = _field(entry, "name", str)
    for spec in specs:
        if spec.name == name:
            return spec
    raise ValueError(f'the model has no {role} "{name}", only {[spec.name for spec in specs]}')


def _wanted_outputs(engine: Engine, message: object) -> dict[str, bool]:
    binary = _field(_parameters(message), "binary_data_output", bool, False)
    wanted = {
        _spec_named(engine.outputs, entry, "output").name: _field(_parameters(entry), "binary_data", bool, binary)
        for entry in _field(message, "outputs", list, [])
    }
    return wanted or {spec.name: binary for spec in engine.outputs}


def _decode_inputs(engine: Engine, entries: list[Any], binary: memoryview) -> Arrays:
    inputs = {}
    for entry in entries:
        spec = _spec_named(engine.inputs, entry, "input")
        try:
            if spec.name in inputs:
                raise ValueError("it is given twice")
            inputs[spec.name], binary = _decode_input(spec, entry, binary)
        except (ValueError, OverflowError) as error:
            raise ValueError(f'input "{spec.name}": {error}') from None
    if len(binary) > 0:
        raise ValueError(f"{len(binary)} bytes after the JSON belong to no input")
    return inputs


def _decode_input(spec: IoSpec, entry: object, binary: memoryview) -> tuple[NDArray[Any], memoryview]:
    """The tensor, and the binary data that follows its own."""
    datatype, shape = _field(entry, "datatype", str), _field(entry, "shape", list)
    if datatype != _DATATYPES[spec.dtype.name]:
        raise ValueError(f"the model takes {_DATATYPES[spec.dtype.name]}, not {datatype}")
    if not all(type(size) is int and size >= 0 for size in shape):
        raise ValueError("its shape must be a list of whole numbers, none negative")
    parameters = _parameters(entry)
    size = _field(parameters, "binary_data_size", int, 0)
    if not 0 <= size <= len(binary):
        raise ValueError(f"binary_data_size is {size}, but {len(binary)} bytes are left")
    if "binary_data_size" in parameters:
        if _field(entry, "data", list, []):
            raise ValueError('it has both "data" and binary_data_size')
        elements = _from_binary(binary[:size], spec.dtype)
    else:
        elements = _from_json(_field(entry, "data", list), spec.dtype)
    if elements.size != math.prod(shape):
        raise ValueError(f"the shape {shape} has {math.prod(shape)} elements, but {elements.size} were sent")
    return elements.reshape(shape), binary[size:]


def _from_json(data: list[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
    if dtype.kind == "O":
        strings = np.array(data, dtype).ravel()
        if not all(isinstance(item, str) for item in strings):
            raise ValueError("it must hold only strings")
        return np.array([item.encode("utf-8", "surrogateescape") for item in strings], dtype)
    numbers = np.array(data)
    if dtype == np.uint64 and numbers.dtype.kind == "f":
        # NumPy reads a mix of small integers and those beyond int64 as floats, which rounds them.
        exact = np.array(data, dtype)
        numbers = exact if np.array_equal(exact, numbers) else numbers
    return convert_numbers(numbers, dtype)


def _from_binary(data: memoryview, dtype: np.dtype[Any]) -> NDArray[Any]:
    if dtype.kind == "b":
        return np.frombuffer(data, np.uint8).astype(bool)
    if dtype.kind != "O":
        return np.frombuffer(data, dtype)
    strings = []
    while len(data) > 0:
        end = _LENGTH_BYTES + int.from_bytes(data[:_LENGTH_BYTES], "little")
        if end > len(data):
            raise ValueError("a string runs past the end of its data")
        strings.append(bytes(data[_LENGTH_BYTES:end]))
        data = data[end:]
    return np.array(strings, dtype)


def encode_response(model_name: str, request: InferRequest, outputs: Arrays) -> tuple[bytes, dict[str, str]]:
    """The body and its headers."""
    entries, blobs = [], []
    for name, is_binary in request.outputs.items():
        if (array := outputs.get(name)) is None:
            continue
        entry: dict[str, Any] = {"name": name, "datatype": _DATATYPES[array.dtype.name], "shape": array.shape}
        if is_binary:
            blobs.append(_to_binary(array))
            entry["parameters"] = {"binary_data_size": len(blobs[-1])}
        else:
            entry["data"] = array.ravel().tolist()
        entries.append(entry)
    identity = {} if request.id is None else {"id": request.id}
    text = json.dumps({"model_name": model_name, "model_version": "1", **identity, "outputs": entries}).encode()
    if not blobs:
        return text, {"content-type": "application/json"}
    return b"".join([text, *blobs]), {"content-type": "application/octet-stream", JSON_LENGTH_HEADER: str(len(text))}


def _to_binary(array: NDArray[Any]) -> bytes:
    if array.dtype.kind != "O":
        return array.tobytes()
    strings = (item.encode("utf-8", "surrogateescape") for item in array.flat)
    return b"".join(len(string).to_bytes(_LENGTH_BYTES, "little") + string for string in strings)
