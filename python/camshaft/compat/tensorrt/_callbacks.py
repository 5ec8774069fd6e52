"""The classes that scripts derive from, other than loggers and plugins."""

from collections.abc import Sequence
from typing import Any

from camshaft.compat.tensorrt._basics import Dims
from camshaft.compat.tensorrt._enums import CalibrationAlgoType, SeekPosition


class IInt8Calibrator:
    def get_algorithm(self) -> CalibrationAlgoType:
        return CalibrationAlgoType.ENTROPY_CALIBRATION_2

    def get_batch_size(self) -> int:
        return 1

    def get_batch(self, names: list[str]) -> Sequence[Any] | None:
        """The address of each named input, or None after the last batch."""
        return None

    def read_calibration_cache(self) -> Any:
        return None

    def write_calibration_cache(self, cache: memoryview) -> None:
        pass


class IInt8MinMaxCalibrator(IInt8Calibrator):
    def get_algorithm(self) -> CalibrationAlgoType:
        return CalibrationAlgoType.MINMAX_CALIBRATION


class IOutputAllocator:
    """A subclass defines one of the two reallocate methods, which gives an address."""

    def reallocate_output(self, tensor_name: str, memory: int, size: int, alignment: int) -> int:
        raise NotImplementedError

    def reallocate_output_async(self, tensor_name: str, memory: int, size: int, alignment: int, stream: int) -> int:
        return self.reallocate_output(tensor_name, memory, size, alignment)

    def notify_shape(self, tensor_name: str, shape: Dims) -> None:
        pass


class IProfiler:
    def report_layer_time(self, layer_name: str, ms: float) -> None:
        raise NotImplementedError("a subclass of IProfiler defines report_layer_time()")


class Profiler(IProfiler):
    def report_layer_time(self, layer_name: str, ms: float) -> None:
        print(f"{layer_name}: {ms:g}ms")


class IProgressMonitor:
    def phase_start(self, phase_name: str, parent_phase: str | None, num_steps: int) -> None:
        pass

    def step_complete(self, phase_name: str, step: int) -> bool:
        """False cancels the build."""
        return True

    def phase_finish(self, phase_name: str) -> None:
        pass


class IStreamReader:
    def read(self, size: int) -> bytes:
        raise NotImplementedError("a subclass of IStreamReader defines read()")


class IStreamReaderV2:
    def read(self, size: int, stream: int) -> bytes:
        raise NotImplementedError("a subclass of IStreamReaderV2 defines read()")

    def seek(self, offset: int, where: SeekPosition) -> bool:
        return False


class IStreamWriter:
    def write(self, data: bytes) -> int:
        raise NotImplementedError("a subclass of IStreamWriter defines write()")


class IGpuAllocator:
    """It is accepted and never called, since Camshaft has a pool of its own."""


class IAlgorithmSelector:
    """It is accepted and never called, since Camshaft has none of TensorRT's tactics."""


class IAlgorithmIOInfo:
    """Camshaft makes none. Scripts that select algorithms name the class."""
