"""A batch job over .npy and .npz files: each holds one run's inputs, and gets an .npz of its outputs."""

import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from camshaft import Engine, Error
from camshaft.serving._items import CHUNK_BYTES, Item, Work, written_atomically
from camshaft.serving._rows import Arrays, as_float32_if_foreign, required_inputs

_FILES_PER_TASK = 64


class NumpyFiles:
    def __init__(self, engine: Engine, folder: Path, output_folder: Path) -> None:
        self._input_names = [spec.name for spec in required_inputs(engine)]
        self._folder = folder
        self._output_folder = output_folder

    def find_work(self, files: list[str]) -> Work:
        pending = [file for file in files if not self._is_finished(file)]
        tasks = [pending[i : i + _FILES_PER_TASK] for i in range(0, len(pending), _FILES_PER_TASK)]
        return Work(tasks, len(pending), len(files) - len(pending))

    def _is_finished(self, file: str) -> bool:
        output, source = self._output_folder / _output_name(file), self._folder / file
        if output.is_file() and source.exists() and output.samefile(source):
            raise Error(f"the output {output} is a link to its own input\n  remedy: choose a new or empty folder")
        return output.is_file()

    def read(self, task: list[str]) -> Iterator[list[Item]]:
        chunk: list[Item] = []
        size_bytes = 0
        for file in task:
            try:
                arrays = self._load(file)
            except Exception as error:  # A damaged file can fail in NumPy, zipfile, zlib or the parser of its header.
                chunk.append(Item(file, None, f"it cannot be read: {error}"))
                continue
            chunk.append(Item(file, None, arrays))
            size_bytes += sum(array.nbytes for array in arrays.values())
            if size_bytes >= CHUNK_BYTES:
                yield chunk
                chunk, size_bytes = [], 0
        if chunk:
            yield chunk

    def _load(self, file: str) -> Arrays:
        loaded = np.load(self._folder / file, allow_pickle=False)
        if not isinstance(loaded, np.ndarray):
            with loaded:
                return {name: np.asarray(array) for name, array in loaded.items()}
        if len(self._input_names) != 1:
            raise ValueError(f"it holds one array, and the model takes {self._input_names}, which need an .npz file")
        return {self._input_names[0]: loaded}

    def write(self, results: Sequence[Item]) -> None:
        for result in results:
            if not isinstance(result.content, str):
                with written_atomically(self._output_folder, _output_name(result.file)) as path:
                    _save(path, result.content)


def _output_name(file: str) -> Path:
    return Path(file).with_suffix(".npz")


def _save(path: Path, arrays: Arrays) -> None:
    """Unlike numpy.savez, it takes any names, such as "file"."""
    with zipfile.ZipFile(path, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array.astype(str) if array.dtype.kind == "O" else as_float32_if_foreign(array))
