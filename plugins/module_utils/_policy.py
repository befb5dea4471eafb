"""The fields of a ClusterPolicy that sharing needs, and the undo record that travels in the same write."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from typing import Any

from ._cluster import ApiError, Cluster, Object
from ._findings import GpuError
from ._marks import UNDO_ANNOTATION, UNDO_VERSION, record_of
from ._objects import dig, mapping, name_of
from ._stack import OPERATOR_SETS

POLICIES = "/apis/nvidia.com/v1/clusterpolicies"
CONFIG, MIG = "devicePlugin.config", "mig"
_MANAGER = "fractional.gpu"
_ATTEMPTS = 5

# A field's path below `spec` to its whole value.
Fields = Mapping[str, Object]


def value(policy: Object, field: str) -> Any:
    return dig(policy, "spec", *field.split("."))


def recorded(policy: Object) -> dict[str, Object]:
    return dict((record_of(policy) or {}).get("fields", {}))


def before(policy: Object, field: str) -> Any:
    """What uninstall leaves in the field. If somebody has written to it since we did, that is their value."""
    entry = recorded(policy).get(field)
    return entry["before"] if entry and entry["set"] == value(policy, field) else value(policy, field)


def patch_for(policy: Object, wanted: Fields | None) -> Object:
    """A merge patch; empty if the policy is as wanted.

    Fields that are no longer wanted get their old value back. None leaves all as they are, and drops the record.
    """
    if wanted is None:
        return {"metadata": {"annotations": {UNDO_ANNOTATION: None}}} if recorded(policy) else {}
    patch: Object = {}
    entries = {}
    for field in sorted({*wanted, *recorded(policy)}):
        earlier, now = before(policy, field), value(policy, field)
        target = wanted.get(field, earlier)
        if target != earlier:
            entries[field] = {"before": earlier, "set": target}
        if target != now:
            change = None if target is None else {**dict.fromkeys(now or {}), **target}
            *parents, last = ["spec", *field.split(".")]
            place = patch
            for parent in parents:
                place = place.setdefault(parent, {})
            place[last] = change
    if entries != recorded(policy):
        record = json.dumps({"version": UNDO_VERSION, "fields": entries}, sort_keys=True) if entries else None
        patch["metadata"] = {"annotations": {UNDO_ANNOTATION: record}}
    return patch


def apply(cluster: Cluster, name: str, wanted: Fields | None, dry_run: bool) -> tuple[Object, Object] | None:
    """Returns the fields before and after, or None if nothing had to change."""
    path = f"{POLICIES}/{name}"
    for _ in range(_ATTEMPTS):
        policy = cluster.get(path)
        patch = patch_for(policy, wanted) if policy else {}
        if not policy or not patch:
            return None
        metadata = {**patch.get("metadata", {}), "resourceVersion": policy["metadata"]["resourceVersion"]}
        query = {"fieldManager": _MANAGER, **({"dryRun": "All"} if dry_run else {})}
        try:
            after = cluster.call("PATCH", path, {**patch, "metadata": metadata}, query)
        except ApiError as error:
            if error.status != 409:
                raise
        else:
            if not dry_run:
                _disown(cluster, path, after)
            return _shown(policy), _shown(after)
    raise GpuError(f"The ClusterPolicy {name} kept changing while it was being edited. Run again.")


def lagging(policy: Object, daemon_sets: Sequence[Object]) -> list[str]:
    """Those of the Operator's DaemonSets that it has not yet brought in line with these fields."""
    config, naming = value(policy, CONFIG) or {}, dig(value(policy, MIG), "strategy")
    wanted = (config["name"], config.get("default") or "") if config.get("name") else None

    def follows(pod: Object) -> bool:
        variables = {v["name"]: v.get("value", "") for c in pod["containers"] for v in c.get("env", [])}
        name = next((name for name in config_maps_of(pod) if wanted and name == wanted[0]), None)
        found = (name, variables["DEFAULT_CONFIG"]) if "DEFAULT_CONFIG" in variables else None
        return found == wanted and (not naming or variables.get("MIG_STRATEGY") == naming or _sets_naming(policy))

    own = [item for item in daemon_sets if name_of(item) in (OPERATOR_SETS.plugin, OPERATOR_SETS.discovery)]
    return [name_of(item) for item in own if not follows(item["spec"]["template"]["spec"])]


def config_maps_of(pod_spec: Object) -> list[str]:
    return [volume["configMap"]["name"] for volume in pod_spec.get("volumes", []) if "configMap" in volume]


def _sets_naming(policy: Object) -> bool:
    variables = [entry for part in ("devicePlugin", "gfd") for entry in dig(policy, "spec", part, "env") or []]
    return any(entry["name"] == "MIG_STRATEGY" for entry in variables)


def _shown(policy: Object) -> Object:
    return {field: value(policy, field) for field in (CONFIG, MIG)}


def _disown(cluster: Cluster, path: str, policy: Object) -> None:
    """Helm 4 applies on the server, and would refuse its owner's next upgrade over a field that is marked as ours."""
    for _ in range(_ATTEMPTS):
        metadata = mapping(policy, "metadata")
        others = [entry for entry in metadata.get("managedFields", []) if entry["manager"] != _MANAGER]
        change = {"managedFields": others or [{}], "resourceVersion": metadata["resourceVersion"]}
        try:
            cluster.call("PATCH", path, {"metadata": change})
        except ApiError as error:
            if error.status != 409:
                raise
            policy = cluster.call("GET", path)
        else:
            return
