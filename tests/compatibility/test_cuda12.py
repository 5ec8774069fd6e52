"""Cards and drivers that need CUDA 12. No card is needed: kernels are only compiled, and the driver is a stand-in."""

import ctypes
import ctypes.util
import os
import re
import subprocess
from pathlib import Path

import pytest

import camshaft
from backends.offline import compile_for
from backends.operator_cases import CASES
from backends.test_operators import ONLY_VIEWS, SCALABLE
from compatibility.fake_driver import build_fake_driver

PACKAGE = Path(camshaft.__file__).parent
V100 = ("Tesla V100", 70)
AMPERE = ("RTX 3090", 86)


@pytest.fixture(scope="module")
def nvrtc12():
    wheel = pytest.importorskip("nvidia.cuda_nvrtc", reason="needs the package nvidia-cuda-nvrtc-cu12")
    library = Path(wheel.__path__[0]) / "lib/libnvrtc.so.12"
    ctypes.CDLL(str(library))  # Camshaft looks first among the libraries that are loaded.
    return library


def kernels_to_compile():
    """Compiling is slow, so a case of each kind takes one card in turn. The variable asks for every case."""
    wants_all = "CAMSHAFT_TEST_ALL_KERNELS" in os.environ
    names = {case.name for case in CASES} - ONLY_VIEWS if wants_all else {*SCALABLE, "attention_padded_keys"}
    for number, case in enumerate(case for case in CASES if case.name in names):
        architecture, precision = (61, 70, 72)[number % 3], case.precisions[number // 3 % len(case.precisions)]
        yield pytest.param(case, precision, architecture, id=f"{case.name}-{precision}-sm_{architecture}")


@pytest.mark.parametrize(("case", "precision", "architecture"), list(kernels_to_compile()))
def test_general_kernels_compile(case, precision, architecture, nvrtc12):
    assert compile_for(case.model(precision), precision, architecture) > 0


@pytest.fixture
def doctor(tmp_path):
    """What `camshaft doctor` prints for a card and a driver's CUDA, with NVRTC 13 and perhaps `nvrtc12` installed."""

    def run(card, cuda, nvrtc12=None):
        build_fake_driver(tmp_path, PACKAGE, card, cuda)
        inherited = [Path(folder) for folder in os.environ.get("LD_LIBRARY_PATH", "").split(":") if folder]
        folders = [tmp_path, *(folder for folder in inherited if not (folder / "libnvrtc.so.12").exists())]
        folders += [nvrtc12.parent] if nvrtc12 else []
        environment = {**os.environ, "LD_LIBRARY_PATH": ":".join(map(str, folders))}
        return subprocess.check_output([PACKAGE / "bin/camshaft", "doctor"], env=environment, text=True)

    return run


def nvrtc12_cannot_be_hidden():
    folders = [Path("/usr/local/cuda/lib64"), PACKAGE.parent / "nvidia/cuda_nvrtc/lib"]
    in_loader_cache = ctypes.util.find_library("nvrtc") == "libnvrtc.so.12"
    return in_loader_cache or any((folder / "libnvrtc.so.12").exists() for folder in folders)


@pytest.mark.skipif(nvrtc12_cannot_be_hidden(), reason="CUDA 12 is installed")
@pytest.mark.parametrize(
    ("card", "cuda", "cause"),
    [
        (V100, 13000, "Tesla V100 has compute capability 7.0"),
        (("GTX 1080", 61), 12040, "GTX 1080 has compute capability 6.1"),
        (AMPERE, 12040, "the driver of RTX 3090 supports only CUDA 12"),
    ],
)
def test_doctor_explains_what_is_too_old_for_the_nvrtc_found(doctor, card, cuda, cause):
    report = doctor(card, cuda)
    remedy = re.escape('remedy: install NVRTC for CUDA 12: pip install "camshaft[cuda12]"')
    assert re.search(rf"GPU 0 +{cause}, which is too old for the NVRTC found, 13\.\d+ \(.*\)\n +{remedy}", report)
    assert "--device auto takes cpu" in report


@pytest.mark.parametrize(("card", "cuda", "major"), [(V100, 13000, 12), (AMPERE, 12040, 12), (AMPERE, 13000, 13)])
def test_the_newest_nvrtc_that_suits_the_card_and_driver_is_taken(doctor, nvrtc12, card, cuda, major):
    report = doctor(card, cuda, nvrtc12)
    assert f"{card[0]} (sm_{card[1]}, 80 multiprocessors)" in report
    assert re.search(rf"^NVRTC +{major}\.", report, re.MULTILINE)
    assert "--device auto takes cuda:0" in report


def test_a_card_before_pascal_is_refused(doctor):
    report = doctor(("GTX 980", 52), 12040)
    assert "GTX 980 has compute capability 5.2, and Camshaft needs 6.0 or later" in report
    assert "--device auto takes cpu" in report
