"""Asks the API server and Helm whether they would go along, without changing anything."""

from __future__ import annotations

import json
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from ._cluster import ApiError, Cluster, Object
from ._findings import ERROR, Finding, GpuError, listing
from ._steps import PodRef, Steps

_MANAGE = "get create patch delete"
# (API group, resource, whether in our namespace) to verbs.
Rights = Mapping[tuple[str, str, bool], str]

TO_PLAN: Rights = {
    ("", "nodes", False): "list",
    ("", "pods", False): "list",
    ("", "namespaces", False): "get list",
    ("", "secrets", True): "list",
    ("", "configmaps", True): "get",
    ("", "resourcequotas", True): "get",
    ("apps", "daemonsets", False): "list",
    ("node.k8s.io", "runtimeclasses", False): "get",
}
TO_VERIFY: Rights = {
    ("", "nodes", False): "list",
    ("", "pods", False): "list",
    ("", "namespaces", False): "get",
    ("", "pods", True): "create delete",
    ("", "pods/log", True): "get",
    ("", "events", True): "list",
}
# Kubernetes lets nobody grant a right that they lack, hence the agent's `watch`.
TO_CHANGE: Rights = {
    ("", "nodes", False): "get watch patch",
    ("", "namespaces", False): _MANAGE,
    ("", "secrets", True): "create update delete",
    ("", "configmaps", True): f"{_MANAGE} list watch",
    ("", "resourcequotas", True): _MANAGE,
    ("", "serviceaccounts", True): _MANAGE,
    ("apps", "daemonsets", True): _MANAGE,
    ("apps", "controllerrevisions", True): "list",
    ("node.k8s.io", "runtimeclasses", False): _MANAGE,
    ("rbac.authorization.k8s.io", "roles", True): _MANAGE,
    ("rbac.authorization.k8s.io", "rolebindings", True): _MANAGE,
    ("rbac.authorization.k8s.io", "clusterroles", False): _MANAGE,
    ("rbac.authorization.k8s.io", "clusterrolebindings", False): _MANAGE,
    ("admissionregistration.k8s.io", "validatingadmissionpolicies", False): _MANAGE,
    ("admissionregistration.k8s.io", "validatingadmissionpolicybindings", False): _MANAGE,
}


def require_rights(cluster: Cluster, namespace: str, *needed: Rights) -> None:
    missing: dict[str, list[str]] = {}
    wanted = {(*target, verb): None for rights in needed for target, verbs in rights.items() for verb in verbs.split()}
    for group, path, namespaced, verb in wanted:
        resource, _, subresource = path.partition("/")
        attributes = {"group": group, "resource": resource, "subresource": subresource, "verb": verb}
        review = {"spec": {"resourceAttributes": {**attributes, "namespace": namespace if namespaced else ""}}}
        if not cluster.call("POST", "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews", review)["status"][
            "allowed"
        ]:
            missing.setdefault(path + (f" in {namespace}" if namespaced else ""), []).append(verb)
    if missing:
        lacks = "; ".join(f"{', '.join(verbs)} {target}" for target, verbs in missing.items())
        raise GpuError(
            f"The user of context {cluster.context} lacks these rights: {lacks}. "
            "Grant them, or use an administrator's kubeconfig. Nothing was changed."
        )


def evict(cluster: Cluster, pod: PodRef, dry_run: bool = False) -> str | None:
    """Returns the objection, if a disruption budget or missing rights stand in the way."""
    options = {"preconditions": {"uid": pod["uid"]}, "dryRun": ["All"] if dry_run else []}
    body = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod["name"]}, "deleteOptions": options}
    try:
        cluster.call("POST", f"/api/v1/namespaces/{pod['namespace']}/pods/{pod['name']}/eviction", body)
    except ApiError as error:
        # The pod has gone, or another has taken its name.
        return None if error.status in (404, 409) else error.reason
    return None


def blocked_evictions(cluster: Cluster, steps: Steps) -> Iterator[Finding]:
    for pod in (pod for goal in steps.goals.values() for pod in goal["evict"]):
        objection = evict(cluster, pod, dry_run=True)
        if objection:
            where, message = f"pod {pod['namespace']}/{pod['name']}", f"it cannot be evicted: {objection.rstrip('.')}."
            yield Finding(ERROR, "eviction-blocked", where, message, "Stop it yourself, or lift that obstacle.")


def helm_environment(kubeconfig: str | None) -> dict[str, str]:
    """Makes Helm's module talk to the cluster that we observed, and to no other."""
    # A virtual environment's helm is found even if the environment was not activated.
    path = os.pathsep.join([os.environ.get("PATH", os.defpath), str(Path(sys.executable).parent)])
    elsewhere = "K8S_AUTH_KUBECONFIG K8S_AUTH_CONTEXT K8S_AUTH_HOST K8S_AUTH_API_KEY HELM_KUBEAPISERVER HELM_KUBETOKEN"
    # The module's own kubeconfig option copies the file, which breaks relative paths in it.
    return {
        **dict.fromkeys(elsewhere.split(), ""),
        "PATH": path,
        "HELM_DRIVER": "secret",
        "KUBECONFIG": kubeconfig or "",
    }


def require_helm(path: str) -> str:
    helm = shutil.which("helm", path=path)
    if not helm:
        raise GpuError("helm is not on this machine's PATH. Install Helm 3 or 4. Nothing was changed.")
    version = _run([helm, "version", "--template={{.Version}}"]).stdout
    if not re.match(r"v[34]\.", version):
        raise GpuError(f"{helm} gives its version as {version[:40]!r}. Install Helm 3 or 4. Nothing was changed.")
    return helm


def unrenderable(helm: str, charts: str, releases: Mapping[str, Object], version: str) -> Iterator[Finding]:
    for name, values in releases.items():
        command = [helm, "template", name, str(Path(charts, name)), f"--kube-version={version}", "--values=-"]
        result = _run(command, json.dumps(values))
        if result.returncode:
            message = f"Helm refuses its values: {listing(result.stderr.split(chr(10)), 6).strip(', ')}."
            yield Finding(ERROR, "values-invalid", f"chart {name}", message, "Correct gpu_sharing_gpushare_values.")


def _run(command: Sequence[str], text: str = "") -> subprocess.CompletedProcess[str]:
    try:
        return subprocess.run(command, input=text, capture_output=True, text=True, timeout=120, check=False)
    except (OSError, subprocess.TimeoutExpired) as error:
        raise GpuError(f"{command[0]} does not run: {error}. Install Helm 3 or 4. Nothing was changed.") from error
