"""`camshaft doctor` among cuDNN packages that are only metadata and an empty library."""

import subprocess
import sys
from pathlib import Path

import pytest

import camshaft

LIBRARY = "nvidia/cudnn/lib/libcudnn.so.9"
CU12 = "nvidia-cudnn-cu12==9.10.2.21"
CU13 = "nvidia-cudnn-cu13==9.19.0.56"


def install(folder, pin, requirement=None):
    name, version = pin.split("==")
    info = folder / f"{name.replace('-', '_')}-{version}.dist-info"
    info.mkdir()
    requires = f'Requires-Dist: {requirement}; platform_system == "Linux"\n' if requirement else ""
    (info / "METADATA").write_text(f"Name: {name}\nVersion: {version}\n{requires}")
    if "cudnn" in name:
        (info / "RECORD").write_text(f"{LIBRARY},,\n")
        (folder / LIBRARY).parent.mkdir(parents=True, exist_ok=True)
        (folder / LIBRARY).touch()


def doctor(folder):
    """The real packages are hidden once Camshaft has been imported."""
    root = Path(camshaft.__file__).absolute().parents[1]
    script = f"""
import sys
sys.path.insert(0, {str(root)!r})
from camshaft.__main__ import main
sys.path[:] = [{str(folder)!r}, *(path for path in sys.path[1:] if not path.endswith("-packages"))]
main()
"""
    report = subprocess.check_output([sys.executable, "-c", script, "doctor"], text=True)
    assert "--device auto takes" in report
    return report


@pytest.mark.parametrize(("cudnn", "of_torch"), [(None, None), (CU13, None), (CU12, CU12), (None, CU12)])
def test_nothing_is_said_of_packages_that_agree(tmp_path, cudnn, of_torch):
    install(tmp_path, "torch==2.10.0", of_torch)
    if cudnn:
        install(tmp_path, cudnn)
    assert "pip uninstall" not in doctor(tmp_path)


@pytest.mark.parametrize(("of_torch", "kept"), [(CU12, CU12), (CU13, CU13), (None, CU13)])
def test_two_packages_share_their_files(tmp_path, of_torch, kept):
    install(tmp_path, "torch==2.10.0", of_torch)
    install(tmp_path, CU12)
    install(tmp_path, CU13)
    report = doctor(tmp_path)
    assert f"{CU12} and {CU13} install the same files" in report
    assert f"remedy: pip uninstall -y nvidia-cudnn-cu12 nvidia-cudnn-cu13 && pip install --no-deps {kept} " in report


def test_an_extra_has_changed_torchs_version(tmp_path):
    install(tmp_path, "torch==2.11.0", "nvidia-cudnn-cu12==9.19.0.56")
    install(tmp_path, CU12)
    report = doctor(tmp_path)
    assert f"{CU12} is installed, and torch needs nvidia-cudnn-cu12==9.19.0.56" in report
    assert "pip install --no-deps nvidia-cudnn-cu12==9.19.0.56 " in report


def test_uninstalling_one_took_the_files_of_both(tmp_path):
    install(tmp_path, CU12)
    (tmp_path / LIBRARY).unlink()
    assert f"{CU12} has lost its libraries" in doctor(tmp_path)
