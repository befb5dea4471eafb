"""Error texts of pods, events and logs, and what each one means. Pure.

Of a log or a program's own message, only the words that are matched here are quoted, as it may hold anything.
"""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from .._base.findings import ERROR, Finding
from .._base.objects import Object, dig, full_name, is_ready, name_of
from .._base.redact import quotable
from .._model.kubelet import LOST_PLUGIN, LOST_PLUGIN_CAUSE, LOST_PLUGIN_FIX
from .._model.pod_status import lacks_image, unschedulable
from .._plan import other_plugins
from . import plugins
from .evidence import Evidence, kubectl, namespace_of

CARD, DRIVER, TOOLKIT, CDI, RUNTIME, NODE = "card", "driver", "toolkit", "cdi", "runtime", "node"
LABELS, PLUGIN, CONFIG, ALLOCATABLE, WORKLOAD = "labels", "plugin", "config", "allocatable", "workload"
ON_THE_HOST = (CARD, DRIVER, TOOLKIT, CDI, RUNTIME)

INSTALL = "Or put the host into gpu_nodes and run fractional.gpu.install."
REBOOT = "Drain the node and reboot it. Then hold NVIDIA's packages (apt-mark hold), so that no upgrade does it again."
WRITE_SPEC = "On the node, run: nvidia-ctk cdi generate --output=/var/run/cdi/nvidia.yaml"
MISMATCH = "the driver's libraries were upgraded while the old kernel module stays loaded."
_STARTING = ("ContainerCreating", "PodInitializing")
_HOW = ("waiting", "terminated")
_MPS_DAEMON = "mps-control-daemon"


class Symptom(NamedTuple):
    pattern: str
    link: str
    code: str
    cause: str
    fix: str


NO_NVML = Symptom(
    "could not load NVML library|Incompatible strategy detected|only supported on NVML-based systems",
    DRIVER,
    "driver-missing",
    "its container was given no NVIDIA driver library.",
    f"Run nvidia-smi on the node, and install the driver if it is missing. {INSTALL}",
)
SYMPTOMS = (
    Symptom("GPU is lost|fallen off the bus", CARD, "card-lost", "a card has stopped answering.", "Reboot the node."),
    Symptom("Driver/library version mismatch", DRIVER, "driver-mismatch", MISMATCH, REBOOT),
    Symptom(
        "Driver Not Loaded",
        DRIVER,
        "driver-not-loaded",
        "NVIDIA's kernel module is not loaded.",
        "On the node, run modprobe nvidia. If that fails, dmesg says why.",
    ),
    Symptom(
        "Could not unload NVIDIA driver kernel modules",
        DRIVER,
        "driver-upgrade-stuck",
        "a program still has the old driver open.",
        "Drain the node and reboot it. Do not delete the driver's pod.",
    ),
    NO_NVML,
    Symptom(
        "unresolvable CDI devices|no CDI spec on the node names",
        CDI,
        "cdi-spec",
        "no CDI spec tells the container runtime how to give this card to a container.",
        WRITE_SPEC,
    ),
    Symptom(
        "No help topic for .(disable-device-node-modification|update-application-profile)",
        TOOLKIT,
        "toolkit-too-old",
        "the node's container toolkit is older than 1.18, and lacks a hook that the plugin's CDI spec calls.",
        "Upgrade the toolkit, or set deviceListStrategy: envvar for the plugin.",
    ),
    Symptom(
        'no runtime for "nvidia[a-z-]{0,20}" is configured',
        RUNTIME,
        "runtime-missing",
        "the node's containerd does not know NVIDIA's runtime.",
        "Install the container toolkit, run nvidia-ctk runtime configure (not on K3s), and restart the runtime. "
        f"{INSTALL}",
    ),
    Symptom(
        'nvidia-container-runtime"?: (executable file not found|no such file)',
        TOOLKIT,
        "toolkit-missing",
        "containerd is told to use NVIDIA's runtime, whose program is gone.",
        f"Install the package nvidia-container-toolkit. {INSTALL}",
    ),
    Symptom(
        '"containerd-shim": executable file not found',
        RUNTIME,
        "k3s-template",
        "containerd's config, probably from a K3s template, is written for a version that is long gone.",
        "Remove config.toml.tmpl from /var/lib/rancher/k3s/agent/etc/containerd, and restart K3s.",
    ),
    Symptom(
        'failed to find plugin "gke" in path',
        RUNTIME,
        "runtime-config",
        "containerd looks for the network plugins in the wrong folder; the toolkit has been known to change it.",
        "Restore bin_dir in containerd's config. Under an Operator, set RUNTIME_CONFIG_SOURCE=file in toolkit.env.",
    ),
    Symptom(
        "error getting device memory: Not Supported",
        PLUGIN,
        "plugin-too-old",
        "the GPU has no memory size of its own, as on a GB10, and NVIDIA's plugin needs one before 0.17.4.",
        "Upgrade the plugin to 0.17.4 or newer.",
    ),
    Symptom(
        "with migEnabled=true was not configured correctly|invalid MIG configuration",
        CONFIG,
        "mig-mismatch",
        "MIG mode is on, but the instances are missing or differ.",
        "Label the node with a layout such as nvidia.com/mig.config=all-1g.10gb, or with all-disabled.",
    ),
    Symptom(LOST_PLUGIN, WORKLOAD, "plugin-lost", LOST_PLUGIN_CAUSE, f"{LOST_PLUGIN_FIX} Then delete the failed pods."),
    Symptom(
        "Failed to initialize NVML: Unknown Error",
        WORKLOAD,
        "device-access-lost",
        "a reload of systemd has taken the GPU from the running container.",
        "Delete the pod. To prevent it, give pods their GPU through CDI, "
        "or set compatWithCPUManager in the plugin's chart.",
    ),
    Symptom(
        "Cannot load libnvcuvid|Cannot load libnvidia-encode|Failed loading nvcuvid",
        WORKLOAD,
        "video-missing",
        "the container has no video libraries.",
        "Set NVIDIA_DRIVER_CAPABILITIES=compute,video,utility, "
        "and install libnvidia-encode and libnvcuvid on the host.",
    ),
    Symptom(
        "CUDA out of memory|CUDA_ERROR_OUT_OF_MEMORY|cudaMalloc failed|CUDA error: out of memory",
        WORKLOAD,
        "memory-full",
        "the card had no memory left, which under time-slicing any pod on it can cause.",
        "Cap each program's memory, run fewer at once, or use the strategy gpushare.",
    ),
    Symptom(
        r"no-gpu-has-\d{1,9}[MG]iB-to-run|no single GPU has room",
        WORKLOAD,
        "scheduler-bypassed",
        "it was placed by a scheduler that sees only a node's total, and no single card there had room.",
        "Delete the pod, give it schedulerName: gpushare-scheduler and no nodeName, and see that this scheduler runs.",
    ),
)


def recognise(text: str) -> tuple[Symptom, str] | None:
    """The symptom that lies earliest in the chain, with the words that show it."""
    found = ((symptom, re.search(symptom.pattern, text, re.IGNORECASE)) for symptom in SYMPTOMS if text)
    return next(((symptom, words[0]) for symptom, words in found if words), None)


def finding(symptom: Symptom, words: str, who: str, where: str) -> Finding:
    return Finding(ERROR, symptom.code, where, f"{who} reports `{words}`: {symptom.cause}", symptom.fix)


def failing(pod: Object) -> list[Object]:
    """The statuses of its containers that have failed and are not running again."""
    statuses = [*(dig(pod, "status", "initContainerStatuses") or []), *(dig(pod, "status", "containerStatuses") or [])]
    return [
        status
        for status in statuses
        if dig(status, "state", "terminated", "exitCode")
        or dig(status, "state", "waiting", "reason") not in (None, *_STARTING)
        # Between two crashes it runs for a moment.
        or (dig(status, "lastState", "terminated", "exitCode") and _is_unready(pod))
    ]


def text_of(pod: Object, events: Sequence[Object], log: str = "") -> str:
    """All that is said about a pod's present trouble; empty for one that has none."""
    states = [dig(status, when, how) for status in failing(pod) for when in ("state", "lastState") for how in _HOW]
    texts = [state.get("message", "") for state in states if state] + [dig(pod, "status", "message") or "", log]
    if dig(pod, "status", "phase") == "Pending" and events:
        texts.append(max(events, key=lambda event: event.get("lastTimestamp", ""))["message"])
    return "\n".join(filter(None, texts))


def explained(pod: Object, status: Object) -> tuple[str, str]:
    """Why it does not run, in the words of Kubernetes and the runtime, and what to do. `status` is a container's."""
    waiting = dig(status, "state", "waiting") or {}
    ended = dig(status, "state", "terminated") or dig(status, "lastState", "terminated") or {}
    said = [waiting.get("reason") or dig(pod, "status", "reason") or ("" if ended else dig(pod, "status", "phase"))]
    said += [f"{ended.get('reason', 'ended')} with exit status {ended.get('exitCode')}"] if ended else []
    messages = [dig(pod, "status", "message"), unschedulable(pod)]
    messages += [] if waiting.get("reason") == "CrashLoopBackOff" else [waiting.get("message")]
    messages += [] if speaks_for_itself(pod) else [ended.get("message")]
    reason = ", ".join(filter(None, said)) + "".join(f" (`{quotable(text)}`)" for text in messages if text)
    namespace, name = namespace_of(pod), name_of(pod)
    fix = f"See why: {kubectl(namespace, 'describe', 'pod', name)}"
    if ended.get("reason") == "OOMKilled":
        fix = f"Raise the memory limit of container {status['name']}. That is the node's memory, not the GPU's."
    elif lacks_image(status):
        fix = f"Check the image's name and that the node reaches its registry. {fix}"
    elif ended and speaks_for_itself(pod):
        fix = f"Read it: {kubectl(namespace, 'logs', name, '-c', status['name'])}"
    return reason, fix


def speaks_for_itself(pod: Object) -> bool:
    """Whether its trouble is in its own program's words, which may be about anything, and not in the runtime's."""
    ends = [dig(status, when, "terminated") for status in failing(pod) for when in ("state", "lastState")]
    return any(end.get("reason") not in ("StartError", "ContainerCannotRun") for end in ends if end)


def is_mps_daemon(item: Object) -> bool:
    """For a DaemonSet."""
    return _MPS_DAEMON in other_plugins.words(item)


def worth_a_log(evidence: Evidence) -> list[tuple[Object, str]]:
    """Crashed containers of plugins and drivers, which leave no message in their status; one of each kind first."""
    owners = {plugin.name for plugin in plugins.running(evidence)}
    owners |= {
        full_name(item)
        for item in evidence.of("DaemonSet")
        if is_mps_daemon(item) or "nvidia-driver" in full_name(item)
    }
    found = []
    seen: Counter[tuple[str | None, str]] = Counter()
    for pod in evidence.of("Pod"):
        crashed = [
            status for status in failing(pod) if status.get("restartCount") or dig(status, "state", "terminated")
        ]
        if crashed and other_plugins.owner_of(pod) in owners:
            name = min((status["name"] for status in crashed), key=is_sidecar)
            kind = other_plugins.owner_of(pod), name
            seen[kind] += 1
            found.append((seen[kind], pod, name))
    return [(pod, name) for _, pod, name in sorted(found, key=lambda entry: entry[0])]


def is_sidecar(container: str) -> bool:
    """NVIDIA's fails whenever the program beside it does."""
    return container == "config-manager" or container.endswith("-sidecar")


def _is_unready(pod: Object) -> bool:
    return bool(dig(pod, "status", "conditions")) and not is_ready(pod)
