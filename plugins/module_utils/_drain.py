"""The cluster's side of a host's reboot or runtime restart: drain the node, and see that it is back."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from . import _goals, _marks, _preflight
from ._cluster import Cluster, Object
from ._findings import GpuError, listing
from ._objects import condition, controller_of, dig, full_name, gpu_resources, is_ready, mapping, offered
from ._observe import unfinished_pods
from ._table import amounts
from ._wait import polls


def leaving(node: Object, pods: Sequence[Object], is_alone: bool) -> list[Object]:
    """In a cluster of one node, other pods have nowhere to go, and come back with it."""
    movable = [pod for pod in pods if controller_of(pod).get("kind") not in ("DaemonSet", "Node")]
    holders = _goals.holders(movable, set(gpu_resources(node)))
    by_class = [pod for pod in movable if str(dig(pod, "spec", "runtimeClassName")).startswith("nvidia")]
    return [pod for pod in movable if not is_alone or pod in holders or pod in by_class]


def drain(cluster: Cluster, name: str, seconds: int, may_lose_pods: bool) -> None:
    node, is_alone = _node(cluster, name), _is_alone(cluster)
    cordon(cluster, name, True)
    try:
        for _ in polls(seconds):
            pods = leaving(node, unfinished_pods(cluster, name), is_alone)
            if not pods:
                return
            why = f"pod {full_name(pods[0])} has not ended"
            for pod, ref in zip(pods, _goals.refs(pods)):
                if not (controller_of(pod) or may_lose_pods):
                    raise GpuError(f"No controller would bring pod {full_name(pod)} back. Stop it, or allow evict.")
                objection = None if dig(pod, "metadata", "deletionTimestamp") else _preflight.evict(cluster, ref)
                why = f"pod {full_name(pod)} cannot be evicted: {objection.rstrip('.')}" if objection else why
        raise GpuError(f"Node {name} was not rebooted: after {seconds} s (gpu_sharing_timeout), {why}.")
    except GpuError:
        cordon(cluster, name, False)
        raise


def await_heartbeat(cluster: Cluster, name: str, seconds: int) -> None:
    """Ready alone may be left from before the restart, so kubelet must also renew its lease."""
    path, first = f"/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases/{name}", None
    for _ in polls(seconds):
        renewed, node = dig(cluster.get(path), "spec", "renewTime"), _node(cluster, name)
        first = first or renewed
        if renewed != first and is_ready(node):
            return
    why = "its kubelet does not report" if is_ready(node) else condition(node, "Ready").get("message")
    raise GpuError(f"Node {name} is not Ready after {seconds} s (gpu_sharing_timeout): {str(why).rstrip('.')}.")


def await_boot(cluster: Cluster, name: str, boot_id: str, seconds: int) -> None:
    for _ in polls(seconds):
        node = _node(cluster, name)
        if dig(node, "status", "nodeInfo", "bootID") == boot_id and is_ready(node):
            return
    raise GpuError(
        f"Node {name} is not Ready {seconds} s (gpu_sharing_timeout) after its reboot. See its kubelet's log."
    )


def await_offers(cluster: Cluster, name: str, offers: Mapping[str, int], seconds: int) -> None:
    """Only the names count, as another driver may reserve more of a card's memory."""
    for _ in polls(seconds):
        if offers.keys() <= offered(_node(cluster, name)).keys():
            return
    message = f"Node {name} offered {amounts(offers)} before its reboot, and lacks {listing(offers)} after {seconds} s."
    raise GpuError(f"{message} Its plugin's log says why.")


def give_up(cluster: Cluster, name: str) -> str:
    """A node that failed stays out of service, unless it is all that the cluster has."""
    try:
        if _is_alone(cluster):
            cordon(cluster, name, False)
        is_cordoned = dig(_node(cluster, name), "spec", "unschedulable")
    except GpuError:
        # The fault that led here is the one to report.
        is_cordoned = True
    return f"Node {name} stays cordoned until an install or uninstall succeeds." if is_cordoned else ""


def cordon(cluster: Cluster, name: str, wanted: bool) -> None:
    node = _node(cluster, name)
    labels, taints = _marks.our_labels(node), _marks.our_taints(node)
    forget = not (wanted or mapping(_marks.record_of(node), "labels") or taints)
    mark = _marks.Mark(kind="Node", name=name, labels=labels, taints=taints, cordon=wanted, forget=forget)
    _marks.apply(cluster, mark, dry_run=False)


def _node(cluster: Cluster, name: str) -> Object:
    return cluster.call("GET", f"/api/v1/nodes/{name}")


def _is_alone(cluster: Cluster) -> bool:
    return len(cluster.list("/api/v1/nodes", metadata_only=True)) == 1
