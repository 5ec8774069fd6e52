"""From an ExportedProgram to an engine, by way of PyTorch's ONNX exporter."""

import ast
import contextlib
import logging
import tempfile
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import torch
from torch.utils import _pytree

from camshaft._dlpack import adapter_for
from camshaft._engine import Engine, build
from camshaft._records import Error
from camshaft._torch.calls import name_of
from camshaft._torch.options import NotCompilable, as_arguments, as_samples, first_line
from camshaft._torch.recurrent import translations
from camshaft._torch.tracing import exporting

# The first with Attention and RMSNormalization.
_OPSET = 23


@contextlib.contextmanager
def _quietly() -> Iterator[None]:
    """The exporter warns of much that concerns neither the user nor us."""
    loggers = {logger: logger.level for logger in map(logging.getLogger, ["torch.onnx", "onnxscript", "onnx_ir"])}
    try:
        for logger in loggers:
            logger.setLevel(logging.ERROR)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    finally:
        for logger, level in loggers.items():
            logger.setLevel(level)


def _name_ports(graph: Any, input_names: Sequence[str], output_names: Sequence[str]) -> None:
    """The exporter's own way lets them clash with the names of inner values."""
    from onnxscript import ir

    for position, value in enumerate(graph.outputs[: len(output_names)]):
        graph.append(copy := ir.node("Identity", [value], name=f"output_{position}"))
        copy.outputs[0].type, copy.outputs[0].shape = value.type, value.shape
        graph.outputs[position] = copy.outputs[0]
    names = {*input_names, *output_names}
    for value in [*graph.initializers.values(), *(value for node in graph.all_nodes() for value in node.outputs)]:
        if value.name in names:
            value.name += "/inner"
    for value, name in [*zip(graph.inputs, input_names, strict=False), *zip(graph.outputs, output_names, strict=False)]:
        value.name = name


def to_onnx(
    program: torch.export.ExportedProgram,
    input_names: Sequence[str] = (),
    output_names: Sequence[str] = (),
    prefix: str = "",
) -> Any:
    """Weights keep the names of the state dict, less `prefix`, and nodes get those of their modules."""
    try:
        import onnxscript  # noqa: F401
    except ImportError:
        raise Error("PyTorch's ONNX exporter is not installed\n  remedy: pip install 'camshaft[torch]'") from None
    try:
        with _quietly(), exporting():
            # Its optimizer would fold and rename weights, and take longer than ours.
            exported = torch.onnx.export(
                program,
                dynamo=True,
                opset_version=_OPSET,
                optimize=False,
                verbose=False,
                custom_translation_table=translations(),
            )
    except torch.onnx.OnnxExporterError as error:
        raise NotCompilable(first_line(error)) from error
    graph = exported.model.graph
    for weight in list(graph.initializers.values()):
        weight.name = weight.name.removeprefix(prefix)
    _name_ports(graph, input_names, output_names)
    for node in graph:
        scopes = ast.literal_eval(node.metadata_props.get("pkg.torch.onnx.name_scopes", "[]"))
        module = f"{scopes[-2]}.".removeprefix(prefix).replace(".", "/") if len(scopes) > 1 else ""
        node.name = f"/{module.lstrip('/')}{node.name.removeprefix('node_')}"
        node.metadata_props.clear()
    return exported


def build_exported(exported: Any, **options: Any) -> Engine:
    with tempfile.TemporaryDirectory() as folder:
        exported.save(Path(folder, "model.onnx"), external_data=True)
        return build(Path(folder, "model.onnx"), **options)


def device_of(values: Sequence[Any]) -> str:
    return next((str(x.device) for x in values if isinstance(x, torch.Tensor) and x.is_cuda), "cpu")


def on_host(value: Any) -> Any:
    return adapter_for(value).on_host(value)


def _output_names(program: torch.export.ExportedProgram) -> list[str]:
    spec = program.call_spec.out_spec
    names = [name_of(path) for path, _ in _pytree.tree_leaves_with_path(spec.unflatten([0] * spec.num_leaves))]
    computed = [
        name for name, value in zip(names, program.graph_signature.user_outputs, strict=True) if isinstance(value, str)
    ]
    inputs = program.graph_signature.user_inputs
    return [name if name[:1].isalpha() and name not in inputs else f"output.{name}".rstrip(".") for name in computed]


def _arrays_by_name(program: torch.export.ExportedProgram, sample: Any) -> dict[str, Any]:
    names = program.graph_signature.user_inputs
    arguments, keywords = as_arguments(sample)
    if not arguments and keywords.keys() <= set(names):
        return {name: on_host(value) for name, value in keywords.items()}
    leaves = _pytree.tree_leaves((arguments, keywords))
    return {name: on_host(x) for name, x in zip(names, leaves, strict=False) if isinstance(name, str)}


def build_module(model: Any, example_inputs: Any, dynamic_shapes: Any, **options: Any) -> Engine:
    """build(), for a module or an ExportedProgram."""
    program = model
    if isinstance(model, torch.nn.Module):
        if example_inputs is None:
            raise TypeError("a module needs example inputs, as in camshaft.build(module, (x,))")
        if any(module.training for module in model.modules()):
            raise Error("the module is in training mode\n  remedy: call its eval() first")
        arguments, keywords = as_arguments(example_inputs)
        distinct = _pytree.tree_map_only(torch.Tensor, torch.clone, (arguments, keywords))
        try:
            with exporting():
                program = torch.export.export(model, *distinct, dynamic_shapes=dynamic_shapes)
        except Exception as error:
            raise Error(
                f"torch.export cannot capture the module: {first_line(error)}\n"
                "  remedy: camshaft.compile() leaves such parts in PyTorch"
            ) from error
    elif example_inputs is not None or dynamic_shapes is not None:
        raise TypeError("an ExportedProgram has its inputs and their shapes already")
    try:
        exported = to_onnx(program, output_names=_output_names(program))
    except NotCompilable as error:
        raise Error(f"{error}\n  remedy: camshaft.compile() leaves such operators in PyTorch") from error
    signature = exported.exported_program.graph_signature
    if changed := [*signature.buffers_to_mutate.values(), *signature.user_inputs_to_mutate.values()]:
        raise Error(
            f"the module writes to {', '.join(changed)}, which an engine cannot\n  remedy: use camshaft.compile()"
        )
    if options["sample_inputs"] is not None and not isinstance(options["sample_inputs"], str | Path):
        options["sample_inputs"] = [_arrays_by_name(program, x) for x in as_samples(options["sample_inputs"])]
    return build_exported(exported, **options)
