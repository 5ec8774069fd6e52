"""Applies a script's changes to the model. Only this needs the onnx package, and most scripts make no changes."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import camshaft
from camshaft._arrays import dtype_named
from camshaft.compat.tensorrt._basics import NUMPY_NAMES, DataType


class Edit(NamedTuple):
    """An input or output. None leaves its type or shape as it is."""

    onnx_name: str
    name: str
    dtype: DataType | None
    shape: Sequence[int] | None

    def changes_anything(self) -> bool:
        return self.name != self.onnx_name or self.dtype is not None or self.shape is not None


def _onnx() -> Any:
    try:
        import onnx
    except ImportError:
        raise camshaft.Error("looking at layers, or changing inputs or outputs, needs `pip install onnx`") from None
    return onnx


def parse(model: bytes) -> Any:
    return _onnx().load_model_from_string(model)


def apply_edits(serialized: bytes, inputs: Sequence[Edit], outputs: Sequence[Edit]) -> bytes:
    model = parse(serialized)
    graph = model.graph
    declared = {value.name: value for value in graph.input}
    inner_names = {}
    for edit in [*inputs, *outputs]:
        # A port that changes name or type is joined to the graph by a node, so the value inside needs another name.
        if edit.name != edit.onnx_name or edit.dtype is not None:
            inner_names[edit.onnx_name] = f"{edit.onnx_name}/inner"
    _rename(graph, inner_names)

    for edit in inputs:
        _edit_input(graph, declared[edit.onnx_name], edit, inner_names.get(edit.onnx_name))
    del graph.output[:]  # Camshaft infers their types, which the new shapes may have changed.
    for edit in outputs:
        if edit.onnx_name in inner_names and edit not in inputs:
            graph.node.append(_join(inner_names[edit.onnx_name], edit.name, _element_type(edit.dtype)))
        graph.output.add().name = edit.name
    del graph.value_info[:]
    return bytes(model.SerializeToString())


def _edit_input(graph: Any, value: Any, edit: Edit, inner_name: str | None) -> None:
    tensor_type = value.type.tensor_type
    if inner_name is not None:
        graph.node.insert(0, _join(edit.name, inner_name, None if edit.dtype is None else tensor_type.elem_type))
        value.name = edit.name
        tensor_type.elem_type = _element_type(edit.dtype) or tensor_type.elem_type
    if edit.shape is not None:
        names = [dim.dim_param for dim in tensor_type.shape.dim] + [""] * len(edit.shape)
        sizes = [size if size >= 0 else name or None for size, name in zip(edit.shape, names, strict=False)]
        value.type.CopyFrom(_onnx().helper.make_tensor_type_proto(tensor_type.elem_type, sizes))


def _element_type(dtype: DataType | None) -> int | None:
    return None if dtype is None else int(_onnx().helper.np_dtype_to_tensor_dtype(dtype_named(NUMPY_NAMES[dtype])))


def _join(source: str, target: str, element_type: int | None) -> Any:
    if element_type is None:
        return _onnx().helper.make_node("Identity", [source], [target])
    return _onnx().helper.make_node("Cast", [source], [target], to=element_type)


def _rename(graph: Any, names: dict[str, str]) -> None:
    for value in [*graph.initializer, *graph.output]:
        value.name = names.get(value.name, value.name)
    for node in graph.node:
        node.input[:] = [names.get(name, name) for name in node.input]
        node.output[:] = [names.get(name, name) for name in node.output]
        for attribute in node.attribute:
            if attribute.HasField("g"):
                own = {value.name for value in attribute.g.input}
                _rename(attribute.g, {old: new for old, new in names.items() if old not in own})
