"""`gpu-feature-discovery`: publishes the nvidia.com labels as a NodeFeature, which NFD's master applies."""

import os
import re
import time
from pathlib import Path

import pynvml

from lab.pod_standins import config, gpus, kube, process, resources
from lab.pod_standins.gpus import Gpu
from lab.pod_standins.process import Fatal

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


def _described(product: str, count: int, sharing: config.Sharing) -> dict[str, object]:
    shared = sharing.replicas > 1
    return {
        "product": _sanitised(product) + ("-SHARED" if shared and not sharing.renamed else ""),
        "count": count,
        "replicas": sharing.replicas,
        "sharing-strategy": sharing.strategy if shared else "none",
    }


def _whole_cards(cards: list[Gpu], settings: config.Config) -> dict[str, object]:
    # Of mixed models, upstream describes any one, but prefers those without MIG.
    gpu = ([card for card in cards if card.instances is None] or cards)[-1]
    sharing = settings.sharing() if gpu.instances is None else config.Sharing(replicas=0)
    return _described(gpu.name, sum(card.name == gpu.name for card in cards), sharing) | {
        "memory": gpu.total_mib,
        "family": _FAMILIES[max(first for first in _FAMILIES if first <= gpu.capability)],
        "compute.major": gpu.capability[0],
        "compute.minor": gpu.capability[1],
    }


def resource_labels(cards: list[Gpu], settings: config.Config) -> dict[str, object]:
    described = {config.GPU_RESOURCE: _whole_cards(cards, settings)}
    if settings.mig_strategy == "single" and resources.unfit_for_single(cards):
        model = next(card.name for card in cards if card.instances is not None)
        invalid = {"count": 0, "replicas": 0, "sharing-strategy": "", "memory": 0}
        described[config.GPU_RESOURCE] |= {"product": _sanitised(f"{model} MIG INVALID"), **invalid}
    else:
        for name, devices in resources.by_name(cards, settings.mig_strategy).items():
            if instance := devices[0].instance:
                product = f"{devices[0].card.name} MIG {instance.profile}"
                labels = _described(product, len(devices), settings.sharing(name)) | instance.attributes
                described[name] = described.get(name, {}) | labels
    return {f"{name}.{key}": value for name, labels in described.items() for key, value in labels.items()}


def _mode(cards: list[Gpu]) -> str:
    addresses = [pynvml.nvmlDeviceGetPciInfo(gpu.handle).busId[4:].lower() for gpu in cards]
    classes = {Path("/sys/bus/pci/devices", address, "class").read_text().strip() for address in addresses}
    return _MODES[classes.pop()] if len(classes) == 1 else "unknown"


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
    cards = gpus.discover()
    if settings.strategy == "mps" and any(card.instances is not None for card in cards):
        raise Fatal("failed to check MPS-capable: MPS sharing is not supported for mig devices")
    labels = _system_labels() | {
        "gfd.timestamp": started,
        "gpu.mode": _mode(cards),
        "mig.capable": str(any(card.mig_capable for card in cards)).lower(),
        "mps.capable": str(settings.strategy == "mps").lower(),
    }
    if settings.mig_strategy != "none":
        labels["mig.strategy"] = settings.mig_strategy
    qualified = {f"nvidia.com/{name}": value for name, value in labels.items()} | resource_labels(cards, settings)
    return {name: str(value) for name, value in qualified.items()}


def main() -> None:
    event: process.Event | None = "reload"
    while event != "stop":
        if event == "reload":
            settings, started = config.load(), int(time.time())
        kube.publish_features(f"nvidia-features-for-{os.environ['NODE_NAME']}", _labels(settings, started))
        event = process.next_event(_INTERVAL_SECONDS)
