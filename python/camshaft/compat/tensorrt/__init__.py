"""TensorRT's Python interface, versions 7 to 11 together."""

# ruff: noqa: F401

from camshaft.compat.tensorrt._adding import ILoop, INetworkDefinition
from camshaft.compat.tensorrt._basics import DataType, Dims, IHostMemory, ILogger, Logger, Weights, nptype, volume
from camshaft.compat.tensorrt._builder import Builder
from camshaft.compat.tensorrt._callbacks import (
    IAlgorithmIOInfo,
    IAlgorithmSelector,
    IGpuAllocator,
    IInt8Calibrator,
    IInt8MinMaxCalibrator,
    IOutputAllocator,
    IProfiler,
    IProgressMonitor,
    IStreamReader,
    IStreamReaderV2,
    IStreamWriter,
    Profiler,
)
from camshaft.compat.tensorrt._config import IBuilderConfig, IOptimizationProfile, ITimingCache
from camshaft.compat.tensorrt._context import IExecutionContext
from camshaft.compat.tensorrt._engine import EngineInspector, ICudaEngine, Runtime
from camshaft.compat.tensorrt._enums import (
    AllocatorFlag,
    BuilderFlag,
    CalibrationAlgoType,
    DeviceType,
    DimensionOperation,
    EngineCapability,
    ErrorCode,
    ErrorCodeTRT,
    ExecutionContextAllocationStrategy,
    HardwareCompatibilityLevel,
    LayerInformationFormat,
    MemoryPoolType,
    NetworkDefinitionCreationFlag,
    OnnxParserFlag,
    PluginCapabilityType,
    PluginFieldType,
    PreviewFeature,
    ProfilingVerbosity,
    QuantizationFlag,
    RuntimePlatform,
    SeekPosition,
    SerializationFlag,
    TacticSource,
    TempfileControlFlag,
    TensorFormat,
    TensorIOMode,
    TensorLocation,
    TensorRTPhase,
    TilingOptimizationLevel,
    WeightsRole,
)
from camshaft.compat.tensorrt._layer_base import ILayer
from camshaft.compat.tensorrt._layer_enums import (
    ActivationType,
    BoundingBoxFormat,
    CumulativeOperation,
    ElementWiseOperation,
    FillOperation,
    GatherMode,
    InterpolationMode,
    LayerType,
    LoopOutput,
    MatrixOperation,
    PaddingMode,
    PoolingType,
    ReduceOperation,
    ResizeCoordinateTransformation,
    ResizeRoundMode,
    ResizeSelector,
    RNNDirection,
    RNNGateType,
    RNNInputMode,
    RNNOperation,
    SampleMode,
    ScaleMode,
    ScatterMode,
    TopKOperation,
    TripLimit,
    UnaryOperation,
)
from camshaft.compat.tensorrt._layers import (
    IActivationLayer,
    ICastLayer,
    IConcatenationLayer,
    IConstantLayer,
    IConvolutionLayer,
    ICumulativeLayer,
    IDeconvolutionLayer,
    IDequantizeLayer,
    IEinsumLayer,
    IElementWiseLayer,
    IFillLayer,
    IFullyConnectedLayer,
    IGatherLayer,
    IGridSampleLayer,
    IIdentityLayer,
    IIteratorLayer,
    ILoopOutputLayer,
    ILRNLayer,
    IMatrixMultiplyLayer,
    INonZeroLayer,
    INormalizationLayer,
    IOneHotLayer,
    IPaddingLayer,
    IParametricReLULayer,
    IPluginV2Layer,
    IPluginV3Layer,
    IPoolingLayer,
    IQuantizeLayer,
    IRecurrenceLayer,
    IReduceLayer,
    IResizeLayer,
    IReverseSequenceLayer,
    IRNNv2Layer,
    IScaleLayer,
    IScatterLayer,
    ISelectLayer,
    IShapeLayer,
    IShuffleLayer,
    ISliceLayer,
    ISoftMaxLayer,
    ISqueezeLayer,
    ITopKLayer,
    ITripLimitLayer,
    IUnaryLayer,
    IUnsqueezeLayer,
)
from camshaft.compat.tensorrt._parser import OnnxParser, ParserError
from camshaft.compat.tensorrt._plugins import (
    DimsExprs,
    DynamicPluginTensorDesc,
    IDimensionExpr,
    IExprBuilder,
    IPluginCreator,
    IPluginCreatorInterface,
    IPluginCreatorV3One,
    IPluginV2,
    IPluginV2DynamicExt,
    IPluginV3,
    IPluginV3OneBuild,
    IPluginV3OneCore,
    IPluginV3OneRuntime,
    PluginField,
    PluginFieldCollection,
    PluginTensorDesc,
)
from camshaft.compat.tensorrt._refitting import OnnxParserRefitter, Refitter
from camshaft.compat.tensorrt._registry import IPluginRegistry, get_plugin_registry, init_libnvinfer_plugins
from camshaft.compat.tensorrt._tensor import ITensor

# Scripts choose their calls by it. Those of the other versions work too.
__version__ = "10.16.0"

Dims2 = Dims3 = Dims4 = DimsHW = Permutation = Dims
IInt8EntropyCalibrator = IInt8EntropyCalibrator2 = IInt8LegacyCalibrator = IInt8Calibrator
IGpuAsyncAllocator = IGpuAllocator
IPluginV2Ext = IPluginV2
ResizeMode = InterpolationMode
SliceMode = SampleMode

float32 = DataType.FLOAT
float16 = DataType.HALF
bfloat16 = DataType.BF16
fp8 = DataType.FP8
fp4 = DataType.FP4
e8m0 = DataType.E8M0
int4 = DataType.INT4
int8 = DataType.INT8
uint8 = DataType.UINT8
int32 = DataType.INT32
int64 = DataType.INT64
bool = DataType.BOOL
