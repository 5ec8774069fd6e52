"""A batch job on Ray Data: tasks read chunks, and actors that each hold the engine run and write them.

Chunks pass through Ray Data pickled, one to a row. It then cannot regroup their items, so the work that it repeats
after losing a worker writes the same files again.
"""

import logging
import pickle
import sys
import warnings
from collections.abc import Iterator
from typing import Any

import ray
import ray.data
from tqdm import tqdm

from camshaft import Error
from camshaft.serving._items import Format, Work
from camshaft.serving._job import process_chunk
from camshaft.serving._placement import Placement

Row = dict[str, Any]

_READER_CPUS = 0.5  # Unlike the actors' share, or Ray Data would fuse the stages and an engine would wait for the disk.
_CHUNKS_AHEAD = 2
_TRIES_AFTER_A_CRASH = 10


def _read(row: Row, file_format: Format) -> Iterator[Row]:
    for chunk in file_format.read(pickle.loads(row["task"])):
        yield {"chunk": pickle.dumps(chunk)}


class _Runner:
    def __init__(self, placement: Placement, file_format: Format, max_rows: int) -> None:
        self._engine = placement.load_engine()
        self._format = file_format
        self._max_rows = max_rows

    def __call__(self, row: Row) -> Row:
        chunk = pickle.loads(row["chunk"])
        failures = process_chunk(self._engine, self._format, chunk, self._max_rows)
        return {"items": len(chunk), "failures": pickle.dumps(failures)}


def _configure(verbose: bool) -> None:
    context = ray.data.DataContext.get_current()
    context.enable_progress_bars = False  # They count chunks, where ours counts items.
    context.print_on_execution_start = verbose
    context.target_max_block_size = 1  # One chunk to a block, which is the unit of scheduling.
    logging.getLogger("ray.data").setLevel(logging.INFO if verbose else logging.CRITICAL)
    warnings.filterwarnings("ignore", "`ray_remote_args` is deprecated")  # max_task_retries has no other form yet.


def run_job(placement: Placement, file_format: Format, work: Work, max_rows: int, verbose: bool) -> int:
    """Does the work, reporting progress and bad items on stderr. Gives the number of bad items."""
    _configure(verbose)
    tasks = ray.data.from_items(
        [{"task": pickle.dumps(task)} for task in work.tasks], override_num_blocks=len(work.tasks)
    )
    reports = tasks.flat_map(_read, fn_args=[file_format], num_cpus=_READER_CPUS).map(
        _Runner,
        fn_constructor_args=[placement, file_format, max_rows],
        compute=ray.data.ActorPoolStrategy(size=placement.replicas, max_tasks_in_flight_per_actor=_CHUNKS_AHEAD),
        num_cpus=1,
        num_gpus=placement.gpus_each,
        max_task_retries=_TRIES_AFTER_A_CRASH,
    )
    bad_items = 0
    total = work.pending + work.finished_earlier
    try:
        with tqdm(total=total, initial=work.finished_earlier, unit=" items", disable=None) as progress:
            for report in reports.iter_rows():
                for failure in pickle.loads(report["failures"]):
                    progress.write(f"skipped {failure}", file=sys.stderr)
                    bad_items += 1
                progress.update(report["items"])
    except ray.exceptions.RayError as error:
        raise Error(f"the job stopped: {error}\n  remedy: run it again to resume") from error
    return bad_items
