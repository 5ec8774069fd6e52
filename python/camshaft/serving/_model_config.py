"""Triton's model configuration, from which its clients learn the types, the shapes and the batch axis."""

from typing import Any

from camshaft import Engine, IoSpec
from camshaft.serving._protocol import describe_port


def has_batch_axis(engine: Engine) -> bool:
    """Whether every port has a free first axis and at least one more, as Triton requires of a model that batches."""
    shapes = [spec.shape or () for spec in [*engine.inputs, *engine.outputs]]
    return all(len(shape) > 1 and not isinstance(shape[0], int) for shape in shapes)


def model_config(engine: Engine, name: str, max_batch_size: int, max_delay_ms: float) -> dict[str, Any]:
    """With a `max_batch_size` above 0, `dims` leave out the first axis."""

    def port(spec: IoSpec) -> dict[str, Any]:
        metadata = describe_port(spec)
        return {
            "name": spec.name,
            "data_type": "TYPE_" + metadata["datatype"].replace("BYTES", "STRING"),
            "dims": metadata["shape"][1:] if max_batch_size else metadata["shape"],
            "is_shape_tensor": False,
        }

    batching = {"preferred_batch_size": [], "max_queue_delay_microseconds": round(max_delay_ms * 1000)}
    return {
        "name": name,
        "platform": "camshaft",
        "backend": "camshaft",
        "version_policy": {"latest": {"num_versions": 1}},
        "max_batch_size": max_batch_size,
        "input": [
            {**port(spec), "format": "FORMAT_NONE", "allow_ragged_batch": False, "optional": spec.is_optional}
            for spec in engine.inputs
        ],
        "output": [{**port(spec), "label_filename": ""} for spec in engine.outputs],
        **({"dynamic_batching": batching} if max_batch_size else {}),
        "parameters": {},
        "model_transaction_policy": {"decoupled": False},
    }
