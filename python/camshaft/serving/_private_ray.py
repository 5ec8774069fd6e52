"""Starts a Ray that talks to nothing beyond this machine, or joins a cluster.

Ray reads its environment when it is imported, so this module imports it late, and prepare_environment() comes first.
"""

import io
import logging
import os
import secrets
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, redirect_stdout
from typing import Any
from unittest import mock
from urllib.parse import urlsplit

import camshaft
from camshaft.serving._stop import Stop

# Ray's own actors and the readers of a batch job need logical CPUs too, however few the real ones are.
_SPARE_CPUS = 2
_STDERR = 2
_LOOPBACK = ("localhost", "127.0.0.1", "::1")


def prepare_environment(address: str | None) -> None:
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    if address is None or urlsplit(f"//{address}").hostname in _LOOPBACK:
        # Despite its name, it is what makes Ray take the loopback address on any system. Otherwise Ray finds the
        # machine's address by aiming a socket at a public one, and listens on every interface.
        os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
    if address is None and "RAY_AUTH_TOKEN_PATH" not in os.environ:
        # Ray would otherwise write a token under HOME, which may be read-only.
        os.environ.setdefault("RAY_AUTH_TOKEN", secrets.token_hex(32))
    # Ray's native handler takes SIGTERM for a crash, and prints a stack trace.
    os.environ["RAY_DISABLE_FAILURE_SIGNAL_HANDLER"] = "1"
    # A replica never blocks its event loop, so Serve's extra threads would only add hand-offs.
    os.environ.setdefault("RAY_SERVE_RUN_USER_CODE_IN_SEPARATE_THREAD", "0")
    os.environ.setdefault("RAY_SERVE_RUN_ROUTER_IN_SEPARATE_LOOP", "0")
    # By default, Ray's workers yield the processor to everything else on the machine.
    os.environ.setdefault("RAY_worker_niceness", "0")
    # On a small or busy machine, starting a process can take longer than Ray expects, and idle spares only add to it.
    os.environ.setdefault("RAY_prestart_worker_first_driver", "0")
    os.environ.setdefault("RAY_SERVE_PROXY_READY_CHECK_TIMEOUT_S", "60")


@contextmanager
def without_dashboard_process() -> Iterator[None]:
    """Keeps a head node that starts meanwhile from starting the dashboard's process.

    Ray 2.61 starts it even with the dashboard and usage reporting off, and it then asks three clouds' metadata services
    where it is. No setting stops that. Should a later Ray rename the method, this fails before anything starts.
    """
    with mock.patch("ray._private.node.Node.start_api_server"):
        yield


def keep_replica_on_loopback() -> None:
    """Call it in a replica's constructor. On a node that has the loopback address, the replica then listens only there.

    Ray 2.61 opens a gRPC port on every interface for each replica, whatever the node's address. No setting stops that.
    """
    import ray
    from ray.serve._private import replica

    host = ray.util.get_node_ip_address()
    if host in _LOOPBACK:
        add_port = replica.add_port_to_grpc_server
        replica.add_port_to_grpc_server = lambda server, _: add_port(server, join_address(host, 0))


def join_address(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


@contextmanager
def connected_ray(address: str | None, replicas: int | None, verbose: bool, stop: Stop | None = None) -> Iterator[None]:
    """Joins the cluster at `address`, or without one, runs a private Ray with room for the replicas.

    Meanwhile sys.stdout leads to stderr, since Ray prints warnings there, some of them only as it shuts down.
    """
    import ray

    stop = stop or Stop()
    with redirect_stdout(sys.stderr if verbose else _StderrUntilStop(stop)):
        try:
            # Joining may wait long for a cluster that is not there, but a node that is half started cannot be stopped.
            with _keeping_sigterm_handler(), stop.interruptible() if address else _shielding_children():
                _initialize(address, replicas, verbose)
            yield
        finally:
            ray.shutdown()


class _StderrUntilStop(io.StringIO):
    """Ray reports the end of its own actors as failures."""

    def __init__(self, stop: Stop) -> None:
        super().__init__()
        self._stop = stop

    def write(self, text: str) -> int:
        return len(text) if self._stop.is_requested else sys.stderr.write(text)


@contextmanager
def _shielding_children() -> Iterator[None]:
    """Processes that start meanwhile block SIGTERM, as Ray has them block SIGINT.

    systemd and `timeout` signal all of them at once, which would end Ray under the requests that it still holds.
    """
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


@contextmanager
def _keeping_sigterm_handler() -> Iterator[None]:
    """Ray 2.61 replaces it twice as it starts, with handlers that exit at once. No setting stops that."""
    install = signal.signal

    def install_others(number: int, handler: Any) -> Any:
        return signal.getsignal(number) if number == signal.SIGTERM else install(number, handler)

    with mock.patch("signal.signal", install_others):
        yield


@contextmanager
def _silencing_native_logs() -> Iterator[None]:
    """Ray's native code prints errors even in a job that goes well. As it starts, it announces that it will not."""
    os.environ.setdefault("RAY_BACKEND_LOG_LEVEL", "fatal")
    with open(os.devnull, "w") as nowhere, open(os.dup(_STDERR), "w") as stderr:
        os.dup2(nowhere.fileno(), _STDERR)
        try:
            yield
        finally:
            os.dup2(stderr.fileno(), _STDERR)


def _initialize(address: str | None, replicas: int | None, verbose: bool) -> None:
    import ray

    logs = {"logging_level": logging.INFO if verbose else logging.ERROR, "log_to_driver": verbose}
    gpus = sum(device.name.startswith("cuda") for device in camshaft.devices())
    cpus = max(len(os.sched_getaffinity(0)), (replicas or gpus or 1) + _SPARE_CPUS)
    try:
        if address is not None:
            ray.init(address, **logs)
            return
        with without_dashboard_process(), nullcontext() if verbose else _silencing_native_logs():
            # Ray would ask a metadata service about any TPU that it found.
            ray.init("local", num_cpus=cpus, num_gpus=gpus, resources={"TPU": 0}, include_dashboard=False, **logs)
    except Exception as error:  # Ray has no narrower type for a node that is too slow to start.
        raise camshaft.Error(f"cannot {f'join {address}' if address else 'start Ray'}: {error}") from error
