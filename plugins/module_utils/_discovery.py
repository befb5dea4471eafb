"""Waits for the first reports of discovery, and removes the API that NFD's chart leaves behind."""

from __future__ import annotations

from . import _arrival, _snapshot
from ._arrival import DOUBT_SECONDS, WAITING, Missing
from ._cluster import Cluster, Object
from ._findings import GpuError
from ._installed import NFD_API
from ._objects import dig, is_ready, labels_of, name_of
from ._snapshot import Snapshot
from ._stack import GFD_SET, GPU_PRESENT_LABELS, NFD_SET, PRODUCT_LABEL
from ._wait import polls

_CRDS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"


def wait(cluster: Cluster, namespace: str, timeout: int) -> list[str]:
    """Returns why nodes stay unknown; only a deadline is an error, as such nodes may be none of the user's concern."""
    last_waited = 0.0
    for elapsed in polls(timeout):
        snapshot = _snapshot.look(cluster, namespace)
        own_nfd = NFD_SET in snapshot.daemon_sets
        features = (
            {name_of(f): f for f in cluster.list(f"{NFD_API}/namespaces/{namespace}/nodefeatures")} if own_nfd else None
        )
        states = {name: _missing(node, snapshot, features) for name, node in snapshot.nodes.items() if is_ready(node)}
        reasons = [f"node {name}: {missing.why}" for name, missing in states.items() if missing]
        if any(missing and missing.kind == WAITING for missing in states.values()):
            last_waited = elapsed
        elif not reasons or elapsed - last_waited > DOUBT_SECONDS:
            return reasons
    raise GpuError("\n".join([f"Discovery has not reported after {timeout} s (gpu_sharing_timeout).", *reasons]))


def _missing(node: Object, snapshot: Snapshot, features: dict[str, Object] | None) -> Missing | None:
    name, labels = name_of(node), labels_of(node)
    if PRODUCT_LABEL in labels or labels.get("kubernetes.io/os", "linux") != "linux":
        return None
    if features is not None and name not in features:
        return _arrival.of_daemon(name, NFD_SET, snapshot, []) or Missing(WAITING, "NFD's worker has not reported")
    reported = {**(dig((features or {}).get(name), "spec", "labels") or {}), **labels}
    if not any(key in reported or key.partition("/")[2] in reported for key in GPU_PRESENT_LABELS):
        return None
    return _arrival.of_daemon(name, GFD_SET, snapshot, []) or Missing(WAITING, f"{PRODUCT_LABEL} has not arrived")


def remove_api(cluster: Cluster) -> list[str]:
    """Returns the kinds that stay because somebody has written objects of them."""
    kept = []
    for kind in dig(cluster.get(NFD_API), "resources") or []:
        if "/" in kind["name"]:
            continue
        items = cluster.list(f"{NFD_API}/{kind['name']}", metadata_only=True)
        if all(dig(item, "metadata", "ownerReferences") for item in items):
            cluster.delete(f"{_CRDS}/{kind['name']}.nfd.k8s-sigs.io")
        else:
            kept.append(kind["name"])
    return kept
