"""Made-up nodes with the labels that each cloud gives them."""

from tests.support import node

OPT_OUT = {"gke-no-default-nvidia-gpu-device-plugin": "true"}


def gke(name="gke-1", labels=None, pool="shared", card="nvidia-l4", **more):
    own = {"cloud.google.com/gke-nodepool": pool, **({"cloud.google.com/gke-accelerator": card} if card else {})}
    return node(name, {**own, **(labels or {})}, **more)


def eks(name="ip-1", labels=None, system="Amazon Linux 2023.9.20251110", **more):
    return node(name, {"eks.amazonaws.com/nodegroup": "inference", **(labels or {})}, osImage=system, **more)


def aks(name="aks-1", labels=None, **more):
    own = {"kubernetes.azure.com/agentpool": "gpu", "kubernetes.azure.com/accelerator": "nvidia"}
    return node(name, {**own, **(labels or {})}, **more)
