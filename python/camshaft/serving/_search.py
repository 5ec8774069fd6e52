"""Finds a batch job's input files, and accounts for everything that it passes over."""

from collections.abc import Container
from dataclasses import dataclass, field
from pathlib import Path

from camshaft import Error

_MOST_NAMES_SHOWN = 5


@dataclass
class Search:
    """Follows links. It fails if it meets the output folder, whose files would pass for inputs or be replaced."""

    suffixes: Container[str]
    real_output_folder: Path
    files: list[Path] = field(default_factory=list)
    unreadable_folders: list[str] = field(default_factory=list)
    _cycles: list[Path] = field(default_factory=list)
    _other_files: list[Path] = field(default_factory=list)

    def visit(self, path: Path, real_parents: tuple[Path, ...] = ()) -> None:
        try:
            if path.is_dir():
                self._visit_folder(path, real_parents)
            elif path.suffix.lower() in self.suffixes:
                if path.exists():
                    self._refuse_inside_output(path)
                self.files.append(path)
            else:
                self._other_files.append(path)
        except OSError as error:
            self.unreadable_folders.append(f"{path}: it cannot be read: {error.strerror}")

    def _visit_folder(self, folder: Path, real_parents: tuple[Path, ...]) -> None:
        real = folder.resolve()
        if any(parent.is_relative_to(real) for parent in real_parents):
            self._cycles.append(folder)
            return
        if self.real_output_folder.is_relative_to(real):
            raise Error(f"the output folder is inside the input {folder}\n  remedy: choose a folder beside it")
        self._refuse_inside_output(folder)
        for entry in sorted(folder.iterdir()):
            self.visit(entry, (*real_parents, real))

    def _refuse_inside_output(self, path: Path) -> None:
        if path.resolve().is_relative_to(self.real_output_folder):
            raise Error(f"the input {path} is inside the output folder\n  remedy: choose a new or empty folder")

    def notes(self) -> list[str]:
        notes = [f"not following {link}: it leads back to a folder that holds it" for link in self._cycles]
        if self._other_files:
            unnamed = len(self._other_files) - _MOST_NAMES_SHOWN
            names = ", ".join(map(str, self._other_files[:_MOST_NAMES_SHOWN]))
            notes.append(
                f"ignoring what is not .npy, .npz or .parquet: {names}" + f" and {unnamed} more" * (unnamed > 0)
            )
        return notes
