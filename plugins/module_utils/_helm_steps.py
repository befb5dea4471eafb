"""The steps for the Helm releases, and for the namespace whose record says what they brought. Pure."""

from __future__ import annotations

from typing import Any

from . import _fields, _marks, _node_steps, _operator_values, _policy, _releases
from ._changes import Steps
from ._cluster import Object
from ._installed import NAMESPACE_LABEL, OPERATOR_NOTE, Installed
from ._marks import Mark
from ._objects import dig, labels_of
from ._observe import Observation
from ._plan import Plan
from ._request import Request
from ._stack import BASE, CONFIG_LABEL, CONFIG_MAP, GPUSHARE, NFD, OPERATOR

_NAMESPACE_LABELS = {NAMESPACE_LABEL: "true", "pod-security.kubernetes.io/enforce": "privileged"}
_OWNS_NFD_API = "nfd_api_created"


def deploy(
    steps: Steps,
    plan: Plan,
    seen: Observation,
    installed: Installed,
    request: Request,
    sharing: set[str],
    agent_nodes: list[Object],
) -> None:
    views = list(seen.nodes.values())
    spared = [name for name in steps.held if not _node_steps.is_ours(seen.nodes[name], installed)]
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
        notes[_OWNS_NFD_API] = True
    namespace = Mark(
        kind="Namespace", name=installed.namespace_name, labels=_NAMESPACE_LABELS, notes=notes, forget=False
    )
    if installed.namespace is None or _marks.patch_for(installed.namespace, namespace):
        steps.marks_namespace.append(namespace)


def remove(steps: Steps, installed: Installed) -> None:
    record = _marks.record_of(installed.namespace)
    if not record:
        return
    steps.remove_releases = [name for name, release in installed.releases.items() if release.exists]
    steps.remove_nfd_api = bool(record.get(_OWNS_NFD_API)) and not installed.foreign("nfd-worker")
    steps.remove_operator = installed.own_operator
    steps.remove_namespace = bool(record.get("created"))
    if not steps.remove_namespace:
        steps.marks_namespace.append(Mark(kind="Namespace", name=installed.namespace_name, labels={}, forget=True))
