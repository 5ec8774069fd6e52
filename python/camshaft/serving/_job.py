"""A batch job, apart from Ray: what there is to do, and how one chunk is done."""

import hashlib
import os
import shutil
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from camshaft import Engine, Error, _core
from camshaft.serving._items import UNFINISHED_FOLDER, Format, Item, Work
from camshaft.serving._numpy_files import NumpyFiles
from camshaft.serving._parquet_files import ParquetFiles
from camshaft.serving._rows import Arrays, joining_key, obstacle_to_batching, require_tensors, row_count, run_together
from camshaft.serving._search import Search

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
    search = Search(_FORMATS, output_folder.resolve())
    search.visit(source)
    kinds = {_FORMATS[file.suffix.lower()] for file in search.files}
    if len(kinds) != 1:
        cause = (
            f"{source} must hold either .npy and .npz files or .parquet files, and has {'both' if kinds else 'none'}"
        )
        raise Error("\n  ".join([cause, *search.unreadable_folders]))
    folder = source if source.is_dir() else source.parent
    files = [file.relative_to(folder) for file in search.files]
    _check_output_names(files)
    file_format = kinds.pop()(engine, folder, output_folder)
    _claim(output_folder, model_identity)
    work = file_format.find_work([str(file) for file in files])
    return file_format, replace(work, notes=search.notes(), unreadable_folders=search.unreadable_folders)


def _check_output_names(files: Sequence[Path]) -> None:
    """In either format, an output is named after its input, less the suffix."""
    inputs: dict[Path, Path] = {}
    for file in files:
        stem = file.with_suffix("")
        if (other := inputs.setdefault(stem, file)) != file:
            raise Error(f"{other} and {file} would both have the output {stem}\n  remedy: rename one")
        if stem.parts[0] == UNFINISHED_FOLDER:
            raise Error(f"the output of {file} would be among the job's temporary files\n  remedy: rename it")


def identify(engine: Engine, model: Path, joined_rows: int, chosen_outputs: Sequence[str] = ()) -> str:
    """All that decides a job's results, but for their last digits."""
    words = [*(_digest(path) for path, _ in _core.model_files(os.fsencode(model), b"", b"")), engine.precision]
    if chosen_outputs:
        words.append(f"giving {list(chosen_outputs)!a}")
    if joined_rows > 1 and obstacle_to_batching(engine, "auto"):
        words.append(f"joining up to {joined_rows} rows")
    return " ".join(words) + "\n"


def _digest(path: bytes) -> str:
    digest = hashlib.sha256()
    with open(path, "rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()


def _claim(output_folder: Path, model_identity: str) -> None:
    """Files that this model did not write must not pass for finished work."""
    marker = output_folder / _IDENTITY_FILE
    output_folder.mkdir(parents=True, exist_ok=True)
    if not any(output_folder.iterdir()):
        marker.write_text(model_identity)
    if not marker.exists() or marker.read_text() != model_identity:
        raise Error(
            f"{output_folder} holds files that this model, with these weights and options, did not write\n"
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
