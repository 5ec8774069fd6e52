"""TensorRT's Python interface, versions 7 to 11 together, for models that come from ONNX."""

# ruff: noqa: F401

import builtins

from camshaft.compat.tensorrt._basics import DataType, Dims, IHostMemory, ILogger, Logger, nptype, volume
from camshaft.compat.tensorrt._builder import (
    Builder,
    IBuilderConfig,
    IOptimizationProfile,
    ITimingCache,
)
from camshaft.compat.tensorrt._calibration import IInt8Calibrator, IInt8MinMaxCalibrator
from camshaft.compat.tensorrt._context import IExecutionContext, IOutputAllocator
from camshaft.compat.tensorrt._engine import ICudaEngine, Runtime
from camshaft.compat.tensorrt._enums import (
    BuilderFlag,
    CalibrationAlgoType,
    DeviceType,
    EngineCapability,
    ErrorCode,
    ExecutionContextAllocationStrategy,
    HardwareCompatibilityLevel,
    LayerType,
    MemoryPoolType,
    NetworkDefinitionCreationFlag,
    OnnxParserFlag,
    PreviewFeature,
    ProfilingVerbosity,
    RuntimePlatform,
    TacticSource,
    TensorFormat,
    TensorIOMode,
    TensorLocation,
    TilingOptimizationLevel,
)
from camshaft.compat.tensorrt._network import ILayer, INetworkDefinition, ITensor, OnnxParser, ParserError
from camshaft.compat.tensorrt._refitting import OnnxParserRefitter, Refitter, Weights

# Scripts choose their calls by it. Those of the other versions work too.
__version__ = "10.16.0"

Dims2 = Dims3 = Dims4 = DimsHW = Dims
IInt8EntropyCalibrator = IInt8EntropyCalibrator2 = IInt8LegacyCalibrator = IInt8Calibrator

float32 = DataType.FLOAT
float16 = DataType.HALF
bfloat16 = DataType.BF16
fp8 = DataType.FP8
int8 = DataType.INT8
uint8 = DataType.UINT8
int32 = DataType.INT32
int64 = DataType.INT64
bool = DataType.BOOL


def init_libnvinfer_plugins(logger: ILogger | None, namespace: str) -> builtins.bool:
    """There is nothing to load: what TensorRT does for ONNX's operators by plugins, Camshaft does natively."""
    return True
