"""Gathers concurrent requests into runs."""

import asyncio
import time
from collections.abc import Hashable
from dataclasses import dataclass

from camshaft import Engine, Error
from camshaft.serving._metrics import Metrics
from camshaft.serving._rows import Arrays, joining_key, row_count, run_together


@dataclass(eq=False)
class _Waiter:
    inputs: Arrays
    key: Hashable
    rows: int
    deadline: float
    result: asyncio.Future[Arrays | Error]


class Batcher:
    """Makes one run at a time, off the event loop. The oldest request goes next, with those that can join it."""

    def __init__(self, engine: Engine, max_rows: int, delay_seconds: float, metrics: Metrics) -> None:
        self._engine = engine
        self._max_rows = max_rows
        self._delay_seconds = delay_seconds
        self._metrics = metrics
        self._waiters: list[_Waiter] = []
        self._arrival: asyncio.Future[None] | None = None
        self._task: asyncio.Task[None] | None = None

    async def run(self, inputs: Arrays) -> Arrays:
        # A request with no rows to join counts as a full batch, so it does not wait.
        rows = row_count(inputs) or self._max_rows
        deadline = time.monotonic() + self._delay_seconds
        waiter = _Waiter(inputs, joining_key(inputs), rows, deadline, asyncio.get_running_loop().create_future())
        self._waiters.append(waiter)
        if self._arrival is not None and not self._arrival.done():
            self._arrival.set_result(None)
        if self._task is None or self._task.done():
            self._task = asyncio.create_task(self._drain())
        try:
            result = await waiter.result
        except asyncio.CancelledError:
            self._remove([waiter])
            raise
        if isinstance(result, Error):
            raise result
        return result

    async def _drain(self) -> None:
        while self._waiters:
            batch, is_full = self._next_batch()
            seconds_left = batch[0].deadline - time.monotonic()
            if is_full or seconds_left <= 0:
                self._remove(batch)
                await self._run_batch(batch)
            else:
                self._arrival = asyncio.get_running_loop().create_future()
                await asyncio.wait([self._arrival], timeout=seconds_left)

    def _next_batch(self) -> tuple[list[_Waiter], bool]:
        oldest = self._waiters[0]
        batch, rows = [oldest], oldest.rows
        for waiter in self._waiters[1:]:
            if waiter.key != oldest.key:
                continue
            if rows + waiter.rows > self._max_rows:
                return batch, True
            batch.append(waiter)
            rows += waiter.rows
        return batch, rows >= self._max_rows

    def _remove(self, leaving: list[_Waiter]) -> None:
        self._waiters = [waiter for waiter in self._waiters if waiter not in leaving]

    async def _run_batch(self, batch: list[_Waiter]) -> None:
        start = time.monotonic()
        run = asyncio.create_task(asyncio.to_thread(run_together, self._engine, [waiter.inputs for waiter in batch]))
        await asyncio.wait([run])
        self._metrics.record_batch(len(batch), time.monotonic() - start)
        for i, waiter in enumerate(batch):
            if waiter.result.cancelled():
                continue
            if failure := run.exception():
                waiter.result.set_exception(failure)
            else:
                waiter.result.set_result(run.result()[i])
