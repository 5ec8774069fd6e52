"""A batch job over Parquet files: each row holds one run's inputs, less their first axis, and gets a row of outputs."""

import math
import uuid
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from camshaft import Engine, Error, IoSpec
from camshaft.serving._items import CHUNK_BYTES, Item, Work, written_atomically
from camshaft.serving._rows import as_float32_if_foreign, convert_numbers

_FILE_COLUMN = "input_file"
_ROW_COLUMN = "input_row"
_MAX_CHUNK_ROWS = 1024
_READ_BUFFER_BYTES = 1 << 20


@dataclass(frozen=True)
class _RowGroup:
    file: str
    index: int
    first_row: int
    is_pending: NDArray[np.bool_]


class ParquetFiles:
    def __init__(self, engine: Engine, folder: Path, output_folder: Path) -> None:
        for spec in engine.outputs:
            if spec.name in (_FILE_COLUMN, _ROW_COLUMN):
                raise Error(f'the output "{spec.name}" has the name of a key column\n  remedy: rename it in the model')
            if spec.is_optional:
                raise Error(f'the output "{spec.name}" is optional\n  remedy: give the inputs as .npz files')
        self._inputs = engine.inputs
        first_extents = {spec.shape[0] for spec in engine.inputs if spec.shape}
        self._outputs_with_rows = {s.name for s in engine.outputs if s.shape and s.shape[0] in first_extents}
        self._folder = folder
        self._output_folder = output_folder
        self._job_id = uuid.uuid4().hex[:8]

    def find_work(self, files: list[str]) -> Work:
        tasks: list[_RowGroup | Item] = []
        pending = finished = 0
        for file in files:
            try:
                sizes = self._row_group_sizes(file)
            except (OSError, ValueError, pa.ArrowException) as error:
                tasks.append(Item(file, None, f"it cannot be read: {error}"))
                pending += 1
                continue
            is_pending = ~np.isin(np.arange(sum(sizes)), self._finished_rows(file))
            starts = np.cumsum([0, *sizes]).tolist()
            groups = (_RowGroup(file, i, starts[i], is_pending[starts[i] : starts[i + 1]]) for i in range(len(sizes)))
            tasks += [group for group in groups if group.is_pending.any()]
            pending += int(is_pending.sum())
            finished += int((~is_pending).sum())
        return Work(tasks, pending, finished)

    def _row_group_sizes(self, file: str) -> list[int]:
        with pq.ParquetFile(self._folder / file) as source:
            columns = source.schema_arrow.names
            if missing := [spec.name for spec in self._inputs if spec.name not in columns and not spec.is_optional]:
                raise ValueError(f"it has no columns named {missing}")
            return [source.metadata.row_group(i).num_rows for i in range(source.num_row_groups)]

    def _finished_rows(self, file: str) -> NDArray[np.int64]:
        parts = (self._output_folder / _parts_folder(file)).glob("*.parquet")
        rows = [pq.ParquetFile(part).read([_ROW_COLUMN])[_ROW_COLUMN].to_numpy() for part in parts]
        return np.concatenate([np.empty(0, np.int64), *rows])

    def read(self, task: _RowGroup | Item) -> Iterator[list[Item]]:
        if isinstance(task, Item):
            yield [task]
            return
        offset = 0
        try:
            for batch in self._batches(task):
                rows = np.flatnonzero(task.is_pending[offset : offset + len(batch)]).tolist()
                if rows:
                    yield [self._item(task.file, task.first_row + offset + i, batch.slice(i, 1)) for i in rows]
                offset += len(batch)
        except (OSError, pa.ArrowException) as error:
            unread = task.first_row + offset + np.flatnonzero(task.is_pending[offset:])
            yield [Item(task.file, row, f"it cannot be read: {error}") for row in unread.tolist()]

    def _batches(self, group: _RowGroup) -> Iterator[Any]:
        with pq.ParquetFile(self._folder / group.file, buffer_size=_READ_BUFFER_BYTES, pre_buffer=False) as source:
            # Encoded sizes can be far below those in memory, so count the values, at the widest type's 8 bytes.
            metadata = source.metadata.row_group(group.index)
            values_bytes = 8 * sum(metadata.column(i).num_values for i in range(metadata.num_columns))
            rows = CHUNK_BYTES * metadata.num_rows // max(values_bytes, metadata.total_byte_size, 1)
            names = [spec.name for spec in self._inputs if spec.name in source.schema_arrow.names]
            yield from source.iter_batches(min(max(rows, 1), _MAX_CHUNK_ROWS), [group.index], names)

    def _item(self, file: str, row: int, cells: Any) -> Item:
        inputs = {}
        for spec in self._inputs:
            if spec.name not in cells.schema.names:
                continue
            try:
                inputs[spec.name] = _to_input(cells[spec.name], spec)
            except (ValueError, pa.ArrowException) as error:
                return Item(file, row, f'column "{spec.name}": {error}')
        return Item(file, row, inputs)

    def write(self, results: Sequence[Item]) -> None:
        good = [(result.row, result.content) for result in results if not isinstance(result.content, str)]
        if not good:
            return
        first = results[0]
        columns = {_FILE_COLUMN: [first.file] * len(good), _ROW_COLUMN: [row for row, _ in good]}
        for name in good[0][1]:
            cells = [_to_cell(outputs[name], name in self._outputs_with_rows) for _, outputs in good]
            columns[name] = pa.chunked_array(cells).combine_chunks()
        # A second try at this chunk replaces the part. A later job, which has only the rows left over, must not.
        part = _parts_folder(first.file) / f"{first.row:012}-{self._job_id}.parquet"
        with written_atomically(self._output_folder, part) as path:
            pq.write_table(pa.table(columns), path)


def _parts_folder(file: str) -> Path:
    return Path(file).with_suffix("")


def _to_input(cell: Any, spec: IoSpec) -> NDArray[Any]:
    """`cell` is an Arrow array of length 1, which becomes the first axis."""
    array = _to_numpy(cell)
    if spec.shape == ():
        array = array.reshape(())
    elif spec.shape is not None and array.ndim <= 2:
        fixed = [size for size in spec.shape[1:] if isinstance(size, int)]
        if len(fixed) == len(spec.shape) - 1 and math.prod(fixed) == array.size:
            array = array.reshape(1, *fixed)
    return array if spec.dtype.kind == "O" else convert_numbers(array, spec.dtype)


def _to_numpy(values: Any) -> NDArray[Any]:
    if values.null_count > 0:
        raise ValueError("it holds a null")
    if isinstance(values, pa.FixedShapeTensorArray):
        return np.array(values.to_numpy_ndarray())
    if not isinstance(values, pa.ListArray | pa.LargeListArray | pa.FixedSizeListArray):
        return np.array(values.to_numpy(zero_copy_only=False))
    lengths = set(values.value_lengths().to_pylist()) or {0}
    if len(lengths) > 1:
        raise ValueError("its lists differ in length")
    elements = _to_numpy(values.flatten())
    return elements.reshape(len(values), lengths.pop(), *elements.shape[1:])


def _to_cell(array: NDArray[Any], first_axis_is_row: bool) -> Any:
    """An Arrow array of length 1, whose element is `array` as nested lists."""
    shape = array.shape if first_axis_is_row else (1, *array.shape)
    values = pa.array(as_float32_if_foreign(array).ravel(), pa.string() if array.dtype.kind == "O" else None)
    for axis in reversed(range(1, len(shape))):
        offsets = np.arange(math.prod(shape[:axis]) + 1, dtype=np.int32) * shape[axis]
        values = pa.ListArray.from_arrays(offsets, values)
    return values
