"""Turns a plan into the steps that the roles carry out. Pure: nothing here reads or changes anything."""

from __future__ import annotations

from dataclasses import dataclass, field

from . import _goals, _marks, _releases, _stack
from ._cluster import Object
from ._goals import Goal
from ._installed import NAMESPACE_LABEL, Installed
from ._marks import Mark
from ._names import PROFILE_LABEL, STRATEGY_LABEL
from ._objects import dig, labels_of, report_of
from ._observe import NodeView, Observation
from ._plan import PLANNED, UNKNOWN, NodePlan, Plan
from ._profiles import Profile
from ._request import IMAGE_LABEL_PREFIX, Request
from ._stack import BASE, CONFIG_LABEL, GFD, GPUSHARE, NFD, PLUGIN_STRATEGIES

_NAMESPACE_LABELS = {NAMESPACE_LABEL: "true", "pod-security.kubernetes.io/enforce": "privileged"}
OWNS_NFD_API = "nfd_api_created"


@dataclass
class Steps:
    """In the order in which they are carried out."""

    # Then the steps only install discovery, and the plan is made again once it has reported.
    discover: bool = False
    # Host to the architecture of the archive that it gets.
    import_image: dict[str, str] = field(default_factory=dict)
    push_image: bool = False
    marks_namespace: list[Mark] = field(default_factory=list)
    # Release to its values, for those that must be installed or upgraded.
    releases: dict[str, Object] = field(default_factory=dict)
    marks_first: list[Mark] = field(default_factory=list)
    goals: dict[str, Goal] = field(default_factory=dict)
    remove_releases: list[str] = field(default_factory=list)
    marks_last: list[Mark] = field(default_factory=list)
    # The base release once more, without the config keys that no node uses by then.
    releases_last: dict[str, Object] = field(default_factory=dict)
    remove_nfd_api: bool = False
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
    absent = [*request.hosts_outside_limit, *request.hosts_unreachable]
    for name, view in seen.nodes.items():
        node = plan.nodes.get(name)
        if absent and not view.host:
            steps.held[name] = "its host is not part of this run"
        elif node and (node.state == UNKNOWN or (node.state == PLANNED and view.driver_fault)):
            steps.held[name] = "its driver does not answer" if view.driver_fault else "its cards are not known"
            steps.unfinished += [name] if view.host else []
        elif node and node.profile and _beyond_the_image(node, seen, request):
            steps.held[name] = "no host in gpu_nodes is this node, so the gpushare image cannot be imported there"
        elif node and node.profile:
            _share(steps, node, node.profile, installed, request)
        elif dig(_marks.record_of(view.node), "labels", STRATEGY_LABEL):
            # Its pool gave it a profile before we did, so restoring it leaves a plugin there.
            steps.marks_last.append(Mark(kind="Node", name=name, labels={}, forget=True))
        else:
            _release(steps, view, installed, bool(_marks.record_of(view.node)))
    steps.verify = [name for name, goal in steps.goals.items() if goal["profile"]]

    # Without an image to import, nodes can be served that no host stands for, or that join later.
    reaches_all = not request.imports_image or any(p["strategy"] in PLUGIN_STRATEGIES for p in plan.profiles)
    unseen = [view for view in seen.nodes.values() if not view.host and not view.cards]
    first_time = request.runs_discovery(installed) and not installed.release(GFD).exists and not request.discovered
    steps.discover = bool(first_time and unseen and reaches_all and not absent)
    if steps.verify or installed.is_ours or reaches_all:
        _deploy(steps, plan, seen, installed, request)
    return steps


def discovery_only(steps: Steps) -> Steps:
    releases = {name: values for name, values in steps.releases.items() if name in (BASE, NFD, GFD)}
    return Steps(discover=True, marks_namespace=steps.marks_namespace, releases=releases)


def for_uninstall(seen: Observation, installed: Installed, request: Request) -> Steps:
    steps = Steps()
    for name, view in seen.nodes.items():
        # A node that joined later has no record, but a plugin of ours has been there all the same.
        visited = "pod" in report_of(view.node) or _goals.seller(view, installed.namespace_name)
        is_ours = bool(_marks.record_of(view.node) or (installed.is_ours and visited))
        if is_ours and request.hosts_outside_limit and not view.host:
            steps.held[name] = "its host is not part of this run"
        else:
            _release(steps, view, installed, is_ours)

    record = _marks.record_of(installed.namespace)
    if record and not steps.held:
        steps.remove_releases = [name for name, release in installed.releases.items() if release.exists]
        steps.remove_nfd_api = bool(record.get(OWNS_NFD_API)) and not installed.foreign("nfd-worker")
        steps.remove_namespace = bool(record.get("created"))
        if not steps.remove_namespace:
            steps.marks_namespace.append(Mark(kind="Namespace", name=installed.namespace_name, labels={}, forget=True))
    return steps


def _beyond_the_image(node: NodePlan, seen: Observation, request: Request) -> bool:
    """A GPU node beside those that the user listed. With none listed, that is an error instead."""
    needs_import = node.profile is not None and node.profile["strategy"] == "gpushare" and not node.view.host
    has_it = request.image_label.items() <= labels_of(node.view.node).items()
    return needs_import and not has_it and any(view.host for view in seen.nodes.values())


def _share(steps: Steps, node: NodePlan, profile: Profile, installed: Installed, request: Request) -> None:
    view, by_agent = node.view, profile["strategy"] == "gpushare"
    labels = {PROFILE_LABEL: profile["name"], STRATEGY_LABEL: profile["strategy"]}
    products = [card.name for card in view.cards or () if card.name]
    labels.update({_stack.STABLE_PRODUCT_LABEL: _stack.product_label(products[0])} if products else {})
    labels.update({CONFIG_LABEL: profile["name"]} if request.runs_discovery(installed) else {})
    labels.update(request.image_label if by_agent else {})
    taints = [_stack.GPU_TAINT] if request.settings["taint"] else []
    last = Mark(kind="Node", name=view.name, labels=labels, taints=taints, drop_report=not by_agent, forget=False)

    goal = steps.goals[view.name] = _goals.to_share(view, profile, node.resources or {}, last, installed.namespace_name)
    if not goal["stop"]:
        # The running agent needs its image's label until its successor has taken over.
        old_images = {k: v for k, v in _marks.our_labels(view.node).items() if k.startswith(IMAGE_LABEL_PREFIX)}
        first: Mark = {**last, "labels": {**old_images, **labels}}
        steps.marks_first += [first] if _marks.patch_for(view.node, first) else []
        steps.marks_last += [last] if first != last else []

    if by_agent and view.host and request.imports_image and request.image not in view.host.facts["pinned_images"]:
        steps.import_image[view.host.name] = dig(view.node, "status", "nodeInfo", "architecture")
    _remove_images(steps, view, keep=request.image if by_agent else None)


def _release(steps: Steps, view: NodeView, installed: Installed, is_ours: bool) -> None:
    if is_ours:
        steps.goals[view.name] = _goals.to_release(view, installed.namespace_name)
        steps.marks_last.append(Mark(kind="Node", name=view.name, labels={}, forget=True))
    _remove_images(steps, view, keep=None)


def _remove_images(steps: Steps, view: NodeView, keep: str | None) -> None:
    unused = [image for image in view.host.facts["recorded_images"] if image != keep] if view.host else []
    if view.host and unused:
        steps.remove_images[view.host.name] = unused


def _deploy(steps: Steps, plan: Plan, seen: Observation, installed: Installed, request: Request) -> None:
    spared = [name for name in steps.held if _goals.seller(seen.nodes[name], installed.namespace_name) is None]
    wanted = _releases.wanted(plan.profiles, installed, request, spared, steps.discover)
    steps.push_image = bool(request.settings["image_push"]) and GPUSHARE in wanted

    names = {profile["name"] for profile in plan.profiles}
    keys = {name: labels_of(view.node).get(CONFIG_LABEL) for name, view in seen.nodes.items()}
    retired = {key for key in keys.values() if key in installed.profiles and key not in names}
    lasting = retired & {key for name, key in keys.items() if name not in steps.goals}
    wanted[BASE] = _releases.base(plan.profiles, installed, sorted(filter(None, retired)))
    if lasting != retired:
        final = _releases.base(plan.profiles, installed, sorted(filter(None, lasting)))
        steps.releases_last[BASE] = _releases.stamped(BASE, final, installed, request)

    for name, values in wanted.items():
        if not _releases.is_current(name, values, installed, request):
            steps.releases[name] = _releases.stamped(name, values, installed, request)
    # NFD stays until uninstall: others may have come to rely on it, and its removal takes every NFD's labels.
    unwanted = [name for name, release in installed.releases.items() if release.exists and name not in wanted]
    steps.remove_releases = [name for name in unwanted if name != NFD]

    notes = {OWNS_NFD_API: True} if NFD in wanted and not installed.has_nfd_api else {}
    namespace = Mark(
        kind="Namespace", name=installed.namespace_name, labels=_NAMESPACE_LABELS, notes=notes, forget=False
    )
    if installed.namespace is None or _marks.patch_for(installed.namespace, namespace):
        steps.marks_namespace.append(namespace)
