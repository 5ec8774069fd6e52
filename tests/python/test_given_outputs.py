"""run(outputs=...) writes into the caller's memory, which may be an input's."""

import itertools

import numpy as np
import pytest

import camshaft
from python.test_dlpack import Foreign, late_ones
from small_models import ARITHMETIC, identity, parse


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.fixture(params=["numpy", "torch"])
def place(request, device):
    """Copies a NumPy array to the host, or as a torch tensor to the engine's device."""
    if request.param == "numpy":
        return np.array
    torch = pytest.importorskip("torch")
    return lambda array: torch.tensor(array, device=device)


def to_numpy(array):
    return array if isinstance(array, np.ndarray) else array.cpu().numpy()


def ramp(*shape):
    return np.arange(np.prod(shape), dtype="f").reshape(shape)


def test_given_arrays_are_filled_and_returned(device, place):
    engine, total = camshaft.build(ARITHMETIC, device=device), place(np.zeros((2, 3), "f"))
    for inputs in ([place(ramp(2, 3))] * 2, [ramp(2, 3)] * 2):
        total[:] = -1
        outputs = engine.run(inputs, outputs={"sum": total})
        assert list(outputs) == ["sum", "difference"]
        assert outputs["sum"] is total
        assert type(outputs["difference"]) is type(inputs[0])
        np.testing.assert_array_equal(to_numpy(total), 2 * ramp(2, 3))


SQUARES = "g (float[n, n] a, float[n, n] b) => (float[n, n] y, float[n, n] z) {{ {} }}"
BODIES = {
    "elementwise": "y = Add(a, b)  z = Mul(a, b)",
    "apart": "y = Neg(a)  z = Abs(b)",
    "transposed": "t = Transpose(a)  y = Add(t, a)  z = Transpose(b)",
    "products": "y = MatMul(a, b)  p = MatMul(y, b)  z = Add(p, a)",
    "broadcast": "m = ReduceMax(a)  y = Sub(a, m)  z = Softmax(b)",
    "swapped": "y = Identity(b)  z = Identity(a)",
    "passed_on": "y = Neg(a)  z = Identity(a)",
    "twice": "y = Add(a, b)  z = Identity(y)",
    "joined": """a1, a2 = Split<axis=1, num_outputs=2>(a)  p = MatMul(b, a2)  q = Neg(a1)  y = Concat<axis=1>(p, q)
        b1, b2 = Split<axis=0, num_outputs=2>(b)  r = Abs(b2)  s = Neg(b1)  z = Concat<axis=0>(r, s)""",
    "after_a_wait": """y = Neg(a)  m = ReduceMax<keepdims=0>(y)  zero = Constant<value=float {0}>()  c = Less(zero, m)
        z = If(c) <then_branch = t () => (r) { r = Identity(a) }, else_branch = e () => (s) { s = Add(a, b) }>""",
}


@pytest.mark.parametrize("body", BODIES)
def test_outputs_may_lie_anywhere_on_the_inputs(device, place, body):
    engine = camshaft.build(parse(SQUARES.format(BODIES[body])), device=device, specialize_repeated_shapes=False)
    for n in (4, 132):
        size = n * n
        contents = np.random.default_rng(n).integers(-3, 4, 4 * size).astype("f")

        def square(memory, start, n=n):
            return memory[start : start + n * n].reshape(n, n)

        wanted = engine.run([square(contents, size), square(contents, 2 * size)])
        # Clear of the inputs, on either, across both, and askew by a vector or by one element.
        starts = [0, size - 4, size, size + 1, size + 4, size + size // 2, 2 * size, 2 * size + 4, 3 * size]
        for y, z in itertools.permutations(starts, 2):
            if abs(y - z) < size:
                continue
            memory = place(contents)
            given = {"y": square(memory, y), "z": square(memory, z)}
            engine.run([square(memory, size), square(memory, 2 * size)], outputs=given)
            expected = contents.copy()
            square(expected, y)[:], square(expected, z)[:] = wanted["y"], wanted["z"]
            np.testing.assert_array_equal(to_numpy(memory), expected, f"y at {y}, z at {z}")


def test_a_state_is_updated_in_place_with_no_memory_of_the_engines(device, place):
    engine = camshaft.build(parse("g (float[n] x) => (float[n] y) { y = Add(x, x) }"), device=device)
    state = place(np.ones(1 << 20, "f"))
    for _ in range(5):
        engine.run([state], outputs={"y": state})
    np.testing.assert_array_equal(to_numpy(state), np.full(1 << 20, 32))
    if device == "cpu" or place is not np.array:
        assert engine.peak_memory_bytes() < 1 << 20


def read_only(array):
    array.flags.writeable = False
    return array


@pytest.mark.parametrize(
    ("array", "problem"),
    [
        (np.zeros((2, 3)), "it is float64, not float32"),
        (np.zeros((2, 3), ">f4"), "it is >f4, not float32"),
        (np.zeros((3, 2), "f"), r"its shape is \[3, 2\], and the output's is \[2, 3\]"),
        (np.zeros((2, 3), "f", order="F"), "not contiguous"),
        (np.zeros(25, np.uint8)[1:].view("f").reshape(2, 3), "aligned"),
        (read_only(np.zeros((2, 3), "f")), "read-only"),
        ([[0.0] * 3] * 2, "it is a list"),
        (None, "it is a NoneType"),
        (Foreign(np.zeros((2, 3), np.int32)), "it is int32, not float32"),
        (Foreign(np.zeros((2, 6), "f")[:, ::2]), "not contiguous"),
        (Foreign(read_only(np.zeros((2, 3), "f"))), "read-only"),
    ],
)
def test_an_unfit_array_is_refused_before_anything_is_written(device, array, problem):
    engine, a = camshaft.build(ARITHMETIC, device=device), ramp(2, 3)
    for given in ({"difference": array}, {"sum": a, "difference": array}):
        with pytest.raises(camshaft.Error, match=f'output "difference" cannot be used: .*{problem}'):
            engine.run([a, a], outputs=given)
    np.testing.assert_array_equal(a, ramp(2, 3))


def test_wrong_names_containers_and_overlapping_outputs_are_refused(device):
    engine, a, memory = camshaft.build(ARITHMETIC, device=device), ramp(2, 3), ramp(3, 3)
    for given, problem in [
        ({"total": a}, '"total"(.|\n)*difference'),
        ([a, a], "are a list, not a dict"),
        ({"sum": memory[:2], "difference": memory[1:]}, "outputs 0 and 1 overlaps"),
    ]:
        with pytest.raises(camshaft.Error, match=problem):
            engine.run([a, a], outputs=given)
    words = np.array(["a"], object)
    with pytest.raises(camshaft.Error, match="only a plain tensor of numbers"):
        camshaft.build(identity("string[1]"), device=device).run([words], outputs={"y": words})


def test_a_torch_tensor_is_never_replaced_by_a_contiguous_copy(torch, device):
    with pytest.raises(camshaft.Error, match="not contiguous"):
        given = {"sum": torch.zeros(3, 2, device=device).T}
        camshaft.build(ARITHMETIC, device=device).run([ramp(2, 3)] * 2, outputs=given)


@pytest.mark.gpu
@pytest.mark.parametrize("wrap", [lambda tensor: tensor, Foreign])
def test_a_given_tensor_is_ordered_with_a_named_stream(torch, wrap):
    engine, total, side = camshaft.build(ARITHMETIC, device="cuda"), late_ones(torch), torch.cuda.Stream()
    with torch.cuda.stream(side):
        torch.cuda._sleep(400_000_000)
    engine.run([total, total], outputs={"sum": wrap(total)}, stream=side)
    assert total.sum().item() == 24


@pytest.mark.gpu
def test_cupy_in_place():
    cupy = pytest.importorskip("cupy")
    a = cupy.asarray(ramp(2, 3))
    camshaft.build(ARITHMETIC, device="cuda").run([a, a], outputs={"sum": a})
    np.testing.assert_array_equal(a.get(), 2 * ramp(2, 3))


@pytest.mark.gpu
@pytest.mark.parametrize("is_pinned", [False, True])
def test_a_large_host_input_may_be_reused_on_return(torch, is_pinned):
    engine = camshaft.build(parse("g (int32[n] x) => (int32[n] y) { y = Neg(x) }"), device="cuda")
    for size in (70_001, 300_001, 9_000_001):
        x, y = torch.empty(size, dtype=torch.int32, pin_memory=is_pinned), torch.zeros(size, device="cuda").int()
        for _ in range(2):
            x.copy_(torch.arange(size))
            torch.cuda._sleep(20_000_000)
            engine.run([x.numpy()], outputs={"y": y})
            x.zero_()
        engine.run([y], outputs={"y": x.numpy()})
        assert torch.equal(x, torch.arange(size).int())
