"""Takes each node to its desired state. Those that lose pods or get a new MIG layout go one at a time."""

import time
from collections.abc import Callable, Generator, Mapping, Sequence
from dataclasses import dataclass, field

from .._base.findings import GpuError
from .._base.names import STRATEGY_LABEL
from .._base.objects import Object, dig, full_name, is_ready, labels_of, name_of
from .._base.table import amounts
from .._base.wait import Progress, polls
from .._base.wording import listing
from .._kube import patches, pod_api
from .._kube.client import Cluster, side_by_side
from .._kube.pod_api import unfinished_pods
from .._model import desired_state, gpu_resources, kubelet, label_patch
from .._model.components import (
    AGENT_SET,
    CHANGING,
    LAYOUT_LABEL,
    LAYOUT_STATE_LABEL,
    MIG_MANAGER_SET,
    OPERATOR_SETS,
    DaemonSets,
    Home,
)
from .._model.desired_state import DesiredState
from .._model.label_patch import LabelPatch
from .._observe import cluster_state
from .._observe.installed import NFD_API
from .._observe.readiness import DOUBT_SECONDS, DOUBTFUL, FAILED, SILENT, WAITING, Missing
from .._observe.snapshot import Snapshot
from .._plan import other_plugins
from .._strategies.interface import Profile
from .._strategies.profiles import load
from . import node_waits

# Yields whenever it must wait for the next look at the cluster.
Course = Generator[None, None, None]


_CAUSES_SHOWN = 10
# Kubelet publishes its resources every 10 s. A plugin whose image is there registers within the second figure.
_NOTICE_SECONDS, _RETURN_SECONDS = 30, 20
# Longer than a plugin waits between two tries to reach its MPS daemon, and kubelet to publish.
_SILENCE_SECONDS = 45


class _Stuck(Exception):
    pass


def account(stuck: Mapping[str, Sequence[str]], not_begun: Sequence[str]) -> str:
    """`stuck` has the nodes by cause. The text stays short for any number of them."""
    causes = list(stuck.items())
    lines = [f"node{'s' * (len(nodes) > 1)} {listing(nodes)}: {why}." for why, nodes in causes[:_CAUSES_SHOWN]]
    if rest := [name for _, nodes in causes[_CAUSES_SHOWN:] for name in nodes]:
        lines.append(f"Also stuck, and `doctor` says why: {listing(rest)}.")
    if not_begun:
        lines.append(f"Not begun, so that no further node is disturbed: {listing(not_begun)}.")
    return "\n".join([*lines, "Fix that and run again; `uninstall` undoes the run."])


def _node_feature(namespace: str, node: str) -> str:
    return f"{NFD_API}/namespaces/{namespace}/nodefeatures/nvidia-features-for-{node}"


def _advance(course: Course) -> tuple[bool, str | None]:
    """Whether the course is over, and why if it is stuck."""
    try:
        next(course)
    except StopIteration:
        return True, None
    except _Stuck as stuck:
        return True, str(stuck).rstrip(".")
    return False, None


@dataclass
class Rollout:
    cluster: Cluster
    home: Home
    timeout: int
    may_evict: bool
    evicted: dict[str, str] = field(default_factory=dict)
    changed: bool = False
    _snapshot: Snapshot = field(init=False)
    _restart_at: dict[str, float] = field(default_factory=dict, init=False)

    def run(self, desired_states: Mapping[str, DesiredState]) -> None:
        queue = [name for name, desired in desired_states.items() if desired["evict"] or desired["layout"]]
        courses = {name: self._course(name, desired) for name, desired in desired_states.items() if name not in queue}
        self._drive(courses, {name: self._course(name, desired_states[name]) for name in queue})

    def restart_plugins(self, reached: Mapping[str, DesiredState]) -> None:
        """Where kubelet offers a plugin's devices but has lost its link to it, which only a rejected pod shows."""
        self._drive({name: self._new_plugin(name, desired) for name, desired in reached.items()}, {})

    def _drive(self, courses: dict[str, Course], one_at_a_time: Mapping[str, Course]) -> None:
        queue = list(one_at_a_time)
        stuck: dict[str, list[str]] = {}
        current = None
        try:
            for _ in polls(float("inf")):
                if queue and not stuck and current not in courses:
                    current = queue.pop(0)
                    courses[current] = one_at_a_time[current]
                self._snapshot = cluster_state.snapshot(self.cluster, self.home)
                for name, (is_over, why) in zip(list(courses), side_by_side(_advance, courses.values()), strict=False):
                    if is_over:
                        del courses[name]
                    if why:
                        stuck.setdefault(why, []).append(name)
                if not courses and (stuck or not queue):
                    break
        finally:
            for course in courses.values():
                course.close()
        if stuck:
            raise GpuError(account(stuck, queue), changed=self.changed)

    def _course(self, name: str, desired: DesiredState) -> Course:
        profile = load(desired["profile"]) if desired["profile"] else None
        if name not in self._snapshot.nodes:
            return
        if not is_ready(self._snapshot.nodes[name]):
            if profile or desired["layout"]:
                raise _Stuck("it is not Ready")
            return

        cordoned, is_withdrawing = bool(desired["stop"] or desired["evict"]), False
        try:
            if cordoned:
                # Or the evicted pods' replacements would take the very slots that are to vanish.
                self._amend(name, cordon=True)
                yield from self._until(name, lambda: self._clear(name, desired))
            if desired["stop"]:
                is_withdrawing = True
                yield from self._withdraw(name, desired, desired["stop"])
                is_withdrawing = False
            if not profile:
                self._drop_stale_discovery(name, desired)
            if desired["wait"]:
                return
            if desired["layout"]:
                yield from self._lay_out(name, desired["layout"], desired["stop"] or {})
            if desired["labelling"]:
                patches.apply_labels(self.cluster, {**desired["labelling"], "cordon": True}, dry_run=False)
                yield
            if profile or desired["labelling"]:
                yield from self._until(name, lambda: self._before_ready(name, desired, profile))
        finally:
            # A node that offers nothing takes no GPU pod. One that offers what nobody serves would fail them all.
            if cordoned and not (is_withdrawing and self._stale(name, desired)):
                self._amend(name, cordon=False)

    def _new_plugin(self, name: str, desired: DesiredState) -> Course:
        profile = load(desired["profile"] or {})
        self._delete_pods(name, profile.daemon_sets(self._snapshot.home).plugin or AGENT_SET)
        yield
        yield from self._until(name, lambda: self._before_ready(name, desired, profile))
        # The amount does not change, so what the node shows may still be of the old plugin.
        since = time.monotonic()
        while time.monotonic() - since < kubelet.PUBLISH_SECONDS:
            yield
        yield from self._until(name, lambda: self._before_ready(name, desired, profile))

    def _withdraw(self, name: str, desired: DesiredState, stop: Mapping[str, str]) -> Course:
        """Takes the plugin off, and waits until kubelet offers nothing of it."""
        running = label_patch.our_labels(self._snapshot.nodes[name])
        may_return = running.get(STRATEGY_LABEL) != CHANGING
        while True:
            self._amend(name, cordon=True, labels=stop)
            yield from self._until(name, lambda: self._other_plugins_pod(name, desired))
            yield from self._until(name, lambda: node_waits.before_plugins_have_left(name, self._snapshot))
            since, seconds = time.monotonic(), min(self.timeout, _NOTICE_SECONDS) if may_return else self.timeout
            while (stale := self._stale(name, desired)) and time.monotonic() - since < seconds:
                yield
            if not stale:
                return
            if not may_return:
                advice = kubelet.restart_advice(self._snapshot.nodes[name])
                raise _Stuck(
                    f"kubelet still offers {amounts(stale)}, which no plugin serves, so it stays cordoned. {advice}"
                )
            # Kubelet notices the end of a plugin that has registered anew, so the old one comes back once.
            self._amend(name, cordon=True, labels=running)
            since, may_return = time.monotonic(), False
            while time.monotonic() - since < min(self.timeout, _RETURN_SECONDS):
                yield

    def _stale(self, name: str, desired: DesiredState) -> dict[str, int]:
        names = frozenset([*desired["former"], *desired["lapsing"]])
        offers = gpu_resources.offered(self._snapshot.nodes.get(name, {}), names)
        return {resource: amount for resource, amount in offers.items() if resource in names}

    def _before_ready(self, name: str, desired: DesiredState, profile: Profile | None) -> Missing | None:
        look = profile.missing if profile else node_waits.before_return
        serving = profile.daemon_sets(self._snapshot.home) if profile else OPERATOR_SETS
        missing = self._renew(name, desired, serving)
        # Not before ours has reported, or the labels would go, and with them the DaemonSet pods that select them.
        if profile and desired["stale_discovery"] and self.cluster.get(_node_feature(self.home.namespace, name)):
            self._drop_stale_discovery(name, desired)
        missing = missing or look(name, desired, self._snapshot)
        if missing and missing.kind == SILENT and serving.plugin:
            self._restart_if_unheard(name, serving.plugin)
        return missing

    def _restart_if_unheard(self, name: str, plugin: str) -> None:
        """Once: a plugin that kubelet has dropped does not notice, and never registers again."""
        if time.monotonic() > self._restart_at.setdefault(name, time.monotonic() + _SILENCE_SECONDS):
            self._restart_at[name] = float("inf")
            self._delete_pods(name, plugin)

    def _drop_stale_discovery(self, name: str, desired: DesiredState) -> None:
        for path in (_node_feature(namespace, name) for namespace in desired["stale_discovery"]):
            if self.cluster.get(path):
                self.cluster.delete(path)
                self.changed = True

    def _other_plugins_pod(self, name: str, desired: DesiredState) -> Missing | None:
        pods = unfinished_pods(self.cluster, name) if desired["others"] else []
        left = [full_name(pod) for pod in pods if other_plugins.owner_of(pod) in desired["others"]]
        return Missing(WAITING, f"pod {left[0]} has not ended; has its DaemonSet been written back?") if left else None

    def _lay_out(self, name: str, layout: str, labels: Mapping[str, str]) -> Course:
        now = labels_of(self._snapshot.nodes[name])
        state, same = now.get(LAYOUT_STATE_LABEL), now.get(LAYOUT_LABEL) == layout
        # Only a fresh manager tries a layout again, and resumes the pods that a failed one has left paused.
        stale = self._snapshot.on(name, MIG_MANAGER_SET) if state == "failed" or (same and not state) else []
        if stale or not same:
            # Its last verdict stays until it has begun.
            self.cluster.call("PATCH", f"/api/v1/nodes/{name}", {"metadata": {"labels": {LAYOUT_STATE_LABEL: None}}})
        for pod in stale:
            self._delete(pod)
        replaced = [pod["metadata"]["uid"] for pod in stale]
        self._amend(name, cordon=True, labels={**labels, LAYOUT_LABEL: layout})
        yield
        yield from self._until(name, lambda: node_waits.before_layout(name, layout, self._snapshot, replaced))

    def _until(self, name: str, look: Callable[[], Missing | None]) -> Course:
        start, doubted_since = time.monotonic(), None
        while name in self._snapshot.nodes:
            missing, now = look(), time.monotonic()
            if missing is None:
                return
            Progress.reason = f"node {name}: {missing.why}"
            doubted_since = (doubted_since or now) if missing.kind == DOUBTFUL else None
            if missing.kind == FAILED or (doubted_since and now - doubted_since > DOUBT_SECONDS):
                raise _Stuck(missing.why)
            if now - start > self.timeout:
                raise _Stuck(f"after {self.timeout} s (gpu_sharing_timeout), {missing.why}")
            yield

    def _amend(self, name: str, cordon: bool, labels: Mapping[str, str] | None = None) -> None:
        node = self.cluster.get(f"/api/v1/nodes/{name}")
        if node:
            wanted = dict(label_patch.our_labels(node) if labels is None else labels)
            labelling = LabelPatch(
                kind="Node", name=name, labels=wanted, taints=label_patch.our_taints(node), forget=False
            )
            patches.apply_labels(self.cluster, {**labelling, "cordon": cordon}, dry_run=False)
            self.changed = True

    def _clear(self, name: str, desired: DesiredState) -> Missing | None:
        pods = unfinished_pods(self.cluster, name)
        listed = {pod["uid"] for pod in desired["evict"]}
        # Where the plugin leaves, that takes in pods which came after the plan was made.
        listed |= {
            pod["metadata"]["uid"]
            for pod in gpu_resources.pods_requesting(pods, set(desired["former"]))
            if desired["stop"]
        }
        doomed = [pod for pod in pods if pod["metadata"]["uid"] in listed - set(desired["spared"])]
        if doomed and not self.may_evict:
            return Missing(FAILED, f"{listing(map(full_name, doomed))} took a GPU meanwhile; stop it, or allow evict")

        missing = Missing(WAITING, f"pod {full_name(doomed[0])} has not ended") if doomed else None
        for pod, ref in zip(doomed, desired_state.refs(doomed), strict=False):
            objection = None if ref["uid"] in self.evicted else pod_api.evict(self.cluster, ref)
            if objection:
                missing = Missing(WAITING, f"pod {full_name(pod)} cannot be evicted: {objection}")
            else:
                self.evicted[ref["uid"]] = full_name(pod)
        return missing

    def _renew(self, name: str, desired: DesiredState, serving: DaemonSets) -> Missing | None:
        """Deletes those of NVIDIA's pods that run an old config or version; their DaemonSets do not."""
        snapshot = self._snapshot
        outdated = [
            (daemon_set, pod)
            for daemon_set in serving
            if daemon_set and snapshot.is_observed(daemon_set)
            for pod in snapshot.on(name, daemon_set)
            if not dig(pod, "metadata", "deletionTimestamp")
            and (pod["metadata"]["uid"] in desired["replace"] or not snapshot.is_current(pod, daemon_set))
        ]
        missing = None
        for daemon_set, pod in outdated:
            if daemon_set != serving.mps or not self._has_clients(name, desired):
                self._delete(pod)
                missing = Missing(WAITING, f"pod {name_of(pod)} has not ended")
        return missing

    def _has_clients(self, name: str, desired: DesiredState) -> bool:
        return bool(gpu_resources.pods_requesting(unfinished_pods(self.cluster, name), set(desired["resources"])))

    def _delete_pods(self, name: str, daemon_set: str) -> None:
        for pod in self._snapshot.on(name, daemon_set):
            self._delete(pod)

    def _delete(self, pod: Object) -> None:
        self.cluster.delete(f"/api/v1/namespaces/{pod['metadata']['namespace']}/pods/{name_of(pod)}")
        self.changed = True
