"""The builder."""

from collections.abc import Callable
from typing import Any

import camshaft
from camshaft.compat.tensorrt import _native
from camshaft.compat.tensorrt._adding import INetworkDefinition
from camshaft.compat.tensorrt._basics import IHostMemory, ILogger, Scoped, Severity, log_to
from camshaft.compat.tensorrt._callbacks import IInt8Calibrator, IProgressMonitor, IStreamWriter
from camshaft.compat.tensorrt._config import IBuilderConfig, IOptimizationProfile
from camshaft.compat.tensorrt._engine import ICudaEngine
from camshaft.compat.tensorrt._enums import BuilderFlag, CalibrationAlgoType
from camshaft.compat.tensorrt._registry import IPluginRegistry, get_plugin_registry


def _calibrator_methods(calibrator: IInt8Calibrator) -> tuple[Callable[..., Any], ...]:
    return (
        lambda: bytes(calibrator.read_calibration_cache() or b""),
        lambda names: [int(address) for address in calibrator.get_batch(names) or ()],
        lambda cache: calibrator.write_calibration_cache(memoryview(cache)),
    )


def _monitor_methods(monitor: IProgressMonitor) -> tuple[Callable[..., Any], ...]:
    return (
        lambda phase, step_count: monitor.phase_start(phase, None, step_count),
        lambda phase, step: monitor.step_complete(phase, step) is not False,
        monitor.phase_finish,
    )


class Builder(Scoped):
    platform_has_fast_fp16 = True
    platform_has_tf32 = True
    platform_has_fast_int8 = True
    num_DLA_cores = max_DLA_batch_size = 0
    max_threads = 1
    gpu_allocator = error_recorder = None

    def __init__(self, logger: ILogger) -> None:
        self.logger = logger
        # Version 7 kept its settings here.
        self.max_batch_size = 1
        self.max_workspace_size = 0
        self.fp16_mode = self.int8_mode = self.strict_type_constraints = self.refittable = False
        self.int8_calibrator: IInt8Calibrator | None = None

    def create_network(self, flags: int = 0) -> INetworkDefinition:
        return INetworkDefinition(flags, self)

    def create_builder_config(self) -> IBuilderConfig:
        return IBuilderConfig()

    def create_optimization_profile(self) -> IOptimizationProfile:
        return IOptimizationProfile()

    def get_plugin_registry(self) -> IPluginRegistry:
        return get_plugin_registry()

    def build_cuda_engine(self, network: INetworkDefinition) -> ICudaEngine | None:
        return self.build_engine(network, IBuilderConfig())

    def build_engine(self, network: INetworkDefinition, config: IBuilderConfig) -> ICudaEngine | None:
        """Only versions before 10 have this call, so it binds int64 inputs and outputs as int32, as they did."""
        engine = self._build(network, config, narrows_int64=True)
        return None if engine is None else ICudaEngine(engine, self.logger)

    def build_engine_with_config(self, network: INetworkDefinition, config: IBuilderConfig) -> ICudaEngine | None:
        engine = self._build(network, config)
        return None if engine is None else ICudaEngine(engine, self.logger)

    def build_serialized_network(self, network: INetworkDefinition, config: IBuilderConfig) -> IHostMemory | None:
        engine = self._build(network, config)
        return None if engine is None else IHostMemory(engine.to_bytes())

    def build_serialized_network_to_stream(
        self, network: INetworkDefinition, config: IBuilderConfig, writer: IStreamWriter
    ) -> bool:
        serialized = self.build_serialized_network(network, config)
        return serialized is not None and writer.write(serialized) == len(serialized)

    def _build(
        self, network: INetworkDefinition, config: IBuilderConfig, narrows_int64: bool = False
    ) -> camshaft.Engine | None:
        if config.algorithm_selector is not None:
            self.logger.log(Severity.WARNING, "The algorithm selector is not called: Camshaft has tactics of its own")
        own = {BuilderFlag.FP16: self.fp16_mode, BuilderFlag.INT8: self.int8_mode, BuilderFlag.REFIT: self.refittable}
        calibrator = config.int8_calibrator or self.int8_calibrator
        calibration_profile = config.get_calibration_profile()
        settings = {
            "flags": config.flags | sum(1 << flag for flag, is_set in own.items() if is_set),
            "optimization_level": config.builder_optimization_level,
            "profiling_verbosity": config.profiling_verbosity,
            "narrows_int64": narrows_int64,
            "device": _native.current_device(),
            "log": log_to(self.logger),
            "profiles": [(profile.shapes, profile.values) for profile in config.profiles],
            "calibration_profile": calibration_profile and (calibration_profile.shapes, calibration_profile.values),
            "calibrator": calibrator and _calibrator_methods(calibrator),
            "takes_min_max": calibrator and calibrator.get_algorithm() == CalibrationAlgoType.MINMAX_CALIBRATION,
            "monitor": config.progress_monitor and _monitor_methods(config.progress_monitor),
        }
        try:
            return camshaft.Engine(_native.build(network._native, settings))
        except camshaft.Error as error:
            self.logger.log(Severity.ERROR, str(error))
            return None
