"""A GPU Operator that runs in the cluster: its ClusterPolicy and its plugin config."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from . import _fields
from ._cluster import Cluster, Object
from ._findings import GpuError
from ._objects import dig, mapping, name_of
from ._policy import CONFIG, MIG, POLICIES
from ._stack import CONFIG_MAP, OPERATOR_SETS


@dataclass(frozen=True)
class Operator:
    policy: Object
    namespace: str
    # The ConfigMap that the policy names, or named before we changed it; None if there is no such thing.
    own_config: Object | None = None

    def before(self, field: str) -> Object:
        """A field of the policy as its owner has it."""
        return _fields.before(self.policy, field) or {}

    def runs(self, component: str) -> bool:
        return dig(self.policy, "spec", component, "enabled") is not False

    @property
    def is_adopted(self) -> bool:
        return bool(_fields.recorded(self.policy))

    @property
    def names_our_config(self) -> bool:
        """Without our doing: somebody has committed what `plan` exported."""
        return self.before(CONFIG).get("name") == CONFIG_MAP

    @property
    def mig_naming(self) -> str:
        return str(dig(self.policy, "spec", MIG, "strategy") or "none")


def read(cluster: Cluster, daemon_sets: Sequence[Object]) -> Operator | None:
    """Its CRD outlives an Operator, so only a ClusterPolicy shows one."""
    kinds = dig(cluster.get(POLICIES.rpartition("/")[0]), "resources") or []
    policies = cluster.list(POLICIES) if any(kind["name"] == "clusterpolicies" for kind in kinds) else []
    policy = next((item for item in policies if dig(item, "status", "state") != "ignored"), None)
    if policy is None:
        return None
    namespace = (
        dig(policy, "status", "namespace")
        or next((item["metadata"]["namespace"] for item in daemon_sets if _is_operand(item)), None)
        or mapping(policy, "metadata", "annotations").get("meta.helm.sh/release-namespace")
    )
    if not namespace:
        raise GpuError(
            f"No GPU Operator has taken up the ClusterPolicy {name_of(policy)}: its status names no namespace. "
            "Mend the Operator, or delete the ClusterPolicy if it is a leftover. Nothing was changed."
        )
    name = dig(_fields.before(policy, CONFIG), "name")
    return Operator(policy, namespace, name and cluster.get(f"/api/v1/namespaces/{namespace}/configmaps/{name}"))


def _is_operand(item: Object) -> bool:
    owners = dig(item, "metadata", "ownerReferences") or []
    return name_of(item) in OPERATOR_SETS and any(owner["kind"] == "ClusterPolicy" for owner in owners)
