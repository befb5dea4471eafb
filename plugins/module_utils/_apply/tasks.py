"""What a run does on the cluster: a method for each action of the plan."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

from .._base.objects import Object
from .._base.wording import listing
from .._kube import helm_cli, patches
from .._kube.client import Cluster, side_by_side
from .._model import cluster_policy
from .._model.components import Home
from .._model.desired_state import DesiredState
from .._model.label_patch import LabelPatch
from .._plan.change_set import Orphans, Return, Step
from .._plan.takeover import Edit
from . import discovery, drain, handover, namespace, operator_cleanup, operator_rollout, recovery, scheduler
from .node_rollout import Rollout


class Tasks:
    def __init__(
        self,
        settings: Mapping[str, Any],
        operator_namespace: str | None,
        check_mode: bool,
        charts: Mapping[str, str] | None = None,
        scratch: str = "",
    ) -> None:
        self._charts, self._scratch = charts or {}, scratch
        self._settings, self._check_mode, self._timeout = settings, check_mode, settings["timeout"]
        self._home, self._may_evict = Home(settings["namespace"], operator_namespace), "evict" in settings["allow"]

    def _connect(self, patient: bool = True) -> Cluster:
        """The API server may be on a host whose K3s is restarting, or that is coming back from a reboot."""
        return Cluster(self._settings["kubeconfig"], self._settings["context"], self._timeout if patient else 0)

    def recover(self) -> Object:
        done = [] if self._check_mode else recovery.recover(self._connect(False), self._home.namespace, self._timeout)
        return {"changed": bool(done), "warnings": [f"An earlier run did not finish: {step}." for step in done]}

    def install_release(self, name: str, values: Object, has_failed: bool) -> Object:
        if not self._check_mode:
            self._releases.install(name, self._charts[name], values)
            if has_failed:
                recovery.remove_orphans(self._connect(False), self._home.namespace, name)
        return {"changed": True}

    def remove_release(self, name: str, has_failed: bool) -> Object:
        if not self._check_mode:
            if has_failed:
                recovery.remove_orphans(self._connect(False), self._home.namespace, name)
            self._releases.remove(name)
        return {"changed": True}

    @cached_property
    def _releases(self) -> helm_cli.Releases:
        return helm_cli.Releases(self._connect(False).target, self._home.namespace, self._scratch)

    def remove_cluster_wide(self, orphans: Orphans) -> Object:
        cluster = self._connect(False)
        for path in [] if self._check_mode else orphans["paths"]:
            cluster.delete(path)
        if orphans["has_nfd_labels"] and not self._check_mode:
            discovery.prune_labels(cluster)
        return {"changed": True, "removed": ["/".join(path.split("/")[-2:]) for path in orphans["paths"]]}

    def label(self, wanted: list[LabelPatch]) -> Object:
        cluster = self._connect(False)
        changes = side_by_side(lambda patch: patches.apply_labels(cluster, patch, self._check_mode), wanted)
        headers = [f"labels of {patch['kind']} {patch['name']}" for patch in wanted]
        diffs = [
            {"before_header": header, "before": change[0], "after_header": header, "after": change[1]}
            for header, change in zip(headers, changes, strict=False)
            if change
        ]
        return {"changed": bool(diffs), "diff": diffs}

    def roll_out(self, desired_states: Mapping[str, DesiredState]) -> Object:
        if self._check_mode:
            states = desired_states.values()
            evicted = [f"{pod['namespace']}/{pod['name']}" for desired in states for pod in desired["evict"]]
            return {
                "changed": any(each["evict"] or each["stop"] or each["replace"] for each in states),
                "evicted": evicted,
            }
        rollout = Rollout(self._connect(), self._home, self._timeout, self._may_evict)
        rollout.run(desired_states)
        return {"changed": rollout.changed, "evicted": sorted(rollout.evicted.values())}

    def restart_plugins(self, reached: Mapping[str, DesiredState]) -> Object:
        rollout = Rollout(self._connect(), self._home, self._timeout, may_evict=False)
        rollout.restart_plugins(reached)
        return {"changed": rollout.changed}

    def await_discovery(self) -> Object:
        return {} if self._check_mode else {"warnings": discovery.wait(self._connect(), self._home, self._timeout)}

    def remove_discovery_api(self) -> Object:
        kept = [] if self._check_mode else discovery.remove_api(self._connect())
        return {"changed": True, "warnings": list(map(operator_cleanup.why_kept, kept))}

    def set_cluster_policy(self, policy: Object | None = None) -> Object:
        """Without a policy, it only waits for the Operator."""
        cluster, diff = self._connect(), None
        if policy:
            path, title = f"{cluster_policy.POLICIES}/{policy['name']}", f"ClusterPolicy {policy['name']}"
            diff = patches.apply_fields(cluster, path, title, policy["fields"], self._check_mode)
        if not self._check_mode:
            operator_rollout.wait(cluster, self._home.operator or self._home.namespace, self._timeout)
        return {"changed": True, "diff": diff} if diff else {}

    def clean_up_after_operator(self, undo_record: Object) -> Object:
        kept = [] if self._check_mode else operator_cleanup.undo_operator(self._connect(), undo_record)
        return {"changed": True, "warnings": list(map(operator_cleanup.why_kept, kept))}

    def edit_other_plugins(self, edits: list[Edit]) -> Object:
        diffs = handover.apply(self._connect(), edits, self._check_mode)
        return {"changed": bool(diffs), "diff": diffs}

    def await_other_plugins(self, nodes: dict[str, Return]) -> Object:
        return {} if self._check_mode else {"warnings": handover.await_return(self._connect(), nodes, self._timeout)}

    def await_scheduler(self, step: Step) -> Object:
        if self._check_mode:
            return {}
        return {"changed": scheduler.see_to(self._connect(), self._home.namespace, step, self._timeout)}

    def renew_rewritten_pods(self) -> Object:
        if self._check_mode:
            return {}
        renewed, warnings = scheduler.renew_rewritten_pods(self._connect())
        return {"changed": bool(renewed), "evicted": renewed, "warnings": warnings}

    def remove_namespace(self) -> Object:
        kept_for = (
            [] if self._check_mode else namespace.remove(self._connect(False), self._home.namespace, self._timeout)
        )
        kept = f"The namespace {self._home.namespace} stays, without our labels, because it holds {listing(kept_for)}."
        return {"changed": True, "warnings": [kept] if kept_for else []}

    def await_node(self, wanted: Object) -> Object:
        """Around a reboot of its host, or a restart of its runtime."""
        name, state = wanted["node"], wanted["state"]
        if state == "given-up":
            return {"outcome": drain.give_up(self._connect(False), name)}
        cluster = self._connect()
        if state == "drained":
            drain.drain(cluster, name, self._timeout, self._may_evict)
        elif state == "ready":
            drain.await_heartbeat(cluster, name, self._timeout)
        else:
            drain.await_boot(cluster, name, wanted["boot_id"], self._timeout)
            drain.cordon(cluster, name, False)
            drain.await_offers(cluster, name, wanted["offers"], self._timeout)
        return {"changed": state != "ready"}
