"""onnxsim's command line."""

import argparse
import os
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import onnx

import camshaft
from camshaft import _core
from camshaft.compat.onnxsim import simplify


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("onnxsim", description="Simplifies an ONNX model, with Camshaft.")
    parser.add_argument("input_model")
    parser.add_argument("output_model")
    parser.add_argument("check_n", nargs="?", type=int, default=0, help="above 0, compare with the original")
    for flag in ("--overwrite-input-shape", "--input-shape", "--test-input-shape"):
        parser.add_argument(flag, nargs="+", default=[], metavar="NAME:1,3,8,8")
    parser.add_argument("--skip-optimization", nargs="*", metavar="PASS")
    parser.add_argument("--unused-output", nargs="+", metavar="NAME")
    parser.add_argument("--no-large-tensor", nargs="?", const="1KB", default="1.5GB", metavar="SIZE")
    parser.add_argument("--input-data-path", nargs="+", default=[], metavar="NAME:FILE.npy")
    for flag in ("--skip-fuse-bn", "--skip-constant-folding", "--mutable-initializer", "--save-as-external-data"):
        parser.add_argument(flag, action="store_true")
    for flag in ("--skip-shape-inference", "--dynamic-input-shape", "--enable-fuse-bn", "--include-subgraph"):
        parser.add_argument(flag, action="store_true", help=argparse.SUPPRESS)
    parser.add_argument("--skip-optimizer", nargs="+", default=[], help=argparse.SUPPRESS)
    parser.add_argument("--custom-lib", help=argparse.SUPPRESS)
    parser.add_argument("-v", "--version", action="version", version=f"onnxsim, by Camshaft {camshaft.__version__}")
    return parser.parse_args()


def parse_shapes(items: list[str]) -> dict[str, tuple[int, ...]]:
    pairs = (item.rpartition(":") for item in items)
    return {name: _core.parse_shape(sizes) for name, _, sizes in pairs}


def print_difference(before: onnx.ModelProto, after: onnx.ModelProto) -> None:
    old, new = (Counter(node.op_type for node in model.graph.node) for model in (before, after))
    print(f"{'':<24}{'Original Model':>16}{'Simplified Model':>18}")
    for op_type in sorted(old | new):
        print(f"{op_type:<24}{old[op_type]:>16}{new[op_type]:>18}")


def refuse_to_replace_sources(arguments: argparse.Namespace, output: str) -> None:
    model, *weights = _core.model_files(os.fsencode(arguments.input_model), b"", b"")
    files = [model, *((path, "the file that holds the original's weights") for path, _ in weights)]
    if arguments.output_model == arguments.input_model:  # The caller asks for it in place.
        files = []
    files += [(os.fsencode(item.rpartition(":")[2]), "an input") for item in arguments.input_data_path]
    if arguments.custom_lib:
        files.append((os.fsencode(arguments.custom_lib), "the library"))
    _core.refuse_to_replace(os.fsencode(output), files)


def save(model: onnx.ModelProto, arguments: argparse.Namespace) -> None:
    path = Path(arguments.output_model)
    if not arguments.save_as_external_data and sum(len(weight.raw_data) for weight in model.graph.initializer) < 2e9:
        onnx.save(model, path)
        return
    data = path.with_name(path.name + ".data")
    refuse_to_replace_sources(arguments, str(data))
    data.unlink(missing_ok=True)  # onnx would append to it.
    onnx.save(model, path, save_as_external_data=True, location=data.name)


def run(arguments: argparse.Namespace) -> bool:
    refuse_to_replace_sources(arguments, arguments.output_model)
    print("Simplifying...")
    files = (item.rpartition(":") for item in arguments.input_data_path)
    model, passed = simplify(
        arguments.input_model,
        arguments.check_n,
        perform_optimization=arguments.skip_optimization != [],
        skip_fuse_bn=arguments.skip_fuse_bn,
        overwrite_input_shapes=parse_shapes(arguments.overwrite_input_shape),
        test_input_shapes=parse_shapes(arguments.test_input_shape),
        skipped_optimizers=(arguments.skip_optimization or []) + arguments.skip_optimizer,
        skip_constant_folding=arguments.skip_constant_folding,
        input_data={name: np.load(path) for name, _, path in files},
        dynamic_input_shape=arguments.dynamic_input_shape,
        custom_lib=arguments.custom_lib,
        unused_output=arguments.unused_output,
        tensor_size_threshold=arguments.no_large_tensor,
        mutable_initializer=arguments.mutable_initializer,
        input_shapes=parse_shapes(arguments.input_shape),
    )
    print("Finish! Here is the difference:" if passed else "Check failed. Here is the difference:")
    print_difference(onnx.load(arguments.input_model, load_external_data=False), model)
    save(model, arguments)
    return passed


def main() -> int:
    try:
        return 0 if run(parse_arguments()) else 1
    except (camshaft.Error, OSError, ValueError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1


if __name__ == "__main__":
    sys.exit(main())
