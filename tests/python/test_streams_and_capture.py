"""An engine inside a host program that has streams, graph captures and CUDA contexts of its own."""

import ctypes
import gc
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import camshaft
from backends.operator_cases.case import case, weight
from python.test_under_load import in_a_fresh_process
from small_models import parse

pytestmark = pytest.mark.gpu

LAYERS = case(
    "layers",
    "a = MatMul(x, w)  b = Tanh(a)  c = MatMul(b, w)  d = Softmax(c)  e = MatMul(d, w)  y = Add(e, b)",
    x="f32[n,512]",
    w=weight("f32[512,512]"),
)


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


def build(**options):
    return camshaft.build(LAYERS.model(), device="cuda", **{"effort": 0, **options})


@pytest.mark.parametrize("warm_ups", [0, 3])
def test_pytorchs_recipe_captures_on_a_stream_that_the_engine_has_not_seen(torch, warm_ups):
    engine, x = build(), torch.randn(8, 512, device="cuda")
    with torch.cuda.stream(torch.cuda.Stream()):
        for _ in range(warm_ups):
            engine.run([x])
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        y = engine.run([engine.run([x * 2])["y"]])["y"] + 1
    x.normal_()
    graph.replay()
    torch.testing.assert_close(y, engine.run([engine.run([x * 2])["y"]])["y"] + 1)


def test_captured_graphs_share_memory_with_nothing_and_outlive_the_engine(torch):
    engine, stream = build(specialize_repeated_shapes=False), torch.cuda.Stream()
    xs = [torch.randn(rows, 512, device="cuda") for rows in (8, 2048)]
    wanted = [engine.run([x])["y"].clone() for x in xs]
    graphs, ys = [torch.cuda.CUDAGraph() for _ in xs], []
    for graph, x in zip(graphs, xs, strict=True):
        with torch.cuda.graph(graph, stream=stream):
            ys.append(engine.run([x])["y"] * 1)  # The engine's own output is dropped.
    with torch.cuda.stream(stream):
        later = engine.run([torch.ones(8, 512, device="cuda")])["y"]
        kept = later.clone()
        engine.run([torch.ones(9000, 512, device="cuda")])
    torch.cuda.synchronize()
    del engine
    gc.collect()
    successor = build()
    successor.run([xs[1] + 1])
    for graph, y, want in zip(graphs, ys, wanted, strict=True):
        graph.replay()
        torch.testing.assert_close(y, want)
    assert torch.equal(later, kept)


def test_a_capture_keeps_a_pageable_input_and_reads_a_pinned_one_at_each_replay(torch):
    engine = camshaft.build(parse("g (float[n] a, float[n] b) => (float[n] y) { y = Add(a, b) }"), device="cuda")
    a, b, y = np.ones(1 << 18, "f"), torch.ones(1 << 18, pin_memory=True), torch.zeros(1 << 18, device="cuda")
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        engine.run([a, b], outputs={"y": y})
    a[:], b[:] = 10, 100
    graph.replay()
    assert (y == 101).all()


def test_a_named_stream_joins_the_capture(torch):
    engine, x, side = build(), torch.randn(8, 512, device="cuda"), torch.cuda.Stream()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        y = engine.run([x + 1], stream=side)["y"] * 2
    graph.replay()
    torch.testing.assert_close(y, engine.run([x + 1])["y"] * 2)


def test_a_run_that_must_wait_is_refused_and_leaves_the_capture_whole(torch):
    engine = camshaft.build(parse("g (float[n] x) => (int64[1, k] y) { y = NonZero(x) }"), device="cuda")
    x = torch.ones(5, device="cuda")
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        with pytest.raises(camshaft.Error, match="being captured"):
            engine.run([x])
        x += 1
    graph.replay()
    assert x.tolist() == [2] * 5
    assert engine.run([x])["y"].shape == (1, 5)


def test_tuning_building_running_and_freeing_elsewhere_spoil_no_capture(torch):
    engine, x = build(effort=1), torch.randn(24, 512, device="cuda")
    stream = torch.cuda.Stream()
    torch.cuda.synchronize()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph(), stream=stream), ThreadPoolExecutor(1) as other_thread:
        for _ in range(20):
            y = engine.run([x])["y"]
        other_thread.submit(lambda: [build().run([np.ones((300, 512), "f")]) for _ in range(2)]).result()
        engine.wait_for_tuning()
    graph.replay()
    torch.testing.assert_close(y, engine.run([x])["y"], atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("shares_context", [False, True])
def test_threads_take_turns_on_their_own_default_streams(shares_context):
    cupy = pytest.importorskip("cupy")
    engine = build(specialize_repeated_shapes=False)
    context, turn, together = engine._core.raw_context(), threading.Lock(), threading.Barrier(2, timeout=60)

    def run(x):
        if not shares_context:
            return engine.run([x])["y"]
        y = cupy.empty_like(x)
        context.run([(x.data.ptr, x.shape, True)], [y.data.ptr], cupy.cuda.Stream.ptds.ptr)
        return y

    def work(x):
        with cupy.cuda.Stream.ptds:
            results = []
            for _ in range(10):
                together.wait()
                with turn:
                    results.append(run(x))
            return [y.get() for y in results]

    xs = [cupy.asarray(LAYERS.feeds({"n": 16384}, seed=seed)["x"]) for seed in range(2)]
    wanted = [engine.run([x])["y"].get() for x in xs]
    with ThreadPoolExecutor(2) as threads:
        for results, want in zip(threads.map(work, xs), wanted, strict=True):
            assert all(np.array_equal(y, want) for y in results)


def test_streams_may_be_destroyed_with_work_in_flight():
    cupy = pytest.importorskip("cupy")
    engine = build(specialize_repeated_shapes=False)
    xs = [cupy.asarray(LAYERS.feeds({"n": 16384}, seed=seed)["x"]) for seed in range(2)]
    wanted, ys = [engine.run([x])["y"].get() for x in xs], [cupy.empty_like(x) for x in xs * 5]
    cupy.cuda.Device().synchronize()
    for number, y in enumerate(ys):
        with cupy.cuda.Stream(non_blocking=True):
            engine.run([xs[number % 2]], outputs={"y": y})
    cupy.cuda.Device().synchronize()
    assert all(np.array_equal(y.get(), wanted[number % 2]) for number, y in enumerate(ys))


def on_the_card(driver, rows):
    """An input in memory that no library will try to free after its context."""
    import cupy

    address = ctypes.c_void_p()
    assert driver.cuMemAlloc_v2(ctypes.byref(address), ctypes.c_size_t(rows * 2048)) == 0
    memory = cupy.cuda.MemoryPointer(cupy.cuda.UnownedMemory(address.value, rows * 2048, None, 0), 0)
    return cupy.ndarray((rows, 512), "f", memory)


def outlive_a_context(is_primary):
    driver, context, x = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p(), np.ones((300, 512), "f")
    assert driver.cuInit(0) == 0
    assert [device.name for device in camshaft.devices()][:2] == ["cpu", "cuda:0"]
    flags, is_active = ctypes.c_uint(), ctypes.c_int()
    assert driver.cuDevicePrimaryCtxGetState(0, ctypes.byref(flags), ctypes.byref(is_active)) == 0
    assert not is_active.value, "listing the devices made a context"
    if is_primary:
        assert driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0) == driver.cuCtxSetCurrent(context) == 0
    else:
        assert driver.cuCtxCreate_v2(ctypes.byref(context), 0, 0) == 0
    engine = build()
    for _ in range(6):
        wanted = engine.run([x])["y"]
    output = engine.run([on_the_card(driver, 8)])["y"]
    assert (driver.cuDevicePrimaryCtxReset_v2(0) if is_primary else driver.cuCtxDestroy_v2(context)) == 0
    with pytest.raises(camshaft.Error, match=r"CUDA context .* has been destroyed"):
        engine.run([x])
    successor = build()
    successor.run([x])
    del engine, output
    gc.collect()
    np.testing.assert_allclose(successor.run([x])["y"], wanted, atol=1e-4)


@pytest.mark.parametrize("is_primary", [False, True])
def test_engines_and_tensors_outlive_their_context(is_primary):
    pytest.importorskip("cupy")
    in_a_fresh_process(outlive_a_context, is_primary)
