"""A run as the controller sees it. Each stage is one task; the tasks on the hosts come in between."""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Callable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from ...gpushare import image
from ..module_utils._apply.tasks import Tasks
from ..module_utils._base.findings import GpuError, stop_on_errors, with_outcome
from ..module_utils._base.redact import scrubbed
from ..module_utils._base.wait import Progress
from ..module_utils._base.wording import listing
from ..module_utils._kube import target
from ..module_utils._kube.kubeconfig import KubeconfigError
from ..module_utils._observe.node_views import Host
from ..module_utils._observe.request import Request
from ..module_utils._run import review, verbs
from ..module_utils._strategies import profiles
from ..module_utils._verify import reports
from ..modules import sharing_test
from . import _images, _inventory, _lease_renewer, _run_state, _server_kubeconfig, _settings
from ._screen import Screen

_CHANGING = ("install", "uninstall")


class Task(NamedTuple):
    variables: Mapping[str, Any]
    template: Callable[[Any], Any]
    check_mode: bool
    tags: set[str]

    def would_run(self, tag: str) -> bool:
        """Whether a task beside this one would, with that tag in place of `always`."""
        tags, chosen, skipped = (
            self.tags - {"always"} | {tag},
            *(self.variables[f"ansible_{n}_tags"] for n in ("run", "skip")),
        )
        return bool({"all", "tagged", *tags} & set(chosen)) and not tags & set(skipped)


class Stages:
    def __init__(self, task: Task) -> None:
        self._task, self._screen, self._changed = task, Screen(), False
        self._diffs: list[Any] = []
        Progress.report = lambda text: self._screen.say(f"    {text}")

    def run(self, stage: str, given: Mapping[str, Any]) -> dict[str, Any]:
        try:
            result = getattr(self, stage)(**given) or {}
        except GpuError as error:
            if stage == "await_node":
                # The host's role has more to say, and the run may go on.
                return {"failed": True, "msg": str(error)}
            if stage != "prove" and self._run.get("reports"):
                reports.write(reports.aborted(error), *self._run["reports"])
            self._end()
            return self._screen.failure(str(error), self._changed or bool(error.result.get("changed")))
        return self._screen.result(**{"changed": self._changed, "diff": self._diffs, **result})

    def begin(self, verb: str, role: str | None = None, hosts: list[str] | None = None) -> None:
        """`role` is the one that runs in a play of the user's own, and `hosts` are then those within --limit."""
        self._end()
        task, groups = self._task, self._task.variables["groups"]
        try:
            self._expect_reports(verb)
            self._check_inventory(verb, role)
        except GpuError as error:
            raise GpuError(with_outcome(error)) from None
        settings = self._settings
        works = verb not in _CHANGING or role is not None or task.would_run("hosts") or task.would_run("cluster")
        has_cluster = not settings["files"] or verb == "verify"
        needs_kubeconfig = has_cluster and _server_kubeconfig.is_needed(settings)
        observed = groups.get(_inventory.GROUP, []) if works and has_cluster and verb != "verify" else []
        observed = _server_kubeconfig.candidates(groups) if needs_kubeconfig else observed
        in_limit = set(task.variables["ansible_play_hosts_all"] if hosts is None else hosts)
        _run_state.update("hosts", observe=[host for host in observed if host in in_limit])
        _run_state.update(
            "run",
            verb=verb,
            role=None if role == "cluster" else role,
            in_own_play=role is not None,
            works=works,
            surveys=verb in ("plan", "install") and role is None and task.would_run("hosts"),
            needs_kubeconfig=needs_kubeconfig,
        )
        if has_cluster and not needs_kubeconfig:
            self._choose_cluster()

    def plan(self) -> None:
        verb = self._run["verb"]
        self._borrow_kubeconfig()
        if not self._run["works"]:
            return
        if self._run.get("locked") and self._carry_out(self._tasks({}).recover()):
            _run_state.update("run", recovered=True)
        plan = self._make_plan(is_first=True)
        if verb == "plan":
            changes = [f"  {change}" for change in plan.get("changes", ())]
            self._screen.say(
                *(
                    ["", "install would:", *changes]
                    if changes
                    else ["", "install would change nothing."] * ("changes" in plan)
                )
            )
            self._end()
        elif verb == "uninstall":
            _run_state.update(
                "hosts", tidy=list(dict.fromkeys([*plan["steps"]["remove_images"], *self._prepared_hosts()]))
            )
        elif plan["hosts"]:
            # A host that fails ends the run only if it is the play's only one.
            _run_state.update("hosts", prepare=self._run_hosts("observe"), afterwards=[_inventory.CONTROLLER])
        elif self._run["in_own_play"] or self._task.would_run("cluster"):
            self._discover_and_build(plan)

    def plan_again(self) -> None:
        plan = _run_state.read("plan")
        if not self._task.check_mode:
            _run_state.update("run", prepared=list(plan["hosts"]))
            plan = self._make_plan()
        self._discover_and_build(plan)

    def apply(self) -> None:
        self._apply(_run_state.read("plan"))
        _run_state.update("run", applied=True)

    def prove(self, after_install: bool = False) -> None:
        """After `install`, only its nodes are tested, and a missing proof is a warning."""
        self._borrow_kubeconfig()
        settings, steps = self._settings, _run_state.read("plan").get("steps", {}) if after_install else {}
        if self._task.check_mode or self._run.get("role") == "discovery":
            return
        own = ("kubeconfig", "context", "namespace", "registry", "image_pull_secrets", "timeout")
        names = {
            "sample": "sample",
            "workload": "workload",
            "workload_image": "image",
            "json_file": "json",
            "junit_file": "junit",
        }
        arguments = {
            **{key: settings[key] for key in own},
            **{key: settings[f"verify_{name}"] for key, name in names.items()},
        }
        restart = self._restart_plugins if self._run.get("applied") else None
        result = sharing_test.work({**arguments, "nodes": steps.get("verify"), "fail_on": []}, False, restart)
        self._screen.say(*result["table"])
        self._screen.warn(
            result["warnings"] if after_install else result["warnings"][result["verdict"] == "unproven" :]
        )
        if result["verdict"] == "failed" or (result["verdict"] == "unproven" and not after_install):
            raise GpuError(f"Sharing is not proven ({result['verdict']}); the table above says why.")
        if not after_install:
            self._end()

    def diagnose(self) -> None:
        self._borrow_kubeconfig()
        result = self._verb("doctor")
        self._screen.say(*result.get("table", ()))
        if "refusal" in result or result["has_errors"]:
            raise GpuError(result.get("refusal") or "doctor has found errors.")
        self._end()

    def finish(self) -> None:
        plan, run = _run_state.read("plan"), self._run
        self._end()
        if run.get("applied") and run["verb"] == "install" and run["role"] != "discovery" and not self._task.check_mode:
            self._screen.say(*review.what_is_shared(plan["nodes"], plan["steps"]["verify"]))
        if run.get("applied") and plan["unfinished"]:
            raise GpuError(plan["unfinished"])

    def await_node(self, **wanted: Any) -> Mapping[str, Any]:
        return Tasks(self._settings, None, self._task.check_mode).await_node(wanted)

    @cached_property
    def _settings(self) -> dict[str, Any]:
        # Plain values, without Ansible's own types.
        settings = json.loads(json.dumps(_settings.read(self._task.variables, self._task.template), default=str))
        return {**settings, **({"stack": "operator"} if self._run.get("role") == "operator" else {})}

    @property
    def _run(self) -> dict[str, Any]:
        return _run_state.read("run")

    def _run_hosts(self, purpose: str) -> list[str]:
        return list(_run_state.read("hosts").get(purpose, []))

    def _expect_reports(self, verb: str) -> None:
        """A pipeline must find a report, and not an earlier run's, wherever this one stops."""
        files = _settings.report_files(self._task.variables, self._task.template)
        proves = verb in ("install", "verify") and self._task.would_run("verify") and not self._task.check_mode
        if proves or verb == "plan":
            _run_state.update("run", reports=files)
        if proves:
            reports.write(reports.aborted(GpuError("The run stopped before the proof.")), *files)

    def _check_inventory(self, verb: str, role: str | None) -> None:
        variables = self._task.variables
        hostvars, groups = variables["hostvars"], variables["groups"]
        if role:
            stop_on_errors(_inventory.check_names(variables))
        else:
            findings = _inventory.check(hostvars, groups, list(variables))
            stop_on_errors(
                findings + _inventory.check_limit(variables.get("ansible_limit"), variables["ansible_play_hosts_all"])
            )
        settings = self._settings
        for host in groups.get(_inventory.GROUP, []):
            _settings.for_host(hostvars[host], lambda value: value)
        _images.check_name(settings)
        # Without profiles, plan looks for a set-up that was made by hand, and the role discovery needs none.
        if settings["profiles"] if verb == "plan" or role == "discovery" else verb == "install":
            stop_on_errors(profiles.parse(settings["profiles"])[1])

    def _borrow_kubeconfig(self) -> None:
        if self._run.get("needs_kubeconfig"):
            borrowed = _server_kubeconfig.borrow(self._run_hosts("observe"))
            _run_state.update("run", needs_kubeconfig=False)
            if borrowed:
                self._screen.say(
                    f"No kubeconfig was found, so this run uses that of the server {borrowed[1]}. No copy is kept."
                )
                self._settings["kubeconfig"] = borrowed[0]
                _run_state.update("cluster", borrowed=borrowed[0])
            self._choose_cluster()

    def _choose_cluster(self) -> None:
        """The run keeps to the context that it prints here, even if somebody switches the current one."""
        settings, verb = self._settings, self._run["verb"]
        try:
            chosen = target.resolve(settings["kubeconfig"], settings["context"])
        except KubeconfigError:
            # The first stage that needs the cluster says so.
            return
        settings["context"] = chosen.context
        _run_state.update(
            "cluster", kubeconfig=settings["kubeconfig"], context=chosen.context, name=scrubbed(target.describe(chosen))
        )
        self._screen.say(_run_state.read("cluster")["name"])
        if verb in _CHANGING and not self._task.check_mode:
            # Each task runs in a fork of ansible-playbook.
            lock = _lease_renewer.start(
                _run_state.lock_folder(), os.getppid(), verb, settings["kubeconfig"], chosen.context
            )
            if lock.get("failed"):
                raise GpuError(lock["msg"])
            self._screen.warn(lock.get("warnings", ()))
            _run_state.update("run", locked=lock["held"], unlocked=lock.get("refused", False))

    def _verb(self, verb: str, discovered: bool = False) -> dict[str, Any]:
        settings, run, hosts = self._settings, self._run, []
        absent: dict[bool, list[str]] = {True: [], False: []}
        asked = set(self._run_hosts("observe"))
        for name in [] if settings["files"] else self._task.variables["groups"].get(_inventory.GROUP, []):
            found = _run_state.read(f"host {name}")
            # A host on which a role has failed was not observed again.
            if found and not (found.pop("is_first") and name in run.get("prepared", ())):
                hosts.append(Host(name, **found))
            else:
                absent[name in asked].append(name)
        charts = _settings.ROOT / "charts"
        request = Request(
            settings,
            settings["image"] or image.name(settings["image_push"]),
            {chart.parent.name: _digest(chart.parent) for chart in charts.glob("*/Chart.yaml")},
            hosts_outside_limit=absent[False],
            hosts_unreachable=absent[True],
            discovered=discovered,
            prepared="prepared" in run,
            recovered=run.get("recovered", False),
            unlocked=run.get("unlocked", False),
            role=run["role"],
        )
        return {
            **verbs.carry_out(verb, verbs.Run(request, hosts, str(charts), str(_run_state.folder()))),
            "image": request.image,
        }

    def _make_plan(self, is_first: bool = False, discovered: bool = False) -> dict[str, Any]:
        plan, settings = self._verb(self._run["verb"], discovered), self._settings
        self._screen.say(*plan.get("table", ()))
        self._screen.show_findings(plan.get("findings", ()))
        if is_first or "refusal" in plan:
            cluster = _run_state.read("cluster").get("name", "From saved files.")
            review.write(plan, cluster, settings["plan_markdown"], settings["plan_json"])
        if "refusal" in plan:
            raise GpuError(plan["refusal"])
        if "steps" in plan:
            # The actions hold all else.
            steps = {
                key: plan["steps"][key] for key in ("discover", "import_image", "push_image", "remove_images", "verify")
            }
            _run_state.update("plan", **{**plan, "steps": steps})
            _run_state.update(
                "hosts", steps=plan["hosts"], unused_images=steps["remove_images"], tidy=list(steps["remove_images"])
            )
        return plan

    def _discover_and_build(self, plan: dict[str, Any]) -> None:
        if plan["steps"]["discover"]:
            self._apply(plan)
            plan = self._make_plan(discovered=True)
        steps = plan["steps"]
        if steps["import_image"] or steps["push_image"]:
            self._screen.say("- Build the gpushare image")
            archives, has_pushed = _images.build(
                self._settings, set(steps["import_image"].values()), self._task.check_mode
            )
            self._changed |= has_pushed
            deliveries = {
                host: {"add": plan["image"], "archive": archives[cpu]} for host, cpu in steps["import_image"].items()
            }
            _run_state.update("hosts", deliver=deliveries)

    def _apply(self, plan: Mapping[str, Any]) -> None:
        tasks = self._tasks(plan)
        for action in plan["actions"]:
            self._screen.say(f"- {action['text']}")
            self._carry_out(getattr(tasks, action["task"])(*action["given"]))

    def _restart_plugins(self, nodes: list[str]) -> None:
        plan = _run_state.read("plan")
        rounds = [action["given"][0] for action in plan["actions"] if action["task"] == Tasks.roll_out.__name__]
        reached = {name: states[name] for states in rounds for name in nodes if name in states}
        if reached:
            self._screen.say(f"- Restart the device plugin on {listing(reached)}, as kubelet has lost its link to it")
            self._carry_out(self._tasks(plan).restart_plugins(reached))

    def _tasks(self, plan: Mapping[str, Any]) -> Tasks:
        scratch = str(_run_state.folder())
        return Tasks(self._settings, plan.get("operator_namespace"), self._task.check_mode, plan.get("charts"), scratch)

    def _carry_out(self, result: Mapping[str, Any]) -> bool:
        diff = result.get("diff") or []
        self._diffs += diff if isinstance(diff, list) else [diff]
        self._screen.warn(result.get("warnings", ()))
        self._screen.say(*(f"    evicted {pod}" for pod in result.get("evicted", ()) if not self._task.check_mode))
        self._changed |= bool(result.get("changed"))
        return bool(result.get("changed"))

    def _prepared_hosts(self) -> list[str]:
        hosts = {name: _run_state.read(f"host {name}") for name in self._run_hosts("observe")}
        prepared = [name for name, found in hosts.items() if found and found["facts"]["prepared"]]
        _run_state.update("hosts", restore=prepared)
        return prepared

    def _end(self) -> None:
        """A run that ends without this is unlocked as it ends."""
        _lease_renewer.stop(_run_state.lock_folder())
        _run_state.clear()


def _digest(chart: Path) -> str:
    files = sorted(path for path in chart.rglob("*") if path.is_file() and path.suffix != ".pyc")
    return hashlib.sha256(b"".join(hashlib.sha256(path.read_bytes()).digest() for path in files)).hexdigest()
