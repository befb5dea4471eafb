"""The GPUs that the container runtime gave to this pod."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import pynvml

from lab.pod_standins.process import Fatal


@dataclass(frozen=True)
class Instance:
    position: int
    uuid: str
    id: int
    profile: str
    attributes: dict[str, int]  # by the names of GFD's labels


@dataclass(frozen=True)
class Gpu:
    index: int
    handle: Any
    uuid: str
    minor: int
    name: str
    total_mib: int  # 0 where NVML does not tell
    capability: tuple[int, int]
    mig_capable: bool = False
    instances: list[Instance] | None = None  # None while MIG is off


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
    total_mib = 0
    with suppress(pynvml.NVMLError_NoPermission):
        total_mib = pynvml.nvmlDeviceGetMemoryInfo(handle).total >> 20
    gpu = Gpu(
        index,
        handle,
        pynvml.nvmlDeviceGetUUID(handle),
        pynvml.nvmlDeviceGetMinorNumber(handle),
        pynvml.nvmlDeviceGetName(handle),
        total_mib,
        pynvml.nvmlDeviceGetCudaComputeCapability(handle),
    )
    try:
        enabled, _ = pynvml.nvmlDeviceGetMigMode(handle)
    except pynvml.NVMLError_NotSupported:
        return gpu
    return replace(gpu, mig_capable=True, instances=_instances(handle) if enabled else None)


def _instances(card: Any) -> list[Instance]:
    found = []
    for position in range(pynvml.nvmlDeviceGetMaxMigDeviceCount(card)):
        try:
            handle = pynvml.nvmlDeviceGetMigDeviceHandleByIndex(card, position)
        except pynvml.NVMLError_NotFound:
            continue
        sizes = pynvml.nvmlDeviceGetAttributes(handle)
        attributes = {
            "memory": sizes.memorySizeMB,
            "multiprocessors": sizes.multiprocessorCount,
            "slices.gi": sizes.gpuInstanceSliceCount,
            "slices.ci": sizes.computeInstanceSliceCount,
            "engines.copy": sizes.sharedCopyEngineCount,
            "engines.decoder": sizes.sharedDecoderCount,
            "engines.encoder": sizes.sharedEncoderCount,
            "engines.jpeg": sizes.sharedJpegCount,
            "engines.ofa": sizes.sharedOfaCount,
        }
        uuid, number = pynvml.nvmlDeviceGetUUID(handle), pynvml.nvmlDeviceGetGpuInstanceId(handle)
        found.append(Instance(position, uuid, number, pynvml.nvmlDeviceGetName(handle).split()[-1], attributes))
    return found
