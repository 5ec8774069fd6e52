"""One copy of a served model. It knows HTTP's vocabulary, but no web framework and nothing of Ray."""

import json
import math
import re
import time
from collections.abc import AsyncIterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from http import HTTPStatus
from typing import Any, get_args

import numpy as np

import camshaft
from camshaft import Engine, Error
from camshaft.serving import _protocol
from camshaft.serving._batcher import Batcher
from camshaft.serving._metrics import Metrics, exposition
from camshaft.serving._model_config import has_batch_axis, model_config
from camshaft.serving._refusal import Refusal
from camshaft.serving._rows import Arrays, Batching, obstacle_to_batching, require_tensors
from camshaft.serving._upload import Upload

_EXTENSIONS = ["binary_tensor_data", "model_configuration"]
_MODEL_PATH = re.compile(r"/v2/models/(?P<name>[^/]+)(/versions/(?P<version>[^/]+))?(?P<action>/ready|/config|/infer)?")


@dataclass(frozen=True)
class Settings:
    """How a replica batches requests, and how much it accepts."""

    batching: Batching = "auto"
    """With "auto", requests share a run only if the model's rows are provably independent."""
    max_batch_rows: int = 32
    """Requests are joined up to this many rows. A larger request runs alone."""
    max_delay_ms: float = 2
    """How long a request may wait for others while the engine is idle."""
    max_queue: int = 128
    """How many requests a replica holds at once, running or waiting. One whose body is still coming is not counted."""
    max_request_bytes: int = 64 << 20
    upload_timeout_seconds: float = 10
    """How long a request's body may stall."""

    def __post_init__(self) -> None:
        if self.batching not in get_args(Batching):
            raise ValueError(f"batching must be one of {get_args(Batching)}, not {self.batching!r}")
        for name in ("max_batch_rows", "max_queue", "max_request_bytes"):
            if getattr(self, name) < 1:
                raise ValueError(f"{name} must be at least 1")
        if not 0 <= self.max_delay_ms < math.inf:
            raise ValueError("max_delay_ms must be finite, and not negative")
        if not 0 < self.upload_timeout_seconds < math.inf:
            raise ValueError("upload_timeout_seconds must be finite, and above 0")


@dataclass(frozen=True)
class Response:
    status: int
    body: bytes = b""
    headers: Mapping[str, str] = field(default_factory=dict)


def check_servable(engine: Engine, name: str) -> None:
    if not re.fullmatch(r"\w[\w.-]*", name, re.ASCII):
        raise Error(f'"{name}" cannot name a model\n  remedy: choose a name of letters, digits, "_", "." and "-"')
    require_tensors(engine)
    _protocol.describe_model(engine, name)


class Replica:
    """Answers the Open Inference Protocol for one engine. Use it from one event loop."""

    def __init__(self, engine: Engine, name: str, settings: Settings | None = None) -> None:
        check_servable(engine, name)
        self._engine = engine
        self._name = name
        self._settings = settings or Settings()
        self._metrics = Metrics(name)
        self._held_requests = 0
        self.obstacle_to_batching = obstacle_to_batching(engine, self._settings.batching)
        """Why each request has a run of its own, or None."""
        max_rows = 1 if self.obstacle_to_batching else self._settings.max_batch_rows
        self._batcher = Batcher(engine, max_rows, self._settings.max_delay_ms / 1000, self._metrics)
        self._has_batch_axis = not self.obstacle_to_batching and has_batch_axis(engine)

    async def infer(self, inputs: Mapping[str, Any]) -> Arrays:
        """Runs NumPy arrays, batched with the other requests. Raises Error for bad inputs or a full queue."""
        with self._place_in_queue():
            return await self._batcher.run({name: np.asarray(value) for name, value in inputs.items()})

    async def handle(self, method: str, path: str, headers: Mapping[str, str], body: AsyncIterable[bytes]) -> Response:
        """Answers an HTTP request. The names of `headers` are in lower case."""
        try:
            action = self._action_at(path)
            allowed = "POST" if action == "/infer" else "GET"
            if method != allowed:
                raise Refusal(HTTPStatus.METHOD_NOT_ALLOWED, f"{path} takes {allowed}, not {method}")
        except Error as error:
            return _failure(error)
        if action == "/infer":
            return await self._handle_inference(headers, body)
        if action == "/metrics":
            text = await self._metrics_text()
            return Response(200, text.encode(), {"content-type": "text/plain; version=0.0.4"})
        return _json(200, self._description(action))

    async def _metrics_text(self) -> str:
        return exposition([self._metrics.samples()])

    def _action_at(self, path: str) -> str:
        if path in ("/v2", "/v2/health/live", "/v2/health/ready", "/metrics"):
            return path
        if not (match := _MODEL_PATH.fullmatch(path)):
            raise Refusal(HTTPStatus.NOT_FOUND, f"there is nothing at {path}")
        if match["name"] != self._name or match["version"] not in (None, "1"):
            raise Refusal(HTTPStatus.NOT_FOUND, f'the only model here is "{self._name}", version 1')
        return match["action"] or "/metadata"

    def _description(self, action: str) -> dict[str, Any]:
        max_batch_size = self._settings.max_batch_rows if self._has_batch_axis else 0
        descriptions: dict[str, dict[str, Any]] = {
            "/v2": {"name": "camshaft", "version": camshaft.__version__, "extensions": _EXTENSIONS},
            "/v2/health/live": {"live": True},
            "/v2/health/ready": {"ready": True},
            "/ready": {"name": self._name, "ready": True},
            "/metadata": _protocol.describe_model(self._engine, self._name),
            "/config": model_config(self._engine, self._name, max_batch_size, self._settings.max_delay_ms),
        }
        return descriptions[action]

    async def _handle_inference(self, headers: Mapping[str, str], chunks: AsyncIterable[bytes]) -> Response:
        start = time.monotonic()
        try:
            self._require_room()  # Before the upload too, so that a refusal costs little.
            upload = Upload(self._settings.max_request_bytes, self._settings.upload_timeout_seconds)
            body = await upload.read(headers, chunks)
            with self._place_in_queue():
                json_length = headers.get(_protocol.JSON_LENGTH_HEADER)
                request = _protocol.decode_request(self._engine, body, json_length, self._has_batch_axis)
                outputs = await self._batcher.run(request.inputs)
            response = Response(200, *_protocol.encode_response(self._name, request, outputs))
        except (Error, ValueError) as error:
            response = _failure(error)
        self._metrics.record_request(response.status, time.monotonic() - start)
        return response

    def _require_room(self) -> None:
        if self._held_requests >= self._settings.max_queue:
            raise Refusal(HTTPStatus.TOO_MANY_REQUESTS, f"the queue is full, with {self._held_requests} requests")

    @contextmanager
    def _place_in_queue(self) -> Iterator[None]:
        self._require_room()
        self._held_requests += 1
        try:
            yield
        finally:
            self._held_requests -= 1


def _json(status: int, message: object) -> Response:
    return Response(status, json.dumps(message).encode(), {"content-type": "application/json"})


def _failure(error: Exception) -> Response:
    response = _json(int(error.status) if isinstance(error, Refusal) else 400, {"error": str(error)})
    if response.status == HTTPStatus.REQUEST_TIMEOUT:  # Or the connection would go on waiting for the body.
        return replace(response, headers={**response.headers, "connection": "close"})
    return response
