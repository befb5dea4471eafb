"""Whether a node has come to its goal, and if not, what is missing. Pure."""

from __future__ import annotations

from typing import NamedTuple

from . import _controllers, _resources, _trouble
from ._cluster import Object
from ._goals import Goal
from ._objects import (
    booked_pods,
    count,
    dig,
    is_ready,
    labels_of,
    listed_offer,
    name_of,
    offered,
    report_of,
    reported_offer,
    reported_problems,
)
from ._profiles import Profile
from ._slices import Card
from ._snapshot import Snapshot
from ._stack import (
    AGENT_SET,
    GFD_SET,
    LAYOUT_STATE_LABEL,
    MIG_MANAGER_SET,
    MONITOR_SET,
    MPS_RELAY_SET,
    NFD_SET,
    OPERATOR_SETS,
    PLUGIN,
    PLUGIN_SWITCH,
    PRODUCT_LABEL,
    TOOLKIT_SET,
    is_plugin,
)
from ._table import amounts

WAITING, DOUBTFUL, FAILED = "waiting", "doubtful", "failed"
# How long a fault must last to count. It is longer than the agent takes to look at its cards again.
DOUBT_SECONDS = 8


class Missing(NamedTuple):
    """DOUBTFUL is a fault that may be a leftover from just before the run."""

    kind: str
    why: str


def before_withdrawal(name: str, goal: Goal, snapshot: Snapshot) -> Missing | None:
    """What stands between the node and offering nothing."""
    ours = [
        kind for kind in snapshot.daemon_sets if kind in (AGENT_SET, MONITOR_SET, GFD_SET) or kind.startswith(PLUGIN)
    ]
    left = [pod for kind in ours for pod in snapshot.on(name, kind)]
    if left:
        return Missing(WAITING, f"pod {name_of(left[0])} has not ended")
    return _unpublished(snapshot.nodes[name], dict.fromkeys([*goal["former"], *goal["lapsing"]], 0))


def before_layout(name: str, layout: str, snapshot: Snapshot, replaced: list[str]) -> Missing | None:
    state = labels_of(snapshot.nodes[name]).get(LAYOUT_STATE_LABEL)
    if state == "failed":
        pods = " ".join(map(name_of, snapshot.on(name, MIG_MANAGER_SET)))
        why = f"the MIG manager could not apply {layout}: the card may lack it, or a process may hold the card"
        return Missing(FAILED, f"{why}. See `kubectl -n {snapshot.home.operator} logs {pods}`")
    if state == "success":
        return None
    # Once at work it may stop kubelet or reboot the node, which would look like a fault of its pod.
    manager = None if state else of_daemon(name, MIG_MANAGER_SET, snapshot, replaced)
    return manager or Missing(WAITING, f"the MIG manager has not applied {layout} (its state is {state or 'unset'})")


def before_return(name: str, goal: Goal, snapshot: Snapshot) -> Missing | None:
    """What stands between a restored node and being served by the Operator's plugin again."""
    node = snapshot.nodes[name]
    if labels_of(node).get(PLUGIN_SWITCH, "true") != "true" or OPERATOR_SETS.plugin not in snapshot.daemon_sets:
        return None
    serving = OPERATOR_SETS.discovery, OPERATOR_SETS.plugin
    pods = [of_daemon(name, kind, snapshot, goal["replace"]) for kind in serving if kind in snapshot.daemon_sets]
    silent = None if offered(node) else Missing(WAITING, "the Operator's plugin offers nothing")
    return next(filter(None, pods), silent)


def before_goal(name: str, goal: Goal, profile: Profile, snapshot: Snapshot) -> Missing | None:
    node, serving = snapshot.nodes[name], snapshot.home.daemon_sets_for(profile)
    missing = _discovery(name, serving.discovery, goal, snapshot)
    if profile["strategy"] == "gpushare":
        # Discovery adds only labels here, so its troubles do not hold the node up.
        return _agent(node, goal, profile, snapshot) or (missing if missing and missing.kind == WAITING else None)

    relay = MPS_RELAY_SET if serving.mps == OPERATOR_SETS.mps and snapshot.home.operator else None
    for daemon_set in filter(None, (relay, serving.mps, serving.plugin)):
        missing = missing or of_daemon(name, daemon_set, snapshot, goal["replace"])
    monitor = _controllers.spec_of(snapshot.daemon_sets.get(MONITOR_SET))
    if monitor and _controllers.selects(monitor, name, labels_of(node)):
        missing = missing or of_daemon(name, MONITOR_SET, snapshot, [])
    if not goal["resources"]:
        return missing or (None if offered(node) else Missing(WAITING, "the plugin offers nothing"))
    labels, replicas = labels_of(node), profile.get("replicas", 1)
    wanted = {
        resource: number or max(count(labels.get(f"{resource.removesuffix('.shared')}.count")), 1) * replicas
        for resource, number in goal["resources"].items()
    }
    return missing or _unpublished(node, {**dict.fromkeys(goal["former"], 0), **wanted})


def of_daemon(name: str, daemon_set: str, snapshot: Snapshot, replaced: list[str]) -> Missing | None:
    """What keeps the DaemonSet's pod on the node from running."""
    pod = _successor(name, daemon_set, snapshot, replaced)
    if pod is None:
        refusal = None if snapshot.on(name, daemon_set) else snapshot.refusal(daemon_set)
        if refusal:
            return Missing(DOUBTFUL, f"no pod of {daemon_set} can be created: {refusal}")
        if snapshot.is_wanted_nowhere(daemon_set) and (
            daemon_set in (AGENT_SET, MIG_MANAGER_SET) or is_plugin(daemon_set)
        ):
            return Missing(
                DOUBTFUL, f"the DaemonSet {daemon_set} selects no node; check the chart values that you added"
            )
        return Missing(WAITING, f"the DaemonSet {daemon_set} has not put its newest pod there")
    trouble = _trouble.of_pod(pod, snapshot.events)
    if trouble and _trouble.NO_RUNTIME in trouble and TOOLKIT_SET in snapshot.daemon_sets:
        return Missing(WAITING, f"the GPU Operator has not set up the runtime: {_preparation(name, snapshot)}")
    if trouble:
        return Missing(DOUBTFUL, f"pod {name_of(pod)} does not run; {trouble}")
    # NVIDIA's pods have no probes, so Ready means that the sidecar which picks their config is up too.
    running = dig(pod, "status", "phase") == "Running" if daemon_set in (AGENT_SET, NFD_SET) else is_ready(pod)
    return None if running else Missing(WAITING, _trouble.progress(pod, snapshot.events))


def _preparation(name: str, snapshot: Snapshot) -> str:
    pods = [
        pod
        for kind in snapshot.daemon_sets
        if "driver" in kind or kind == TOOLKIT_SET
        for pod in snapshot.on(name, kind)
    ]
    news = [_trouble.of_pod(pod, snapshot.events) or _trouble.progress(pod, snapshot.events) for pod in pods]
    return "; ".join(news) or "its toolkit has no pod there"


def _successor(name: str, daemon_set: str, snapshot: Snapshot, replaced: list[str]) -> Object | None:
    for pod in snapshot.on(name, daemon_set):
        is_new = pod["metadata"]["uid"] not in replaced and snapshot.is_current(pod, daemon_set)
        # An MPS daemon that has clients is left as it is.
        if not dig(pod, "metadata", "deletionTimestamp") and (is_new or daemon_set.endswith("-mps-control-daemon")):
            return pod
    return None


def _discovery(name: str, daemon_set: str, goal: Goal, snapshot: Snapshot) -> Missing | None:
    if goal["discovered"] is None:
        return None
    labels = labels_of(snapshot.nodes[name])
    missing = of_daemon(name, daemon_set, snapshot, goal["replace"])
    if missing or (PRODUCT_LABEL in labels and goal["discovered"].items() <= labels.items()):
        return missing
    wanted = ", ".join(f"{key}={value}" for key, value in goal["discovered"].items())
    return Missing(WAITING, f"the labels {wanted} have not arrived; is node-feature-discovery's master running?")


def _agent(node: Object, goal: Goal, profile: Profile, snapshot: Snapshot) -> Missing | None:
    missing = of_daemon(name_of(node), AGENT_SET, snapshot, [])
    pod, report = _successor(name_of(node), AGENT_SET, snapshot, []), report_of(node)
    if missing or pod is None:
        return missing
    if report.get("pod") != pod["metadata"]["uid"] or report["profile"] != profile:
        return Missing(WAITING, f"the agent has not reported on its profile; see the log of {name_of(pod)}")
    if not is_ready(pod):
        return Missing(WAITING, f"the agent has not registered with kubelet; see the log of {name_of(pod)}")

    measured = _resources.totals(_resources.cuts(profile, [Card.from_dict(card) for card in report["cards"]]))
    wanted = {**measured, **{resource: n for resource, n in goal["resources"].items() if n is not None}}
    if not wanted or reported_offer(node) != wanted:
        problems = reported_problems(node) or [f"the agent offers {amounts(reported_offer(node))}"]
        return Missing(DOUBTFUL, f"it should offer {amounts(wanted or goal['resources'])}, but {'; '.join(problems)}")
    if goal["spared"] and "listed" not in report:
        why = "its agent is too old to count the pods of another plugin, and sells their memory again"
        return Missing(FAILED, f"{why}. Give gpu_sharing_image an image of this release, or stop those pods")
    if not report.get("open", True):
        return Missing(WAITING, f"the agent is not taking pods yet; see the log of {name_of(pod)}")
    for evicted in (ref for ref in goal["evict"] if ref["uid"] in booked_pods(node)):
        return Missing(WAITING, f"the agent still counts pod {evicted['namespace']}/{evicted['name']}")
    return _unpublished(node, {**dict.fromkeys([*goal["former"], *goal["lapsing"], *wanted], 0), **listed_offer(node)})


def _unpublished(node: Object, wanted: dict[str, int]) -> Missing | None:
    allocatable = {resource: count(dig(node, "status", "allocatable", resource)) for resource in wanted}
    if allocatable == wanted:
        return None
    return Missing(WAITING, f"kubelet publishes {amounts(allocatable)} instead of {amounts(wanted)}")
