"""Layers that a script pins to a precision, as the nodes for the build to keep in fp32."""

import os
from collections.abc import Iterator
from itertools import accumulate
from typing import Any

from camshaft import _core
from camshaft.compat.tensorrt._basics import DataType
from camshaft.compat.tensorrt._network import INetworkDefinition

_FLOATS = {DataType.FLOAT, DataType.HALF, DataType.BF16}
_OWN_TYPES = {"fp16": DataType.HALF, "bf16": DataType.BF16}


def nodes_to_keep(network: INetworkDefinition, model: bytes, precision: str) -> list[str]:
    """A layer that is pinned to another float type than the engine's runs in fp32, which holds them all."""
    if precision in ("fp32", "tf32"):
        return []
    other_types = _FLOATS - {_OWN_TYPES.get(precision)}
    layers = [layer for layer in network.seen_layers() if other_types & layer.pinned_types()]
    if not layers:
        return []
    pinned = {name for layer in layers for name in _names_within(layer.node)}
    computed = _core.computed_nodes(model, os.fsencode(network.data_folder))
    if computed is None:  # Its nodes are imported only once the inputs' ranks are known.
        return [pattern for name in sorted(pinned) for pattern in (name, f"{name}/*")]
    # A function's nodes are named after its call, and a slash.
    return [name for name in computed if not pinned.isdisjoint(accumulate(name.split("/"), "{}/{}".format))]


def _names_within(node: Any) -> Iterator[str]:
    yield node.name or node.output[0]
    for attribute in node.attribute:
        for inner in attribute.g.node:
            yield from _names_within(inner)
