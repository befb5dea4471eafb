"""Which probes a node needs, and what their reports prove. Pure."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from .._base.names import PROFILE_LABEL
from .._base.objects import Object, condition, dig, full_name, is_ready, labels_of, name_of
from .._base.protection import AGENT, DRIVER
from .._base.quantities import count
from .._base.wording import listing
from .._model.agent_report import listed_for_workloads, report_of, reported_offer, reported_problems
from .._model.components import PROBE_LABEL, runs_mps
from .._model.gpu_resources import offered, requested
from .._model.kubelet import LOST_PLUGIN, LOST_PLUGIN_CAUSE, LOST_PLUGIN_FIX
from .._observe.node_views import view_of
from .._strategies.serving import is_exclusive

SHARED, EXCLUSIVE, UNPROVEN, FAILED = "shared", "exclusive", "unproven", "failed"
PASSING = (SHARED, EXCLUSIVE)
# A probe requests what a CUDA context may take, so that it never squeezes a workload.
CONTEXT_MIB = 512
# Under the driver's limit a larger context would not start.
LIMITED_MIB = 1024
# An idle card shows a few MiB in use; a CUDA context takes far more.
LEAST_CONTEXT_MIB = 50
_MOST_CARDS = 8


@dataclass
class Probe:
    name: str
    # The last line that it printed.
    report: Object | None = None
    # Its round when the last of its fellows had reported, and whether it has computed another since.
    round_to_pass: int | None = None
    held: bool = False
    no_slot: str | None = None
    failure: str | None = None
    progress: str = "it was not created"

    @property
    def is_out(self) -> bool:
        return bool(self.no_slot or self.failure)


@dataclass
class Trial:
    """One resource of one node."""

    node: Object
    resource: str
    amount: int
    wanted: int
    # The unfinished pods that hold the resource there.
    holders: Sequence[Object]
    probes: list[Probe] = field(default_factory=list)
    # The profile says that each pod has a GPU to itself, so that is what must be shown.
    exclusive: bool = False
    mps_slice_mib: int = 0
    # Set for a second attempt, where the runtime has no CDI.
    runtime_class: str | None = None
    # The keys of the taints that the probes tolerate, and that a pod is given no toleration for.
    needed_tolerations: Sequence[str] = ()

    @property
    def cards(self) -> list[Object]:
        return _cards(self.node, self.resource)

    @property
    def has_lost_plugin(self) -> bool:
        return any(LOST_PLUGIN in (probe.failure or "") for probe in self.probes)

    @property
    def request_mib(self) -> dict[str, int]:
        """By card UUID, under gpushare."""
        return {card["uuid"]: self.amount * card["slice_mib"] for card in self.cards}

    @property
    def hard_limits(self) -> dict[str, int]:
        limited = {card["uuid"] for card in self.cards if card.get("protection") == DRIVER}
        return {uuid: mib for uuid, mib in self.request_mib.items() if uuid in limited}


@dataclass(frozen=True)
class Verdict:
    verdict: str
    reason: str
    evidence: list[dict[str, Any]] = field(default_factory=list)


def nodes_to_test(nodes: Sequence[Object]) -> list[Object]:
    """Those with a profile; on a cluster that we did not set up, all that show a GPU."""
    return [n for n in nodes if PROFILE_LABEL in labels_of(n)] or [n for n in nodes if view_of(n).has_gpu]


def design(node: Object, pods: Sequence[Object]) -> list[Trial] | Verdict:
    """The trials to run, or the verdict if no pod is needed for it."""
    if not is_ready(node):
        return Verdict(FAILED, f"the node is not Ready: {condition(node, 'Ready').get('message', 'kubelet is silent')}")
    resources = _advertised(node)
    if not resources:
        why = "; ".join(reported_problems(node)) or "no device plugin is registered with its kubelet"
        return Verdict(FAILED, f"sharing is off: the node offers no GPU resource, because {why}")

    labels, trials = labels_of(node), []
    for resource, allocatable in resources.items():
        cards = _cards(node, resource)
        prefix = resource.removesuffix(".shared")
        number = len(cards) or count(labels.get(f"{prefix}.count"))
        replicas = 0 if cards else count(labels.get(f"{prefix}.replicas"))
        exclusive = is_exclusive(labels, resource, replicas)
        if miscount := _miscount(node, resource, allocatable):
            return Verdict(FAILED, miscount)
        if allocatable <= max(number, 1) and not exclusive:
            continue
        amount = max(map(_slices_for_a_probe, cards), default=1) or 1
        allocated = {uid for card in cards for uid in card["booked"]}
        here = [pod for pod in pods if dig(pod, "spec", "nodeName") == name_of(node)]
        holders = [pod for pod in here if requested(pod, resource) or pod["metadata"]["uid"] in allocated]
        if cards:
            # A pod's request no longer tells its memory once it is from before a re-share, or from another plugin.
            room = sum(card["free"] // amount for card in cards)
        else:
            room = max(allocatable - sum(requested(pod, resource) for pod in holders), 0) // amount
        # With one probe more than there are cards, two must meet, however the plugin spreads them.
        wanted = min(room, (number or _MOST_CARDS) + 1)
        mps = runs_mps(labels) and replicas
        slice_mib = count(labels.get("nvidia.com/gpu.memory")) // replicas if mps else 0
        trials.append(Trial(node, resource, amount, wanted, holders, exclusive=exclusive, mps_slice_mib=slice_mib))
    slots = ", ".join(f"{number} {resource}" for resource, number in resources.items())
    return trials or Verdict(FAILED, f"sharing is off: the node offers {slots}, which is one pod for each GPU")


def _cards(node: Object, resource: str) -> list[Object]:
    return [card for card in report_of(node)["cards"] if card["resource"] == resource and card["slices"]]


def _slices_for_a_probe(card: Object) -> int:
    """Never more than half a card, or two probes could not meet."""
    mib = LIMITED_MIB if card.get("protection") == DRIVER else CONTEXT_MIB
    return int(min(-(-mib // card["slice_mib"]), card["slices"] // 2))


def is_published(node: Object, pods: Sequence[Object]) -> bool:
    """Whether the node's status, its labels, the agent's report and the pods agree; each follows with a delay."""
    unfinished = {pod["metadata"]["uid"] for pod in pods}
    report = report_of(node)
    counted = {uid for card in report["cards"] for uid in card["booked"]}
    allocatable = offered(node)
    in_step = all(allocatable.get(resource, 0) == number for resource, number in listed_for_workloads(node).items())
    # NVIDIA's plugin serves its default config for a moment whenever the sidecar that picks the node's restarts.
    in_step &= not any(_miscount(node, resource, number) for resource, number in allocatable.items())
    return in_step and counted <= unfinished and bool(report["open"])


def _miscount(node: Object, resource: str, allocatable: int) -> str | None:
    labels, prefix = labels_of(node), resource.removesuffix(".shared")
    number, replicas = count(labels.get(f"{prefix}.count")), count(labels.get(f"{prefix}.replicas"))
    if _cards(node, resource) or number * replicas in (0, allocatable):
        return None
    return f"it offers {allocatable} {resource}, not {number} GPUs x {replicas} replicas"


def _advertised(node: Object) -> dict[str, int]:
    """As at rest: the agent also lists what earlier pods hold, even under a name that it no longer offers."""
    allocatable, listed = offered(node), listed_for_workloads(node)
    if any(number and resource not in allocatable for resource, number in listed.items()):
        return allocatable
    return {**{resource: n for resource, n in allocatable.items() if resource not in listed}, **reported_offer(node)}


def judge(trial: Trial, running: Sequence[Object]) -> Verdict:
    """`running` are the pods that were Running both before and after the probes held their contexts."""
    if trial.has_lost_plugin:
        return Verdict(FAILED, f"{LOST_PLUGIN_CAUSE} {LOST_PLUGIN_FIX}")
    for probe in trial.probes:
        if probe.failure:
            return Verdict(FAILED, f"probe {probe.name}: {probe.failure}")
        if probe.report and probe.report["visible_gpus"] != 1:
            return Verdict(FAILED, f"probe {probe.name} sees {probe.report['visible_gpus']} GPUs instead of its own")
    unfinished = [probe for probe in trial.probes if not probe.held and not probe.is_out]
    if unfinished:
        slowest = min(unfinished, key=lambda probe: probe.report is not None)
        return Verdict(FAILED, f"no answer in time (gpu_sharing_timeout): {slowest.progress}")

    by_gpu: dict[str, list[Probe]] = {}
    for probe in trial.probes:
        if probe.held and probe.report:
            by_gpu.setdefault(probe.report["uuid"], []).append(probe)
    evidence = [_evidence(trial, uuid, probes, running) for uuid, probes in by_gpu.items()]
    best = max(evidence, key=lambda entry: len(entry["probes"]) + len(entry["workloads"]), default=None)
    together = best is not None and len(best["probes"]) + len(best["workloads"]) > 1
    remark = "; MPS held each to its slice" if trial.mps_slice_mib else ""
    remark += f"; pods need runtimeClassName: {trial.runtime_class}" if trial.runtime_class else ""
    remark += f"; pods need a toleration for {listing(trial.needed_tolerations)}" if trial.needed_tolerations else ""
    if best and together:
        remark += _protection_shown(evidence)
        pods = [f"{len(best['probes'])} probe{'s' if len(best['probes']) > 1 else ''}", *best["workloads"][:3]]
        reason = f"{' and '.join(pods)} ran together on {best['gpu']}"
        if trial.exclusive:
            return Verdict(FAILED, f"each pod should have a GPU to itself, but {reason}", evidence)
        return Verdict(SHARED, reason + remark, evidence)
    if trial.exclusive and by_gpu:
        device = "MIG instance" if all(uuid.startswith("MIG-") for uuid in by_gpu) else "GPU"
        return Verdict(EXCLUSIVE, f"each of {len(by_gpu)} probes got a {device} of its own{remark}", evidence)

    refused = next((probe.no_slot for probe in trial.probes if probe.no_slot), None)
    if not refused and not trial.holders:
        return Verdict(FAILED, f"sharing is off: each of {len(by_gpu)} probes got a GPU of its own", evidence)
    if not by_gpu:
        why = refused or f"{len(trial.holders)} pods hold the node's {trial.resource}"
        return Verdict(UNPROVEN, f"no free slot for a probe: {why}")
    why = refused or "no running workload was seen to use that GPU"
    return Verdict(UNPROVEN, f"a probe ran, but there is no free slot beside it: {why}", evidence)


def _protection_shown(evidence: Sequence[Object]) -> str:
    limits = [entry["refused_above_mib"] for entry in evidence if entry.get("refused_above_mib")]
    others = {entry.get("protection") for entry in evidence if not entry.get("refused_above_mib")} - {None}
    parts = (
        [f"; hard limit shown: the driver refused two processes of one probe more than {min(limits)} MiB"]
        if limits
        else []
    )
    where = " on other GPUs" if limits else ""
    parts += [f"; no hard limit{where}: the agent protects requests"] if AGENT in others else []
    parts += [f"; nothing protects requests{where} (enforce: report)"] if others - {AGENT} else []
    return "".join(parts)


def _evidence(trial: Trial, uuid: str, probes: Sequence[Probe], running: Sequence[Object]) -> dict[str, Any]:
    others_mib = min((probe.report or {})["used_by_others_mib"] or 0 for probe in probes)
    reported = next((card for card in report_of(trial.node)["cards"] if card["uuid"] == uuid), None)
    on_card = [*reported["holders"], *reported["booked"]] if reported else []
    only_card = labels_of(trial.node).get("nvidia.com/gpu.count") == "1"
    protection = {"protection": reported["protection"]} if reported and reported.get("protection") else {}
    if limit := (probes[0].report or {}).get("refused_above_mib"):
        protection["refused_above_mib"] = limit
        # Under its limit a probe is shown no other's memory, so the agent must say who has a context there.
        on_card = reported["active"] if reported else []
    neighbours = [
        full_name(pod)
        for pod in running
        if dig(pod, "spec", "nodeName") == name_of(trial.node)
        and not trial.exclusive
        and PROBE_LABEL not in labels_of(pod)
        and (pod["metadata"]["uid"] in on_card if reported else only_card and requested(pod, trial.resource))
    ]
    return {
        "gpu": uuid,
        "resource": trial.resource,
        "probes": [probe.name for probe in probes],
        # A workload that holds a slot but no memory has no context, and proves nothing.
        "workloads": neighbours if len(probes) == 1 and (limit or others_mib >= LEAST_CONTEXT_MIB) else [],
        "used_by_others_mib": others_mib,
        **protection,
    }


def worst(verdicts: Sequence[Verdict]) -> Verdict:
    lead = min(verdicts, key=lambda entry: (FAILED, UNPROVEN, SHARED, EXCLUSIVE).index(entry.verdict))
    return Verdict(lead.verdict, lead.reason, [item for entry in verdicts for item in entry.evidence])
