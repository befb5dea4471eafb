"""The GPUs that the container runtime gave to this pod."""

from dataclasses import dataclass
from typing import Any

import pynvml

from lab.pod_standins.process import Fatal


@dataclass(frozen=True)
class Gpu:
    index: int
    handle: Any
    uuid: str
    minor: int
    name: str
    total_mib: int
    capability: tuple[int, int]


def discover() -> list[Gpu]:
    try:
        pynvml.nvmlInit()
        return [_describe(index) for index in range(pynvml.nvmlDeviceGetCount())]
    except pynvml.NVMLError as error:
        if error.value == pynvml.NVML_ERROR_LIBRARY_NOT_FOUND:
            raise Fatal("Incompatible strategy detected auto\ninvalid device discovery strategy") from error
        raise Fatal(f"failed to initialize NVML: {error}") from error


def _describe(index: int) -> Gpu:
    handle = pynvml.nvmlDeviceGetHandleByIndex(index)
    return Gpu(
        index,
        handle,
        pynvml.nvmlDeviceGetUUID(handle),
        pynvml.nvmlDeviceGetMinorNumber(handle),
        pynvml.nvmlDeviceGetName(handle),
        pynvml.nvmlDeviceGetMemoryInfo(handle).total >> 20,
        pynvml.nvmlDeviceGetCudaComputeCapability(handle),
    )
