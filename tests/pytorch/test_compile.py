"""camshaft.compile() and the torch.compile back end, on small modules that each have one awkward habit."""

import collections
import copy
import dataclasses
import subprocess
import sys
import textwrap
import threading

import numpy as np
import pytest

import camshaft

torch = pytest.importorskip("torch")
nn = torch.nn
pytestmark = pytest.mark.filterwarnings("error::camshaft.FallbackWarning")


@pytest.fixture(autouse=True)
def inference():
    torch.manual_seed(0)
    torch.compiler.reset()
    pytest.importorskip("camshaft._torch.backend").said.clear()
    with torch.no_grad():
        yield


@pytest.fixture
def engine_runs(monkeypatch):
    """The engine of each run."""
    runs, run = [], camshaft.Engine.run
    monkeypatch.setattr(camshaft.Engine, "run", lambda self, *a, **k: (runs.append(self), run(self, *a, **k))[1])
    return runs


def through_backend(module, **options):
    return torch.compile(module, backend="camshaft", options=options)


@pytest.fixture(params=[camshaft.compile, through_backend], ids=["compile", "backend"])
def compiled(request):
    return request.param


def assert_close(got, want):
    torch.testing.assert_close(got, want, rtol=1e-4, atol=1e-5)


def mlp(device="cpu"):
    return nn.Sequential(nn.Linear(16, 32), nn.LayerNorm(32), nn.GELU(), nn.Linear(32, 4)).to(device).eval()


class Around(nn.Module):
    """`between` comes between two small networks."""

    def __init__(self, between):
        super().__init__()
        self.first, self.between = mlp(), between
        self.second = nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 2))
        self.eval()

    def forward(self, x):
        return self.second(self.between(self.first(x)))


def test_importing_camshaft_does_not_import_torch():
    subprocess.run([sys.executable, "-c", "import camshaft, sys; assert 'torch' not in sys.modules"], check=True)


def test_a_size_that_changes_becomes_dynamic(compiled, device, engine_runs):
    module = mlp(device)
    fast = compiled(module)
    for rows in (2, 3, 9, 2, 40):
        x = torch.randn(rows, 16, device=device)
        assert_close(fast(x), module(x))
    assert len(set(engine_runs)) == 2
    assert isinstance(fast, nn.Module)


@pytest.mark.parametrize("kind", [nn.LSTM, nn.GRU])
def test_recurrent_layers_stay_whole(kind, compiled, device, engine_runs):
    class Reader(nn.Module):
        def __init__(self):
            super().__init__()
            self.layers = kind(8, 16, 2, bidirectional=True, batch_first=True)

        def forward(self, x):
            return self.layers(x.relu())[0]

    module = Reader().to(device).eval()
    fast = compiled(module)
    for steps in (50, 7, 9):
        x = torch.randn(2, steps, 8, device=device)
        torch.testing.assert_close(fast(x), module(x), rtol=1e-2, atol=1e-3)  # cuDNN's use TF32.
    assert 5 < len(engine_runs[0].steps()) < 100
    assert len(engine_runs[0].inputs) == 1
    assert len(set(engine_runs)) == 2 or compiled is through_backend  # torch.compile may fix the length.


def test_a_branch_on_a_size_is_guarded(compiled):
    module = Around(lambda x: x * 2 if x.shape[0] > 4 else -x)
    fast = compiled(module)
    for rows in (2, 3, 7, 1, 4, 5):
        x = torch.randn(rows, 16)
        assert_close(fast(x), module(x))


Pair = collections.namedtuple("Pair", "low high")


@dataclasses.dataclass
class Result:
    pair: Pair
    extras: dict


class Nested(nn.Module):
    def forward(self, images, *, masks, scale=1.0, shift=0):
        y = (images[0] + images[1][0]) * masks["keep"] * scale + shift
        return Result(Pair(y.amin(1), y.amax(1)), {"given": images[0], "rows": y.shape[0], "turned": y.T, "no": None})


def test_nested_arguments_and_results_keep_their_form(compiled, engine_runs):
    module = Nested().eval()
    fast = compiled(module)
    for rows, scale, shift in [(2, 1.0, 0), (3, 1.0, 0), (5, 0.5, 0), (5, 0.5, 3), (5, 0.5, 4)]:
        x, y = torch.randn(2, rows, 6)
        arguments = {"images": (x, [x if rows == 2 else y]), "masks": {"keep": y > 0}, "scale": scale, "shift": shift}
        engine_runs.clear()
        got, want = fast(**arguments), module(**arguments)
        assert engine_runs
        assert type(got) is Result
        assert type(got.pair) is Pair
        assert_close((got.pair, got.extras), (want.pair, want.extras))
        assert got.extras["turned"].stride() == want.extras["turned"].stride()


def load_other_state(module):
    module.load_state_dict(mlp().state_dict())


def assign_other_state(module):
    module.load_state_dict(mlp(module[0].weight.device).state_dict(), assign=True)


def merge_adapter(module):
    module[0].weight.data += torch.randn_like(module[0].weight)


def write_one_element(module):
    module[3].bias.data[2] = 5


def swap_storage(module):
    module[3].weight.data = torch.randn_like(module[3].weight)


def swap_tensor(module):
    # swap_tensors() itself refuses while any weak reference lasts, such as those that an export leaves.
    torch._C._swap_tensor_impl(module[3].bias, nn.Parameter(torch.randn_like(module[3].bias)))


def replace_layer(module):
    module[2] = nn.Tanh().eval()


def change_attribute(module):
    module[1].eps = 1.0


def test_no_change_to_the_module_is_missed(compiled, device, engine_runs):
    module, x = mlp(device), torch.randn(2, 16, device=device)
    fast = compiled(module)
    fast(x)
    for change in (load_other_state, assign_other_state, merge_adapter, write_one_element, swap_storage, replace_layer):
        fast(x)
        change(module)
        engine_runs.clear()
        assert_close(fast(x), module(x))
        assert engine_runs


def test_a_changed_attribute_or_a_swapped_tensor_is_noticed():
    module, x = mlp(), torch.randn(2, 16)
    fast = camshaft.compile(module, x)
    for change in (change_attribute, swap_tensor):
        fast(x), change(module)
        assert_close(fast(x), module(x))


def test_a_write_is_seen_by_every_compiled_module_that_shares_the_weight():
    module, x = mlp(), torch.randn(2, 16)
    one, other = camshaft.compile(module, x), camshaft.compile(module, x)
    one(x), other(x), merge_adapter(module)
    for fast in (one, other):
        assert_close(fast(x), module(x))


def test_weights_in_foreign_memory_are_watched():
    module, x = mlp(), torch.randn(2, 16)
    module[3].bias.data = torch.from_numpy(np.ones(4, np.float32))
    module[0].share_memory()
    fast = camshaft.compile(module, x)
    for change in (write_one_element, merge_adapter):
        fast(x), change(module)
        assert_close(fast(x), module(x))


def test_reading_the_weights_compiles_nothing():
    module, x = mlp(), torch.randn(2, 16)
    module.stages = [{"name": "first", "sizes": (16, [32])}]
    fast = camshaft.compile(module, x)
    engines = fast.engines
    module(x), module[0].weight.detach().numpy(), module.load_state_dict(copy.deepcopy(module.state_dict())), fast(x)
    assert fast.engines == engines


def test_two_modules_of_one_class_keep_their_own_weights():
    modules, x = [mlp(), mlp()], torch.randn(2, 16)
    fast = [through_backend(module) for module in modules]
    for i in (0, 1, 0):
        assert_close(fast[i](x), modules[i](x))


@torch.library.custom_op("camshaft_test::reverse", mutates_args=())
def reverse(x: torch.Tensor) -> torch.Tensor:
    return x.flip(-1)


reverse.register_fake(torch.empty_like)


def test_an_unknown_operator_stays_in_pytorch_with_one_message(compiled, engine_runs):
    module, x = Around(reverse), torch.randn(2, 16)
    fast = compiled(module)
    with pytest.warns(camshaft.FallbackWarning, match=r"camshaft_test.reverse.default \(PyTorch has no ONNX") as said:
        fast(x), fast(x)
    assert sum(each.category is camshaft.FallbackWarning for each in said) == 1
    engine_runs.clear()
    assert_close(fast(x), module(x))
    assert len(engine_runs) == 2
    with pytest.raises(camshaft.Error, match=r"camshaft_test\.reverse"):
        compiled(module, fallback=False)(x)


def test_random_numbers_follow_the_seed():
    module, x = Around(lambda x: x + torch.randn_like(x)), torch.randn(2, 16)
    with pytest.warns(camshaft.FallbackWarning, match="random generator"):
        fast = camshaft.compile(module, x)
    results = [(torch.manual_seed(1), each(x))[1] for each in (fast, module)]
    assert_close(*results)
    assert len(fast.engines) == 2


class SetsItselfUp(torch.nn.Module):
    lock = threading.Lock()
    scale = None

    def forward(self, x):
        if self.scale is None:
            with self.lock:
                self.scale = 3.0
        return x.relu() * self.scale


def test_what_only_the_first_call_does_breaks_no_graph():
    fast, x = camshaft.compile(SetsItselfUp().eval(), fallback=False), torch.randn(2, 16)
    for _ in range(2):
        assert_close(fast(x), 3 * x.relu())
    assert len(fast.engines) == 1


def test_a_branch_on_data_is_compiled_in_pieces():
    module = Around(lambda x: x * 2 if x.sum() > 0 else -x)
    fast = camshaft.compile(module)
    with pytest.warns(camshaft.FallbackWarning, match="between compiled ones"):
        for x in torch.randn(6, 2, 16):
            assert_close(fast(x), module(x))
    assert fast.engines
    with pytest.raises(camshaft.Error, match="pass fallback=True"):
        camshaft.compile(module, x, fallback=False)


class Stateful(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("total", torch.zeros(3))
        self.history = []

    def forward(self, x, seen):
        self.total += x
        self.history.append(self.total * 2)
        seen.append(x.mul_(2) + 1)
        return self.total.exp()


def test_side_effects_happen_as_in_pytorch(compiled):
    modules, lists = [Stateful().eval(), Stateful().eval()], [[], []]
    fast = compiled(modules[0])
    for _ in range(3):
        inputs = torch.randn(3).repeat(2, 1).unbind()
        inputs = [x.clone() for x in inputs]
        assert_close(fast(inputs[0], lists[0]), modules[1](inputs[1], lists[1]))
        assert_close(*inputs)
    assert_close(*lists)
    assert_close(modules[0].history, modules[1].history)


def test_an_input_that_is_written_to_is_written_once():
    class Doubling(nn.Module):
        def forward(self, x):
            return x.mul_(2).sum(0)

    x = torch.ones(2, 3)
    assert_close(camshaft.compile(Doubling().eval())(x), torch.full((3,), 4.0))
    assert_close(x, torch.full((2, 3), 2.0))


def test_a_view_of_an_input_outlasts_a_graph_break():
    def add_to_first_row(x):
        row, total = x.T[:, 0], x.exp().sum()
        torch._dynamo.graph_break()
        row += total

    ours, theirs = torch.ones(2, 3), torch.ones(2, 3)
    through_backend(add_to_first_row)(ours), add_to_first_row(theirs)
    assert_close(ours, theirs)


def test_a_module_may_hold_unusual_tensors():
    module, x = mlp(), torch.randn(2, 16)
    module.register_buffer("nothing", torch.empty(0))
    assert camshaft.compile(module, x).engines
    module.register_buffer("edges", torch.eye(3).to_sparse())
    with pytest.warns(camshaft.FallbackWarning, match="sparse"):
        assert_close(camshaft.compile(module)(x), module(x))


def test_weights_that_share_one_storage_are_constants(engine_runs):
    module, flat = mlp(), torch.randn(1000)
    module[0].weight.set_(flat[8:520].view(32, 16))
    module[3].weight.set_(flat[600:728].view(4, 32))
    through_backend(module)(torch.randn(2, 16))
    assert len(engine_runs[-1].inputs) == 1


def test_the_truth_of_a_tuple_breaks_no_graph():
    def sum_or_double(x, *others):
        return x * (1 + (not others)) + sum(others)

    x = torch.ones(2)
    assert_close(torch.compile(sum_or_double, backend="camshaft", fullgraph=True)(x, x), x * 2)


def test_hooks_are_called():
    module, seen = mlp(), []
    fast = camshaft.compile(module)
    module[0].register_forward_hook(lambda *arguments: seen.append(arguments[2]))
    x = torch.randn(2, 16)
    fast(x), module(x)
    assert_close(*seen)


def test_training_and_gradients_run_in_pytorch_and_say_so_once(compiled, engine_runs):
    module, x = mlp(), torch.randn(2, 16)
    fast = compiled(module)
    with torch.enable_grad(), pytest.warns(camshaft.FallbackWarning) as said:
        for _ in range(2):
            fast(x.clone().requires_grad_()).sum().backward()
        fast.train()
        for _ in range(2):
            fast(x).sum().backward()
    messages = [str(each.message) for each in said if each.category is camshaft.FallbackWarning]
    assert [("gradients" in text, "training" in text) for text in messages] == [(True, False), (False, True)]
    assert not engine_runs


def test_weights_get_their_gradients_even_from_an_engine(compiled, engine_runs):
    module, x = mlp(), torch.randn(2, 16)
    twin = copy.deepcopy(module)
    with torch.enable_grad():
        for each in (compiled(module), twin):
            each(x).square().sum().backward()
    assert engine_runs
    assert_close(module[0].weight.grad, twin[0].weight.grad)


def test_inference_mode_and_autocast(compiled, device):
    with torch.inference_mode():
        module, x = mlp(device), torch.randn(2, 16, device=device)
        fast = compiled(module)
        assert_close(fast(x), module(x))
        with torch.autocast(device, torch.bfloat16):
            torch.testing.assert_close(fast(x), module(x), rtol=0.05, atol=0.02)


def test_an_engine_that_differs_from_pytorch_is_not_used():
    module, x = Around(lambda x: x), torch.randn(2, 16)
    module.first[0].weight *= 1e6
    with pytest.warns(camshaft.FallbackWarning, match="differs from PyTorch's"):
        assert_close(camshaft.compile(module, precision="fp16", check=1e-7)(x), module(x))
    assert camshaft.compile(module, x, precision="fp16", check=False).engines


def test_int8_takes_samples(compiled, engine_runs):
    module = nn.Sequential(nn.Conv2d(32, 64, 3), nn.ReLU(), nn.Conv2d(64, 32, 3)).eval()
    samples = list(torch.randn(4, 2, 32, 12, 12))
    got = compiled(module, precision="int8", sample_inputs=samples, cache=False)(samples[0])
    assert engine_runs[-1].precision == "int8"
    assert (got - module(samples[0])).norm() < 0.1 * got.norm()


def test_engines_are_cached_by_graph_and_weights(monkeypatch, tmp_path):
    monkeypatch.setenv("CAMSHAFT_CACHE_DIR", str(tmp_path))
    module, x, stages = mlp(), torch.randn(2, 16), []

    def builds(module, **options):
        stages.clear()
        assert_close(camshaft.compile(module, progress=lambda stage, *_: stages.append(stage), **options)(x), module(x))
        return "importing" in stages

    assert builds(module)
    assert not builds(copy.deepcopy(module))
    assert builds(module, effort=0)
    write_one_element(module)
    assert builds(module)


def test_a_saved_module_runs_without_its_source(tmp_path):
    (tmp_path / "secret.py").write_text(
        textwrap.dedent("""
        import collections, dataclasses, torch
        Pair = collections.namedtuple("Pair", "low high")
        @dataclasses.dataclass
        class Result:
            pair: Pair
        class Model(torch.nn.Linear):
            def forward(self, x, scale):
                return Result(Pair(super().forward(x) * scale, x.sum()))
        """)
    )
    save = """
        import camshaft, secret, torch
        torch.set_grad_enabled(False)
        module = secret.Model(3, 2).eval()
        fast = camshaft.compile(module, (torch.ones(2, 3), 2.0))
        fast(torch.ones(3, 3), 2.0)
        torch.save((fast, module(torch.ones(7, 3), 2.0).pair.low), "saved.pt")
        """
    subprocess.run([sys.executable, "-c", textwrap.dedent(save)], check=True, cwd=tmp_path)
    loaded, expected = torch.load(tmp_path / "saved.pt", weights_only=False)
    assert_close(loaded(torch.ones(7, 3), scale=2.0).pair.low, expected)
    with pytest.raises(camshaft.Error, match=r"saved without an engine for scale=3\.0, x=torch\.float32\[7, 3\]"):
        loaded(torch.ones(7, 3), 3.0)


def test_a_deep_copy_has_weights_of_its_own():
    module, x = mlp(), torch.randn(2, 16)
    twin = copy.deepcopy(camshaft.compile(module))
    before = module(x)
    merge_adapter(module)
    assert_close(twin(x), before)
    assert twin.state_dict().keys() == module.state_dict().keys()


def test_threads_share_one_compilation():
    module, x, results = mlp(), torch.randn(2, 16), []
    fast, expected = camshaft.compile(module.requires_grad_(False)), module(x)
    threads = [threading.Thread(target=lambda: results.append(fast(x))) for _ in range(4)]
    for step in (threading.Thread.start, threading.Thread.join):
        list(map(step, threads))
    assert_close(results, [expected] * 4)
    assert len(fast.engines) == 1


@pytest.mark.gpu
def test_work_goes_to_the_callers_stream(compiled):
    module = mlp("cuda")
    fast = compiled(module)
    fast(torch.randn(2, 16, device="cuda"))
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(100_000_000)
        x = torch.randn(2, 16, device="cuda")
        assert_close(fast(x), module(x))


def test_wrong_uses_are_explained():
    with pytest.raises(TypeError, match="no option presicion"):
        camshaft.compile(mlp(), presicion="fp16")
    with pytest.raises(camshaft.Error, match="fp17"):
        camshaft.compile(mlp(), torch.randn(2, 16), precision="fp17")
    with pytest.raises(TypeError, match="needs example inputs"):
        camshaft.build(mlp())
    with pytest.raises(camshaft.Error, match="training mode"):
        camshaft.build(mlp().train(), torch.randn(2, 16))


def test_build_takes_a_module_or_an_exported_program(device):
    class Named(nn.Linear):
        def forward(self, features):
            return {"logits": super().forward(features), "sizes": (features.sum(1),)}

    module, x = Named(3, 2).eval(), torch.randn(5, 3)
    dynamic = [{0: torch.export.Dim("batch")}]
    program = torch.export.export(module, (x[:2],), dynamic_shapes=dynamic)
    for engine in (
        camshaft.build(module, x[:2], dynamic_shapes=dynamic, device=device),
        camshaft.build(program, device=device),
    ):
        assert_close(engine.run({"features": x}), {"logits": module(x)["logits"], "sizes.0": x.sum(1)})


def test_a_state_dict_refits_a_modules_engine(device):
    def network():
        return nn.Sequential(nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU(), nn.Flatten(), nn.Linear(32, 2)).eval()

    x, trained = torch.randn(1, 3, 4, 4), network()
    for buffer in (trained[1].running_mean, trained[1].running_var, trained[1].weight):
        buffer.uniform_(0.5, 2)
    expected = trained(x)
    engine = camshaft.build(network(), x, refittable=True, device=device).refit(trained.to(device).state_dict())
    assert_close(engine.run([x])["output"], expected)
