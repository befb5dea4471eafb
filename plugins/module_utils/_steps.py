"""Turns a plan into the steps that the roles carry out. Pure: nothing here reads or changes anything."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypedDict

from . import _marks, _resources
from ._cluster import Object
from ._installed import BASE, GPUSHARE, NAMESPACE_LABEL, Installed
from ._marks import Mark
from ._names import PROFILE_LABEL, STRATEGY_LABEL
from ._objects import dig, holders_of, our_resources, report_of, requested
from ._observe import NodeView, Observation
from ._plan import PLANNED, UNKNOWN, NodePlan, Plan
from ._profiles import Profile, for_chart
from ._resources import Resources
from ._slices import Card

IMAGE_LABEL_PREFIX = "image.fractional.gpu/"
_NAMESPACE_LABELS = {NAMESPACE_LABEL: "true", "pod-security.kubernetes.io/enforce": "privileged"}


@dataclass(frozen=True)
class Request:
    """The inventory's settings, and what only the controller knows."""

    settings: Mapping[str, Any]
    image: str
    chart_digests: Mapping[str, str]
    hosts_outside_limit: Sequence[str] = ()
    hosts_unreachable: Sequence[str] = ()

    @property
    def imports_image(self) -> bool:
        return not (self.settings["image"] or self.settings["image_push"])

    @property
    def image_label(self) -> dict[str, str]:
        """A label of its own for each image, so that old and new pods both fit a node during an upgrade."""
        return {IMAGE_LABEL_PREFIX + self.image.rpartition(":")[2]: "imported"} if self.imports_image else {}


class PodRef(TypedDict):
    namespace: str
    name: str
    uid: str


class Goal(TypedDict):
    """What a node must come to. Without a profile, that is to offer nothing of ours."""

    profile: Profile | None
    resources: Resources
    # What it offers of ours before the change; those not planned any more must fall to 0.
    former: list[str]
    evict: list[PodRef]


@dataclass
class Steps:
    # Host to the architecture of the archive that it gets.
    import_image: dict[str, str] = field(default_factory=dict)
    push_image: bool = False
    marks_first: list[Mark] = field(default_factory=list)
    # Release to its values, for those that must be installed or upgraded.
    releases: dict[str, Object] = field(default_factory=dict)
    goals: dict[str, Goal] = field(default_factory=dict)
    remove_releases: list[str] = field(default_factory=list)
    marks_last: list[Mark] = field(default_factory=list)
    remove_namespace: bool = False
    # Host to the images of ours that it no longer needs.
    remove_images: dict[str, list[str]] = field(default_factory=dict)
    verify: list[str] = field(default_factory=list)
    # Node to why this run leaves it as it is.
    held: dict[str, str] = field(default_factory=dict)
    # Held nodes that the user expects to be shared; they make the run fail at its end.
    unfinished: list[str] = field(default_factory=list)


def for_install(plan: Plan, seen: Observation, installed: Installed, request: Request) -> Steps:
    steps = Steps()
    for name, view in seen.nodes.items():
        node = plan.nodes.get(name)
        absent = [*request.hosts_outside_limit, *request.hosts_unreachable]
        if absent and not view.host:
            steps.held[name] = "its host is not part of this run"
        elif node and (node.state == UNKNOWN or (node.state == PLANNED and view.driver_fault)):
            steps.held[name] = "its driver does not answer" if view.driver_fault else "its cards are not known"
            steps.unfinished += [name] if view.host else []
        elif node and node.profile and node.profile["strategy"] == "gpushare":
            _share(steps, node, node.profile, request)
        elif _labelled_by_its_pool(view):
            _mark(steps, view, {}, None)
        else:
            _release(steps, view, bool(_marks.record_of(view.node)))

    steps.verify = [name for name, goal in steps.goals.items() if goal["profile"]]
    # With an image in a registry, a pool that is empty now may bring labelled nodes later.
    if steps.verify or installed.is_ours or not request.imports_image:
        namespace = Mark(kind="Namespace", name=installed.namespace_name, labels=_NAMESPACE_LABELS, forget=False)
        if installed.namespace is None or _marks.patch_for(installed.namespace, namespace):
            steps.marks_first.insert(0, namespace)
        for release, values in _values(plan.profiles, installed, request).items():
            _deploy(steps, release, values, installed, request)
        steps.push_image = bool(request.settings["image_push"])
    return steps


def for_uninstall(seen: Observation, installed: Installed, request: Request) -> Steps:
    steps = Steps()
    for name, view in seen.nodes.items():
        if request.hosts_outside_limit and not view.host and _marks.record_of(view.node):
            steps.held[name] = "its host is not part of this run"
        else:
            # A node that its pool labelled has no record, but our agent has been there all the same.
            visited = installed.is_ours and "pod" in report_of(view.node)
            _release(steps, view, visited or bool(_marks.record_of(view.node)))

    record = _marks.record_of(installed.namespace)
    if record and not steps.held:
        steps.remove_releases = [name for name in (GPUSHARE, BASE) if installed.releases[name].exists]
        steps.remove_namespace = bool(record.get("created"))
        if not steps.remove_namespace:
            steps.marks_last.append(Mark(kind="Namespace", name=installed.namespace_name, labels={}, forget=True))
    return steps


def _share(steps: Steps, node: NodePlan, profile: Profile, request: Request) -> None:
    view = node.view
    labels = {PROFILE_LABEL: profile["name"], STRATEGY_LABEL: profile["strategy"], **request.image_label}
    # The running agent needs its image's label until its successor has taken over.
    old_images = {k: v for k, v in _marks.our_labels(view.node).items() if k.startswith(IMAGE_LABEL_PREFIX)}
    _mark(steps, view, {**old_images, **labels}, labels)
    steps.goals[view.name] = Goal(
        profile=for_chart(profile),
        resources=node.resources or {},
        former=sorted(our_resources(view.node)),
        evict=_refs(_outgrown(view, profile)),
    )

    needed = request.image if request.imports_image else None
    if view.host and needed and needed not in view.host.facts["pinned_images"]:
        steps.import_image[view.host.name] = dig(view.node, "status", "nodeInfo", "architecture")
    _remove_images(steps, view, keep=request.image)


def _labelled_by_its_pool(view: NodeView) -> bool:
    """Whether the node had a profile before our record, so that restoring it leaves the agent there."""
    return bool(dig(_marks.record_of(view.node), "labels", STRATEGY_LABEL))


def _release(steps: Steps, view: NodeView, is_ours: bool) -> None:
    if is_ours:
        _mark(steps, view, {}, None)
        resources = our_resources(view.node)
        holders = [pod for pod in view.pods if any(requested(pod, resource) for resource in resources)]
        steps.goals[view.name] = Goal(profile=None, resources={}, former=sorted(resources), evict=_refs(holders))
    _remove_images(steps, view, keep=None)


def _outgrown(view: NodeView, profile: Profile) -> list[Object]:
    """The pods whose slices will not exist under the profile."""
    uids = set()
    for reported in report_of(view.node)["cards"]:
        card = Card.from_dict(reported)
        cut = _resources.cuts(profile, [card]).get(card)
        uids |= {uid for uid, holding in holders_of(reported).items() if cut and not cut.covers(holding)}
    return [pod for pod in view.pods if dig(pod, "metadata", "uid") in uids]


def _refs(pods: Sequence[Object]) -> list[PodRef]:
    metadata = [pod["metadata"] for pod in pods]
    return [PodRef(namespace=m["namespace"], name=m["name"], uid=m["uid"]) for m in metadata]


def _mark(steps: Steps, view: NodeView, during: dict[str, str], after: dict[str, str] | None) -> None:
    first = Mark(kind="Node", name=view.name, labels=during, forget=False)
    last = Mark(kind="Node", name=view.name, labels=after or {}, forget=after is None)
    if _marks.patch_for(view.node, first):
        steps.marks_first.append(first)
    if _marks.patch_for(_marks.marked(view.node, first), last):
        steps.marks_last.append(last)


def _remove_images(steps: Steps, view: NodeView, keep: str | None) -> None:
    unused = [image for image in view.host.facts["recorded_images"] if image != keep] if view.host else []
    if view.host and unused:
        steps.remove_images[view.host.name] = unused


def _values(profiles: Sequence[Profile], installed: Installed, request: Request) -> dict[str, Object]:
    gpushare = {
        "image": request.image,
        "imagePullPolicy": "Never" if request.imports_image else "IfNotPresent",
        "imagePullSecrets": [{"name": name} for name in request.settings["image_pull_secrets"]],
        "nodeSelector": {STRATEGY_LABEL: "gpushare", **request.image_label},
        "profiles": [for_chart(profile) for profile in profiles],
    }
    return {
        BASE: {"runtimeClass": {"create": not installed.runtime_class_is_foreign}},
        GPUSHARE: _merged(gpushare, request.settings["gpushare_values"]),
    }


def _merged(base: Any, override: Any) -> Any:
    if not (isinstance(base, dict) and isinstance(override, dict)):
        return override
    return {**base, **{key: _merged(base.get(key), value) for key, value in override.items()}}


def _deploy(steps: Steps, name: str, values: Object, installed: Installed, request: Request) -> None:
    """Helm's module sees only a change of values, so the stamp makes an edited chart or a lost object into one."""
    release = installed.releases[name]
    digest = hashlib.sha256(json.dumps([request.chart_digests[name], values], sort_keys=True).encode()).hexdigest()[:16]
    if release.status != "deployed" or not (release.stamp or "").startswith(digest):
        steps.releases[name] = {**values, "stamp": f"{digest}-{release.revision + 1}"}
