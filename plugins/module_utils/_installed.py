"""What an earlier run, or somebody else, has put into the cluster."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from . import _controllers, _fields, _history, _operator, _stack
from ._cluster import ApiError, Cluster, Object
from ._controllers import Controller
from ._findings import GpuError
from ._leftovers import OPERATOR_CRDS, RUNTIME_CLASSES
from ._marks import record_of
from ._names import SCHEDULER_NAME
from ._objects import count, dig, full_name, labels_of, mapping, name_of
from ._operator import Operator
from ._stack import BASE, GFD, GPUSHARE, NFD, OPERATOR, PLUGIN, RELEASES, RUNTIME_CLASS, Home

NAMESPACE_LABEL = "fractional.gpu/installed"
STAMP_ANNOTATION = "fractional.gpu/stamp"
NFD_API = "/apis/nfd.k8s-sigs.io/v1alpha1"
OPERATOR_NOTE = "operator"


@dataclass(frozen=True)
class Release:
    revision: int = 0
    status: str = "absent"
    # From the live objects; None if one of them is missing.
    stamp: str | None = None
    # Whether any stored revision is a failed one.
    once_failed: bool = False

    @property
    def exists(self) -> bool:
        return self.revision > 0


@dataclass(frozen=True)
class Installed:
    version: str
    namespace_name: str
    namespace: Object | None = None
    releases: dict[str, Release] = field(default_factory=lambda: dict.fromkeys(RELEASES, Release()))
    runtime_classes: Sequence[Object] = ()
    daemon_sets: Sequence[Object] = ()
    # Our ConfigMap for NVIDIA's plugin, and the profiles behind its keys, by name.
    config: Object | None = None
    profiles: dict[str, dict[str, Any]] = field(default_factory=dict)
    default_profile: str = ""
    has_nfd_api: bool = False
    operator: Operator | None = None
    operator_crds: Sequence[str] = ()
    # Everybody's, in all namespaces.
    controllers: Sequence[Controller] = ()
    # The gpushare chart's switches (scheduler, admission) of whose objects one is missing.
    incomplete: Sequence[str] = ()

    def release(self, name: str) -> Release:
        return self.releases.get(name, Release())

    @property
    def is_ours(self) -> bool:
        return record_of(self.namespace) is not None

    @property
    def home(self) -> Home:
        if self.operator:
            return Home(self.namespace_name, self.operator.namespace)
        return Home(self.namespace_name, self.namespace_name if self.own_operator else None)

    @property
    def own_operator(self) -> Object | None:
        return _own_operator(self.namespace, self.operator)

    @property
    def adoptable(self) -> Operator | None:
        return None if self.own_operator else self.operator

    @property
    def scheduler(self) -> Object | None:
        own = f"{self.namespace_name}/{SCHEDULER_NAME}"
        return next((item for kind, item in self.controllers if (kind, full_name(item)) == ("deployment", own)), None)

    @property
    def runtime_class(self) -> Object | None:
        return next((item for item in self.runtime_classes if name_of(item) == RUNTIME_CLASS), None)

    def is_foreign(self, item: Object | None) -> bool:
        """Whether it is there, but not as part of our base release."""
        return item is not None and not _history.belongs_to(item, self.namespace_name, BASE)

    def foreign(self, program: str) -> list[str]:
        """Other people's DaemonSets that run this program."""

        def runs_it(item: Object) -> bool:
            containers = dig(item, "spec", "template", "spec", "containers") or []
            return any(program in word for c in containers for word in [c["name"], *c.get("command", [])])

        def is_own(item: Object) -> bool:
            release = _stack.kind_of(labels_of(item).get("app.kubernetes.io/instance", ""))
            return self.is_ours and item["metadata"]["namespace"] == self.namespace_name and release in self.releases

        return [full_name(item) for item in self.daemon_sets if runs_it(item) and not is_own(item)]


def read(cluster: Cluster, namespace: str) -> Installed:
    for other in cluster.list("/api/v1/namespaces", labelSelector=NAMESPACE_LABEL):
        if name_of(other) != namespace:
            raise GpuError(
                f"fractional.gpu is installed in the namespace {name_of(other)}, not in {namespace}. "
                f"Set gpu_sharing_namespace: {name_of(other)}; to move it, uninstall with that setting first."
            )
    core = f"/api/v1/namespaces/{namespace}"
    own_namespace, runtime_classes = cluster.get(core), cluster.list(RUNTIME_CLASSES)
    controllers = _controllers.read(cluster)
    daemon_sets = [item for kind, item in controllers if kind == "daemonset"]
    operator = _operator.read(cluster, daemon_sets)
    config = operator and cluster.get(f"/api/v1/namespaces/{operator.namespace}/configmaps/{_stack.CONFIG_MAP}")
    config = config or cluster.get(f"{core}/configmaps/{_stack.CONFIG_MAP}")
    has_runtime_class = RUNTIME_CLASS in map(name_of, runtime_classes) or operator is not None
    own = {name_of(item): item for item in daemon_sets if item["metadata"]["namespace"] == namespace}
    # The first of each carries the stamp.
    parts: dict[str, list[Any]] = {
        BASE: [cluster.get(f"{core}/resourcequotas/{BASE}"), has_runtime_class, config],
        GPUSHARE: [cluster.get(f"{core}/configmaps/{GPUSHARE}"), own.get(_stack.AGENT_SET)],
        NFD: [own.get(_stack.NFD_SET)],
        GFD: [dig(own.get(_stack.GFD_SET), "spec", "template")],
    }
    if _own_operator(own_namespace, operator):
        deployment = cluster.get(f"/apis/apps/v1/namespaces/{namespace}/deployments/{OPERATOR}")
        parts[OPERATOR] = [dig(deployment, "spec", "template"), operator]
    # Helm keeps a Secret for each revision; their labels say all that is needed.
    revisions = [labels_of(s) for s in cluster.list(f"{core}/secrets", metadata_only=True, labelSelector="owner=helm")]
    for name in sorted({PLUGIN, *(r["name"] for r in revisions if _stack.kind_of(r.get("name", "")) == PLUGIN)}):
        parts[name] = [dig(own.get(name), "spec", "template"), own.get(f"{name}-mps-control-daemon")]

    releases = {}
    for name, objects in parts.items():
        latest = max((r for r in revisions if r.get("name") == name), key=lambda r: count(r["version"]), default=None)
        stamp = mapping(objects[0], "metadata", "annotations").get(STAMP_ANNOTATION) if all(objects) else None
        failed = any(r.get("name") == name and r.get("status") == _history.FAILED for r in revisions)
        releases[name] = Release(count(latest["version"]), latest["status"], stamp, failed) if latest else Release()
    config_notes = mapping(config, "metadata", "annotations")
    profiles = json.loads(config_notes.get("fractional.gpu/profiles", "[]"))
    return Installed(
        version=cluster.call("GET", "/version")["gitVersion"],
        namespace_name=namespace,
        namespace=own_namespace,
        releases=releases,
        runtime_classes=runtime_classes,
        config=config,
        daemon_sets=daemon_sets,
        profiles={profile["name"]: profile for profile in profiles},
        default_profile=config_notes.get("fractional.gpu/default-profile", ""),
        has_nfd_api=cluster.get(NFD_API) is not None,
        operator=operator,
        operator_crds=_operator_crds(cluster),
        controllers=controllers,
        incomplete=_incomplete(cluster, namespace) if releases[GPUSHARE].exists else (),
    )


def _incomplete(cluster: Cluster, namespace: str) -> list[str]:
    def is_missing(path: str) -> bool:
        try:
            return cluster.get(f"{path}/{SCHEDULER_NAME}") is None
        except ApiError as error:
            # `plan` asks for no right to these.
            if error.status != 403:
                raise
            return False

    core = f"/api/v1/namespaces/{namespace}"
    parts = {
        "scheduler": [
            f"/apis/apps/v1/namespaces/{namespace}/deployments",
            f"{core}/configmaps",
            f"{core}/serviceaccounts",
        ],
        "admission": [
            "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations",
            f"{core}/services",
            f"{core}/secrets",
        ],
    }
    return [switch for switch, paths in parts.items() if any(map(is_missing, paths))]


def _own_operator(namespace: Object | None, operator: Operator | None) -> Object | None:
    """If we installed the Operator, the undo record of that.

    A release's name alone could be anybody's, and the record alone may be from an install that failed.
    """
    own_release = dig(namespace, "metadata", "name"), OPERATOR
    if operator and (operator.namespace, _fields.helm_release(operator.policy)) != own_release:
        return None
    return (record_of(namespace) or {}).get(OPERATOR_NOTE)


def _operator_crds(cluster: Cluster) -> list[str]:
    """From the API's index, which everybody may read."""
    served = []
    for group in cluster.call("GET", "/apis")["groups"]:
        for version in group["versions"] if group["name"].endswith("nvidia.com") else []:
            kinds = dig(cluster.get(f"/apis/{version['groupVersion']}"), "resources") or []
            served += [f"{kind['name']}.{group['name']}" for kind in kinds]
    return [name for name in OPERATOR_CRDS if name in served]
