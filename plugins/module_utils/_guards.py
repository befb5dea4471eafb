"""Reasons not to carry out the steps, found before the first of them."""

from __future__ import annotations

import re
from collections.abc import Iterator

from . import _marks
from ._findings import ERROR, WARNING, Finding, listing
from ._installed import BASE, GPUSHARE, Installed
from ._names import PROFILE_LABEL
from ._objects import dig, full_name, gpu_resources, labels_of, offered, our_resources, report_of, requested
from ._observe import NodeView, Observation
from ._plan import Plan
from ._profiles import for_chart
from ._steps import Request, Steps
from ._table import amounts

OLDEST_KUBERNETES = (1, 30)
IMAGE_ARCHITECTURES = ("amd64", "arm64")
_USE_A_REGISTRY = "set gpu_sharing_image_push to a repository that the nodes can pull from"


def for_install(plan: Plan, seen: Observation, installed: Installed, request: Request, steps: Steps) -> list[Finding]:
    findings = [*_unavailable(plan), *_cluster(installed), *consent(request, steps)]
    for name in steps.verify:
        findings += _foreign_plugin(plan, seen.nodes[name])
        findings += _without_cdi(seen.nodes[name])
        findings += _image_delivery(seen.nodes[name], request)
    for name, reason in steps.held.items():
        findings += _held(plan, seen.nodes[name], request, reason)
    return findings


def consent(request: Request, steps: Steps) -> Iterator[Finding]:
    for name, goal in steps.goals.items():
        if goal["evict"]:
            pods = listing(f"{pod['namespace']}/{pod['name']}" for pod in goal["evict"])
            message = f"these pods hold GPU slices that will no longer exist: {pods}."
            if "evict" in request.settings["allow"]:
                yield Finding(WARNING, "will-evict", f"node {name}", message, "They will be evicted.")
            else:
                fix = "Stop them first, or add evict to gpu_sharing_allow."
                yield Finding(ERROR, "needs-evict", f"node {name}", message, fix)


def _unavailable(plan: Plan) -> Iterator[Finding]:
    for profile in plan.profiles:
        where = f"profile {profile['name']}"
        if profile["strategy"] != "gpushare":
            message = f"this release can plan strategy {profile['strategy']}, but installs only gpushare."
            fix = "Use strategy gpushare, or remove the profile; nodes that no profile matches are left alone."
            yield Finding(ERROR, "not-available", where, message, fix)
        elif profile.get("enforce", "report") != "report":
            message = f"this release does not watch memory use, so enforce: {profile['enforce']} would do nothing."
            yield Finding(ERROR, "not-available", where, message, "Remove enforce.")


def _cluster(installed: Installed) -> Iterator[Finding]:
    namespace = installed.namespace_name
    if tuple(map(int, re.findall(r"\d+", installed.version)[:2])) < OLDEST_KUBERNETES:
        message = f"it runs {installed.version}; gpushare needs CDI devices and admission policies."
        yield Finding(
            ERROR, "kubernetes-too-old", "cluster", message, "Upgrade to {}.{} or newer.".format(*OLDEST_KUBERNETES)
        )
    if dig(installed.namespace, "status", "phase") == "Terminating":
        fix = f"Wait until it has gone; `kubectl describe namespace {namespace}` says what holds it."
        yield Finding(ERROR, "namespace-terminating", f"namespace {namespace}", "it is being deleted.", fix)

    foreign = [
        full_name(a) for a in installed.agents if not installed.is_ours or a["metadata"]["namespace"] != namespace
    ]
    foreign = foreign or [
        f"{namespace}/{n}" for n, r in installed.releases.items() if r.exists and not installed.is_ours
    ]
    if foreign:
        message = f"{listing(foreign)} was installed without these playbooks."
        yield Finding(
            ERROR, "foreign-release", "cluster", message, "Keep managing it with Helm, or uninstall it first."
        )
    for name in (BASE, GPUSHARE):
        release = installed.releases[name]
        if release.status.startswith(("pending", "uninstalling")):
            message = f"Helm has it as {release.status}: another run is at work, or one was cut off."
            secret = f"sh.helm.release.v1.{name}.v{release.revision}"
            fix = f"If none is at work, run `kubectl -n {namespace} delete secret {secret}` and try again."
            yield Finding(ERROR, "release-pending", f"release {name}", message, fix)


def _foreign_plugin(plan: Plan, view: NodeView) -> Iterator[Finding]:
    foreign = {name: n for name, n in plan.nodes[view.name].now.items() if name not in our_resources(view.node)}
    if foreign:
        message = f"another device plugin offers {amounts(foreign)} there, and two plugins would sell each card twice."
        fix = "Take that plugin off the node, or narrow the profile's match."
        yield Finding(ERROR, "foreign-plugin", f"node {view.name}", message, fix)
        return
    withdrawn = gpu_resources(view.node).keys() - our_resources(view.node)
    pods = [full_name(pod) for pod in view.pods if any(requested(pod, resource) for resource in withdrawn)]
    if pods:
        message = f"these pods still hold GPUs from another plugin, which we would sell again: {listing(pods)}."
        yield Finding(ERROR, "foreign-pods", f"node {view.name}", message, "Stop them first.")


def _without_cdi(view: NodeView) -> Iterator[Finding]:
    if view.host and view.host.facts.get("cdi") is False:
        message = "CDI is off in its containerd, so pods would get slices but no GPU."
        fix = "Set enable_cdi = true in the CRI section of containerd's config, and restart containerd."
        yield Finding(ERROR, "cdi-off", f"node {view.name}", message, fix)


def _image_delivery(view: NodeView, request: Request) -> Iterator[Finding]:
    info = dig(view.node, "status", "nodeInfo") or {}
    if info.get("architecture") not in IMAGE_ARCHITECTURES and not request.settings["image"]:
        problem = f"the image is not built for {info.get('architecture')}", "Set gpu_sharing_image to one that is"
    elif not request.imports_image or (not view.host and request.image_label.items() <= labels_of(view.node).items()):
        return
    elif not view.host:
        problem = "no host in gpu_nodes is this node", f"Add its host to that group, or {_USE_A_REGISTRY}"
    elif not info.get("containerRuntimeVersion", "").startswith("containerd://"):
        problem = f"it runs {info.get('containerRuntimeVersion')}, not containerd", f"Instead, {_USE_A_REGISTRY}"
    elif not view.host.facts["containerd"]:
        problem = (
            f"no containerd answers `ctr` on host {view.host.name}",
            f"Start it and run as root, or {_USE_A_REGISTRY}",
        )
    else:
        return
    message = f"the gpushare image cannot get there: {problem[0]}."
    yield Finding(ERROR, "image-cannot-reach", f"node {view.name}", message, f"{problem[1]}.")


def _held(plan: Plan, view: NodeView, request: Request, reason: str) -> Iterator[Finding]:
    """Profiles and image belong to the whole cluster, so they can reach a node that this run must leave alone."""
    name = _marks.our_labels(view.node).get(PROFILE_LABEL)
    if not name:
        return
    in_force = report_of(view.node)["profile"]
    wanted = next((for_chart(profile) for profile in plan.profiles if profile["name"] == name), None)
    new_image = not request.image_label.items() <= labels_of(view.node).items()
    if new_image or (in_force and wanted != in_force):
        change = (
            "the new image would take the agent off it" if new_image else f"the edit to profile {name} would reach it"
        )
        fix = "Include its host in the run, or give the other nodes a profile of their own."
        yield Finding(ERROR, "node-out-of-reach", f"node {view.name}", f"{reason}, but {change}.", fix)
    else:
        message = f"{reason}, so it stays on profile {name} with {amounts(offered(view.node))}."
        yield Finding(
            WARNING, "node-held", f"node {view.name}", message, "A run that includes it brings it up to date."
        )
