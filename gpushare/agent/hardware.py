"""The cards that NVML shows, and those that the container runtime can inject."""

from __future__ import annotations

import json
import logging
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import pynvml
import yaml

from ..slices import Card

CDI_KIND = "nvidia.com/gpu"
_COMPUTE_MODES = {0: "default", 1: "exclusive_thread", 2: "prohibited", 3: "exclusive_process"}
_NOT_REPORTED = (
    pynvml.NVML_ERROR_NOT_SUPPORTED,
    pynvml.NVML_ERROR_NO_PERMISSION,
    pynvml.NVML_ERROR_FUNCTION_NOT_FOUND,
    pynvml.NVML_ERROR_ARGUMENT_VERSION_MISMATCH,
)

log = logging.getLogger(__name__)


class NoDriver(Exception):
    pass


class AccessLost(NoDriver):
    """`systemctl daemon-reload` takes the devices from containers that an older toolkit set up."""


def read_cards() -> list[Card]:
    """Opens NVML anew each time, so that the agent never keeps the driver from being unloaded."""
    try:
        pynvml.nvmlInit()
        try:
            return [_read_card(index) for index in range(pynvml.nvmlDeviceGetCount())]
        finally:
            pynvml.nvmlShutdown()
    except pynvml.NVMLError as error:
        if error.value == pynvml.NVML_ERROR_LIBRARY_NOT_FOUND:
            raise NoDriver(
                "the container runtime gave the agent no NVML library: "
                "its RuntimeClass must lead to nvidia-container-runtime"
            ) from error
        if error.value == pynvml.NVML_ERROR_UNKNOWN:
            raise AccessLost(f"NVML no longer reaches the GPUs from this container ({error})") from error
        raise NoDriver(f"NVML does not start ({error}); nvidia-smi on the node should say the same") from error


def _optional(query: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return query(*arguments)
    except pynvml.NVMLError as error:
        if error.value in _NOT_REPORTED:
            return None
        raise


def _read_card(index: int) -> Card:
    try:
        handle = pynvml.nvmlDeviceGetHandleByIndex(index)
        detailed = _optional(pynvml.nvmlDeviceGetMemoryInfo, handle, pynvml.nvmlMemory_v2)
        memory = detailed or _optional(pynvml.nvmlDeviceGetMemoryInfo, handle)
        capability = _optional(pynvml.nvmlDeviceGetCudaComputeCapability, handle)
        mig_mode = _optional(pynvml.nvmlDeviceGetMigMode, handle)
        return Card(
            index=index,
            uuid=pynvml.nvmlDeviceGetUUID(handle),
            name=_optional(pynvml.nvmlDeviceGetName, handle),
            memory_total_mib=memory.total >> 20 if memory else None,
            memory_reserved_mib=detailed.reserved >> 20 if detailed else None,
            compute_capability="{}.{}".format(*capability) if capability else None,
            compute_mode=_COMPUTE_MODES.get(_optional(pynvml.nvmlDeviceGetComputeMode, handle)),
            mig_capable=mig_mode is not None,
            mig_enabled=bool(mig_mode[0]) if mig_mode else None,
        )
    except pynvml.NVMLError as error:
        return Card(index=index, error=str(error))


class CdiSpecs:
    """The host's CDI specs. A file is parsed again only when it changes."""

    def __init__(self, folders: Iterable[Path]) -> None:
        self._folders = list(folders)
        self._parsed: dict[tuple[Path, int], set[str]] = {}

    def gpu_names(self) -> set[str]:
        parsed = {}
        for path in (p for folder in self._folders for suffix in ("yaml", "json") for p in folder.glob(f"*.{suffix}")):
            try:
                version = (path, path.stat().st_mtime_ns)
            except OSError:
                continue
            parsed[version] = self._parsed[version] if version in self._parsed else _gpu_names(path)
        self._parsed = parsed
        return set().union(*parsed.values())


def _gpu_names(path: Path) -> set[str]:
    try:
        spec = json.loads(path.read_bytes()) if path.suffix == ".json" else yaml.safe_load(path.read_bytes())
        return {str(device["name"]) for device in spec["devices"]} if spec["kind"] == CDI_KIND else set()
    except (OSError, ValueError, LookupError, TypeError, yaml.YAMLError) as error:
        log.warning("%s is not a CDI spec and is passed over: %r", path, error)
        return set()
