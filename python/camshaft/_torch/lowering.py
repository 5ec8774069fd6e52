"""A traced function as one engine, which is cached on disk by its graph, weights and options."""

import json
from collections.abc import Sequence
from typing import Any

import onnxscript
import torch

from camshaft import _core
from camshaft._engine import Engine, load
from camshaft._records import Error
from camshaft._torch.building import build_exported, device_of, on_host, to_onnx
from camshaft._torch.options import NotCompilable, Options
from camshaft._torch.tracing import WEIGHT_PREFIX, Assembly, Function, guards_of, user_inputs_of
from camshaft._torch.watching import fingerprint

GUARDS_NOTE = "torch.guards"
_RUNTIME_OPTIONS = ("device", "threads", "specialize_repeated_shapes", "progress")


def _cache_key(program: torch.export.ExportedProgram, function: Function, options: dict[str, Any]) -> str:
    code = [module.code for module in program.graph_module.modules() if isinstance(module, torch.fx.GraphModule)]
    weights = {
        name: fingerprint(x)
        for name, x in (program.state_dict | program.constants).items()
        if isinstance(x, torch.Tensor)
    }
    inputs = [(x.dtype, x.shape, x.device) if isinstance(x, torch.Tensor) else x for x in user_inputs_of(program)]
    samples = [[fingerprint(x) if isinstance(x, torch.Tensor) else x for x in sample] for sample in function.samples]
    settings = {name: value for name, value in options.items() if name not in ("progress", "sample_inputs", "threads")}
    autocast = [torch.is_autocast_enabled(kind) and torch.get_autocast_dtype(kind) for kind in ("cpu", "cuda")]
    versions = [_core.version, torch.__version__, onnxscript.__version__, torch.get_default_dtype()]
    parts = [code, weights, inputs, guards_of(program), function.input_names, samples, settings, autocast, versions]
    return json.dumps(parts, default=repr)


def _build_options(function: Function, assembly: Assembly, example: Sequence[Any], options: Options) -> dict[str, Any]:
    chosen = {"device": device_of([*example, *function.owner.parameters(), *function.owner.buffers()])} | options.build
    # The comparison with PyTorch finds an overflow, and on real inputs.
    chosen.setdefault("check_overflow", not options.check)
    if chosen.pop("sample_inputs", None) is not None and not function.samples:
        options.fall_back(f"The sample inputs are not those of {function.name}, which is built without calibration")
        chosen.pop("max_error", None)
        chosen["precision"] = {"int8": "fp16", "fp8": "fp16"}.get(
            chosen.get("precision", ""), chosen.get("precision", "fp32")
        )
    if function.samples:
        chosen["sample_inputs"] = [
            {function.input_names[i]: on_host(sample[i]) for i in assembly.fed} for sample in function.samples
        ]
    return chosen


def lower(
    function: Function,
    program: torch.export.ExportedProgram,
    assembly: Assembly,
    example: Sequence[Any],
    options: Options,
) -> Engine:
    """Raises NotCompilable if the fault may be an operator's, and Error if it is an option's."""
    if any(
        x.is_complex()
        for node in program.graph.find_nodes(op="output")[0].all_input_nodes
        if isinstance(x := node.meta.get("val"), torch.Tensor)
    ) or any(torch.is_tensor(x) and x.is_complex() for x in example):
        raise NotCompilable("engines neither take nor give complex tensors")
    chosen = _build_options(function, assembly, example, options)
    key = _cache_key(program, function, chosen) if options.cache else ""
    if options.cache and (cached := _core.find_cached_engine(key)) is not None:
        return load(cached, **{name: chosen[name] for name in _RUNTIME_OPTIONS if name in chosen})

    exported = to_onnx(program, [function.input_names[i] for i in assembly.fed], prefix=WEIGHT_PREFIX)
    # Decomposing may have added guards, which a cached engine must not lose.
    chosen["notes"] = {**(chosen.get("notes") or {}), GUARDS_NOTE: guards_of(program)}
    if chosen["notes"][GUARDS_NOTE] and "shapes" not in chosen:
        chosen["shapes"] = {
            function.input_names[i]: example[i].shape for i in assembly.fed if torch.is_tensor(example[i])
        }
    try:
        engine = build_exported(exported, **chosen)
    except Error as error:
        if not any(diagnostic.op_type for diagnostic in error.diagnostics):
            raise
        raise NotCompilable(error.diagnostics[0].cause) from error
    if options.cache:
        _core.cache_engine(key, engine._core.native())
    return engine
