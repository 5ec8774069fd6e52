"""What the CUDA back end asks of the driver, seen by a stand-in that needs no card. Each case has its own process."""

import ctypes
import gc
import os
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest

import camshaft
from compatibility.fake_driver import build_fake_driver
from small_models import parse

PACKAGE = Path(camshaft.__file__).parent
PER_THREAD_STREAM, STREAM = 2, 4096
TWO_KERNELS = parse("g (float[n, 64] x) => (float[n, 64] y) { s = Softmax(x)  y = LogSoftmax(s) }")
ONLY_COPIES = parse("g (uint8[1, n] x) => (uint8[n] y) <int64[1] axes = {0}> { y = Squeeze(x, axes) }")


@pytest.fixture
def beside_stand_in(tmp_path):
    """Calls a function of this module in a process that finds its libraries first in `tmp_path`."""

    def run(function, variables=(), card=("RTX 3090", 86), **cards):
        build_fake_driver(tmp_path, PACKAGE, card, 13000, **cards)
        environment = {
            **os.environ,
            "LD_LIBRARY_PATH": f"{tmp_path}:{os.environ.get('LD_LIBRARY_PATH', '')}",
            "PYTHONPATH": os.pathsep.join(sys.path),
            **dict(variables),
        }
        script = f"import {function.__module__} as tests; tests.{function.__name__}()"
        subprocess.run([sys.executable, "-c", script], env=environment, check=True)

    return run


def driver():
    return ctypes.CDLL("libcuda.so.1")


def count(name):
    return ctypes.c_int.in_dll(driver(), name).value


def allocate(size, function="cuMemAlloc_v2"):
    address = ctypes.c_void_p()
    getattr(driver(), function)(ctypes.byref(address), ctypes.c_size_t(size))
    return address.value


def build(model=TWO_KERNELS, **options):
    return camshaft.build(model, **{"device": "cuda", "effort": 0, "specialize_repeated_shapes": False, **options})


def enqueuer(engine):
    """Runs one context on a given stream, with its tensors on the card."""
    context, x, y = engine._core.raw_context(), allocate(1 << 16), allocate(1 << 16)
    return lambda stream, rows=4: context.run([(x, (rows, 64), True)], [y], stream)


def list_cards():
    assert [device.name for device in camshaft.devices()] == ["cpu", "cuda:0", "cuda:1", "cuda:2"]
    assert count("contexts_made") == 0
    with pytest.raises(camshaft.Error, match="cannot start the GPU"):
        build(ONLY_COPIES, device="cuda:0")
    assert build(ONLY_COPIES, device="auto").device == "cuda:1"
    assert count("contexts_made") == 1


def test_cards_are_listed_without_contexts_and_a_busy_one_is_passed_over(beside_stand_in):
    beside_stand_in(list_cards, cards=3, busy_card=0)


def ask_the_provider_for_a_free_card():
    from camshaft.compat.onnxruntime import PROVIDER, InferenceSession

    session = InferenceSession(TWO_KERNELS.SerializeToString(), providers=[(PROVIDER, {"device_id": 2})])
    assert session.get_providers()[0] == PROVIDER
    assert count("contexts_made") == 1


def test_the_provider_takes_the_card_that_it_is_asked_for_beside_a_busy_one(beside_stand_in):
    beside_stand_in(ask_the_provider_for_a_free_card, cards=3, busy_card=0)


def outlive_the_context():
    engine, x = build(), np.ones((4, 64), "f")
    enqueue = enqueuer(engine)
    for _ in range(3):
        engine.run([x])
        enqueue(STREAM)
    driver().cuDevicePrimaryCtxReset_v2(0)
    for use in (lambda: engine.run([x]), engine.synchronize, lambda: enqueue(0)):
        with pytest.raises(camshaft.Error, match=r"CUDA context .* has been destroyed"):
            use()
    successor = build()  # In a context with the same handle, and perhaps memory at the same addresses.
    held = count("allocations")
    engine = enqueue = use = None
    gc.collect()
    assert count("allocations") == held
    assert successor.run([x])["y"].shape == x.shape


def test_an_engine_outlives_its_context(beside_stand_in):
    beside_stand_in(outlive_the_context)


def take_turns_on_the_per_thread_stream():
    enqueue = enqueuer(build())
    enqueue(PER_THREAD_STREAM)
    before = count("stream_waits")
    enqueue(PER_THREAD_STREAM)
    assert count("stream_waits") == before
    other = threading.Thread(target=enqueue, args=[PER_THREAD_STREAM])
    other.start()
    other.join()
    enqueue(PER_THREAD_STREAM)
    assert count("stream_waits") == before + 2


def test_each_threads_own_stream_waits_for_the_last_user_of_the_context(beside_stand_in):
    beside_stand_in(take_turns_on_the_per_thread_stream)


def capture_and_outlive_the_engine():
    build()  # The context's own allocation stays.
    gc.collect()
    unused = count("allocations")
    engine = build()
    enqueue = enqueuer(engine)
    driver().capture(STREAM)
    enqueue(STREAM)
    enqueue(STREAM, rows=256)
    with pytest.raises(camshaft.Error, match="being captured"):
        engine.run([np.ones((4, 64), "f")], stream=STREAM)
    driver().capture(0)
    assert count("spoiled_captures") == 0
    engine = enqueue = None
    gc.collect()
    callers = 2
    assert count("allocations") >= unused + callers + 3  # Two arenas, and the word for faults.
    driver().destroy_captured_graphs()
    build().run([np.ones((4, 64), "f")])
    gc.collect()
    assert count("allocations") == unused + callers


def test_a_captured_graph_holds_its_memory_until_it_is_destroyed(beside_stand_in):
    beside_stand_in(capture_and_outlive_the_engine)


def tune_during_a_capture():
    engine = build(effort=1, specialize_repeated_shapes=True)
    enqueue = enqueuer(engine)
    driver().capture(STREAM)
    for _ in range(20):
        enqueue(STREAM)
    engine.wait_for_tuning()
    assert count("spoiled_captures") == 0


def test_background_tuning_spoils_no_capture(beside_stand_in):
    beside_stand_in(tune_during_a_capture)


def stage_copies():
    engine = build(ONLY_COPIES)
    pinned = np.ctypeslib.as_array((ctypes.c_uint8 * (1 << 20)).from_address(allocate(1 << 20, "cuMemHostAlloc")))
    pinned[:] = np.arange(pinned.size) % 251
    engine.run([pinned[None, :9]])
    unstaged = count("pinned_bytes")
    engine.run([pinned[None, : 1 << 19]], outputs={"y": pinned[1 << 19 :]})
    np.testing.assert_array_equal(pinned[1 << 19 :], pinned[: 1 << 19])
    assert count("pinned_bytes") == unstaged

    x = np.random.default_rng(0).integers(256, size=(1, 40_000_001), dtype=np.uint8)
    for size in (1 << 18, 300_001, 3_000_003, 1 << 24, x.size, 700_007):
        np.testing.assert_array_equal(engine.run([x[:, -size:]])["y"], x[0, -size:])
    assert 0 < count("pinned_bytes") - unstaged <= 16 << 20


def test_pageable_arrays_go_through_bounded_staging_and_pinned_ones_do_not(beside_stand_in):
    beside_stand_in(stage_copies)


def copy_without_staging():
    engine = build(ONLY_COPIES)
    x = np.random.default_rng(0).integers(256, size=(1, 3_000_003), dtype=np.uint8)
    unstaged = count("pinned_bytes")
    np.testing.assert_array_equal(engine.run([x])["y"], x[0])
    assert count("pinned_bytes") - unstaged < 4096


def test_an_integrated_gpu_needs_no_staging(beside_stand_in):
    beside_stand_in(copy_without_staging, card=("Orin", 87))


# As the real one does, it aborts unless the loader can give it the cuBLASLt of its own CUDA.
CUDNN = """
#include <dlfcn.h>
#include <stdlib.h>
size_t cudnnGetVersion(void) { return 91200; }
size_t cudnnGetCudartVersion(void) { return CUDA * 1000; }
const char* cudnnGetErrorString(void) { return "it is only a stand-in"; }
int cudnnCreate(void) {
  if (dlopen(CUBLAS, RTLD_LAZY | RTLD_NOLOAD) == NULL) abort();
  return 1;
}
"""
CUDNN_OTHERS = "SetStream BackendCreateDescriptor BackendDestroyDescriptor BackendSetAttribute BackendGetAttribute"


def convolve():
    model = parse("g (float[1, 8, 9, 9] x, float[8, 8, 3, 3] w) => (float[1, 8, 7, 7] y) { y = Conv(x, w) }")
    assert build(model).run([np.ones((1, 8, 9, 9), "f"), np.ones((8, 8, 3, 3), "f")])["y"].shape == (1, 8, 7, 7)


@pytest.mark.parametrize(("cuda", "reason"), [(13, "only a stand-in"), (99, "install cuBLAS, which cuDNN needs")])
def test_cudnn_is_opened_after_its_cublas_or_not_at_all(beside_stand_in, tmp_path, capfd, cuda, reason):
    toolkit = tmp_path / "toolkit/lib64"
    toolkit.mkdir(parents=True)
    others = [f"void cudnn{name}() {{}}" for name in [*CUDNN_OTHERS.split(), "BackendFinalize", "BackendExecute"]]
    libraries = {tmp_path / "libcudnn.so.9": CUDNN + "\n".join(others), toolkit / "libcublasLt.so.13": ""}
    for path, source in libraries.items():
        facts = [f"-DCUDA={cuda}", f'-DCUBLAS="libcublasLt.so.{cuda}"', f"-Wl,-soname,{path.name}"]
        subprocess.run(["cc", "-shared", "-fPIC", *facts, "-xc", "-", "-o", path], input=source, text=True, check=True)
    beside_stand_in(convolve, {"CUDA_HOME": str(toolkit.parent), "CAMSHAFT_LOG": "warning"})
    assert reason in capfd.readouterr().err
