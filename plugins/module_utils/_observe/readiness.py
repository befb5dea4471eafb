"""What a node still lacks, judged from one snapshot."""

from typing import NamedTuple

from .._base.objects import Object, dig, is_ready, labels_of, name_of
from .._base.quantities import count
from .._base.table import amounts
from .._model import pod_status
from .._model.components import AGENT_SET, MIG_MANAGER_SET, NFD_SET, PRODUCT_LABEL, TOOLKIT_SET, is_plugin
from .._model.desired_state import DesiredState
from .snapshot import Snapshot

WAITING, SILENT, DOUBTFUL, FAILED = "waiting", "silent", "doubtful", "failed"
# How long a fault must last to count. It is longer than the agent takes to look at its cards again.
DOUBT_SECONDS = 8


class Missing(NamedTuple):
    """SILENT is a plugin of which kubelet offers nothing. DOUBTFUL is a fault that may be from just before the run."""

    kind: str
    why: str


def of_daemon(name: str, daemon_set: str, snapshot: Snapshot, replaced: list[str]) -> Missing | None:
    """What keeps the DaemonSet's pod on the node from running."""
    pod = current_pod(name, daemon_set, snapshot, replaced)
    if pod is None:
        refusal = None if snapshot.on(name, daemon_set) else snapshot.refusal(daemon_set)
        if refusal:
            return Missing(DOUBTFUL, f"no pod of {daemon_set} can be created: {refusal}")
        if snapshot.is_wanted_nowhere(daemon_set) and (
            daemon_set in (AGENT_SET, MIG_MANAGER_SET) or is_plugin(daemon_set)
        ):
            return Missing(
                DOUBTFUL, f"the DaemonSet {daemon_set} selects no node; check the chart values that you added"
            )
        return Missing(WAITING, f"the DaemonSet {daemon_set} has not put its newest pod there")
    trouble = pod_status.of_pod(pod, snapshot.events)
    if trouble and pod_status.NO_RUNTIME in trouble and TOOLKIT_SET in snapshot.daemon_sets:
        return Missing(WAITING, f"the GPU Operator has not set up the runtime: {_preparation(name, snapshot)}")
    if trouble:
        return Missing(DOUBTFUL, f"pod {name_of(pod)} does not run; {trouble}")
    # NVIDIA's pods have no probes, so Ready means that the sidecar which picks their config is up too.
    running = dig(pod, "status", "phase") == "Running" if daemon_set in (AGENT_SET, NFD_SET) else is_ready(pod)
    return None if running else Missing(WAITING, pod_status.progress(pod, snapshot.events))


def _preparation(name: str, snapshot: Snapshot) -> str:
    pods = [
        pod
        for kind in snapshot.daemon_sets
        if "driver" in kind or kind == TOOLKIT_SET
        for pod in snapshot.on(name, kind)
    ]
    news = [pod_status.of_pod(pod, snapshot.events) or pod_status.progress(pod, snapshot.events) for pod in pods]
    return "; ".join(news) or "its toolkit has no pod there"


def current_pod(name: str, daemon_set: str, snapshot: Snapshot, replaced: list[str]) -> Object | None:
    for pod in snapshot.on(name, daemon_set):
        is_new = pod["metadata"]["uid"] not in replaced and snapshot.is_current(pod, daemon_set)
        # An MPS daemon that has clients is left as it is.
        if not dig(pod, "metadata", "deletionTimestamp") and (is_new or daemon_set.endswith("-mps-control-daemon")):
            return pod
    return None


def of_discovery(name: str, daemon_set: str, desired: DesiredState, snapshot: Snapshot) -> Missing | None:
    if desired["discovered"] is None:
        return None
    labels = labels_of(snapshot.nodes[name])
    missing = of_daemon(name, daemon_set, snapshot, desired["replace"])
    if missing or (PRODUCT_LABEL in labels and desired["discovered"].items() <= labels.items()):
        return missing
    wanted = ", ".join(f"{key}={value}" for key, value in desired["discovered"].items())
    return Missing(WAITING, f"the labels {wanted} have not arrived; is node-feature-discovery's master running?")


def unpublished(node: Object, wanted: dict[str, int]) -> Missing | None:
    allocatable = {resource: count(dig(node, "status", "allocatable", resource)) for resource in wanted}
    if allocatable == wanted:
        return None
    kind = WAITING if any(allocatable.values()) else SILENT
    return Missing(kind, f"kubelet publishes {amounts(allocatable)} instead of {amounts(wanted)}")
