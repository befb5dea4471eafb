"""The Helm releases and DaemonSets that make up an installation, and the labels that steer NVIDIA's."""

from __future__ import annotations

import hashlib
import re
from typing import NamedTuple

from ._cluster import Object
from ._objects import dig

BASE, GPUSHARE = "gpu-sharing", "gpushare"
NFD, GFD, PLUGIN = "node-feature-discovery", "gpu-feature-discovery", "nvidia-device-plugin"
RELEASES = (BASE, NFD, GFD, PLUGIN, GPUSHARE)


class Upstream(NamedTuple):
    chart: str
    version: str
    repository: str
    image: str


_NVIDIA = Upstream(PLUGIN, "0.20.0", "https://nvidia.github.io/k8s-device-plugin", "nvcr.io/nvidia/k8s-device-plugin")
# NVIDIA's chart gives all its DaemonSets one node selector, so discovery is a release of its own.
UPSTREAM = {
    NFD: Upstream(NFD, "0.19.0", "oci://registry.k8s.io/nfd/charts", "registry.k8s.io/nfd/node-feature-discovery"),
    GFD: _NVIDIA,
    PLUGIN: _NVIDIA,
}

AGENT_SET, NFD_SET, GFD_SET = f"{GPUSHARE}-agent", f"{NFD}-worker", f"nvidia-{GFD}"


class DaemonSets(NamedTuple):
    """Those that serve one node."""

    discovery: str
    plugin: str
    mps: str | None = None


PLUGIN_STRATEGIES = ("exclusive", "time-slicing", "mps")
# The strategy label's value while a node is between two plugins; no DaemonSet selects it.
CHANGING = "changing"
CHANGING_TAINT = "fractional.gpu/changing=true:NoSchedule"
GPU_TAINT = "nvidia.com/gpu=present:NoSchedule"

CONFIG_MAP = f"{BASE}-plugin-config"
# No label value begins with an underscore, so no profile can have this key.
DEFAULT_KEY = "_default"
CONFIG_LABEL = "nvidia.com/device-plugin.config"
PRODUCT_LABEL, STABLE_PRODUCT_LABEL = "nvidia.com/gpu.product", "fractional.gpu/product"
SHARING_LABEL, REPLICAS_LABEL = "nvidia.com/gpu.sharing-strategy", "nvidia.com/gpu.replicas"
# Stock NFD names the PCI class too; NVIDIA's charts configure it not to.
GPU_PRESENT_LABELS = (
    *(f"feature.node.kubernetes.io/pci-{form}10de.present" for form in ("", "0300_", "0302_")),
    "nvidia.com/gpu.present",
)
RUNTIME_CLASS = "nvidia"


def mps_release(profile: str) -> str:
    """NVIDIA 0.20 starts each pod on its release's default key, and its MPS daemon cannot switch to another.

    So each MPS profile is a release of its own, whose default is the profile's key.
    """
    readable = re.sub(r"[^a-z0-9]", "", profile.lower())[:14]
    return f"{PLUGIN}-{readable}-{hashlib.sha256(profile.encode()).hexdigest()[:4]}"


def kind_of(release: str) -> str:
    """Which of RELEASES this is, or is a sibling of."""
    return PLUGIN if re.fullmatch(rf"{PLUGIN}-[a-z0-9]+-[0-9a-f]{{4}}", release) else release


def daemon_sets_for(profile: Object) -> DaemonSets:
    if profile["strategy"] != "mps":
        return DaemonSets(GFD_SET, AGENT_SET if profile["strategy"] == "gpushare" else PLUGIN)
    release = mps_release(profile["name"])
    return DaemonSets(f"{release}-{GFD}", release, f"{release}-mps-control-daemon")


def product_label(name: str) -> str:
    """A card's name as discovery writes it."""
    return "-".join(re.sub(r"[^A-Za-z0-9_. -]", "", name).split())[:63].strip("-_.")


def daemon_set_of(pod: Object, namespace: str) -> str | None:
    """NVIDIA's DaemonSets share their labels, so only the owner tells their pods apart."""
    owners = dig(pod, "metadata", "ownerReferences") or []
    ours = dig(pod, "metadata", "namespace") == namespace
    return next((owner["name"] for owner in owners if ours and owner["kind"] == "DaemonSet"), None)
