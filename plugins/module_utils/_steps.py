"""Turns a plan into the steps that the roles carry out. Pure: nothing here reads or changes anything."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from . import (
    _adoption,
    _clouds,
    _fields,
    _goals,
    _marks,
    _mig,
    _operator_values,
    _policy,
    _releases,
    _rivals,
    _scheduler,
    _stack,
    _takeover,
)
from ._cluster import Object
from ._goals import Goal
from ._installed import NAMESPACE_LABEL, OPERATOR_NOTE, Installed
from ._marks import Mark
from ._names import PROFILE_LABEL, STRATEGY_LABEL
from ._objects import dig, labels_of, name_of, report_of
from ._observe import NodeView, Observation
from ._plan import PLANNED, UNKNOWN, NodePlan, Plan
from ._profiles import Profile
from ._request import IMAGE_LABEL_PREFIX, Request
from ._rivals import Rival
from ._stack import (
    BASE,
    CONFIG_LABEL,
    CONFIG_MAP,
    GFD,
    GPUSHARE,
    LAYOUT_LABEL,
    NFD,
    NVIDIA_STRATEGIES,
    OPERATOR,
    PLUGIN_SWITCH,
)
from ._takeover import Rivals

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
    # What must be done before the Operator is changed, which reaches all nodes at once.
    goals_first: dict[str, Goal] = field(default_factory=dict)
    # The name and the wanted fields of an adopted ClusterPolicy that differs from them.
    policy: Object | None = None
    await_operator: bool = False
    # Other people's plugins and schedulers.
    set_aside: list[_takeover.Edit] = field(default_factory=list)
    marks_first: list[Mark] = field(default_factory=list)
    goals: dict[str, Goal] = field(default_factory=dict)
    remove_releases: list[str] = field(default_factory=list)
    bring_back: list[_takeover.Edit] = field(default_factory=list)
    marks_last: list[Mark] = field(default_factory=list)
    # The nodes that their earlier plugin is to serve again.
    returning: list[str] = field(default_factory=list)
    # The base release once more, as it can be only when all nodes have changed: without unused keys, with its default.
    releases_last: dict[str, Object] = field(default_factory=dict)
    # What to do about our scheduler once the nodes are settled; None if it runs and nothing concerns it.
    scheduler: _scheduler.Step | None = None
    remove_nfd_api: bool = False
    # The undo record of an Operator that we installed.
    remove_operator: Object | None = None
    remove_namespace: bool = False
    # Host to the images of ours that it no longer needs.
    remove_images: dict[str, list[str]] = field(default_factory=dict)
    verify: list[str] = field(default_factory=list)
    # Node to why this run leaves it as it is.
    held: dict[str, str] = field(default_factory=dict)
    # Held nodes that the user expects to be shared; they make the run fail at its end.
    unfinished: list[str] = field(default_factory=list)
    # Every release with its values, whether or not it is up to date. No step, but what `plan` exports.
    wanted: dict[str, Object] = field(default_factory=dict)

    @property
    def all_goals(self) -> dict[str, Goal]:
        return {**self.goals_first, **self.goals}


def for_install(plan: Plan, seen: Observation, installed: Installed, request: Request) -> Steps:
    steps, sharing = Steps(), []
    absent = [*request.hosts_outside_limit, *request.hosts_unreachable]
    for name, view in seen.nodes.items():
        node = plan.nodes.get(name)
        if absent and not view.host:
            steps.held[name] = "its host is not part of this run"
        elif node and (node.state == UNKNOWN or (node.state == PLANNED and view.driver_fault)):
            steps.held[name] = "its driver does not answer" if view.driver_fault else "its cards are not known"
            steps.unfinished += [name] if view.host else []
        elif node and node.state == PLANNED and _beyond_the_image(node, seen, request):
            steps.held[name] = "no host in gpu_nodes is this node, so the gpushare image cannot be imported there"
        elif node and node.state == PLANNED:
            sharing.append(node)
        elif dig(_marks.record_of(view.node), "labels", STRATEGY_LABEL):
            # Its pool gave it a profile before we did, so restoring it leaves a plugin there.
            steps.marks_last.append(Mark(kind="Node", name=name, labels={}, forget=True))
        else:
            joined = STRATEGY_LABEL not in labels_of(view.node) and installed.default_profile
            is_ours = _marks.record_of(view.node) or (joined and _goals.seller(view, installed.home))
            _release(steps, view, installed, bool(is_ours), operator_stays=bool(installed.operator))

    # Without an image to import, nodes can be served that no host stands for, or that join later.
    reaches_all = not request.imports_image or any(p["strategy"] in NVIDIA_STRATEGIES for p in plan.profiles)
    reaches_all = reaches_all and not _is_left_to_provider(seen)
    deploys = bool(sharing or installed.is_ours or reaches_all)
    if request.uses_operator(installed):
        steps.discover = deploys and not installed.adoptable and not _operator_has_looked(seen, installed, request)
    else:
        first_time = request.runs_discovery(installed) and not installed.release(GFD).exists and not request.discovered
        unseen = [view for view in seen.nodes.values() if not view.host and not view.cards and not view.is_providers]
        steps.discover = bool(first_time and unseen and reaches_all and not absent)
    agent_nodes = [node.view.node for node in sharing if dig(node.profile, "strategy") == "gpushare"]
    agent_nodes += _held_agents(steps, seen, installed)
    if deploys:
        _deploy(steps, plan, seen, installed, request, {node.view.name for node in sharing}, agent_nodes)

    disturbed = _change_operator(steps, plan, seen, installed, request)
    rivals, away = _takeover.rivals(seen, installed, request), {}
    for node in sharing:
        name = node.view.name
        away[name] = _takeover.displaced(rivals[name], dig(node.profile, "strategy"))
        _share(steps, node, plan, installed, request, name in disturbed, away[name])
    steps.verify = [node.view.name for node in sharing]
    for name in disturbed:
        if name not in steps.goals:
            _release(steps, seen.nodes[name], installed, is_ours=True, operator_stays=True)
        steps.goals_first[name] = {**steps.goals[name], "wait": True}
    schedules = _scheduler.is_on(steps.wanted.get(GPUSHARE))
    _hand_over(steps, seen, installed, rivals, away, _takeover.expects_nodes(plan))
    needs_name = schedules and _takeover.needs_scheduler_name(plan, installed, agent_nodes)
    for edit in _takeover.scheduler_edits(installed, stopped=needs_name):
        (steps.set_aside if edit["fields"] else steps.bring_back).append(edit)
    is_touched = GPUSHARE in steps.releases or any(goal["stop"] for goal in steps.goals.values())
    if schedules and (is_touched or not _scheduler.is_up(installed.scheduler)):
        steps.scheduler = _scheduler.Step(awaited=bool(agent_nodes), required=bool(_rivals.schedulers(installed)))
    elif request.settings["monitor"] and (is_touched or steps.remove_images):
        # It also moves the dashboard off a node that loses the image.
        steps.scheduler = _scheduler.Step(awaited=False, required=False)
    return steps


def discovery_only(steps: Steps) -> Steps:
    releases = {name: values for name, values in steps.releases.items() if name in (BASE, NFD, GFD, OPERATOR)}
    return Steps(
        discover=True, marks_namespace=steps.marks_namespace, releases=releases, await_operator=OPERATOR in releases
    )


def for_uninstall(seen: Observation, installed: Installed, request: Request) -> Steps:
    steps = Steps()
    ours = [name for name, view in seen.nodes.items() if is_ours(view, installed)]
    for name in ours if request.hosts_outside_limit else []:
        if not seen.nodes[name].host:
            steps.held[name] = "its host is not part of this run"
    operator_stays = bool(installed.adoptable or (installed.operator and steps.held))
    for name, view in seen.nodes.items():
        if name not in steps.held:
            _release(steps, view, installed, name in ours, operator_stays)

    record = _marks.record_of(installed.namespace)
    _hand_over(steps, seen, installed, _takeover.rivals(seen, installed, request), {}, awaits_nodes=False)
    steps.bring_back += [] if steps.held else _takeover.scheduler_edits(installed, stopped=False)
    if steps.held and installed.scheduler:
        steps.scheduler = _scheduler.Step(awaited=bool(_held_agents(steps, seen, installed)), required=False)
    if not steps.held:
        _restore_operator(steps, seen, installed)
    if record and not steps.held:
        steps.remove_releases = [name for name, release in installed.releases.items() if release.exists]
        steps.remove_nfd_api = bool(record.get(OWNS_NFD_API)) and not installed.foreign("nfd-worker")
        steps.remove_operator = installed.own_operator
        steps.remove_namespace = bool(record.get("created"))
        if not steps.remove_namespace:
            steps.marks_namespace.append(Mark(kind="Namespace", name=installed.namespace_name, labels={}, forget=True))
    return steps


def is_ours(view: NodeView, installed: Installed) -> bool:
    """A node that joined later has no record, but a plugin or a config of ours has been there all the same."""
    sold = _goals.seller(view, installed.home) is not None
    if installed.adoptable:
        sold = sold and bool(installed.default_profile or STRATEGY_LABEL in labels_of(view.node))
    return bool(_marks.record_of(view.node) or (installed.is_ours and (sold or "pod" in report_of(view.node))))


def pool_labels(profile: Profile, plan: Plan, installed: Installed, request: Request) -> dict[str, str]:
    """The labels that give a node its profile."""
    labels = {PROFILE_LABEL: profile["name"], STRATEGY_LABEL: profile["strategy"]}
    if request.runs_discovery(installed) or _adoption.steers_operator(plan.profiles, installed, request):
        labels[CONFIG_LABEL] = profile["name"]
    if "layout" in profile:
        labels[LAYOUT_LABEL] = profile["layout"]
    if profile["strategy"] == "gpushare" and request.uses_operator(installed):
        labels[PLUGIN_SWITCH] = "false"
    return labels


def product_label(view: NodeView) -> dict[str, str]:
    products = [_stack.product_label(card.name) for card in view.cards or () if card.name]
    product = products[0] if products else labels_of(view.node).get(_stack.STABLE_PRODUCT_LABEL)
    return {_stack.STABLE_PRODUCT_LABEL: product} if product else {}


def _held_agents(steps: Steps, seen: Observation, installed: Installed) -> list[Object]:
    views = [seen.nodes[name] for name in steps.held]
    return [view.node for view in views if _goals.seller(view, installed.home) == "gpushare"]


def _is_left_to_provider(seen: Observation) -> bool:
    """Whether a provider's plugin has all GPUs that the cluster can have. GKE and AKS label their GPU nodes."""

    def may_be_ours(view: NodeView) -> bool:
        return not view.is_providers and (view.has_gpu or not view.pool or view.pool.provider == _clouds.EKS)

    has_provider = any(view.is_providers for view in seen.nodes.values())
    return has_provider and not any(map(may_be_ours, seen.nodes.values()))


def _operator_has_looked(seen: Observation, installed: Installed, request: Request) -> bool:
    """Until it has labelled the nodes, we could not tell its labels from ours in their undo records."""
    labelled = any(PLUGIN_SWITCH in labels_of(view.node) for view in seen.nodes.values())
    return request.discovered or bool(installed.operator and labelled)


def _beyond_the_image(node: NodePlan, seen: Observation, request: Request) -> bool:
    """A GPU node beside those that the user listed. With none listed, that is an error instead."""
    needs_import = dig(node.profile, "strategy") == "gpushare" and not node.view.host
    return needs_import and not _has_image(node.view, request) and any(view.host for view in seen.nodes.values())


def _has_image(view: NodeView, request: Request) -> bool:
    return request.image_label.items() <= labels_of(view.node).items()


def _hand_over(
    steps: Steps, seen: Observation, installed: Installed, rivals: Rivals, away: Rivals, awaits_nodes: bool
) -> None:
    """`away` are those of the rivals that must be off the nodes which we share."""
    for edit in _takeover.plugin_edits(installed, away, [seen.nodes[name] for name in steps.held], awaits_nodes):
        (steps.set_aside if edit["fields"] else steps.bring_back).append(edit)
    steps.returning = [name for name in steps.goals if name not in away and rivals[name]]
    for name in steps.returning:
        if any(rival.is_there for rival in rivals[name]):
            # It is back already, and may offer the same resource, which then never falls to 0.
            steps.goals[name]["former"] = []


def _share(
    steps: Steps,
    node: NodePlan,
    plan: Plan,
    installed: Installed,
    request: Request,
    disturbed: bool,
    rivals: list[Rival],
) -> None:
    view, profile = node.view, node.profile or {}
    by_agent = profile["strategy"] == "gpushare"
    labels = {LAYOUT_LABEL: _mig.DISABLED} if LAYOUT_LABEL in _marks.our_labels(view.node) else {}
    labels.update(pool_labels(profile, plan, installed, request))
    labels.update(product_label(view))
    # The monitor is no reason to leave a node unshared, so it does without those that the image cannot reach.
    has_image = by_agent or (request.needs_image(profile) and (bool(view.host) or _has_image(view, request)))
    labels.update(request.image_label if has_image else {})
    labels.update(_takeover.labels(rivals))
    taints = [_stack.GPU_TAINT] if request.settings["taint"] else []
    last = Mark(kind="Node", name=view.name, labels=labels, taints=taints, drop_report=not by_agent, forget=False)
    last["drop_override"] = True

    goal = _goals.to_share(view, profile, node.resources or {}, last, installed.home, disturbed, request.image)
    goal = _takeover.amended(goal, view, last, rivals, installed, request, disturbed) if by_agent else goal
    steps.goals[view.name] = goal
    if not goal["stop"]:
        # The running agent needs its image's label until its successor has taken over.
        old_images = {k: v for k, v in _marks.our_labels(view.node).items() if k.startswith(IMAGE_LABEL_PREFIX)}
        first: Mark = {**last, "labels": {**old_images, **labels}}
        steps.marks_first += [first] if _marks.patch_for(view.node, first) else []
        steps.marks_last += [last] if first != last else []

    if has_image and view.host and request.imports_image and request.image not in view.host.facts["pinned_images"]:
        steps.import_image[view.host.name] = dig(view.node, "status", "nodeInfo", "architecture")
    _remove_images(steps, view, keep=request.image if has_image else None)


def _release(steps: Steps, view: NodeView, installed: Installed, is_ours: bool, operator_stays: bool) -> None:
    if is_ours:
        steps.goals[view.name] = _goals.to_release(view, installed.home, operator_stays)
        steps.marks_last.append(Mark(kind="Node", name=view.name, labels={}, forget=True))
    _remove_images(steps, view, keep=None)


def _remove_images(steps: Steps, view: NodeView, keep: str | None) -> None:
    unused = [image for image in view.host.facts["recorded_images"] if image != keep] if view.host else []
    if view.host and unused:
        steps.remove_images[view.host.name] = unused


def _change_operator(steps: Steps, plan: Plan, seen: Observation, installed: Installed, request: Request) -> list[str]:
    """Returns the nodes whose pods the change would break."""
    operator = installed.operator
    if not operator or not _adoption.steers_operator(plan.profiles, installed, request):
        return []
    wanted = _adoption.fields(operator, plan.profiles, plan.mig_naming)
    if installed.adoptable:
        patch = _fields.patch_for(operator.policy, wanted)
        steps.policy = {"name": name_of(operator.policy), "fields": wanted} if patch else None
        restarts, renaming = "spec" in patch, _adoption.renames(operator, wanted)
    else:
        restarts, renaming = OPERATOR in steps.releases, operator.mig_naming != plan.mig_naming
    operands = [item for item in installed.daemon_sets if item["metadata"]["namespace"] == operator.namespace]
    steps.await_operator = restarts or bool(_policy.lagging(operator.policy, operands))
    return [name for name, view in seen.nodes.items() if restarts and _adoption.is_disturbed(view, installed, renaming)]


def _restore_operator(steps: Steps, seen: Observation, installed: Installed) -> None:
    """Nodes go back one by one while our config is there; those that the restored policy would hurt wait for it."""
    operator = installed.adoptable
    if not operator:
        return
    if _adoption.is_committed(installed):
        # Policy and config are their owner's now, whoever wrote them first.
        steps.policy = {"name": name_of(operator.policy), "fields": None} if operator.is_adopted else None
        if not installed.is_foreign(installed.config):
            steps.releases_last[BASE] = {"pluginConfig": {"create": False}, "runtimeClass": {"create": False}}
        return
    steps.await_operator = operator.is_adopted or dig(installed.config, "metadata", "namespace") == operator.namespace
    if not operator.is_adopted:
        return
    steps.policy = {"name": name_of(operator.policy), "fields": {}}
    renaming = _adoption.renames(operator, {})
    for name, view in seen.nodes.items():
        if name not in steps.goals and _adoption.is_disturbed(view, installed, renaming):
            _release(steps, view, installed, is_ours=True, operator_stays=True)
        if name in steps.goals:
            reads_ours = installed.default_profile or _adoption.own_key(view, operator) in installed.profiles
            waits = reads_ours or _adoption.returns_to_mps(view, operator) or (renaming and _adoption.has_own_mig(view))
            steps.goals_first[name] = {**steps.goals[name], "wait": True} if waits else steps.goals.pop(name)


def _deploy(
    steps: Steps,
    plan: Plan,
    seen: Observation,
    installed: Installed,
    request: Request,
    sharing: set[str],
    agent_nodes: list[Object],
) -> None:
    views = list(seen.nodes.values())
    spared = [name for name in steps.held if not is_ours(seen.nodes[name], installed)]
    notes: dict[str, Any] = {}
    if request.uses_operator(installed) and not installed.adoptable:
        notes[OPERATOR_NOTE] = installed.own_operator or _operator_values.record(views, installed)
    site = _releases.Site(plan, views, installed, request, spared, notes.get(OPERATOR_NOTE), agent_nodes)
    wanted = _releases.wanted(site, steps.discover)
    steps.push_image = bool(request.settings["image_push"]) and GPUSHARE in wanted

    names = {profile["name"] for profile in plan.profiles}
    keys = {name: labels_of(view.node).get(CONFIG_LABEL, "") for name, view in seen.nodes.items()}
    retired = {key for key in keys.values() if key in installed.profiles and key not in names}
    lasting = retired & {key for name, key in keys.items() if name not in sharing and name not in steps.goals}
    steps.wanted = {BASE: _releases.base(site, sorted(retired)), **wanted}
    first, last = steps.wanted[BASE], _releases.base(site, sorted(lasting))
    if installed.adoptable and dig(_fields.value(installed.adoptable.policy, _policy.CONFIG), "name") != CONFIG_MAP:
        # Adoption restarts the plugin everywhere, and would bring every node to the catch-all before its turn.
        first = {**first, "defaultProfile": ""}
    if last != first:
        steps.releases_last[BASE] = _releases.stamped(BASE, last, installed, request)

    for name, values in {**steps.wanted, BASE: first}.items():
        if not _releases.is_current(name, values, installed, request):
            steps.releases[name] = _releases.stamped(name, values, installed, request)
    # NFD stays until uninstall: others may have come to rely on it, and its removal takes every NFD's labels.
    unwanted = [name for name, release in installed.releases.items() if release.exists and name not in steps.wanted]
    steps.remove_releases = [name for name in unwanted if name != NFD]

    if (NFD in wanted or dig(wanted, OPERATOR, "nfd", "enabled")) and not installed.has_nfd_api:
        notes[OWNS_NFD_API] = True
    namespace = Mark(
        kind="Namespace", name=installed.namespace_name, labels=_NAMESPACE_LABELS, notes=notes, forget=False
    )
    if installed.namespace is None or _marks.patch_for(installed.namespace, namespace):
        steps.marks_namespace.append(namespace)
