"""`nvidia-mig-manager`: lays the cards out as the label nvidia.com/mig.config says, once for each new value."""

import os
import time

import pynvml

from lab import simgpu
from lab.pod_standins import kube, mounts, process
from lab.pod_standins.process import log
from lab.simgpu import mig

Layout = list[str] | None  # a card's profiles, or None for MIG off
_STATE = "nvidia.com/mig.config.state"
_SWITCHES = [
    f"nvidia.com/gpu.deploy.{name}"
    for name in ("device-plugin", "gpu-feature-discovery", "dcgm-exporter", "dcgm", "nvsm", "client")
]
_CLIENTS = "app+in+(nvidia-device-plugin-daemonset,gpu-feature-discovery)"


def layouts(card: simgpu.Card) -> dict[str, Layout]:
    profiles = mig.profiles(card)
    if not profiles:
        return {"all-disabled": None}
    smallest = {profile.slices: profile.name for profile in reversed(profiles)}
    return {
        "all-disabled": None,
        "all-enabled": [],
        "all-balanced": [smallest[slices] for slices in (3, 2, 1, 1)],
        **{f"all-{profile.name}": [profile.name] * profile.max_instances for profile in profiles},
    }


def changes(gpus: list[simgpu.Gpu], name: str) -> dict[int, Layout]:
    """By card index. A card that lacks the layout is left alone, if another has it."""
    wanted = {gpu.index: known[name] for gpu in gpus if name in (known := layouts(simgpu.CARDS[gpu.model]))}
    if not wanted:
        raise ValueError(f"selected mig-config not present: {name}")
    present = {gpu.index: None if gpu.instances is None else [one.profile for one in gpu.instances] for gpu in gpus}
    return {index: layout for index, layout in wanted.items() if layout != present[index]}


class Manager:
    def __init__(self) -> None:
        self._node = os.environ["NODE_NAME"]
        self._machine = simgpu.Machine(simgpu.installed_state())
        self._has_reconfigured = False

    def follow_label(self) -> None:
        applied = ""
        for _ in kube.watch("/api/v1/nodes", f"fieldSelector=metadata.name%3D{self._node}"):
            # Read afresh: values that came and went during a change are skipped.
            labels = kube.call("GET", f"/api/v1/nodes/{self._node}")["metadata"]["labels"]
            name = labels.get("nvidia.com/mig.config", "")
            if name and name != applied:
                self._apply(name, [switch for switch in _SWITCHES if labels.get(switch) != "false"])
            applied = name

    def _apply(self, name: str, switches: list[str]) -> None:
        log(f"Updating to MIG config: {name}")
        resumed = dict.fromkeys(switches, "true")
        try:
            if wanted := changes(self._machine.gpus, name):
                kube.label_node(self._node, {_STATE: "pending"})
                kube.label_node(self._node, dict.fromkeys(switches, "paused-for-mig-change"))
                self._wait_for_clients()
                self._lay_out(wanted)
                kube.label_node(self._node, resumed)
                self._has_reconfigured = True
            state = "success"
            log(f"Successfully updated to MIG config: {name}")
        except ValueError as error:
            state = "failed"
            log(f"Error: {error}")
        # Upstream's mistake: once a change has succeeded, this process resumes the pods only after another such change.
        if not self._has_reconfigured:
            kube.label_node(self._node, resumed)
        kube.label_node(self._node, {_STATE: state})

    def _wait_for_clients(self) -> None:
        query = f"fieldSelector=spec.nodeName%3D{self._node}&labelSelector={_CLIENTS}"
        while kube.call("GET", f"/api/v1/namespaces/{os.environ['POD_NAMESPACE']}/pods?{query}")["items"]:
            time.sleep(0.3)

    def _lay_out(self, wanted: dict[int, Layout]) -> None:
        for index, layout in wanted.items():
            if _in_use(index):
                raise ValueError(f"failed to apply MIG configuration: GPU {index}: In use by another client")
            if layout is None:
                self._machine.disable_mig(index)
            else:
                self._machine.enable_mig(index, layout)


def _in_use(index: int) -> bool:
    pynvml.nvmlInit()
    try:
        return bool(pynvml.nvmlDeviceGetMemoryInfo(pynvml.nvmlDeviceGetHandleByIndex(index), pynvml.nvmlMemory_v2).used)
    finally:
        pynvml.nvmlShutdown()


def main() -> None:
    mounts.allow_driver_settings()
    process.in_background(Manager().follow_label)
    process.wait_for_stop()
