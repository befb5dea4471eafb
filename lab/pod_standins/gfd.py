"""`gpu-feature-discovery`: publishes the nvidia.com labels as a NodeFeature, which NFD's master applies."""

import os
import re
import time
from pathlib import Path

import pynvml

from lab.pod_standins import config, gpus, kube, process
from lab.pod_standins.gpus import Gpu

_INTERVAL_SECONDS = 60
_FAMILIES = {
    (6, 0): "pascal",
    (7, 0): "volta",
    (7, 5): "turing",
    (8, 0): "ampere",
    (8, 9): "ada-lovelace",
    (9, 0): "hopper",
}
_MODES = {"0x030000": "graphics", "0x030200": "compute"}


def _sanitised(text: str) -> str:
    return "-".join(re.sub(r"[^A-Za-z0-9_. -]", "", text).split())


def _card_labels(cards: list[Gpu], sharing: config.Sharing) -> dict[str, object]:
    gpu = cards[-1]  # of mixed models, upstream describes any one
    shared = sharing.replicas > 1
    return {
        "gpu.product": _sanitised(gpu.name) + ("-SHARED" if shared and not sharing.renamed else ""),
        "gpu.count": sum(card.name == gpu.name for card in cards),
        "gpu.memory": gpu.total_mib,
        "gpu.replicas": sharing.replicas,
        "gpu.sharing-strategy": sharing.strategy if shared else "none",
        "gpu.family": _FAMILIES[max(first for first in _FAMILIES if first <= gpu.capability)],
        "gpu.compute.major": gpu.capability[0],
        "gpu.compute.minor": gpu.capability[1],
        "gpu.mode": _mode(cards),
        "mig.capable": str(any(map(_has_mig, cards))).lower(),
        "mps.capable": str(sharing.strategy == "mps").lower(),
    }


def _mode(cards: list[Gpu]) -> str:
    addresses = [pynvml.nvmlDeviceGetPciInfo(gpu.handle).busId[4:].lower() for gpu in cards]
    classes = {Path("/sys/bus/pci/devices", address, "class").read_text().strip() for address in addresses}
    return _MODES[classes.pop()] if len(classes) == 1 else "unknown"


def _has_mig(gpu: Gpu) -> bool:
    try:
        pynvml.nvmlDeviceGetMigMode(gpu.handle)
    except pynvml.NVMLError:
        return False
    return True


def _system_labels() -> dict[str, object]:
    driver, cuda = pynvml.nvmlSystemGetDriverVersion(), pynvml.nvmlSystemGetCudaDriverVersion()
    major, minor, revision = driver.split(".")
    cuda_major, cuda_minor = cuda // 1000, cuda % 1000 // 10
    machine = Path("/sys/class/dmi/id/product_name")
    versions = {
        "driver-version": {"major": major, "minor": minor, "revision": revision, "full": driver},
        "driver": {"major": major, "minor": minor, "rev": revision},
        "runtime-version": {"major": cuda_major, "minor": cuda_minor, "full": f"{cuda_major}.{cuda_minor}"},
        "runtime": {"major": cuda_major, "minor": cuda_minor},
    }
    return {
        **{f"cuda.{name}.{part}": value for name, parts in versions.items() for part, value in parts.items()},
        "gpu.machine": _sanitised(machine.read_text()) if machine.exists() else "unknown",
        "vgpu.present": "false",
    }


def _labels(settings: config.Config, started: int) -> dict[str, str]:
    labels = _card_labels(gpus.discover(), settings.sharing) | _system_labels() | {"gfd.timestamp": started}
    if settings.mig_strategy != "none":
        labels["mig.strategy"] = settings.mig_strategy
    return {f"nvidia.com/{name}": str(value) for name, value in labels.items()}


def main() -> None:
    event: process.Event | None = "reload"
    while event != "stop":
        if event == "reload":
            settings, started = config.load(), int(time.time())
        kube.publish_features(f"nvidia-features-for-{os.environ['NODE_NAME']}", _labels(settings, started))
        event = process.next_event(_INTERVAL_SECONDS)
