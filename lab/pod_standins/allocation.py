"""The device IDs that the plugin stand-in offers, and what a container gets for them."""

import json
import os
import uuid
from collections import Counter
from pathlib import Path

from lab.pod_standins import mps
from lab.pod_standins.config import Config
from lab.pod_standins.gpus import Gpu
from lab.pod_standins.process import Fatal
from lab.pod_standins.wire import field, pair
from lab.toolkit_standin import edits, nvml

CDI_KIND = "k8s.device-plugin.nvidia.com/gpu"
_CDI_SPECIFICATION = Path("/var/run/cdi/k8s.device-plugin.nvidia.com-gpu.json")


class Offer:
    def __init__(self, config: Config, gpus: list[Gpu]) -> None:
        self.config = config
        replicas = config.sharing.replicas
        suffixes = [f"::{number}" for number in range(replicas)] if replicas > 1 else [""]
        self.devices = {gpu.uuid + suffix: gpu for gpu in gpus for suffix in suffixes}

    def prefer(self, available: list[str], required: list[str], size: int) -> list[str]:
        """Takes each ID from the card with most free, or with fewest under the policy `packed`."""
        sign = 1 if self.config.allocation_policy == "packed" else -1
        free = sorted(set(available) & self.devices.keys() - set(required))
        chosen = list(required)
        while free and len(chosen) < size:
            left = Counter(self.devices[device].uuid for device in free)
            taken = Counter(self.devices[device].uuid for device in chosen)
            rank = {card: (sign * count, taken[card]) for card, count in left.items()}
            chosen.append(min(free, key=lambda device: rank[self.devices[device].uuid]))
            free.remove(chosen[-1])
        return chosen

    def grant(self, devices: list[str]) -> bytes:
        """A ContainerAllocateResponse."""
        sharing, strategies = self.config.sharing, self.config.list_strategies
        if unknown := [device for device in devices if device not in self.devices]:
            raise ValueError(f"unknown device: {unknown[0]}")
        if sharing.one_per_container and len(devices) > 1:
            raise ValueError(f"maximum request size for shared resources is 1; found {len(devices)}")
        names = list(dict.fromkeys(self._name(self.devices[device]) for device in devices))
        qualified = [f"{CDI_KIND}={name}" for name in names]
        response = b""
        if "envvar" in strategies:
            response += field(1, pair("NVIDIA_VISIBLE_DEVICES", ",".join(names)))
        if "cdi-annotations" in strategies:
            response += field(4, pair(f"cdi.k8s.io/nvidia-device-plugin_{uuid.uuid4()}", ",".join(qualified)))
        if "cdi-cri" in strategies:
            response += field(5, *(field(1, name) for name in qualified))
        if sharing.strategy == "mps":
            pipes, host_root = mps.pipe_folder(sharing), Path(os.environ["MPS_ROOT"])
            response += field(1, pair("CUDA_MPS_PIPE_DIRECTORY", str(pipes)))
            response += field(2, pair(str(pipes), str(host_root / pipes.relative_to(mps.ROOT))))
            response += field(2, pair("/dev/shm", str(host_root / "shm")))
        return response

    def write_cdi_specification(self, driver_version: str) -> None:
        """Nothing ever removes it."""
        if not Path("/driver-root").is_dir():
            raise Fatal("unable to create cdi spec file: failed to locate the driver's libraries in /driver-root")
        cards = {self._name(gpu): nvml.Gpu(gpu.uuid, gpu.minor) for gpu in self.devices.values()}
        specification = {
            "cdiVersion": "0.5.0",
            "kind": CDI_KIND,
            "devices": [{"name": name, "containerEdits": edits.for_gpus([gpu])} for name, gpu in cards.items()],
            "containerEdits": edits.for_driver(driver_version),
        }
        draft = _CDI_SPECIFICATION.with_suffix(".tmp")
        draft.write_text(json.dumps(specification))
        draft.replace(_CDI_SPECIFICATION)

    def _name(self, gpu: Gpu) -> str:
        return gpu.uuid if self.config.id_strategy == "uuid" else str(gpu.index)
