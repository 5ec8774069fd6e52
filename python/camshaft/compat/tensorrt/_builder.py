"""The builder and its settings."""

import functools
import json
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Literal

import camshaft
from camshaft import _core
from camshaft.compat.tensorrt import _cuda
from camshaft.compat.tensorrt._basics import Dims, IHostMemory, ILogger, Scoped, Severity
from camshaft.compat.tensorrt._calibration import Batches, IInt8Calibrator, batch_buffers, with_dynamic_ranges
from camshaft.compat.tensorrt._engine import PROFILES_NOTE, ICudaEngine
from camshaft.compat.tensorrt._enums import (
    BuilderFlag,
    CalibrationAlgoType,
    DeviceType,
    EngineCapability,
    HardwareCompatibilityLevel,
    MemoryPoolType,
    NetworkDefinitionCreationFlag,
    PreviewFeature,
    ProfilingVerbosity,
    RuntimePlatform,
    TilingOptimizationLevel,
)
from camshaft.compat.tensorrt._network import INetworkDefinition
from camshaft.compat.tensorrt._pins import nodes_to_keep

_REFIT_FLAGS = {BuilderFlag.REFIT, BuilderFlag.REFIT_IDENTICAL, BuilderFlag.STRIP_PLAN}


class ITimingCache(Scoped):
    """Always empty, since Camshaft keeps its timings in its own plan cache."""

    def serialize(self) -> IHostMemory:
        return IHostMemory()

    def combine(self, input_cache: "ITimingCache", ignore_mismatch: bool) -> bool:
        return True


class IOptimizationProfile:
    def __init__(self) -> None:
        self.shapes: dict[str, list[Dims]] = {}
        self._values: dict[str, list[list[int]]] = {}

    def set_shape(self, input: str, min: Sequence[int], opt: Sequence[int], max: Sequence[int]) -> None:
        sizes = zip(min, opt, max, strict=False)
        if not len(min) == len(opt) == len(max) or not all(0 <= low <= usual <= high for low, usual, high in sizes):
            raise RuntimeError(f"The shapes of {input} are inconsistent: give one rank, with min <= opt <= max")
        self.shapes[input] = [Dims(min), Dims(opt), Dims(max)]

    def get_shape(self, input: str) -> list[Dims]:
        return self.shapes.get(input, [])

    def set_shape_input(self, input: str, min: Sequence[int], opt: Sequence[int], max: Sequence[int]) -> None:
        self._values[input] = [list(min), list(opt), list(max)]

    def get_shape_input(self, input: str) -> list[list[int]]:
        return self._values.get(input, [])


class IBuilderConfig(Scoped):
    """Any other attribute may be set too. Those are hints, which Camshaft does not need."""

    DLA_core = max_aux_streams = max_num_tactics = l2_limit_for_tiling = -1
    avg_timing_iterations = 1
    default_device_type = DeviceType.GPU
    engine_capability = EngineCapability.STANDARD
    hardware_compatibility_level = HardwareCompatibilityLevel.NONE
    profiling_verbosity = ProfilingVerbosity.LAYER_NAMES_ONLY
    runtime_platform = RuntimePlatform.SAME_AS_BUILD
    tiling_optimization_level = TilingOptimizationLevel.NONE

    def __init__(self) -> None:
        self.flags = 1 << BuilderFlag.TF32
        self.builder_optimization_level = 3
        self.max_workspace_size = 0
        self.int8_calibrator: IInt8Calibrator | None = None
        self.profiles: list[IOptimizationProfile] = []
        self._calibration_profile: IOptimizationProfile | None = None
        self._pool_limits: dict[MemoryPoolType, int] = {}
        self._tactic_sources = 0
        self._preview_features: dict[PreviewFeature, bool] = {}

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

    def create_timing_cache(self, serialized_timing_cache: Any) -> ITimingCache:
        return ITimingCache()

    def set_timing_cache(self, cache: ITimingCache, ignore_mismatch: bool) -> bool:
        return True

    def get_timing_cache(self) -> ITimingCache:
        return ITimingCache()


def _build_with_pins(network: INetworkDefinition, model: bytes, **options: Any) -> camshaft.Engine:
    return camshaft.build(model, keep_fp32=nodes_to_keep(network, model, options["precision"]), **options)


class Builder(Scoped):
    platform_has_fast_fp16 = True
    platform_has_tf32 = True
    platform_has_fast_int8 = True
    num_DLA_cores = 0

    def __init__(self, logger: ILogger) -> None:
        self.logger = logger
        # Version 7 kept its settings here.
        self.max_batch_size = 1
        self.max_workspace_size = 0
        self.fp16_mode = self.int8_mode = self.strict_type_constraints = self.refittable = False
        self.int8_calibrator: IInt8Calibrator | None = None

    def create_network(self, flags: int = 0) -> INetworkDefinition:
        return INetworkDefinition(flags)

    def create_builder_config(self) -> IBuilderConfig:
        return IBuilderConfig()

    def create_optimization_profile(self) -> IOptimizationProfile:
        return IOptimizationProfile()

    def build_cuda_engine(self, network: INetworkDefinition) -> ICudaEngine | None:
        return self.build_engine(network, IBuilderConfig())

    def build_engine(self, network: INetworkDefinition, config: IBuilderConfig) -> ICudaEngine | None:
        """Only versions before 10 have this call, so it binds int64 inputs and outputs as int32, as they did."""
        return self._build(network, config, narrow_int64=True)

    def build_engine_with_config(self, network: INetworkDefinition, config: IBuilderConfig) -> ICudaEngine | None:
        return self._build(network, config, narrow_int64=False)

    def build_serialized_network(self, network: INetworkDefinition, config: IBuilderConfig) -> IHostMemory | None:
        engine = self.build_engine_with_config(network, config)
        return None if engine is None else engine.serialize()

    def _build(self, network: INetworkDefinition, config: IBuilderConfig, narrow_int64: bool) -> ICudaEngine | None:
        flags = self._flags_with(config)
        if BuilderFlag.STRIP_PLAN in flags:
            self._warn("STRIP_PLAN is not supported: the engine keeps its weights, and is refittable")
        profiles = [profile.shapes for profile in config.profiles]
        try:
            if not network.outputs:
                raise camshaft.Error("The network has no output: no model was parsed, or parse() returned False")
            model = network.edited_model(narrow_int64)
            build = functools.partial(
                _build_with_pins,
                network,
                model,
                device=_cuda.current_device(),
                shapes=[{name: bounds[1] for name, bounds in profile.items()} for profile in profiles],
                effort=_core.effort_of_level(config.builder_optimization_level),
                data_folder=network.data_folder,
                notes={PROFILES_NOTE: json.dumps(profiles)},
            )
            engine = self._calibrated(build, network, config, narrow_int64) if BuilderFlag.INT8 in flags else None
            if engine and flags & _REFIT_FLAGS:
                self._warn("A calibrated engine is not refittable: its ranges fit its weights")
            engine = engine or build(precision=self._precision(flags, network), refittable=bool(flags & _REFIT_FLAGS))
        except camshaft.Error as error:
            self.logger.log(Severity.ERROR, str(error))
            return None
        return ICudaEngine(engine, self.logger)

    def _calibrated(
        self,
        build: Callable[..., camshaft.Engine],
        network: INetworkDefinition,
        config: IBuilderConfig,
        narrow_int64: bool,
    ) -> camshaft.Engine | None:
        """None if the model has Q/DQ nodes of its own, or if nothing gives ranges."""
        if network.is_quantized:
            return None
        calibrator = config.int8_calibrator or self.int8_calibrator
        saved = b"" if calibrator is None else bytes(calibrator.read_calibration_cache() or b"")
        cache = with_dynamic_ranges(saved, network.seen_tensors())
        if calibrator is None or saved:
            if not cache:
                self._warn("INT8 needs a calibrator, dynamic ranges or Q/DQ nodes, so the engine stays in floats")
            return build(precision="int8", calibration_cache=cache) if cache else None

        profile = config.get_calibration_profile() or next(iter(config.profiles), IOptimizationProfile())
        shapes = {name: bounds[1] for name, bounds in profile.shapes.items()}
        ranges = "minmax" if calibrator.get_algorithm() == CalibrationAlgoType.MINMAX_CALIBRATION else "best"
        with tempfile.TemporaryDirectory() as folder:
            batches = Batches(calibrator, batch_buffers(network.inputs, shapes, narrow_int64), Path(folder))
            if not batches:
                raise camshaft.Error("The calibrator gave neither a batch nor a cache")
            engine = build(precision="int8", sample_inputs=batches, ranges=ranges, calibration_cache=cache)
        if report := engine.quantization:
            self.logger.log(Severity.INFO, f"{len(report.quantized)} layers are in INT8, {len(report.kept_wide)} not")
            calibrator.write_calibration_cache(report.cache)
        return engine

    def _flags_with(self, config: IBuilderConfig) -> set[BuilderFlag]:
        own = {BuilderFlag.FP16: self.fp16_mode, BuilderFlag.INT8: self.int8_mode, BuilderFlag.REFIT: self.refittable}
        return {flag for flag in BuilderFlag if config.get_flag(flag) or own.get(flag)}

    def _precision(
        self, flags: set[BuilderFlag], network: INetworkDefinition
    ) -> Literal["fp32", "tf32", "fp16", "bf16", "fp8"]:
        is_typed = network.flags >> NetworkDefinitionCreationFlag.STRONGLY_TYPED & 1
        if BuilderFlag.FP8 in flags and not is_typed:
            if network.is_quantized:
                return "fp8"
            self._warn("FP8 has no effect on a model without Q/DQ nodes. camshaft.quantize() adds them")
        if flags & {BuilderFlag.FP16, BuilderFlag.BF16}:
            if not is_typed:
                return "fp16" if BuilderFlag.FP16 in flags else "bf16"
            self._warn("A strongly typed network keeps the model's own types, so FP16 and BF16 are dropped")
        return "tf32" if BuilderFlag.TF32 in flags else "fp32"

    def _warn(self, message: str) -> None:
        self.logger.log(Severity.WARNING, message)
