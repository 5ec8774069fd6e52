"""What a batch job asks of a format of input files."""

import os
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from camshaft.serving._rows import Arrays

CHUNK_BYTES = 16 << 20
"""About the most input that a chunk holds, unless one item is larger."""
UNFINISHED_FOLDER = ".unfinished"


@dataclass(frozen=True)
class Item:
    """One run's arrays, or why there are none. `row` is None if the item is all of its file."""

    file: str
    row: int | None
    content: Arrays | str

    def __str__(self) -> str:
        return self.file if self.row is None else f"{self.file}, row {self.row}"


@dataclass(frozen=True)
class Work:
    tasks: list[Any]
    """What to read, in pieces that can be read in parallel."""
    pending: int
    finished_earlier: int
    notes: Sequence[str] = ()
    """What the search for inputs passed over, and why."""
    unreadable_folders: Sequence[str] = ()


class Format(Protocol):
    def find_work(self, files: list[str]) -> Work:
        """The items of `files` that have no output yet."""

    def read(self, task: Any) -> Iterator[list[Item]]:
        """A task's items, in chunks. The same task always gives the same chunks."""

    def write(self, results: Sequence[Item]) -> None:
        """Stores a chunk's outputs, leaving out the failures. Doing so twice is the same as once."""


@contextmanager
def written_atomically(output_folder: Path, relative_path: Path) -> Iterator[Path]:
    """A path to write to. The file then appears whole, so its presence shows that its work is done."""
    temporary = output_folder / UNFINISHED_FOLDER / uuid.uuid4().hex
    yield temporary
    with temporary.open("rb") as file:
        os.fsync(file.fileno())
    (output_folder / relative_path).parent.mkdir(parents=True, exist_ok=True)
    temporary.replace(output_folder / relative_path)
