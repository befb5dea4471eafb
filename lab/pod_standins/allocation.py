"""The device IDs that the plugin stand-in offers, and what a container gets for them."""

import json
import os
import uuid
from collections import Counter
from pathlib import Path

from lab.pod_standins import mps
from lab.pod_standins.config import Config
from lab.pod_standins.process import Fatal
from lab.pod_standins.resources import Device
from lab.pod_standins.wire import field, pair
from lab.toolkit_standin import edits, nvml

CDI_KIND = "k8s.device-plugin.nvidia.com/gpu"
_CDI_SPECIFICATION = Path("/var/run/cdi/k8s.device-plugin.nvidia.com-gpu.json")


class Offer:
    def __init__(self, config: Config, resource: str, devices: list[Device]) -> None:
        self.config = config
        self.sharing = config.sharing(resource)
        replicas = self.sharing.replicas
        suffixes = [f"::{number}" for number in range(replicas)] if replicas > 1 else [""]
        self.devices = {device.uuid + suffix: device for device in devices for suffix in suffixes}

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
        sharing, strategies = self.sharing, self.config.list_strategies
        if unknown := [device for device in devices if device not in self.devices]:
            raise ValueError(f"unknown device: {unknown[0]}")
        if sharing.one_per_container and len(devices) > 1:
            raise ValueError(f"maximum request size for shared resources is 1; found {len(devices)}")
        names = list(dict.fromkeys(_name(self.config, self.devices[device]) for device in devices))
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


def write_cdi_specification(offers: list[Offer], driver_version: str) -> None:
    """Nothing ever removes it."""
    if not Path("/driver-root").is_dir():
        raise Fatal("unable to create cdi spec file: failed to locate the driver's libraries in /driver-root")
    gpus = {
        _name(offer.config, device): nvml.Gpu(
            device.uuid, device.card.minor, device.instance.id if device.instance else None
        )
        for offer in offers
        for device in offer.devices.values()
    }
    specification = {
        "cdiVersion": "0.5.0",
        "kind": CDI_KIND,
        "devices": [{"name": name, "containerEdits": edits.for_gpus([gpu])} for name, gpu in gpus.items()],
        "containerEdits": edits.for_driver(driver_version),
    }
    draft = _CDI_SPECIFICATION.with_suffix(".tmp")
    draft.write_text(json.dumps(specification))
    draft.replace(_CDI_SPECIFICATION)


def _name(config: Config, device: Device) -> str:
    return device.uuid if config.id_strategy == "uuid" else device.index
