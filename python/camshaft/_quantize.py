"""A float ONNX model in, a quantized standard ONNX model out."""

from collections.abc import Sequence
from typing import Literal

from camshaft import _core
from camshaft._engine import (
    Bytes,
    ModelProto,
    Path,
    Progress,
    RangeMethod,
    Samples,
    Weights,
    _encode,
    _output_names,
    _patterns,
    _samples,
    _source,
)
from camshaft._records import Quantization


def quantize(
    model: Path | Bytes | ModelProto,
    output: Path,
    *,
    precision: Literal["int8", "fp8"] | None = None,
    weights: Weights | None = None,
    sample_inputs: Samples | None = None,
    max_error: float | None = None,
    ranges: RangeMethod = "best",
    calibration_cache: Bytes = b"",
    keep_fp32: str | Sequence[str] = (),
    outputs: str | Sequence[str] | None = None,
    device: str = "auto",
    threads: int | None = None,
    data_folder: Path | None = None,
    progress: Progress | None = None,
) -> Quantization:
    """Writes the model with QuantizeLinear and DequantizeLinear nodes. The options are those of build().

    Without `weights`, the precision is int8 or fp8, which need a cache or `sample_inputs`. Those run on `device`.
    """
    options = _core.BuildOptions(precision or ("fp32" if weights else "int8"), [], 0, 0)
    options.choose_weights(weights or "float")
    options.choose_outputs(_output_names(outputs))
    _core.keep_in_fp32(options, _patterns(keep_fp32))
    runtime = _core.RuntimeOptions(str(device), threads or 0, False, progress)
    calibration = _samples(sample_inputs), ranges, max_error or 0, bytes(calibration_cache)
    return Quantization(*_core.quantize(_source(model, data_folder), _encode(output), options, runtime, calibration))
