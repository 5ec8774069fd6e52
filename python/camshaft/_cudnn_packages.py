"""What `camshaft doctor` says of pip's cuDNN packages, which overwrite one another without a word from pip."""

import re
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

_NAMES = ("nvidia-cudnn-cu11", "nvidia-cudnn-cu12", "nvidia-cudnn-cu13")


class Mismatch(NamedTuple):
    cause: str
    remedy: str


def find_mismatch() -> Mismatch | None:
    """Whether two packages share cuDNN's files, one has lost them, or it is not the one that torch was built with."""
    packages = {name: package for name in _NAMES if (package := _installed(name))}
    pins = [f"{name}=={package.version}" for name, package in packages.items()]
    pin_of_torch = _pin_of_torch()
    if len(pins) > 1:
        cause = f"{' and '.join(pins)} install the same files, so one has overwritten the other"
    elif any(_has_lost_libraries(package) for package in packages.values()):
        cause = f"{pins[0]} has lost its libraries, as when another cuDNN package is uninstalled"
    elif pins and pin_of_torch not in (None, pins[0]):
        cause = f"{pins[0]} is installed, and torch needs {pin_of_torch}"
    else:
        return None

    remedy = f"pip uninstall -y {' '.join(packages)} && pip install --no-deps {pin_of_torch or pins[-1]}"
    if pin_of_torch:
        remedy += "  # Camshaft uses torch's libraries, and needs no extra."
    elif len(pins) > 1:
        remedy += f"  # Or {pins[-2]}, for an older card or driver."
    return Mismatch(cause, remedy)


def _installed(name: str) -> metadata.Distribution | None:
    try:
        return metadata.distribution(name)
    except metadata.PackageNotFoundError:
        return None


def _pin_of_torch() -> str | None:
    torch = _installed("torch")
    for requirement in (torch and torch.requires) or []:
        if pin := re.match(r"(nvidia-cudnn-cu\d+)[ (]*(==[\d.]+)", requirement):
            return pin[1] + pin[2]
    return None


def _has_lost_libraries(package: metadata.Distribution) -> bool:
    # `package.files` leaves out what is missing, from Python 3.12 on.
    libraries = re.findall(r"^([^,]+/libcudnn[^,]+),", package.read_text("RECORD") or "", re.MULTILINE)
    return not all(Path(str(package.locate_file(library))).exists() for library in libraries)
