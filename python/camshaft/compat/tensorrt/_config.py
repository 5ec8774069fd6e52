"""A builder's settings."""

from collections.abc import Sequence
from typing import Any

from camshaft.compat.tensorrt._basics import Dims, IHostMemory, Scoped
from camshaft.compat.tensorrt._callbacks import IInt8Calibrator, IProgressMonitor
from camshaft.compat.tensorrt._enums import (
    BuilderFlag,
    DeviceType,
    EngineCapability,
    HardwareCompatibilityLevel,
    MemoryPoolType,
    PreviewFeature,
    ProfilingVerbosity,
    QuantizationFlag,
    RuntimePlatform,
    TacticSource,
    TilingOptimizationLevel,
)
from camshaft.compat.tensorrt._layer_base import ILayer

# As TensorRT has them, where they do not depend on the device.
_DEFAULT_POOL_LIMITS = {
    MemoryPoolType.DLA_LOCAL_DRAM: 1 << 30,
    MemoryPoolType.DLA_GLOBAL_DRAM: 1 << 29,
    MemoryPoolType.TACTIC_SHARED_MEMORY: 1 << 30,
}


class ITimingCache(Scoped):
    """Always empty, since Camshaft keeps its timings in its own plan cache."""

    def serialize(self) -> IHostMemory:
        return IHostMemory()

    def combine(self, input_cache: "ITimingCache", ignore_mismatch: bool) -> bool:
        return True

    def reset(self) -> bool:
        return True


class IOptimizationProfile:
    extra_memory_target = 1.0

    def __init__(self) -> None:
        self.shapes: dict[str, list[Dims]] = {}
        self.values: dict[str, list[list[int]]] = {}

    def set_shape(self, input: str, min: Sequence[int], opt: Sequence[int], max: Sequence[int]) -> None:
        sizes = zip(min, opt, max, strict=False)
        if not len(min) == len(opt) == len(max) or not all(0 <= low <= usual <= high for low, usual, high in sizes):
            raise RuntimeError(f"The shapes of {input} are inconsistent: give one rank, with min <= opt <= max")
        self.shapes[input] = [Dims(min), Dims(opt), Dims(max)]

    def get_shape(self, input: str) -> list[Dims]:
        return self.shapes.get(input, [])

    def set_shape_input(self, input: str, min: Sequence[int], opt: Sequence[int], max: Sequence[int]) -> None:
        self.values[input] = [[int(value) for value in bound] for bound in (min, opt, max)]

    def get_shape_input(self, input: str) -> list[list[int]]:
        return self.values.get(input, [])


class IBuilderConfig(Scoped):
    """Any other attribute may be set too. Those are hints, which Camshaft does not need."""

    max_aux_streams = max_num_tactics = l2_limit_for_tiling = -1
    avg_timing_iterations = 1
    default_device_type = DeviceType.GPU
    engine_capability = EngineCapability.STANDARD
    hardware_compatibility_level = HardwareCompatibilityLevel.NONE
    profiling_verbosity = ProfilingVerbosity.LAYER_NAMES_ONLY
    runtime_platform = RuntimePlatform.SAME_AS_BUILD
    tiling_optimization_level = TilingOptimizationLevel.NONE
    algorithm_selector = None
    profile_stream = quantization_flags = 0
    plugins_to_serialize: Sequence[str] = ()
    progress_monitor: IProgressMonitor | None = None

    def __init__(self) -> None:
        self.flags = 1 << BuilderFlag.TF32
        self.builder_optimization_level = 3
        self.max_workspace_size = 0
        self.int8_calibrator: IInt8Calibrator | None = None
        self.profiles: list[IOptimizationProfile] = []
        self._calibration_profile: IOptimizationProfile | None = None
        self._pool_limits = dict(_DEFAULT_POOL_LIMITS)
        self._tactic_sources = 1 << TacticSource.EDGE_MASK_CONVOLUTIONS | 1 << TacticSource.JIT_CONVOLUTIONS
        self._preview_features = {PreviewFeature.PROFILE_SHARING_0806: True}
        self._device_types: dict[ILayer, DeviceType] = {}

    def reset(self) -> None:
        self.__dict__ = vars(IBuilderConfig())

    @property
    def DLA_core(self) -> int:
        """There are no such cores, so none is ever chosen."""
        return -1

    @DLA_core.setter
    def DLA_core(self, core: int) -> None:
        pass

    def set_flag(self, flag: BuilderFlag) -> None:
        self.flags |= 1 << flag

    def clear_flag(self, flag: BuilderFlag) -> None:
        self.flags &= ~(1 << flag)

    def get_flag(self, flag: BuilderFlag) -> bool:
        return bool(self.flags >> flag & 1)

    def add_optimization_profile(self, profile: IOptimizationProfile) -> int:
        self.profiles.append(profile)
        return len(self.profiles) - 1

    @property
    def num_optimization_profiles(self) -> int:
        return len(self.profiles)

    def set_calibration_profile(self, profile: IOptimizationProfile) -> bool:
        self._calibration_profile = profile
        return True

    def get_calibration_profile(self) -> IOptimizationProfile | None:
        return self._calibration_profile

    def set_memory_pool_limit(self, pool: MemoryPoolType, pool_size: int) -> None:
        self._pool_limits[pool] = pool_size

    def get_memory_pool_limit(self, pool: MemoryPoolType) -> int:
        return self._pool_limits.get(pool, 0)

    def set_tactic_sources(self, tactic_sources: int) -> bool:
        self._tactic_sources = tactic_sources
        return True

    def get_tactic_sources(self) -> int:
        return self._tactic_sources

    def set_preview_feature(self, feature: PreviewFeature, enable: bool) -> None:
        self._preview_features[feature] = enable

    def get_preview_feature(self, feature: PreviewFeature) -> bool:
        return self._preview_features.get(feature, False)

    def set_quantization_flag(self, flag: QuantizationFlag) -> None:
        self.quantization_flags |= 1 << flag

    def clear_quantization_flag(self, flag: QuantizationFlag) -> None:
        self.quantization_flags &= ~(1 << flag)

    def get_quantization_flag(self, flag: QuantizationFlag) -> bool:
        return bool(self.quantization_flags >> flag & 1)

    def set_device_type(self, layer: ILayer, device_type: DeviceType) -> None:
        self._device_types[layer] = device_type

    def get_device_type(self, layer: ILayer) -> DeviceType:
        return self._device_types.get(layer, self.default_device_type)

    def is_device_type_set(self, layer: ILayer) -> bool:
        return layer in self._device_types

    def reset_device_type(self, layer: ILayer) -> None:
        self._device_types.pop(layer, None)

    def can_run_on_DLA(self, layer: ILayer) -> bool:
        return False

    def create_timing_cache(self, serialized_timing_cache: Any) -> ITimingCache:
        return ITimingCache()

    def set_timing_cache(self, cache: ITimingCache, ignore_mismatch: bool) -> bool:
        return True

    def get_timing_cache(self) -> ITimingCache:
        return ITimingCache()
