"""A batch job, apart from Ray: what there is to do, and how one chunk is done."""

import shutil
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from camshaft import Engine, Error
from camshaft.serving._items import UNFINISHED_FOLDER, Format, Item, Work
from camshaft.serving._numpy_files import NumpyFiles
from camshaft.serving._parquet_files import ParquetFiles
from camshaft.serving._rows import Arrays, joining_key, require_tensors, row_count, run_together

_FORMATS: dict[str, type[NumpyFiles | ParquetFiles]] = {
    ".npy": NumpyFiles,
    ".npz": NumpyFiles,
    ".parquet": ParquetFiles,
}
_IDENTITY_FILE = ".camshaft-job"


def open_job(engine: Engine, model_identity: str, source: Path, output_folder: Path) -> tuple[Format, Work]:
    """Finds the work that is left, and makes the output folder ready for it."""
    require_tensors(engine)
    source, output_folder = source.absolute(), output_folder.absolute()
    if not source.exists():
        raise Error(f"{source} does not exist")
    if output_folder.resolve().is_relative_to(source.resolve()):
        raise Error("the output folder is inside the input\n  remedy: choose a folder beside it")
    folder, paths = (source, source.rglob("*")) if source.is_dir() else (source.parent, iter([source]))
    files = sorted(path for path in paths if path.suffix in _FORMATS and not path.is_dir())
    kinds = {_FORMATS[file.suffix] for file in files}
    if len(kinds) != 1:
        raise Error(
            f"{source} must hold either .npy and .npz files or .parquet files, and has {'both' if kinds else 'none'}"
        )
    file_format = kinds.pop()(engine, folder, output_folder)
    _claim(output_folder, model_identity)
    return file_format, file_format.find_work([str(file.relative_to(folder)) for file in files])


def _claim(output_folder: Path, model_identity: str) -> None:
    """Files that this model did not write must not pass for finished work."""
    marker = output_folder / _IDENTITY_FILE
    output_folder.mkdir(parents=True, exist_ok=True)
    if not any(output_folder.iterdir()):
        marker.write_text(model_identity)
    if not marker.exists() or marker.read_text() != model_identity:
        raise Error(
            f"{output_folder} holds files that this model, in this precision, did not write\n"
            "  remedy: choose a new or empty folder"
        )
    (output_folder / UNFINISHED_FOLDER).mkdir(exist_ok=True)


def close_job(output_folder: Path) -> None:
    shutil.rmtree(output_folder / UNFINISHED_FOLDER, ignore_errors=True)


def process_chunk(engine: Engine, file_format: Format, chunk: Sequence[Item], max_rows: int) -> list[str]:
    """Runs the items and writes their outputs. Gives a message for each bad one."""
    results = list(chunk)
    for batch in _batches(chunk, max_rows):
        for position, result in zip(batch, run_together(engine, list(batch.values())), strict=True):
            results[position] = replace(chunk[position], content=str(result) if isinstance(result, Error) else result)
    file_format.write(results)
    return [f"{result}: {result.content}" for result in results if isinstance(result.content, str)]


def _batches(chunk: Sequence[Item], max_rows: int) -> Iterator[dict[int, Arrays]]:
    """The inputs that can share a run, by their positions in the chunk."""
    open_batches: dict[Hashable, dict[int, Arrays]] = defaultdict(dict)
    rows: dict[Hashable, int] = defaultdict(int)
    for position, item in enumerate(chunk):
        if isinstance(item.content, str):
            continue
        key = joining_key(item.content)
        if key in open_batches and rows[key] + row_count(item.content) > max_rows:
            yield open_batches.pop(key)
            rows[key] = 0
        open_batches[key][position] = item.content
        rows[key] += row_count(item.content)
    yield from open_batches.values()
