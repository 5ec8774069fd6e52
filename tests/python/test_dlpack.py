"""Tensors of other libraries go in and come out, on the GPU in the order of the caller's stream."""

import gc

import numpy as np
import pytest

import camshaft
from small_models import ARITHMETIC, LOOKUP, identity


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


class Foreign:
    """An array of a library that Camshaft has never heard of."""

    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()


def test_unknown_library_on_the_host(device):
    engine = camshaft.build(ARITHMETIC, device=device)
    a = np.arange(9, dtype=np.float32).reshape(3, 3)
    np.testing.assert_array_equal(engine.run([Foreign(a), a])["sum"], 2 * a)
    with pytest.raises(camshaft.Error, match=r'input "a".*not contiguous'):
        engine.run([Foreign(a.T), a])


def test_torch_in_gives_torch_out(torch, device):
    engine = camshaft.build(ARITHMETIC, device=device)
    a = torch.arange(13.0, device=device)[1:].view(4, 3)
    b = torch.arange(12.0, device=device, requires_grad=True).view(3, 4).T
    outputs = [engine.run({"a": a * scale if scale > 1 else a, "b": b})["sum"] for scale in range(1, 6)]
    del engine
    gc.collect()
    for scale, output in enumerate(outputs, 1):
        assert output.device == a.device
        assert torch.equal(output, a * scale + b)


@pytest.mark.parametrize(("onnx_type", "name"), [("bfloat16", "bfloat16"), ("bool", "bool"), ("int64", "int64")])
@pytest.mark.parametrize("shape", [(), (0,), (3,)])
def test_torch_element_types(torch, device, onnx_type, name, shape):
    x = torch.ones(shape, dtype=getattr(torch, name), device=device)
    y = camshaft.build(identity(onnx_type + "[n]" * len(shape)), device=device).run([x])["y"]
    assert y.dtype == x.dtype
    assert torch.equal(y, x)


def late_ones(torch):
    """A tensor that holds ones only once the current stream has got through a long delay."""
    x = torch.zeros(4, 3, device="cuda")
    torch.cuda._sleep(200_000_000)
    return x.add_(1)


@pytest.mark.gpu
@pytest.mark.parametrize("own_stream", [False, True])
def test_runs_on_torchs_current_stream_without_waiting(torch, own_stream):
    engine = camshaft.build(ARITHMETIC, device="cuda", specialize_repeated_shapes=False)
    stream = torch.cuda.Stream() if own_stream else torch.cuda.default_stream()
    with torch.cuda.stream(stream):
        for _ in range(4):
            engine.run([torch.zeros(4, 3, device="cuda")] * 2)
        late_ones(torch)  # The first use of each of torch's kernels loads it, which waits for the GPU.
        total = engine.run([late_ones(torch)] * 2)["sum"]
        assert not stream.query()
        assert total.sum().item() == 24


@pytest.mark.gpu
def test_a_named_stream_is_ordered_with_the_current_one(torch):
    engine = camshaft.build(ARITHMETIC, device="cuda")
    assert engine.run([late_ones(torch)] * 2, stream=torch.cuda.Stream())["sum"].sum().item() == 24


@pytest.mark.gpu
def test_unknown_library_on_the_gpu(torch):
    engine = camshaft.build(ARITHMETIC, device="cuda")
    with torch.cuda.stream(torch.cuda.Stream()):
        total = engine.run([Foreign(late_ones(torch))] * 2)["sum"]
        assert isinstance(total, camshaft.DeviceArray)
        assert torch.from_dlpack(total).sum().item() == 24


@pytest.mark.gpu
def test_cupy_in_gives_cupy_out():
    cupy = pytest.importorskip("cupy")
    engine = camshaft.build(ARITHMETIC, device="cuda")
    with cupy.cuda.Stream(non_blocking=True):
        a = cupy.arange(9, dtype=cupy.float32).reshape(3, 3)
        total = engine.run([a, a.T])["sum"]
        assert isinstance(total, cupy.ndarray)
        cupy.testing.assert_array_equal(total, a + a.T)


@pytest.mark.gpu
def test_a_bad_index_in_an_enqueued_run_is_reported_later(torch):
    engine = camshaft.build(LOOKUP, device="cuda")
    table = torch.arange(4.0, device="cuda")
    with pytest.raises(camshaft.Error, match="index"):
        engine.run([table, torch.tensor([9], device="cuda")])
        engine.synchronize()
    assert engine.run([table, np.int64([2])])["y"].tolist() == [2]


@pytest.mark.gpu
def test_a_gpu_tensor_is_refused_by_a_cpu_engine(torch):
    with pytest.raises(camshaft.Error, match="is on cuda:0, and the engine on cpu"):
        camshaft.build(identity("float[2]"), device="cpu").run([torch.zeros(2, device="cuda")])
