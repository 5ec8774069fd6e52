"""One engine in a long-lived service: many threads, ever-changing shapes, and memory that must not grow."""

import ctypes
import multiprocessing
import os
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import camshaft
from backends.operator_cases.case import case, data, integers, weight
from backends.test_operators import assert_close
from camshaft import _core

THREADS = 8

# Library calls, generated kernels, a loop, and an output whose size depends on the data.
MIXED = case(
    "mixed",
    """
    features = Conv<pads=[1, 1, 1, 1]>(image, filter)  active = Relu(features)
    flat = Reshape(active, $[0, 8, -1])  tokens = Transpose<perm=[0, 2, 1]>(flat)
    normal = LayerNormalization(tokens, scale)  scores = MatMul(normal, flat)  shares = Softmax(scores)
    mixed = MatMul(shares, tokens)
    y = Loop(trips, "", mixed) <body = b (int64 i, bool c, h) => (c, next) { p = MatMul(h, w)  next = Tanh(p) }>
    where = NonZero(labels)""",
    image="f32[n,3,h,w]",
    labels=data("i64[n,w]", integers(0, 1)),
    trips=data("i64[]", integers(0, 3)),
    filter=weight("f32[8,3,3,3]"),
    scale=weight("f32[8]", lambda random, shape: random.uniform(0.1, 0.3, shape)),
    w=weight("f32[8,8]"),
)

SMALL = case(
    "small",
    "rows = Gather(table, ids)  p = MatMul(rows, w)  y = Softmax(p)",
    ids=data("i64[n,t]", integers(0, 9)),
    table=weight("f32[10,4]"),
    w=weight("f32[4,4]"),
)


def test_eight_threads_share_an_engine_at_changing_shapes(device):
    model = MIXED.model()
    engine = camshaft.build(model, device=device, threads=2, shapes={"image": (2, 3, 4, 4), "labels": (2, 4)})
    sizes = [{"n": n, "h": h, "w": w} for n in (1, 2, 5) for h in range(1, 11) for w in range(1, 11)]
    feeds = [MIXED.feeds(size, seed=seed) for seed, size in enumerate(sizes)]
    expected = [_core.interpret(model, feed) for feed in feeds]
    start = threading.Barrier(THREADS)

    def run_all(thread):
        # Pairs of threads take one order, so that they also meet at a shape's first run.
        order = np.random.default_rng(thread // 2).permutation(len(feeds))
        start.wait()
        return [(job, engine.run(feeds[job])) for job in order]

    with ThreadPoolExecutor(THREADS) as pool:
        results = [result for batch in pool.map(run_all, range(THREADS)) for result in batch]
    for job, outputs in results:
        for name, want in expected[job].items():
            assert_close(outputs[name], want, MIXED, "fp32", f"{name} at {sizes[job]}")


def resident_bytes():
    ctypes.CDLL(None).malloc_trim(0)
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def driver_in_this_thread():
    driver, context = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p()
    assert driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0) == 0
    assert driver.cuCtxSetCurrent(context) == 0
    return driver


def used_gpu_bytes():
    """By every process."""
    free, total = ctypes.c_size_t(), ctypes.c_size_t()
    assert driver_in_this_thread().cuMemGetInfo_v2(ctypes.byref(free), ctypes.byref(total)) == 0
    return total.value - free.value


def growth_over_100_000_runs(device):
    """Of every ten runs, one is at a shape that was never seen, and one fails."""
    engine = camshaft.build(SMALL.model(), device=device, threads=1)
    usual = [SMALL.feeds({"n": n, "t": 3}) for n in range(1, 9)]
    wide_shapes = np.random.default_rng(0).permutation([(n, t) for t in range(1, 143) for n in range(1, t)])[:10_000]

    def memory_after(new_shapes, usual):
        for shape in new_shapes:
            for feed in [*usual, {"ids": np.zeros(shape, np.int64)}]:
                engine.run(feed)
            with pytest.raises(camshaft.Error, match="out of range"):
                engine.run({"ids": np.array([[10]])})
        engine.wait_for_tuning()
        return np.array([resident_bytes(), used_gpu_bytes() if device == "cuda" else 0])

    engine.run({"ids": np.zeros((142, 142), np.int64)})
    memory_after(wide_shapes[:100], usual)
    # cuBLASLt remembers up to 8,192 products. Shapes that are turned round give it the same ones, but are new to us.
    with_caches_full = memory_after(wide_shapes, [])
    return memory_after(wide_shapes[:, ::-1], usual) - with_caches_full


def in_a_fresh_process(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(function, *arguments).result()


def test_memory_stays_flat(device):
    host_bytes, gpu_bytes = in_a_fresh_process(growth_over_100_000_runs, device)
    assert host_bytes < 1 << 20  # The smallest allocation, leaked at each run, would come to three times this.
    if "PYTEST_XDIST_WORKER" not in os.environ:  # Otherwise other tests are using the GPU.
        assert gpu_bytes <= 2 << 20  # The driver's granularity.


def refusals_during(work):
    """How often another thread, which synchronizes the device all the time, is refused."""
    done = threading.Event()

    def synchronize_all_the_time():
        driver = driver_in_this_thread()
        return sum(driver.cuCtxSynchronize() != 0 for _ in iter(done.is_set, True))

    with ThreadPoolExecutor(1) as other_thread:
        refusals = other_thread.submit(synchronize_all_the_time)
        try:
            work()
        finally:
            done.set()
    return refusals.result()


@pytest.fixture
def library_products(monkeypatch):
    monkeypatch.setenv("CAMSHAFT_SKIP_TACTICS", "Hopper,mma")


def count_refusals_beside_long_library_calls():
    nodes = "a = Softmax(x)  b = MatMul(a, w)  c = Softmax(b)  y = ReduceMax(c, $[1])"
    example = case("long", nodes, x="f32[n,4096]", w=weight("f32[4096,4096]"))
    engine = camshaft.build(example.model(), device="cuda", effort=0, specialize_repeated_shapes=False)
    x = example.feeds({"n": 1100})["x"]
    assert any("cuBLASLt" in step.tactic for step in engine.profile([x], repeats=1))
    return refusals_during(lambda: [engine.run([x[:n]]) for n in range(1000, 1020) for _ in range(8)])


def count_refused_synchronizations(calls_library_last):
    nodes = "rows = Gather(table, ids)  shares = Softmax(rows)  y = MatMul(shares, w)"
    ending_in_library = case(
        "last", nodes, ids=data("i64[n,t]", integers(0, 9)), table=weight("f32[10,4]"), w=weight("f32[4,8]")
    )
    example = ending_in_library if calls_library_last else SMALL
    engine = camshaft.build(example.model(), device="cuda", effort=0)

    def run_at_many_shapes():
        for n in range(1, 100):
            feeds = example.feeds({"n": n, "t": 3})
            want = _core.interpret(example.model(), feeds)["y"]
            for _ in range(20):
                assert_close(engine.run(feeds)["y"], want, example, "fp32", f"n = {n}")
        engine.wait_for_tuning()

    return refusals_during(run_at_many_shapes)


@pytest.mark.gpu
@pytest.mark.usefixtures("library_products")
def test_a_library_call_on_the_callers_tensors_is_never_recorded():
    assert in_a_fresh_process(count_refused_synchronizations, True) == 0


@pytest.mark.gpu
@pytest.mark.usefixtures("library_products")
def test_a_library_call_is_not_recorded_where_that_would_gain_little():
    assert in_a_fresh_process(count_refusals_beside_long_library_calls) == 0


@pytest.mark.gpu
@pytest.mark.usefixtures("library_products")
def test_another_thread_may_synchronize_the_device_if_no_stream_is_recorded(monkeypatch):
    monkeypatch.setenv("CAMSHAFT_RECORD_STREAMS", "0")
    assert in_a_fresh_process(count_refused_synchronizations, False) == 0
