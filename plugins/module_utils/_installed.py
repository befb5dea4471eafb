"""What an earlier run, or somebody else, has put into the cluster."""

from __future__ import annotations

from dataclasses import dataclass, field

from ._cluster import Cluster, Object
from ._findings import GpuError
from ._marks import record_of
from ._objects import count, labels_of, mapping, name_of

NAMESPACE_LABEL = "fractional.gpu/installed"
STAMP_ANNOTATION = "fractional.gpu/stamp"
# Each release has its chart's name.
BASE, GPUSHARE = "gpu-sharing", "gpushare"
AGENT_SELECTOR = "app.kubernetes.io/name=gpushare,app.kubernetes.io/component=agent"
RUNTIME_CLASS = "nvidia"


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
    releases: dict[str, Release] = field(default_factory=lambda: {BASE: Release(), GPUSHARE: Release()})
    runtime_class: Object | None = None
    agents: list[Object] = field(default_factory=list)

    @property
    def is_ours(self) -> bool:
        return record_of(self.namespace) is not None

    @property
    def runtime_class_is_foreign(self) -> bool:
        notes = mapping(self.runtime_class, "metadata", "annotations")
        owner = notes.get("meta.helm.sh/release-namespace"), notes.get("meta.helm.sh/release-name")
        return self.runtime_class is not None and owner != (self.namespace_name, BASE)


def read(cluster: Cluster, namespace: str) -> Installed:
    for other in cluster.list("/api/v1/namespaces", labelSelector=NAMESPACE_LABEL):
        if name_of(other) != namespace:
            raise GpuError(
                f"fractional.gpu is installed in the namespace {name_of(other)}, not in {namespace}. "
                f"Set gpu_sharing_namespace: {name_of(other)}; to move it, uninstall with that setting first."
            )
    core = f"/api/v1/namespaces/{namespace}"
    runtime_class = cluster.get(f"/apis/node.k8s.io/v1/runtimeclasses/{RUNTIME_CLASS}")
    agents = cluster.list("/apis/apps/v1/daemonsets", labelSelector=AGENT_SELECTOR)
    own_agent = next((agent for agent in agents if agent["metadata"]["namespace"] == namespace), None)
    parts = {
        BASE: [cluster.get(f"{core}/resourcequotas/{BASE}"), runtime_class],
        GPUSHARE: [cluster.get(f"{core}/configmaps/{GPUSHARE}"), own_agent],
    }
    # Helm keeps a Secret for each revision; their labels say all that is needed.
    revisions = [labels_of(s) for s in cluster.list(f"{core}/secrets", metadata_only=True, labelSelector="owner=helm")]

    releases = {}
    for name, objects in parts.items():
        latest = max((r for r in revisions if r.get("name") == name), key=lambda r: count(r["version"]), default=None)
        stamp = mapping(objects[0], "metadata", "annotations").get(STAMP_ANNOTATION) if all(objects) else None
        releases[name] = Release(count(latest["version"]), latest["status"], stamp) if latest else Release()
    version = cluster.call("GET", "/version")["gitVersion"]
    return Installed(version, namespace, cluster.get(core), releases, runtime_class, agents)
