"""`camshaft serve` and `camshaft batch`."""

import argparse
import contextlib
import logging
import re
import signal
import socket
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import get_args

import camshaft
from camshaft import Engine, Error, _core
from camshaft.serving import Settings, _needing_the_extra
from camshaft.serving._private_ray import connected_ray, join_address, prepare_environment
from camshaft.serving._replica import check_servable
from camshaft.serving._rows import Batching, obstacle_to_batching
from camshaft.serving._stop import Stop

_INTERRUPTED = 128 + signal.SIGINT


def main(arguments: Sequence[str]) -> int:
    options = _parser().parse_args(arguments)
    if options.address == "local":  # Ray's word for a new instance, which must not bypass the private one's settings.
        options.address = None
    prepare_environment(options.address)
    stop = Stop()
    stop.listen()
    try:
        return _serve(options, stop) if options.command == "serve" else _batch(options, stop)
    except (KeyboardInterrupt, Exception) as error:
        if stop.is_requested:  # Ray reports some interruptions as errors of its own.
            return 0 if options.command == "serve" else _INTERRUPTED
        if not isinstance(error, Error | OSError | ValueError):
            raise
        _note(f"error: {error}")
        return 1
    finally:
        if stop.is_requested:
            stop.ignore_further_signals()


def _serve(options: argparse.Namespace, stop: Stop) -> int:
    with _needing_the_extra():
        from camshaft.serving._deployment import bind, running
    logging.getLogger("ray.serve").disabled = not options.verbose
    name = options.name or re.sub(r"^\W|[^\w.-]", "_", options.model.stem, flags=re.ASCII)
    settings = Settings(
        options.batching,
        options.max_batch_rows,
        options.max_delay_ms,
        options.max_queue,
        options.max_request_bytes,
        options.upload_timeout,
    )
    if options.address is None:
        _check_port(options.host, options.port)
    with stop.interruptible():
        engine = _build_or_load(options)
    check_servable(engine, name)
    _batching_limit(engine, options)
    stdout = sys.stdout
    with connected_ray(options.address, options.replicas, options.verbose, stop):
        with stop.interruptible():
            application = bind(engine, name, settings, options.replicas, options.device, options.threads)
        del engine  # Its device memory is the replicas' to use.
        with running(application, name, options.host, options.port, stop):
            print(
                f"serving http://{join_address(options.host, options.port)}/v2/models/{name}", file=stdout, flush=True
            )
            stop.wait()
    return 0


def _batch(options: argparse.Namespace, stop: Stop) -> int:
    with _needing_the_extra():
        from camshaft.serving._job import close_job, identify, open_job
        from camshaft.serving._pipeline import run_job
        from camshaft.serving._placement import place
    with stop.interruptible():
        engine = _build_or_load(options)
        max_rows = _batching_limit(engine, options)
        identity = identify(engine, options.model, max_rows, options.outputs)
        file_format, work = open_job(engine, identity, options.input, options.output)
    for message in [*work.notes, *(f"skipped {failure}" for failure in work.unreadable_folders)]:
        _note(message)
    engine_file = engine.to_bytes()
    del engine  # Its device memory is the replicas' to use.
    bad_items = 0
    if work.pending > 0:
        with (
            connected_ray(options.address, options.replicas, options.verbose, stop),
            stop.interruptible(),
        ):
            placement = place(engine_file, options.replicas, options.device, options.threads, spare_cpus=1)
            bad_items = run_job(placement, file_format, work, max_rows, options.verbose)
    close_job(options.output)
    failures = bad_items + len(work.unreadable_folders)
    print(f"{work.pending - bad_items} written, {work.finished_earlier} already there, {failures} failed")
    return 1 if failures else 0


def _note(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def _build_or_load(options: argparse.Namespace) -> Engine:
    # This machine may lack the GPU that the cluster's workers have.
    device = "cpu" if options.device == "cpu" else "auto"
    if options.model.suffix != ".engine" and not _core.is_engine_file(bytes(options.model)):
        return camshaft.build(
            options.model,
            device=device,
            precision=options.precision or "fp32",
            outputs=options.outputs or None,
            shapes=dict(options.shape) or None,
            threads=options.threads,
            effort=options.effort,
        )
    engine = camshaft.load(options.model, device=device, threads=options.threads)
    if options.precision not in (None, engine.precision):
        raise Error(f"{options.model} was built in {engine.precision}\n  remedy: leave --precision out")
    if options.outputs and options.outputs != [output.name for output in engine.outputs]:
        raise Error(f"{options.model} was built with other outputs\n  remedy: leave --outputs out")
    return engine


def _batching_limit(engine: Engine, options: argparse.Namespace) -> int:
    """The most rows that may be joined, which it also tells the user."""
    obstacle = obstacle_to_batching(engine, options.batching)
    _note(f"not batching: {obstacle}" if obstacle else f"batching up to {options.max_batch_rows} rows")
    return 1 if obstacle else int(options.max_batch_rows)


def _check_port(host: str, port: int) -> None:
    """Says at once what Serve would take long to."""
    try:
        socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET).close()
    except (OSError, OverflowError) as error:
        raise Error(f"cannot listen on {host}, port {port}: {error}\n  remedy: choose another --port") from None


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text} is not a positive whole number")
    return int(text)


def _shape(text: str) -> tuple[str, tuple[int, ...]]:
    name, _, sizes = text.rpartition("=")
    if name:
        with contextlib.suppress(Error):
            return name, _core.parse_shape(sizes)
    raise argparse.ArgumentTypeError(f"{text} is not of the form NAME=1x3x224x224")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="camshaft")
    commands = parser.add_subparsers(dest="command", required=True)

    serve = commands.add_parser("serve", description="Serves a model over HTTP, with the Open Inference Protocol.")
    _add_shared_options(serve)
    add = serve.add_argument
    add("--name", help="the model's name in URLs; by default, its file's")
    add("--host", default="127.0.0.1", help="the address to listen on (%(default)s)")
    add("--port", type=_count, default=8000, help="the port to listen on (%(default)s)")
    add("--max-delay-ms", type=float, default=Settings.max_delay_ms, help="the wait for a batch to fill (%(default)s)")
    add("--max-queue", type=_count, default=Settings.max_queue, help="the requests a replica holds (%(default)s)")
    add("--max-request-bytes", type=_count, default=Settings.max_request_bytes, help="the largest body (%(default)s)")
    add(
        "--upload-timeout",
        type=float,
        default=Settings.upload_timeout_seconds,
        metavar="SECONDS",
        help="how long a body may stall (%(default)s)",
    )

    batch = commands.add_parser("batch", description="Runs a model over many files. Running it again resumes.")
    _add_shared_options(batch)
    batch.add_argument("input", type=Path, help="a folder of .npy and .npz files, or of .parquet files, or one file")
    batch.add_argument("output", type=Path, help="the folder for the outputs")
    return parser


def _add_shared_options(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("model", type=Path, help="an ONNX model or an engine")
    add("--address", help="the Ray cluster to join; by default, a private Ray starts and stops with the command")
    add("--replicas", type=_count, help="copies of the engine; by default one for each GPU, or else for each node")
    add("--device", choices=["auto", "cpu", "cuda"], default="auto", help="auto takes GPUs if Ray has any")
    add("--precision", choices=["fp32", "tf32", "fp16", "bf16"], help="how far the arithmetic may depart from fp32")
    add("--outputs", action="append", default=[], metavar="TENSOR", help="one to give in place of the model's outputs")
    add("--shape", type=_shape, action="append", default=[], metavar="NAME=1x3x224x224", help="a shape to tune for")
    add("--effort", type=int, choices=range(4), default=2, help="how many candidates to time for each kernel")
    add("--threads", type=_count, help="the most threads that a run on the CPU uses")
    add("--batching", choices=get_args(Batching), default="auto", help="auto joins only provably independent rows")
    add("--max-batch-rows", type=_count, default=Settings.max_batch_rows, help="the most rows joined (%(default)s)")
    add("-v", "--verbose", action="store_true", help="show Ray's logs")
