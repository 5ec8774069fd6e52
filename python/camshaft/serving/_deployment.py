"""Replicas on Ray Serve."""

import asyncio
import contextlib
import uuid
from collections.abc import Iterator
from typing import Any

import ray
from ray import serve
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy
from starlette import requests, responses

from camshaft import Engine, Error
from camshaft.serving._metrics import Samples, exposition
from camshaft.serving._placement import Placement, place
from camshaft.serving._private_ray import keep_replica_on_loopback
from camshaft.serving._replica import Replica, Settings, check_servable
from camshaft.serving._stop import Stop

_REPORT_PERIOD_SECONDS = 1


class MetricsBoard:
    """Holds each replica's latest counts, since a scrape reaches only one. Those of a lost replica stay in the sum."""

    def __init__(self) -> None:
        self._samples: dict[str, Samples] = {}

    def report(self, replica_id: str, samples: Samples) -> None:
        self._samples[replica_id] = samples

    def text(self) -> str:
        return exposition(self._samples.values())


class ServedReplica(Replica):
    async def __init__(self, placement: Placement, name: str, settings: Settings, board: Any) -> None:  # type: ignore[misc]
        keep_replica_on_loopback()
        super().__init__(await asyncio.to_thread(placement.load_engine), name, settings)
        self._board = board
        self._id = uuid.uuid4().hex
        self._reporter = asyncio.create_task(self._report_periodically())

    async def __call__(self, request: requests.Request) -> responses.Response:
        path = request.scope["path"].removeprefix(request.scope.get("root_path", "").rstrip("/"))
        response = await self.handle(request.method, path, request.headers, request.stream())
        return responses.Response(response.body, response.status, response.headers)

    async def _report(self) -> None:
        await self._board.report.remote(self._id, self._metrics.samples())

    async def _report_periodically(self) -> None:
        while True:
            await asyncio.sleep(_REPORT_PERIOD_SECONDS)
            with contextlib.suppress(ray.exceptions.RayActorError):  # The board restarts by itself.
                await self._report()

    async def _metrics_text(self) -> str:
        await self._report()
        return str(await self._board.text.remote())


def bind(engine: Engine, name: str, settings: Settings, replicas: int | None, device: str, threads: int | None) -> Any:
    check_servable(engine, name)
    placement = place(engine.to_bytes(), replicas, device, threads)
    here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=True)
    board = ray.remote(num_cpus=0, max_restarts=-1, scheduling_strategy=here)(MetricsBoard).remote()
    return serve.deployment(
        ServedReplica,
        name=name,
        num_replicas=placement.replicas,
        ray_actor_options={"num_cpus": 1, "num_gpus": placement.gpus_each},
        # Beyond its queue, a replica needs room to answer health checks, and to refuse with 429.
        max_ongoing_requests=2 * settings.max_queue,
        max_queued_requests=settings.max_queue,
        logging_config={"enable_access_log": False},
    ).bind(placement, name, settings, board)


@contextlib.contextmanager
def running(application: Any, name: str, host: str, port: int, stop: Stop) -> Iterator[None]:
    """Serves `application` from the head node, then leaves the cluster's Serve as it was."""
    before = serve.status()
    if name in before.applications:
        raise Error(f'the cluster already serves an application named "{name}"\n  remedy: choose another --name')
    try:
        serve.start(proxy_location="HeadOnly", http_options={"host": host, "port": port})
        with stop.interruptible():
            serve.run(application, name=name)
        yield
    except (RuntimeError, ray.exceptions.RayError, serve.exceptions.RayServeException) as error:
        raise Error(f"Ray Serve failed: {error}") from error
    finally:
        with contextlib.suppress(serve.exceptions.RayServeException):  # Serve may have failed to start.
            serve.delete(name)  # It waits for the requests in flight, which shutdown() would cut off.
        if not before.proxies:
            serve.shutdown()
