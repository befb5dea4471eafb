"""Waits until each node offers what the plan says, and evicts the pods that stand in the way."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from . import _preflight, _resources, _trouble
from ._cluster import Cluster, Object
from ._findings import GpuError
from ._installed import AGENT_SELECTOR, GPUSHARE
from ._objects import count, dig, is_ready, labels_of, name_of, report_of, reported_offer, reported_problems
from ._slices import Card
from ._steps import Goal, PodRef
from ._table import amounts
from ._wait import polls

DONE, WAITING, CLEARING, DOUBTFUL, FAILED = "done", "waiting", "clearing", "doubtful", "failed"
# Longer than the agent takes to look at its cards again, so that a fault just mended is not reported.
DOUBT_SECONDS = 8


class State(NamedTuple):
    phase: str
    why: str = ""


@dataclass(frozen=True)
class Snapshot:
    nodes: Mapping[str, Object]
    agents: Sequence[Object]
    daemon_set: Object | None
    # The hash of the DaemonSet's newest pod template, once its controller has caught up.
    revision: str | None
    events: Sequence[Object]


def settle(cluster: Cluster, namespace: str, goals: Mapping[str, Goal], timeout: int) -> list[str]:
    """Returns the pods that were evicted."""
    evicted: dict[str, str] = {}
    doubted: dict[str, float] = {}
    states: dict[str, State] = {}
    for elapsed in polls(timeout):
        snapshot = _look(cluster, namespace)
        for name, goal in goals.items():
            remaining = [pod for pod in goal["evict"] if _exists(cluster, pod)]
            state = judge(name, goal, snapshot, bool(remaining))
            if state.phase == CLEARING:
                state = _clear(cluster, remaining, evicted)
            if state.phase != DOUBTFUL:
                doubted.pop(name, None)
            elif elapsed - doubted.setdefault(name, elapsed) > DOUBT_SECONDS:
                state = State(FAILED, state.why)
            states[name] = state
        if all(state.phase in (DONE, FAILED) for state in states.values()):
            break

    late = f"still not as planned after {timeout} s (gpu_sharing_timeout): "
    problems = [
        f"node {name}: {'' if state.phase == FAILED else late}{state.why.rstrip('.')}."
        for name, state in states.items()
        if state.phase != DONE
    ]
    if problems:
        raise GpuError(
            "\n".join([*problems, "Mend that and run again; `uninstall` undoes the run."]), changed=bool(evicted)
        )
    return sorted(evicted.values())


def judge(name: str, goal: Goal, snapshot: Snapshot, pods_remain: bool) -> State:
    node = snapshot.nodes.get(name)
    if node is None:
        return State(DONE)
    if not is_ready(node):
        return State(FAILED, "it is not Ready") if goal["profile"] else State(DONE)
    agents = [pod for pod in snapshot.agents if dig(pod, "spec", "nodeName") == name]

    if goal["profile"]:
        state = _agent_state(node, goal, agents, snapshot)
        if state:
            return state
        reported = [Card.from_dict(card) for card in report_of(node)["cards"]]
        measured = _resources.totals(_resources.cuts(goal["profile"], reported))
        wanted = {**measured, **{resource: n for resource, n in goal["resources"].items() if n is not None}}
        if not pods_remain and (not wanted or reported_offer(node) != wanted):
            problems = reported_problems(node) or [f"the agent offers {amounts(reported_offer(node))}"]
            return State(DOUBTFUL, f"it should offer {amounts(wanted or goal['resources'])}, but {'; '.join(problems)}")
        offer = {**dict.fromkeys([*wanted, *goal["former"]], 0), **reported_offer(node)}
    elif agents:
        return State(WAITING, f"the agent's pod {name_of(agents[0])} has not ended")
    else:
        offer = dict.fromkeys(goal["former"], 0)

    # Evicting earlier would send the replacements to slices that are about to vanish.
    allocatable = {resource: count(dig(node, "status", "allocatable", resource)) for resource in offer}
    if allocatable != offer:
        return State(WAITING, f"kubelet publishes {amounts(allocatable)} instead of {amounts(offer)}")
    return State(CLEARING if pods_remain else DONE)


def _agent_state(node: Object, goal: Goal, agents: Sequence[Object], snapshot: Snapshot) -> State | None:
    """None once the node's agent is the newest and has taken up the profile."""
    current = [
        pod
        for pod in agents
        if labels_of(pod).get("controller-revision-hash") == snapshot.revision
        and not dig(pod, "metadata", "deletionTimestamp")
    ]
    if not current:
        events = _trouble.events_of(snapshot.daemon_set, snapshot.events) if snapshot.daemon_set else []
        refusals = [event["message"] for event in events if event.get("reason") == "FailedCreate"]
        if refusals and not agents:
            return State(DOUBTFUL, f"the agent's pod cannot be created: {refusals[-1]}")
        return State(WAITING, "the agent's pod has not been replaced yet" if agents else "no agent pod is there")

    pod, report = current[0], report_of(node)
    trouble = _trouble.of_pod(pod, snapshot.events)
    if trouble:
        return State(FAILED, f"the agent's pod {name_of(pod)} does not run; {trouble}")
    if report.get("pod") != pod["metadata"]["uid"] or report["profile"] != goal["profile"]:
        return State(WAITING, f"the agent has not reported on its profile; {_trouble.progress(pod, snapshot.events)}")
    if not is_ready(pod) and not reported_problems(node):
        return State(WAITING, f"the agent has not registered with kubelet; see the log of {name_of(pod)}")
    return None


def _clear(cluster: Cluster, pods: Sequence[PodRef], evicted: dict[str, str]) -> State:
    why = f"pod {pods[0]['namespace']}/{pods[0]['name']} has not ended"
    for pod in pods:
        if pod["uid"] not in evicted:
            objection = _preflight.evict(cluster, pod)
            if objection:
                why = f"pod {pod['namespace']}/{pod['name']} cannot be evicted: {objection}"
            else:
                evicted[pod["uid"]] = f"{pod['namespace']}/{pod['name']}"
    return State(WAITING, why)


def _exists(cluster: Cluster, pod: PodRef) -> bool:
    found = cluster.list(f"/api/v1/namespaces/{pod['namespace']}/pods", fieldSelector=f"metadata.name={pod['name']}")
    return any(item["metadata"]["uid"] == pod["uid"] for item in found)


def _look(cluster: Cluster, namespace: str) -> Snapshot:
    apps = f"/apis/apps/v1/namespaces/{namespace}"
    daemon_set = cluster.get(f"{apps}/daemonsets/{GPUSHARE}-agent")
    revision = None
    if daemon_set and dig(daemon_set, "status", "observedGeneration") == daemon_set["metadata"]["generation"]:
        history = cluster.list(f"{apps}/controllerrevisions", labelSelector=AGENT_SELECTOR)
        revision = labels_of(max(history, key=lambda item: item["revision"], default=None)).get(
            "controller-revision-hash"
        )
    return Snapshot(
        agents=cluster.list(f"/api/v1/namespaces/{namespace}/pods", labelSelector=AGENT_SELECTOR),
        nodes={name_of(node): node for node in cluster.list("/api/v1/nodes")},
        daemon_set=daemon_set,
        revision=revision,
        events=_trouble.warnings(cluster, namespace),
    )
