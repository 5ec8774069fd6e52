"""Serves an engine over HTTP, and runs it over many files, on Ray. Only deployment() needs Ray installed."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from camshaft import Engine, Error
from camshaft.serving._replica import Replica, Response, Settings

__all__ = ["Replica", "Response", "Settings", "deployment"]


def deployment(
    engine: Engine,
    name: str,
    settings: Settings | None = None,
    *,
    replicas: int | None = None,
    device: str = "auto",
    threads: int | None = None,
) -> Any:
    """A bound Ray Serve deployment of `engine`, for serve.run() or as an argument of another deployment.

    Call it after ray.init(). This process owns the engine file that replicas start from, so it must outlive them.

    Args:
        name: The model's name in URLs, and the deployment's.
        replicas: By default, one for each GPU of the cluster, or on the CPU, one for each node.
        device: "cpu", "cuda", or "auto" for GPUs if the cluster has any.
        threads: The most that a run on the CPU uses. By default, the replicas of a node share its processors.
    """
    with _needing_the_extra():
        from camshaft.serving._deployment import bind
    return bind(engine, name, settings or Settings(), replicas, device, threads)


@contextmanager
def _needing_the_extra() -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        raise Error(f"this needs Ray ({error})\n  remedy: pip install 'camshaft[serve]'") from error
