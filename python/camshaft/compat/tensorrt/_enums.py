"""TensorRT's enumerations, with the members of versions 7 to 11 together. A flag's value is its bit position."""

from enum import IntEnum, auto


class _FromZero(IntEnum):
    @staticmethod
    def _generate_next_value_(name: str, start: int, count: int, last_values: list[int]) -> int:
        return count


class NetworkDefinitionCreationFlag(IntEnum):
    EXPLICIT_BATCH = 0
    STRONGLY_TYPED = 1
    EXPLICIT_PRECISION = 8


class BuilderFlag(_FromZero):
    FP16 = auto()
    INT8 = auto()
    DEBUG = auto()
    GPU_FALLBACK = auto()
    REFIT = auto()
    DISABLE_TIMING_CACHE = auto()
    TF32 = auto()
    SPARSE_WEIGHTS = auto()
    SAFETY_SCOPE = auto()
    OBEY_PRECISION_CONSTRAINTS = auto()
    PREFER_PRECISION_CONSTRAINTS = auto()
    DIRECT_IO = auto()
    REJECT_EMPTY_ALGORITHMS = auto()
    VERSION_COMPATIBLE = auto()
    EXCLUDE_LEAN_RUNTIME = auto()
    FP8 = auto()
    ERROR_ON_TIMING_CACHE_MISS = auto()
    BF16 = auto()
    DISABLE_COMPILATION_CACHE = auto()
    STRIP_PLAN = auto()
    REFIT_IDENTICAL = auto()
    WEIGHT_STREAMING = auto()
    INT4 = auto()
    STRICT_TYPES = auto()
    ENABLE_TACTIC_HEURISTIC = auto()


class CalibrationAlgoType(_FromZero):
    LEGACY_CALIBRATION = auto()
    ENTROPY_CALIBRATION = auto()
    ENTROPY_CALIBRATION_2 = auto()
    MINMAX_CALIBRATION = auto()


class ErrorCode(_FromZero):
    SUCCESS = auto()
    INTERNAL_ERROR = auto()
    MEM_ALLOC_FAILED = auto()
    MODEL_DESERIALIZE_FAILED = auto()
    INVALID_VALUE = auto()
    INVALID_GRAPH = auto()
    INVALID_NODE = auto()
    UNSUPPORTED_GRAPH = auto()
    UNSUPPORTED_NODE = auto()


class TensorIOMode(_FromZero):
    NONE = auto()
    INPUT = auto()
    OUTPUT = auto()


class TensorLocation(_FromZero):
    DEVICE = auto()
    HOST = auto()


class TensorFormat(_FromZero):
    LINEAR = auto()


class OnnxParserFlag(_FromZero):
    NATIVE_INSTANCENORM = auto()


class MemoryPoolType(_FromZero):
    WORKSPACE = auto()
    DLA_MANAGED_SRAM = auto()
    DLA_LOCAL_DRAM = auto()
    DLA_GLOBAL_DRAM = auto()
    TACTIC_DRAM = auto()
    TACTIC_SHARED_MEMORY = auto()


class ProfilingVerbosity(_FromZero):
    LAYER_NAMES_ONLY = auto()
    NONE = auto()
    DETAILED = auto()


class TacticSource(_FromZero):
    CUBLAS = auto()
    CUBLAS_LT = auto()
    CUDNN = auto()
    EDGE_MASK_CONVOLUTIONS = auto()
    JIT_CONVOLUTIONS = auto()


class HardwareCompatibilityLevel(_FromZero):
    NONE = auto()
    AMPERE_PLUS = auto()
    SAME_COMPUTE_CAPABILITY = auto()


class DeviceType(_FromZero):
    GPU = auto()
    DLA = auto()


class PreviewFeature(_FromZero):
    PROFILE_SHARING_0806 = auto()
    ALIASED_PLUGIN_IO_10_03 = auto()
    RUNTIME_ACTIVATION_RESIZE_10_10 = auto()
    MULTIDEVICE_RUNTIME_10_16 = auto()
    FASTER_DYNAMIC_SHAPES_0805 = auto()
    DISABLE_EXTERNAL_TACTIC_SOURCES_FOR_CORE_0805 = auto()


class EngineCapability(_FromZero):
    STANDARD = auto()
    SAFETY = auto()
    DLA_STANDALONE = auto()


class RuntimePlatform(_FromZero):
    SAME_AS_BUILD = auto()
    WINDOWS_AMD64 = auto()


class TilingOptimizationLevel(_FromZero):
    NONE = auto()
    FAST = auto()
    MODERATE = auto()
    FULL = auto()


class ExecutionContextAllocationStrategy(_FromZero):
    STATIC = auto()
    ON_PROFILE_CHANGE = auto()
    USER_MANAGED = auto()


class LayerType(_FromZero):
    CONVOLUTION = auto()
    MATRIX_MULTIPLY = auto()
    ACTIVATION = auto()
    POOLING = auto()
    ELEMENTWISE = auto()
    UNARY = auto()
    REDUCE = auto()
    SOFTMAX = auto()
    NORMALIZATION = auto()
    SHUFFLE = auto()
    CONCATENATION = auto()
    CONSTANT = auto()
    SHAPE = auto()
    CAST = auto()
    GATHER = auto()
    SLICE = auto()
    RESIZE = auto()
    PLUGIN = auto()
