"""Building, loading and running engines."""

import atexit
import copy
import functools
import operator
import os
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Literal, Protocol, cast

from camshaft import _core, _sequence
from camshaft._dlpack import adapter_for, stream_handle
from camshaft._records import DeviceInfo, Error, IoSpec, Quantization, Step

Path = str | os.PathLike[str]
Bytes = bytes | bytearray | memoryview
Inputs = Mapping[str, Any] | Sequence[Any]
ShapeHint = Mapping[str, Sequence[int] | str]
Progress = Callable[[str, int, int], object]
Samples = Mapping[str, Any] | Iterable[Mapping[str, Any]] | Path
Weights = Literal["int8", "int4", "fp8"]
RangeMethod = Literal["best", "minmax", "percentile", "entropy"]


class ModelProto(Protocol):
    def SerializeToString(self) -> bytes: ...


class Engine:
    """A model compiled for a device, as build() and load() give it. Any number of threads may use it at once."""

    __module__ = "camshaft"

    def __init__(self, core: _core.Engine) -> None:
        self._core = core
        # Exit handlers run last first, and one that was registered earlier may destroy the engine's CUDA context.
        atexit.unregister(_core.stop_background_work)
        atexit.register(_core.stop_background_work)
        self.inputs: list[IoSpec] = core.inputs()
        self.outputs: list[IoSpec] = core.outputs()
        self.device: str = core.device()
        self.precision: str = core.precision()
        self.notes: dict[str, str] = core.notes()
        self.state: dict[str, str | None] = {name: output or None for name, output in core.state().items()}
        """The inputs that a sequence carries, each with the output that gives its next value."""
        self.kept_in_fp32: dict[str, str] = {}
        """After a build from sample inputs: the nodes that it kept in fp32, each with the reason."""
        self.quantization: Quantization | None = None
        """After an int8 or fp8 build from sample inputs: which layers it quantized, and why not the others."""

    @functools.cached_property
    def weights(self) -> list[IoSpec]:
        """What refit() can replace: names, types and shapes. It is empty unless the engine is refittable."""
        return self._core.weights()

    @property
    def refittable(self) -> bool:
        return self._core.refittable()

    def __reduce__(self) -> tuple[Any, ...]:
        threads, specializes = self._core.placement()
        reload = functools.partial(load, device=self.device, threads=threads, specialize_repeated_shapes=specializes)
        return reload, (self.to_bytes(),), {"kept_in_fp32": self.kept_in_fp32, "quantization": self.quantization}

    def __deepcopy__(self, memo: dict[int, Any]) -> "Engine":
        """The compiled engine cannot change, so copies share it."""
        twin = Engine(self._core)
        vars(twin).update(copy.deepcopy({name: value for name, value in vars(self).items() if name != "_core"}, memo))
        return twin

    def __repr__(self) -> str:
        inputs, outputs = ([port.name for port in ports] for ports in (self.inputs, self.outputs))
        return f"<camshaft.Engine {inputs} -> {outputs}, {self.precision} on {self.device}>"

    def run(self, inputs: Inputs, *, outputs: Mapping[str, Any] | None = None, stream: Any = None) -> dict[str, Any]:
        """Runs the model on inputs by name, or in the graph's order, and gives the outputs by name, in order.

        A sequence is a list, and an empty optional is None. NumPy arrays give NumPy arrays. GPU tensors give tensors of
        their own library, with no copy to the host and no waiting: the work goes to `stream`, which defaults to that
        library's current one.

        `outputs` gives arrays to write outputs into, by name, each contiguous and of its output's type and shape. They
        may share memory with the inputs, and are themselves returned.
        """
        return self._core.run(inputs, None if stream is None else stream_handle(stream), outputs)

    def start(self, state: Mapping[str, Any] | None = None) -> _sequence.Sequence:
        """A new sequence of steps, for an engine that was built with state. `state` is as for Sequence.reset()."""
        sequence = _sequence.Sequence(self._core.start())
        sequence.reset(state)
        return sequence

    def refit(
        self,
        weights: Mapping[str, Any] | Path | Bytes | ModelProto,
        *,
        data_folder: Path | None = None,
        progress: Progress | None = None,
    ) -> "Engine":
        """A new engine with other weights, as a build would give it, but with no kernel compiled or timed again.

        `weights` is some or all of them by name, as arrays on either device or a state dict, or else another export of
        the model, as build() takes one. This engine is unchanged, and other threads may run it meanwhile.
        """
        if isinstance(weights, Mapping):
            # A state dict's counters of training steps are in no exported model.
            known = {weight.name for weight in self.weights}
            names = [name for name in weights if name in known or not str(name).endswith("num_batches_tracked")]
            core = self._core.refit(
                {name: adapter_for(weights[name]).on_host(weights[name]) for name in names}, progress
            )
        else:
            core = self._core.refit_from_model(*_source(weights, data_folder), progress)
        engine = Engine(core)
        engine.kept_in_fp32 = dict(self.kept_in_fp32)
        return engine

    def output_shapes(self, input_shapes: Sequence[Sequence[int]]) -> list[tuple[int, ...] | None]:
        """Each output's shape, given each input's, in the graph's order. One that depends on data is None."""
        return [None if shape is None else tuple(shape) for shape in self._core.output_shapes(input_shapes)]

    def synchronize(self) -> None:
        """Waits for the GPU work of earlier runs, and raises Error if it met an index out of range."""
        self._core.synchronize()

    def wait_for_tuning(self) -> None:
        """Waits until the repeated shapes that were being tuned in the background have their kernels."""
        self._core.wait_for_tuning()

    def profile(self, inputs: Inputs, *, repeats: int = 20) -> list[Step]:
        """The steps of one run, each with its tactic and its time over `repeats` launches."""
        return self._core.profile(inputs, repeats)

    def steps(self) -> list[Step]:
        """The steps of a run at any shape, without running it."""
        return self._core.steps()

    def sequence_steps(self) -> list[Step]:
        """The same for a run of a sequence. The caches that are updated in place show as scatters."""
        return self._core.sequence_steps()

    def peak_memory_bytes(self) -> int:
        """The device memory of the weights, plus the most that the runs so far have held for everything else."""
        return self._core.peak_memory_bytes()

    def save(self, path: Path) -> None:
        """Writes the engine file. A failure leaves no partial file, and does not harm an existing one."""
        self._core.save(_encode(path))

    def to_bytes(self) -> bytes:
        """The contents of the engine file, which load() also takes."""
        return self._core.to_bytes()


def build(
    model: Path | Bytes | ModelProto | Any,
    example_inputs: Any = None,
    *,
    dynamic_shapes: Any = None,
    device: str = "auto",
    precision: Literal["fp32", "tf32", "fp16", "bf16", "int8", "fp8"] = "fp32",
    weights: Weights | None = None,
    outputs: str | Sequence[str] | None = None,
    state: Mapping[str, str | None] | Literal["auto"] | None = None,
    shapes: ShapeHint | Sequence[ShapeHint] | None = None,
    refittable: bool = False,
    overridable: str | Sequence[str] = (),
    keep_fp32: str | Sequence[str] = (),
    sample_inputs: Samples | None = None,
    max_error: float | None = None,
    ranges: RangeMethod = "best",
    calibration_cache: Bytes = b"",
    check_overflow: bool = True,
    threads: int | None = None,
    effort: int = 2,
    tuning_limit_seconds: float = 20,
    specialize_repeated_shapes: bool = True,
    data_folder: Path | None = None,
    notes: Mapping[str, str] | None = None,
    progress: Progress | None = None,
) -> Engine:
    """Compiles an ONNX model, given as a path, its bytes or a ModelProto, or a torch.nn.Module or ExportedProgram.

    Args:
        example_inputs: For a module: a tensor, a tuple of arguments, or a dict of keyword arguments.
        dynamic_shapes: For a module: the sizes that vary, as torch.export takes them.
        device: "cpu", "cuda", "cuda:N", or "auto" for a GPU if one is usable and otherwise the CPU. An architecture
            such as "sm_86" needs no GPU, and gives an engine that is only to be inspected or saved.
        precision: How far the arithmetic may depart from float32. Inputs and outputs keep the model's types.
        weights: Quantizes the weights of matrix products alone, which needs no samples.
        outputs: The tensors to give, in this order, in place of the model's outputs. Inner ones will do. What they do
            not need is never imported, and an input that they do not need becomes optional.
        state: Inputs for start() to carry from step to step, each with the output that gives its next value, or with
            None to hold the value that it starts with. "auto" pairs the usual names, such as past.* and present.*.
        shapes: Input shapes to tune for, by name, as (1, 3, 8) or "1x3x8", or a list of such sets. Others still run.
        refittable: Whether the engine keeps its named weights beside the optimized ones, for refit().
        overridable: Initializers to keep as optional inputs, which a run may feed: names, or patterns with `*`.
        keep_fp32: Nodes that stay in fp32 whatever the precision: names, operators, or patterns with `*`.
        sample_inputs: NumPy arrays by name, a list of such sets, or a folder with a .npz or .npy file for each. They
            calibrate int8 and fp8, and in fp16 or bf16 the nodes that they show to need fp32 keep it.
        max_error: The relative L2 error allowed on the samples. By default 0.1 in 8 bits, or else verify()'s tolerance.
        ranges: How calibration chooses the range of each activation. "best" tries the three others.
        calibration_cache: Ranges in place of samples: an earlier `quantization.cache`, or TensorRT's file.
        check_overflow: Whether an fp16 build without samples is briefly tried on generated inputs, to warn of overflow.
        threads: The most that a run on the CPU uses. By default, one for each processor.
        effort: 0 takes the likeliest tactic for each kernel, untimed. 1 to 3 time more and more candidates.
        tuning_limit_seconds: Kernels not timed after this long take their likeliest tactic.
        specialize_repeated_shapes: Whether, on a GPU, shapes that keep coming are tuned in the background.
        data_folder: Where the external data is, for a model that is not given as a path.
        notes: Texts of your own to keep with the engine, as its `notes`. They affect nothing.
        progress: Called with a stage's name, the work done, and the total or 0. An exception from it ends the build.
    """
    if _is_from_torch(model):
        given = dict(locals())
        from camshaft._torch.building import build_module

        return build_module(**given)
    if example_inputs is not None or dynamic_shapes is not None:
        raise TypeError("example_inputs and dynamic_shapes are for a torch.nn.Module. Give options by keyword")
    options = _core.BuildOptions(precision, _hints(shapes), effort, tuning_limit_seconds)
    options.refittable = refittable
    options.overridable = _patterns(overridable)
    options.choose_weights(weights or "float")
    options.notes = dict(notes or {})
    if not isinstance(state, str):
        options.state = {name: output or "" for name, output in (state or {}).items()}
    elif state == "auto":
        options.finds_state = True
    else:
        raise Error(f'the state is "{state}": give "auto", or a dict of inputs and their outputs')
    options.choose_outputs(_output_names(outputs))
    runtime = _core.RuntimeOptions(str(device), threads or 0, specialize_repeated_shapes, progress)
    runtime.check_overflow = check_overflow and sample_inputs is None
    path, serialized, folder = source = _source(model, data_folder)
    _core.keep_in_fp32(options, _patterns(keep_fp32))
    kept = {}
    is_quantized = precision in ("int8", "fp8")
    if calibration_cache and not is_quantized:
        raise Error(f'a calibration cache is for precision="int8" or "fp8", not "{precision}"')
    if sample_inputs is not None or max_error is not None or calibration_cache:
        calibration = _samples(sample_inputs), ranges, max_error or 0, bytes(calibration_cache)
        if is_quantized:
            core, report = _core.build_calibrated(source, options, runtime, calibration)
            calibrated = Engine(core)
            calibrated.quantization = Quantization(*report)
            return calibrated
        kept = _core.choose_kept_nodes(source, options, runtime, calibration)
        _core.keep_in_fp32(options, list(kept))
    is_file = isinstance(model, str | os.PathLike)
    engine = Engine(
        _core.build(path, options, runtime) if is_file else _core.build_from_bytes(serialized, options, runtime, folder)
    )
    engine.kept_in_fp32 = kept
    return engine


def load(
    engine: Path | Bytes,
    *,
    device: str = "auto",
    threads: int | None = None,
    specialize_repeated_shapes: bool = True,
    progress: Progress | None = None,
) -> Engine:
    """Opens an engine file, or its bytes, whichever device it was built on. The options are those of build()."""
    runtime = _core.RuntimeOptions(str(device), threads or 0, specialize_repeated_shapes, progress)
    if isinstance(engine, Bytes):
        return Engine(_core.load_from_bytes(bytes(engine), runtime))
    return Engine(_core.load(_encode(engine), runtime))


def devices() -> list[DeviceInfo]:
    """The devices that engines can run on here: the CPU, then each usable GPU."""
    return _core.devices()


def _encode(path: Path) -> bytes:
    encoded = os.fsencode(path)
    if b"\0" in encoded:
        raise ValueError("a path cannot hold a null byte")
    return encoded


def _source(model: Path | Bytes | ModelProto, data_folder: Path | None) -> tuple[bytes, bytes, bytes]:
    """The model's path, or else its bytes and the folder of its external data."""
    if isinstance(model, str | os.PathLike):
        return _encode(model), b"", b""
    if not isinstance(model, Bytes) and not hasattr(model, "SerializeToString"):
        raise TypeError(f"model must be a path, bytes or an onnx.ModelProto, not {type(model).__name__}")
    return b"", bytes(model) if isinstance(model, Bytes) else model.SerializeToString(), _encode(data_folder or "")


def _is_from_torch(model: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(model, torch.nn.Module | torch.export.ExportedProgram)


def _patterns(patterns: str | Sequence[str]) -> list[str]:
    return [patterns] if isinstance(patterns, str) else list(patterns)


def _samples(given: Samples | None) -> bytes | Sequence[Mapping[str, Any]]:
    """A sequence is left as it is, so one that loads on demand holds one sample at a time."""
    if isinstance(given, str | os.PathLike):
        return _encode(given)
    if given is None or isinstance(given, Mapping):
        return [] if given is None else [given]
    return cast(Sequence[Mapping[str, Any]], given) if isinstance(given, Sequence) else list(given)


def _sample_at(samples: Sequence[Mapping[str, Any]], position: int) -> dict[str, Any]:
    if not isinstance(sample := samples[position], Mapping):
        raise TypeError(f'a sample must give arrays by name, as in {{"image": array}}, not {type(sample).__name__}')
    return dict(sample)


def _output_names(outputs: str | Sequence[str] | None) -> list[str]:
    """Empty for the model's own."""
    if outputs is None:
        return []
    names = [outputs] if isinstance(outputs, str) else list(outputs)
    if not all(isinstance(name, str) for name in names):
        raise TypeError('outputs must be the names of tensors, as in ["logits"]')
    if not names:
        raise Error("no outputs are chosen\n  remedy: name at least one, or pass None for the model's own")
    return names


def _hints(shapes: ShapeHint | Sequence[ShapeHint] | None) -> list[dict[str, list[int]]]:
    hints = [shapes] if isinstance(shapes, Mapping) else list(shapes or ())
    if not all(isinstance(hint, Mapping) for hint in hints):
        raise TypeError('shapes must give each shape by its input\'s name, as in {"image": (8, 3, 224, 224)}')
    return [{name: _sizes(shape) for name, shape in hint.items()} for hint in hints]


def _sizes(shape: Sequence[int] | str) -> list[int]:
    return list(_core.parse_shape(shape) if isinstance(shape, str) else map(operator.index, shape))
