"""Observe, plan and check: all that `plan`, `install` and `uninstall` do before the first change."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any

from . import (
    _adoption,
    _controllers,
    _export,
    _guards,
    _helm,
    _host_steps,
    _installed,
    _observe,
    _outlook,
    _preflight,
    _profiles,
    _resharing,
    _scheduler,
    _selectors,
    _steps,
)
from ._cluster import Cluster
from ._doctor import diagnosis, impact, read_cluster, read_files
from ._doctor.diagnosis import Diagnosis
from ._findings import ERROR, WARNING, Finding, GpuError, as_result, listing, stop_on_errors
from ._installed import Installed
from ._mig import MIXED, SINGLE
from ._objects import dig, is_unfinished, labels_of
from ._observe import Host, Observation
from ._plan import Plan, make_plan
from ._request import Request
from ._stack import GPUSHARE, OPERATOR
from ._steps import Steps

_CONSENTS = ("needs-evict", "needs-reboot", "needs-takeover")


def plan_only(
    raw_profiles: Any,
    hosts: Sequence[Host],
    files: Sequence[str],
    kubeconfig: str | None,
    context: str | None,
    mig_naming: str | None = None,
) -> dict[str, Any]:
    """The plan without the steps to it, which needs no more than the right to list nodes and pods."""
    profiles, findings = _profiles.parse(raw_profiles)
    if not raw_profiles:
        return _without_profiles(findings, files, kubeconfig, context)
    stop_on_errors(findings)
    seen, today = _look(hosts, files, kubeconfig, context)
    plan = _outlook.with_today(make_plan(profiles, seen, mig_naming or _naming_in_labels(seen)), today)
    if files and not seen.nodes and not plan.matching:
        raise GpuError(f"No Node is in {listing(files)}. Save them with: kubectl get nodes -o yaml > nodes.yaml")
    controllers = _controllers.among([item for items in today.scene.evidence.objects.values() for item in items])
    findings += plan.findings + _outlook.broken_selectors(plan, seen, today) + _outlook.hurt(plan, today)
    findings += _resharing.warnings(_resharing.resized(plan, list(plan.nodes)), seen.pods, controllers)
    return _checked(plan, findings)


def _without_profiles(
    missing: list[Finding], files: Sequence[str], kubeconfig: str | None, context: str | None
) -> dict[str, Any]:
    """Somebody who has set things up by hand is shown their first profiles."""
    with contextlib.suppress(GpuError):
        seen, today = _look([], files, kubeconfig, context)
        plan = _outlook.with_today(make_plan([], seen), today)
        if plan.matching:
            return _checked(plan, [])
    stop_on_errors(missing)
    return {}


def _look(
    hosts: Sequence[Host], files: Sequence[str], kubeconfig: str | None, context: str | None
) -> tuple[Observation, Diagnosis]:
    if not files:
        cluster = Cluster(kubeconfig, context)
        seen = _observe.from_cluster(cluster, hosts)
        return seen, _today(cluster, seen, None, hosts)
    evidence = read_files.gather(files)
    for finding in evidence.unusable:
        raise GpuError(f"{finding.where}: {finding.message} {finding.fix}")
    pods = [pod for pod in evidence.of("Pod") if is_unfinished(pod)]
    seen = _observe.observe(evidence.of("Node"), pods, hosts)
    return seen, diagnosis.of_nodes(replace(evidence, hosts=hosts))


def _today(cluster: Cluster, seen: Observation, installed: Installed | None, hosts: Sequence[Host]) -> Diagnosis:
    read = {"Node": [view.node for view in seen.nodes.values()], "Pod": seen.pods}
    if installed:
        kinds = ("DaemonSet", "Deployment", "StatefulSet", "CronJob")
        read.update({kind: [item for of, item in installed.controllers if of == kind.lower()] for kind in kinds})
        read["RuntimeClass"] = list(installed.runtime_classes)
    return diagnosis.of_nodes(replace(read_cluster.gather(cluster, read), hosts=hosts))


def prepare(verb: str, request: Request, hosts: Sequence[Host], charts: str, scratch: str) -> dict[str, Any]:
    settings = request.settings
    if verb == "plan" and not settings["profiles"]:
        return plan_only(None, hosts, settings["files"], settings["kubeconfig"], settings["context"])
    if settings["files"]:
        if verb != "plan":
            raise GpuError(
                f"gpu_sharing_files is for `plan`; {verb} works on a cluster. Unset it. Nothing was changed."
            )
        if settings["export"]:
            raise GpuError("gpu_sharing_export needs the cluster itself, not gpu_sharing_files. Unset one of them.")
        return plan_only(settings["profiles"], hosts, settings["files"], None, None, settings["mig_strategy"])

    profiles, findings = ([], []) if verb == "uninstall" else _profiles.parse(settings["profiles"])
    stop_on_errors(findings)
    cluster = Cluster(settings["kubeconfig"], settings["context"])
    rights = [_preflight.TO_PLAN] + ([] if verb == "plan" else [_preflight.TO_CHANGE, _preflight.TO_VERIFY])
    _preflight.require_rights(cluster, settings["namespace"], *rights)
    seen = _observe.from_cluster(cluster, hosts)
    installed = _installed.read(cluster, settings["namespace"])
    if verb != "plan":
        _require_rights_for_stack(cluster, installed, request)

    if verb == "uninstall":
        steps = _steps.for_uninstall(seen, installed, request)
        plan = make_plan([], _only(seen, list(steps.all_goals)))
        findings = [finding for finding in seen.findings if finding.severity == ERROR]
        findings += _guards.for_uninstall(seen, installed, request, steps)
        on_hosts = _host_steps.for_uninstall(seen)
    else:
        plan = make_plan(profiles, seen, request.mig_naming(installed))
        steps = _steps.for_install(plan, seen, installed, request)
        findings += plan.findings + _guards.for_install(plan, seen, installed, request, steps)
        relabels = request.runs_discovery(installed) or _adoption.steers_operator(profiles, installed, request)
        vanishing = _selectors.vanishing(seen, steps.goals, plan.mig_naming) if relabels else {}
        findings += _selectors.broken(installed.controllers, vanishing) if vanishing else []
        resized = _resharing.resized(plan, steps.verify)
        jobs = _controllers.read_jobs(cluster) if resized else []
        findings += _resharing.warnings(resized, seen.pods, [*installed.controllers, *jobs])
        on_hosts, found = ({}, []) if request.prepared else _host_steps.for_install(plan, seen, installed, request)
        findings = _host_steps.without_mended(findings, on_hosts) + found
        today = _today(cluster, seen, installed, hosts)
        plan = _outlook.with_consent(
            _outlook.with_today(plan, today), seen, installed, request, steps, on_hosts, findings
        )
        findings += dict.fromkeys(impact.in_the_way(plan, today, steps, [step["node"] for step in on_hosts.values()]))
        findings += [] if request.uses_operator(installed) else impact.of_values(settings["device_plugin_values"])
    if verb != "plan":
        _require_rights_for_steps(cluster, installed, steps)
    if on_hosts and verb != "plan":
        _preflight.require_rights(cluster, "kube-node-lease", _preflight.TO_PREPARE_HOSTS)
    returning = {name for name, goal in steps.all_goals.items() if goal["mark"] and not goal["profile"]}
    awaited = steps.held.keys() & {step["node"] for step in on_hosts.values()}
    plan = plan.without_resources(steps.held.keys(), "unchanged").without_resources(returning, "the Operator's own")
    plan = plan.without_resources(set(steps.returning), "its earlier plugin's")
    plan = plan.without_resources(awaited, "known once its driver works")
    steps.unfinished = [name for name in steps.unfinished if name not in awaited]
    if verb != "uninstall":
        findings += _outlook.hurt(plan, today, settings["taint"])
    first = _host_steps.table(on_hosts)
    environment, paths = _helm.environment(settings["kubeconfig"]), {}
    if verb == "plan" and settings["export"]:
        # Committing the files is the way out of these.
        findings = [f for f in findings if f.code not in ("operator-managed", "commit-first")]
        findings = [replace(f, severity=WARNING) if f.code in _CONSENTS else f for f in findings]
        result = _checked(plan, findings, first)
        files = _export.write(settings["export"], plan, installed, steps, _helm.require(environment["PATH"])[0], charts)
        return {**result, "table": [*result["table"], "", *(f"Wrote {path}" for path in files)]}
    if verb == "plan":
        return _checked(plan, findings, first)

    helm_version = None
    if not any(finding.severity == ERROR for finding in findings):
        helm, helm_version = _helm.require(environment["PATH"])
        paths = _helm.charts(helm, [*steps.releases, *steps.releases_last], charts, scratch, settings["registry"])
        findings += _helm.unrenderable(helm, paths, steps.releases, installed.version)
        findings += _preflight.blocked_evictions(cluster, steps, _host_steps.evictions(on_hosts, seen))
    if steps.discover or (on_hosts and verb == "install"):
        # What is worth a warning is known only from the second look.
        findings = [finding for finding in findings if finding.severity == ERROR]
    return {
        **_checked(plan, findings, first),
        "hosts": on_hosts,
        "steps": asdict(_steps.discovery_only(steps) if steps.discover else steps),
        "charts": paths,
        "operator_namespace": settings["namespace"] if OPERATOR in steps.wanted else installed.home.operator,
        "context": cluster.context,
        "helm_environment": environment,
        "helm_version": helm_version,
        "unfinished": _unfinished(steps),
    }


def _require_rights_for_stack(cluster: Cluster, installed: Installed, request: Request) -> None:
    if installed.adoptable:
        _preflight.require_rights(cluster, installed.adoptable.namespace, _preflight.TO_ADOPT)
    elif request.uses_operator(installed):
        _preflight.require_rights(cluster, installed.namespace_name, _preflight.TO_OPERATE)
    elif request.settings["discovery"]:
        _preflight.require_rights(cluster, installed.namespace_name, _preflight.TO_DISCOVER)


def _require_rights_for_steps(cluster: Cluster, installed: Installed, steps: Steps) -> None:
    if GPUSHARE in [*steps.releases, *steps.remove_releases]:
        wanted = steps.wanted.get(GPUSHARE)
        has_scheduler = installed.scheduler or _scheduler.is_on(wanted) or dig(wanted, "dashboard", "enabled")
        rights = _preflight.TO_SCHEDULE if has_scheduler else _preflight.TO_RUN_AGENT if steps.wanted else {}
        _preflight.require_rights(cluster, installed.namespace_name, rights)
    for edit in [*steps.set_aside, *steps.bring_back]:
        _preflight.require_rights(cluster, edit["namespace"], {("apps", f"{edit['kind'].lower()}s", True): "get patch"})


def _naming_in_labels(seen: Observation) -> str:
    namings = {labels_of(view.node).get("nvidia.com/mig.strategy") for view in seen.nodes.values()}
    return MIXED if MIXED in namings else SINGLE


def _only(seen: Observation, names: Sequence[str]) -> Observation:
    return Observation({name: seen.nodes[name] for name in names}, [])


def _checked(plan: Plan, findings: list[Finding], notes: Sequence[str] = ()) -> dict[str, Any]:
    result = {"nodes": plan.nodes_as_result(), "table": [*plan.table(), *notes], "matching_profiles": plan.matching}
    stop_on_errors(findings, **result)
    return {**result, "findings": as_result(findings)}


def _unfinished(steps: Steps) -> str | None:
    if not steps.unfinished:
        return None
    reasons = "; ".join(f"{name}, because {steps.held[name]}" for name in steps.unfinished)
    return f"Left as it was: {reasons}. The warnings above the plan say what to do; then run install again."
