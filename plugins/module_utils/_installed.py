"""What an earlier run, or somebody else, has put into the cluster."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from . import _stack
from ._cluster import ApiError, Cluster, Object
from ._findings import GpuError
from ._marks import record_of
from ._objects import count, dig, full_name, labels_of, mapping, name_of
from ._stack import BASE, GFD, GPUSHARE, NFD, PLUGIN, RELEASES, RUNTIME_CLASS

NAMESPACE_LABEL = "fractional.gpu/installed"
STAMP_ANNOTATION = "fractional.gpu/stamp"
NFD_API = "/apis/nfd.k8s-sigs.io/v1alpha1"


@dataclass(frozen=True)
class Release:
    revision: int = 0
    status: str = "absent"
    # From the live objects; None if one of them is missing.
    stamp: str | None = None

    @property
    def exists(self) -> bool:
        return self.revision > 0


@dataclass(frozen=True)
class Installed:
    version: str
    namespace_name: str
    namespace: Object | None = None
    releases: dict[str, Release] = field(default_factory=lambda: dict.fromkeys(RELEASES, Release()))
    runtime_class: Object | None = None
    daemon_sets: Sequence[Object] = ()
    # The profiles behind the keys of NVIDIA's config, by name.
    profiles: dict[str, dict[str, Any]] = field(default_factory=dict)
    default_profile: str = ""
    has_nfd_api: bool = False
    has_operator: bool = False

    def release(self, name: str) -> Release:
        return self.releases.get(name, Release())

    @property
    def is_ours(self) -> bool:
        return record_of(self.namespace) is not None

    @property
    def runtime_class_is_foreign(self) -> bool:
        notes = mapping(self.runtime_class, "metadata", "annotations")
        owner = notes.get("meta.helm.sh/release-namespace"), notes.get("meta.helm.sh/release-name")
        return self.runtime_class is not None and owner != (self.namespace_name, BASE)

    def foreign(self, program: str) -> list[str]:
        """Other people's DaemonSets that run this program."""

        def runs_it(item: Object) -> bool:
            containers = dig(item, "spec", "template", "spec", "containers") or []
            return any(program in word for c in containers for word in [c["name"], *c.get("command", [])])

        def is_own(item: Object) -> bool:
            release = _stack.kind_of(labels_of(item).get("app.kubernetes.io/instance", ""))
            return self.is_ours and item["metadata"]["namespace"] == self.namespace_name and release in RELEASES

        return [full_name(item) for item in self.daemon_sets if runs_it(item) and not is_own(item)]


def read(cluster: Cluster, namespace: str) -> Installed:
    for other in cluster.list("/api/v1/namespaces", labelSelector=NAMESPACE_LABEL):
        if name_of(other) != namespace:
            raise GpuError(
                f"fractional.gpu is installed in the namespace {name_of(other)}, not in {namespace}. "
                f"Set gpu_sharing_namespace: {name_of(other)}; to move it, uninstall with that setting first."
            )
    core = f"/api/v1/namespaces/{namespace}"
    runtime_class = cluster.get(f"/apis/node.k8s.io/v1/runtimeclasses/{RUNTIME_CLASS}")
    config = cluster.get(f"{core}/configmaps/{_stack.CONFIG_MAP}")
    daemon_sets = cluster.list("/apis/apps/v1/daemonsets")
    own = {name_of(item): item for item in daemon_sets if item["metadata"]["namespace"] == namespace}
    # The first of each carries the stamp.
    parts = {
        BASE: [cluster.get(f"{core}/resourcequotas/{BASE}"), runtime_class, config],
        GPUSHARE: [cluster.get(f"{core}/configmaps/{GPUSHARE}"), own.get(_stack.AGENT_SET)],
        NFD: [own.get(_stack.NFD_SET)],
        GFD: [dig(own.get(_stack.GFD_SET), "spec", "template")],
    }
    # Helm keeps a Secret for each revision; their labels say all that is needed.
    revisions = [labels_of(s) for s in cluster.list(f"{core}/secrets", metadata_only=True, labelSelector="owner=helm")]
    for name in sorted({PLUGIN, *(r["name"] for r in revisions if _stack.kind_of(r.get("name", "")) == PLUGIN)}):
        parts[name] = [dig(own.get(name), "spec", "template"), own.get(f"{name}-mps-control-daemon")]

    releases = {}
    for name, objects in parts.items():
        latest = max((r for r in revisions if r.get("name") == name), key=lambda r: count(r["version"]), default=None)
        stamp = mapping(objects[0], "metadata", "annotations").get(STAMP_ANNOTATION) if all(objects) else None
        releases[name] = Release(count(latest["version"]), latest["status"], stamp) if latest else Release()
    config_notes = mapping(config, "metadata", "annotations")
    profiles = json.loads(config_notes.get("fractional.gpu/profiles", "[]"))
    return Installed(
        version=cluster.call("GET", "/version")["gitVersion"],
        namespace_name=namespace,
        namespace=cluster.get(core),
        releases=releases,
        runtime_class=runtime_class,
        daemon_sets=daemon_sets,
        profiles={profile["name"]: profile for profile in profiles},
        default_profile=config_notes.get("fractional.gpu/default-profile", ""),
        has_nfd_api=cluster.get(NFD_API) is not None,
        has_operator=_has_operator(cluster),
    )


def _has_operator(cluster: Cluster) -> bool:
    """Its CRD outlives an Operator, so only a ClusterPolicy shows one; if that is hidden, we assume it."""
    if not any(
        kind["name"] == "clusterpolicies" for kind in dig(cluster.get("/apis/nvidia.com/v1"), "resources") or []
    ):
        return False
    try:
        return bool(cluster.list("/apis/nvidia.com/v1/clusterpolicies", metadata_only=True))
    except ApiError:
        return True
