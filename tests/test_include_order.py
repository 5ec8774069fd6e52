"""Each folder includes only those before it, in the order that docs/architecture.md gives."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
SOURCES = ROOT / "src"
# Folders in one row do not know each other.
ORDER = [
    ["base"],
    ["shape"],
    ["ir"],
    ["calls"],
    ["reference"],
    ["onnx", "passes"],
    ["plan"],
    ["runtime"],
    ["backends/cpu", "backends/cuda"],
    ["engine"],
    ["tools"],
    ["tensorrt"],
    ["c_interface"],
]
RANKS = {folder: rank for rank, row in enumerate(ORDER) for folder in row}


def includes_of(folder):
    """Each file under the folder, with each header of src/ that it includes."""
    for path in folder.rglob("*"):
        if path.suffix in (".h", ".cpp"):
            headers = re.findall(r'^#include "(.+)"', path.read_text(), re.MULTILINE)
            yield from ((path.relative_to(ROOT), header) for header in headers if (SOURCES / header).exists())


def folder_of(header):
    (folder,) = (folder for folder in RANKS if header.startswith(f"{folder}/"))
    return folder


def test_every_folder_has_its_place_in_the_manual():
    folders = {str(path.relative_to(SOURCES)) for path in [*SOURCES.iterdir(), *SOURCES.glob("backends/*")]}
    assert folders - {"backends"} == set(RANKS)
    table = re.search(r"\| Folder of `src`.*?\n\n", (ROOT / "docs/architecture.md").read_text(), re.DOTALL)[0]
    assert [re.findall(r"`(.+?)`", row.split("|")[1]) for row in table.strip().splitlines()[2:]] == ORDER


@pytest.mark.parametrize("folder", RANKS)
def test_a_folder_includes_only_those_before_it(folder):
    found = [(path, folder_of(header)) for path, header in includes_of(SOURCES / folder)]
    assert found
    assert not [(path, other) for path, other in found if other != folder and RANKS[other] >= RANKS[folder]]


def test_kernel_families_are_reached_only_through_their_table():
    for path, header in includes_of(SOURCES):
        if re.match(r"backends/cuda/families/\w+/", header):
            assert str(path).startswith("src/backends/cuda/families/"), f"{path} includes {header}"
