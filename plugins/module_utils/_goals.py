"""What one node must come to, and how much that disturbs it. Pure."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypedDict

from . import _resources, _stack
from ._cluster import Object
from ._marks import Mark
from ._names import PROFILE_LABEL, STRATEGY_LABEL
from ._objects import dig, gpu_resources, holders_of, labels_of, offered, our_resources, report_of, requested
from ._observe import NodeView
from ._profiles import Profile, for_chart
from ._resources import WHOLE_GPU, Resources
from ._slices import Card
from ._stack import CHANGING, CONFIG_LABEL, GFD_SET, PLUGIN, PLUGIN_STRATEGIES, REPLICAS_LABEL, SHARING_LABEL


class PodRef(TypedDict):
    namespace: str
    name: str
    uid: str


class Goal(TypedDict):
    """Without a profile, the node is to offer nothing of ours."""

    profile: Profile | None
    resources: Resources
    # What it offers of ours before the change; those not planned any more must fall to 0.
    former: list[str]
    evict: list[PodRef]
    # Whether its plugin must leave first. Its new labels, `mark`, then wait until that has happened.
    stop: bool
    mark: Mark | None
    # The UIDs of NVIDIA's pods that read the old config; they never read it again by themselves.
    replace: list[str]
    # The labels that discovery must come to; None where discovery is not ours.
    discovered: dict[str, str] | None


def nvidias_pods(view: NodeView, namespace: str) -> dict[str, Object]:
    """Ours on the node, by DaemonSet."""
    pods = {_stack.daemon_set_of(pod, namespace) or "": pod for pod in view.pods}
    return {name: pod for name, pod in pods.items() if name == GFD_SET or name.startswith(PLUGIN)}


def seller(view: NodeView, namespace: str) -> str | None:
    """Which of our plugins has the node: gpushare, nvidia, or one that a run was cut off from replacing."""
    strategy = labels_of(view.node).get(STRATEGY_LABEL)
    if strategy in ("gpushare", CHANGING):
        return strategy
    joined = any(_stack.kind_of(name) == PLUGIN for name in nvidias_pods(view, namespace))
    return "nvidia" if strategy in PLUGIN_STRATEGIES or joined else None


def former_resources(view: NodeView, namespace: str) -> set[str]:
    nvidias = {name for name in gpu_resources(view.node) if name.startswith(WHOLE_GPU)}
    return our_resources(view.node) | (nvidias if seller(view, namespace) in ("nvidia", CHANGING) else set())


def sharing_labels(profile: Profile) -> dict[str, str]:
    shared = profile["strategy"] in ("time-slicing", "mps")
    return {
        SHARING_LABEL: profile["strategy"] if shared else "none",
        REPLICAS_LABEL: str(profile["replicas"]) if shared else "1",
    }


def to_share(view: NodeView, profile: Profile, resources: Resources, mark: Mark, namespace: str) -> Goal:
    former = former_resources(view, namespace)
    stop = _must_stop(view, profile, resources, namespace)
    discovered = sharing_labels(profile) if CONFIG_LABEL in mark["labels"] else None
    labels = labels_of(view.node)
    stale = discovered is not None and (
        labels.get(CONFIG_LABEL) != profile["name"] or not discovered.items() <= labels.items()
    )
    if profile["strategy"] != "gpushare":
        stale = stale or any(n is not None and offered(view.node).get(name) != n for name, n in resources.items())
    serving = _stack.daemon_sets_for(profile)
    running = nvidias_pods(view, namespace) if stale and not stop else {}
    outdated = [pod for name, pod in running.items() if name in (serving.discovery, serving.plugin)]
    return Goal(
        profile=for_chart(profile),
        resources=resources,
        former=sorted(former),
        evict=refs(holders(view.pods, former) if stop else _outgrown(view, profile)),
        stop=stop,
        mark=mark if stop else None,
        replace=[pod["metadata"]["uid"] for pod in outdated],
        discovered=discovered,
    )


def to_release(view: NodeView, namespace: str) -> Goal:
    former = former_resources(view, namespace)
    evict = refs(holders(view.pods, former))
    return Goal(
        profile=None,
        resources={},
        former=sorted(former),
        evict=evict,
        stop=True,
        mark=None,
        replace=[],
        discovered=None,
    )


def holders(pods: Sequence[Object], resources: set[str]) -> list[Object]:
    return [pod for pod in pods if any(requested(pod, resource) for resource in resources)]


def refs(pods: Sequence[Object]) -> list[PodRef]:
    metadata = [pod["metadata"] for pod in pods]
    return [PodRef(namespace=m["namespace"], name=m["name"], uid=m["uid"]) for m in metadata]


def _must_stop(view: NodeView, profile: Profile, resources: Resources, namespace: str) -> bool:
    """Whether the change would break the pods that hold the node's cards."""
    now = seller(view, namespace)
    if now != "nvidia" or profile["strategy"] == "gpushare":
        return now is not None and (now, profile["strategy"]) != ("gpushare", "gpushare")

    old_names = former_resources(view, namespace) - resources.keys()
    if old_names & offered(view.node).keys() or holders(view.pods, old_names):
        return True
    labels = labels_of(view.node)
    under_mps = "mps" in (labels.get(SHARING_LABEL), labels.get(STRATEGY_LABEL))
    if not under_mps or profile["strategy"] != "mps":
        return under_mps or profile["strategy"] == "mps"
    # The MPS daemon takes up a new config only by a restart, which its clients do not survive.
    release = _stack.mps_release(profile["name"])
    wanted = {PROFILE_LABEL: profile["name"], **sharing_labels(profile)}
    elsewhere = any(name.startswith(PLUGIN) and not name.startswith(release) for name in nvidias_pods(view, namespace))
    return elsewhere or any(labels.get(key, value) != value for key, value in wanted.items())


def _outgrown(view: NodeView, profile: Profile) -> list[Object]:
    """The pods whose gpushare slices will not exist under the profile."""
    uids = set()
    for reported in report_of(view.node)["cards"] if profile["strategy"] == "gpushare" else []:
        card = Card.from_dict(reported)
        cut = _resources.cuts(profile, [card]).get(card)
        uids |= {uid for uid, holding in holders_of(reported).items() if cut and not cut.covers(holding)}
    return [pod for pod in view.pods if dig(pod, "metadata", "uid") in uids]
