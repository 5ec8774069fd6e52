"""Fixtures for every test folder. A test marked `gpu` is skipped, visibly, where no GPU is usable."""

import functools
import os

import numpy as np
import pytest

# onnxruntime would otherwise report its use to its makers.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")


def pytest_addoption(parser):
    parser.addoption("--require-gpu", action="store_true", help="fail, rather than skip, if no GPU is usable")


@functools.cache
def has_gpu():
    import camshaft

    return any(device.name.startswith("cuda") for device in camshaft.devices())


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not has_gpu():
        give_up = pytest.fail if item.config.getoption("--require-gpu") else pytest.skip
        give_up("needs a GPU; run scripts/test-gpu on a host that has one")


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    """Runs the test once on each kind of device."""
    return request.param


@pytest.fixture(autouse=True)
def repeatable_draws(request):
    """What a test draws from its module's RANDOM must not depend on which tests ran before it."""
    if isinstance(random := getattr(request.module, "RANDOM", None), np.random.Generator):
        random.bit_generator.state = np.random.default_rng(1).bit_generator.state  # Modules begin with 0.


@pytest.fixture(scope="session", autouse=True)
def private_plan_cache(tmp_path_factory):
    """Keeps the tests out of the user's cache, unless a folder is named to speed up repeated runs."""
    os.environ.setdefault("CAMSHAFT_CACHE_DIR", str(tmp_path_factory.mktemp("plans")))
