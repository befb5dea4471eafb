from __future__ import annotations

DOCUMENTATION = r"""
module: _operator
short_description: Set or restore the sharing fields of a ClusterPolicy, or clear up after an Operator of our own
description: Private to this collection's roles; it may change in any release.
author: The fractional.gpu authors
extends_documentation_fragment: fractional.gpu._cluster
options:
  namespace: {description: The Operator's namespace., type: str, required: true}
  policy: {description: The name of the ClusterPolicy and the fields wanted in it. Without it we only wait., type: dict}
  undo: {description: The record of how things were before an Operator that has now been removed., type: dict}
  timeout: {description: Seconds to wait., type: int, required: true}
"""

from typing import Any

from ..module_utils import _fields, _leftovers, _module, _policy, _rollout
from ..module_utils._cluster import CONNECTION_OPTIONS, Cluster

ARGUMENTS = {
    **CONNECTION_OPTIONS,
    "namespace": {"type": "str", "required": True},
    "policy": {"type": "dict"},
    "undo": {"type": "dict"},
    "timeout": {"type": "int", "required": True},
}


def work(params: dict[str, Any], check_mode: bool) -> dict[str, Any]:
    cluster, policy = Cluster(params["kubeconfig"], params["context"], params["timeout"]), params["policy"]
    if params["undo"]:
        kept = [] if check_mode else _leftovers.undo_operator(cluster, params["undo"])
        return {"changed": True, "warnings": [_leftovers.why_kept(name) for name in kept]}

    diff = None
    if policy:
        path, title = f"{_policy.POLICIES}/{policy['name']}", f"ClusterPolicy {policy['name']}"
        diff = _fields.apply(cluster, path, title, policy["fields"], check_mode)
    if not check_mode:
        _rollout.wait(cluster, params["namespace"], params["timeout"])
    return {"changed": True, "diff": diff} if diff else {"changed": False}


if __name__ == "__main__":
    _module.run(ARGUMENTS, work)
