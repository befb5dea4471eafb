"""Asks the API server whether it would go along, without changing anything."""

from collections.abc import Mapping

from .._base.findings import GpuError
from .client import Cluster, side_by_side

_REVIEWS = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"
_MANAGE = "get create patch delete"
# (API group, resource, whether in our namespace) to verbs.
Permissions = Mapping[tuple[str, str, bool], str]

TO_PLAN: Permissions = {
    ("", "nodes", False): "list",
    ("", "pods", False): "list",
    ("", "namespaces", False): "get list",
    ("", "secrets", True): "list",
    ("", "configmaps", True): "get",
    ("", "resourcequotas", True): "get",
    ("apps", "daemonsets", False): "list",
    ("apps", "deployments", False): "list",
    ("apps", "statefulsets", False): "list",
    ("batch", "cronjobs", False): "list",
    ("node.k8s.io", "runtimeclasses", False): "list",
}
TO_VERIFY: Permissions = {
    ("", "nodes", False): "list",
    ("", "pods", False): "list",
    ("", "namespaces", False): "get",
    ("", "pods", True): "create delete",
    ("", "pods/log", True): "get",
    ("", "events", True): "list",
}
# Kubernetes lets nobody grant a right that they lack, hence the agent's `watch`.
TO_CHANGE: Permissions = {
    ("", "nodes", False): "get watch patch",
    ("", "namespaces", False): _MANAGE,
    ("", "secrets", True): "create update delete",
    ("", "configmaps", True): f"{_MANAGE} list watch",
    ("", "resourcequotas", True): _MANAGE,
    ("", "serviceaccounts", True): _MANAGE,
    ("apps", "daemonsets", True): _MANAGE,
    ("apps", "deployments", True): _MANAGE,
    ("apps", "controllerrevisions", True): "list",
    ("node.k8s.io", "runtimeclasses", False): _MANAGE,
    ("rbac.authorization.k8s.io", "roles", True): _MANAGE,
    ("rbac.authorization.k8s.io", "rolebindings", True): _MANAGE,
    ("rbac.authorization.k8s.io", "clusterroles", False): _MANAGE,
    ("rbac.authorization.k8s.io", "clusterrolebindings", False): _MANAGE,
    ("admissionregistration.k8s.io", "validatingadmissionpolicies", False): _MANAGE,
    ("admissionregistration.k8s.io", "validatingadmissionpolicybindings", False): _MANAGE,
}
# NFD's chart grants its pods permissions on an API that is not there before it.
TO_DISCOVER: Permissions = {
    ("apiextensions.k8s.io", "customresourcedefinitions", False): "get create patch delete",
    ("apps", "deployments", True): _MANAGE,
    ("batch", "jobs", True): "get watch create delete",
    ("nfd.k8s-sigs.io", "nodefeatures", False): "list",
    ("rbac.authorization.k8s.io", "clusterroles", False): "bind escalate",
    ("rbac.authorization.k8s.io", "roles", True): "bind escalate",
}
# Helm 4 applies the hook that takes NFD's labels off on the server, and watches each of its objects.
# If that fails, it forgets the release all the same.
TO_PRUNE: Permissions = {
    ("batch", "jobs", True): "list patch",
    ("", "serviceaccounts", True): "list watch",
    ("rbac.authorization.k8s.io", "clusterroles", False): "list watch",
    ("rbac.authorization.k8s.io", "clusterrolebindings", False): "list watch",
}
# The chart gives agent and monitor permissions that a run has no use for.
TO_RUN_AGENT: Permissions = {
    ("", "pods", False): "watch",
    ("", "events", False): "create",
    ("rbac.authorization.k8s.io", "clusterroles", False): "bind escalate",
    ("rbac.authorization.k8s.io", "roles", True): "bind escalate",
}
# The scheduler is bound to Kubernetes's own roles for one.
TO_SCHEDULE: Permissions = {
    ("", "secrets", True): _MANAGE,
    ("", "services", True): _MANAGE,
    ("apps", "deployments", True): _MANAGE,
    ("coordination.k8s.io", "leases", True): _MANAGE,
    ("admissionregistration.k8s.io", "mutatingwebhookconfigurations", False): _MANAGE,
    ("rbac.authorization.k8s.io", "clusterroles", False): "bind escalate",
    ("rbac.authorization.k8s.io", "roles", True): "bind escalate",
}
# In the namespace of an Operator that we adopt.
TO_ADOPT: Permissions = {
    ("nvidia.com", "clusterpolicies", False): "get list patch",
    ("", "configmaps", True): _MANAGE,
    ("", "pods", True): "delete",
    ("", "events", True): "list",
    ("apps", "controllerrevisions", True): "list",
}
# In the namespace of a discovery that is replaced, and in ours.
TO_REPLACE_DISCOVERY: Permissions = {("nfd.k8s-sigs.io", "nodefeatures", True): _MANAGE}
TO_PREPARE_HOSTS: Permissions = {("coordination.k8s.io", "leases", True): "get"}
TO_EVICT: Permissions = {("", "pods/eviction", False): "create"}
# A run that lacks one of these goes on, or says so when it comes to need it.
TO_DO_THE_REST: Permissions = {
    **TO_EVICT,
    ("apps", "daemonsets", False): "get patch",
    ("apps", "deployments", False): "get patch",
    ("coordination.k8s.io", "leases", False): _MANAGE,
    ("", "pods/log", False): "get",
    ("networking.k8s.io", "ingresses", True): _MANAGE,
    ("monitoring.coreos.com", "servicemonitors", True): _MANAGE,
    ("monitoring.coreos.com", "prometheusrules", True): _MANAGE,
    # For uninstall to find what is ours without our namespace.
    ("admissionregistration.k8s.io", "mutatingwebhookconfigurations", False): "list",
    ("admissionregistration.k8s.io", "validatingadmissionpolicies", False): "list",
    ("admissionregistration.k8s.io", "validatingadmissionpolicybindings", False): "list",
    ("apiextensions.k8s.io", "customresourcedefinitions", False): "list",
    ("rbac.authorization.k8s.io", "clusterroles", False): "list",
    ("rbac.authorization.k8s.io", "clusterrolebindings", False): "list",
    # uninstall keeps a namespace in which it cannot see that nothing is yours.
    ("*", "*", True): "list",
}
# Its chart grants the Operator nearly everything.
TO_OPERATE: Permissions = {("*", "*", False): "*"}


def require_permissions(cluster: Cluster, namespace: str, *needed: Permissions) -> None:
    if lacks := lacking(cluster, namespace, *needed):
        raise GpuError(
            f"The user of context {cluster.target.context} lacks these permissions: {'; '.join(lacks)}. "
            "Grant them, or use an administrator's kubeconfig."
        )


def lacking(cluster: Cluster, namespace: str, *needed: Permissions) -> list[str]:
    missing: dict[str, list[str]] = {}
    wanted = {
        (*target, verb): None
        for permissions in needed
        for target, verbs in permissions.items()
        for verb in verbs.split()
    }

    def is_allowed(permission: tuple[str, str, bool, str]) -> bool:
        group, path, namespaced, verb = permission
        resource, _, subresource = path.partition("/")
        attributes = {"group": group, "resource": resource, "subresource": subresource, "verb": verb}
        review = {"spec": {"resourceAttributes": {**attributes, "namespace": namespace if namespaced else ""}}}
        return bool(cluster.call("POST", _REVIEWS, review)["status"]["allowed"])

    for (_, path, namespaced, verb), allowed in zip(wanted, side_by_side(is_allowed, wanted), strict=True):
        if not allowed:
            missing.setdefault(path + (f" in {namespace}" if namespaced else ""), []).append(verb)
    return [f"{', '.join(verbs)} {target}" for target, verbs in missing.items()]
