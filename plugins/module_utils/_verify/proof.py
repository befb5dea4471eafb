"""Runs the probes of all nodes at once, and always removes them."""

import contextlib
import inspect
import json
import secrets
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from random import Random

from .._base import node_selection
from .._base.findings import GpuError
from .._base.names import LIMIT_KEY, NO_ROOM, NODE_CLOSED
from .._base.objects import Object, dig, is_ready, is_unfinished, name_of
from .._base.wait import polls, until
from .._base.wording import listing
from .._kube import pod_api, rbac
from .._kube.client import ApiError, Cluster
from .._kube.pod_api import REMOVAL_SECONDS, remove_probes, unfinished_pods
from .._model import pod_status
from .._model.components import PROBE_LABEL, RUNTIME_CLASS
from .._model.kubelet import PUBLISH_SECONDS
from .._observe.node_views import by_node
from . import interruption, judging, probe_program, sampling
from .judging import PASSING, Probe, Trial, Verdict

_NOBODY = 65534


@dataclass(frozen=True)
class Setup:
    namespace: str
    image: str
    pull_secrets: Sequence[str]
    timeout: int
    # Given the nodes on which kubelet has lost the plugin. Only a run that may change the cluster has it.
    restart_plugins: Callable[[list[str]], None] | None = None


# A further test of the trials that passed, within the same run. It returns a new verdict for each.
Sequel = Callable[[Cluster, Setup, str, Sequence[tuple[Trial, Verdict]]], list[Verdict]]


def prove(
    cluster: Cluster, setup: Setup, names: Sequence[str] | None, sequel: Sequel | None = None, sample: int = 0
) -> tuple[dict[str, Verdict], dict[str, list[str]]]:
    """The verdicts, and by profile the nodes that the sample has left out. What fails without a pod never is."""
    rbac.require_permissions(cluster, setup.namespace, rbac.TO_VERIFY)
    nodes, before = _published(cluster, names)
    pods_on = by_node(before)
    designs = {name_of(node): judging.design(node, pods_on.get(name_of(node), [])) for node in nodes}
    untested = sampling.left_out({n: d for n, d in designs.items() if isinstance(d, list)}, sample, Random())
    for name in (name for names in untested.values() for name in names):
        del designs[name]
    trials = [trial for design in designs.values() if isinstance(design, list) for trial in design]

    if not any(trial.wanted for trial in trials):
        verdicts = [judging.judge(trial, []) for trial in trials]
    else:
        with _run(cluster, setup) as (setup, run):
            for trial in trials:
                trial.needed_tolerations = _needed_tolerations(cluster, setup, run, trial)
            start(cluster, setup, run, trials, probe_pod)
            _follow(cluster, setup, run, trials)
            _again_with_new_plugins(cluster, setup, run, trials)
            _again_with_runtime_class(cluster, setup, run, trials)
            running = still_running(cluster, before)
            verdicts = [judging.judge(trial, running) for trial in trials]
            passed = [pair for pair in zip(trials, verdicts, strict=False) if pair[1].verdict in PASSING]
            if sequel and passed:
                remove_probes(cluster, setup.namespace, f"{PROBE_LABEL}={run}")
                _published(cluster, list(designs))
                revised = iter(sequel(cluster, setup, run, passed))
                verdicts = [next(revised) if verdict.verdict in PASSING else verdict for verdict in verdicts]
    in_order = iter(verdicts)
    by_name = {
        name: judging.worst([next(in_order) for _ in design]) if isinstance(design, list) else design
        for name, design in designs.items()
    }
    return by_name, untested


def still_running(cluster: Cluster, before: Sequence[Object]) -> list[Object]:
    still = {pod["metadata"]["uid"] for pod in unfinished_pods(cluster) if _is_running(pod)}
    return [pod for pod in before if _is_running(pod) and pod["metadata"]["uid"] in still]


def probe_pod(setup: Setup, run: str, name: str, trial: Trial, seconds: int | None = None) -> Object:
    """It computes for `seconds`; by default, for longer than we wait."""
    seconds = setup.timeout + 10 if seconds is None else seconds
    on_node = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [name_of(trial.node)]}]}
    # Kubernetes's own taints say that the node is cordoned or unwell; those we respect.
    taints = [t for t in dig(trial.node, "spec", "taints") or [] if not t["key"].startswith("node.kubernetes.io/")]
    # MPS serves one user at a time, and would keep a probe of another waiting. Most GPU images run as root.
    user = _user_of(trial.holders[0]) if trial.mps_slice_mib and trial.holders else _NOBODY
    limits = ",".join(f"{uuid}={mib}" for uuid, mib in trial.hard_limits.items())
    arguments = [str(seconds), str(trial.mps_slice_mib), limits]
    # So that no default limit of the namespace or the cluster lets it have more than its request.
    annotations = {LIMIT_KEY: f"{min(trial.request_mib.values())}Mi"} if limits else {}
    container = {
        "name": "probe",
        "image": setup.image,
        "command": ["python3", "-c", inspect.getsource(probe_program), *arguments],
        "resources": {
            "requests": {"cpu": "10m", "memory": "64Mi"},
            "limits": {"memory": "1Gi", trial.resource: str(trial.amount)},
        },
        # Where Google's plugin puts the driver. NVIDIA's own images set the same.
        "env": [{"name": "LD_LIBRARY_PATH", "value": "/usr/local/nvidia/lib64"}],
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "securityContext": {
            "allowPrivilegeEscalation": False,
            "capabilities": {"drop": ["ALL"]},
            "readOnlyRootFilesystem": True,
        },
    }
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": name, "labels": {PROBE_LABEL: run}, "annotations": annotations},
        "spec": {
            "containers": [container],
            # Through the scheduler, not nodeName, as a workload would come.
            "affinity": {
                "nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [on_node]}}
            },
            "tolerations": [{"key": t["key"], "operator": "Exists", "effect": t["effect"]} for t in taints],
            "runtimeClassName": trial.runtime_class,
            "imagePullSecrets": [{"name": secret} for secret in setup.pull_secrets],
            "restartPolicy": "Never",
            # Frees the slot even if we are killed.
            "activeDeadlineSeconds": setup.timeout + 30,
            "terminationGracePeriodSeconds": 5,
            "automountServiceAccountToken": False,
            "enableServiceLinks": False,
            "securityContext": {
                "runAsNonRoot": user != 0,
                "runAsUser": user,
                "seccompProfile": {"type": "RuntimeDefault"},
            },
        },
    }


def _needed_tolerations(cluster: Cluster, setup: Setup, run: str, trial: Trial) -> list[str]:
    """Asks what admission would give a pod that has none of its own."""
    taints = node_selection.lasting_taints(trial.node)
    pod = probe_pod(setup, run, f"gpu-probe-{run}", trial)
    pod["spec"]["tolerations"] = []
    # The probes will meet the same refusal, and report it.
    with contextlib.suppress(ApiError):
        path = f"/api/v1/namespaces/{setup.namespace}/pods"
        pod = cluster.call("POST", path, pod, query={"dryRun": "All"}) if taints else pod
    return sorted({taint["key"] for taint in node_selection.untolerated(pod["spec"], taints)})


def _is_running(pod: Object) -> bool:
    return bool(dig(pod, "status", "phase") == "Running" and not dig(pod, "metadata", "deletionTimestamp"))


def _published(cluster: Cluster, names: Sequence[str] | None) -> tuple[list[Object], list[Object]]:
    """The nodes to test and all unfinished pods, as soon as they agree."""
    for _ in polls(PUBLISH_SECONDS):
        nodes = cluster.list("/api/v1/nodes")
        strangers = sorted(set(names or ()) - set(map(name_of, nodes)))
        if strangers:
            raise GpuError(f"There is no node {listing(strangers)}. The nodes are {listing(map(name_of, nodes))}.")
        nodes = judging.nodes_to_test(nodes) if names is None else [n for n in nodes if name_of(n) in names]
        pods = unfinished_pods(cluster) if nodes else []
        pods_on = by_node(pods)
        if all(judging.is_published(node, pods_on.get(name_of(node), [])) for node in nodes if is_ready(node)):
            break
    return nodes, pods


@contextlib.contextmanager
def _run(cluster: Cluster, setup: Setup) -> Iterator[tuple[Setup, str]]:
    """Where our namespace is not there, it makes one that nobody else would use."""
    run, is_made = secrets.token_hex(4), False
    is_missing = cluster.get(f"/api/v1/namespaces/{setup.namespace}") is None
    setup = replace(setup, namespace=f"gpu-probe-{run}") if is_missing else setup
    namespace = f"/api/v1/namespaces/{setup.namespace}"

    def clean_up() -> None:
        remove_probes(cluster, setup.namespace, f"{PROBE_LABEL}={run}")
        if is_made:
            cluster.delete(namespace)
            until(lambda: not cluster.get(namespace), REMOVAL_SECONDS)

    with interruption.always(clean_up):
        if is_missing:
            # With a label, so that uninstall removes it should we be killed.
            metadata = {"name": setup.namespace, "labels": {PROBE_LABEL: run}}
            with interruption.postponed():
                is_made = bool(cluster.call("POST", "/api/v1/namespaces", {"metadata": metadata}))
            # No pod is admitted until a controller has made this account.
            until(lambda: cluster.get(f"{namespace}/serviceaccounts/default"), 30)
        for leftover in cluster.list(f"{namespace}/pods", labelSelector=PROBE_LABEL):
            if not is_unfinished(leftover):
                cluster.delete(f"{namespace}/pods/{name_of(leftover)}")
        yield setup, run


def _user_of(pod: Object) -> int:
    places = [*pod["spec"]["containers"], pod["spec"]]
    return next((user for user in (dig(p, "securityContext", "runAsUser") for p in places) if user is not None), 0)


def start(cluster: Cluster, setup: Setup, run: str, trials: Sequence[Trial], make_pod: Callable[..., Object]) -> None:
    for trial in trials:
        trial.probes = [Probe(f"gpu-probe-{run}-{secrets.token_hex(3)}") for _ in range(trial.wanted)]
        for probe in trial.probes:
            try:
                pod = make_pod(setup, run, probe.name, trial)
                with interruption.postponed():
                    cluster.call("POST", f"/api/v1/namespaces/{setup.namespace}/pods", pod)
            except ApiError as error:
                probe.failure = f"the API server says: {error.reason}"


def _again_with_new_plugins(cluster: Cluster, setup: Setup, run: str, trials: Sequence[Trial]) -> None:
    rejected = [trial for trial in trials if trial.has_lost_plugin]
    if rejected and setup.restart_plugins:
        remove_probes(cluster, setup.namespace, f"{PROBE_LABEL}={run}")
        setup.restart_plugins(sorted({name_of(trial.node) for trial in rejected}))
        start(cluster, setup, run, rejected, probe_pod)
        _follow(cluster, setup, run, rejected)


def _again_with_runtime_class(cluster: Cluster, setup: Setup, run: str, trials: Sequence[Trial]) -> None:
    """Without CDI, NVIDIA's plugin gives a GPU only to pods of that class. The verdict then says so."""
    empty_handed = [
        trial
        for trial in trials
        if trial.resource.startswith("nvidia.com/")
        and any(probe_program.NO_LIBRARY in (p.failure or "") for p in trial.probes)
    ]
    if empty_handed and cluster.get(f"/apis/node.k8s.io/v1/runtimeclasses/{RUNTIME_CLASS}"):
        remove_probes(cluster, setup.namespace, f"{PROBE_LABEL}={run}")
        for trial in empty_handed:
            trial.runtime_class = RUNTIME_CLASS
        start(cluster, setup, run, empty_handed, probe_pod)
        _follow(cluster, setup, run, empty_handed)


def _follow(cluster: Cluster, setup: Setup, run: str, trials: Sequence[Trial]) -> None:
    path = f"/api/v1/namespaces/{setup.namespace}/pods"
    for _ in polls(setup.timeout):
        pods = {name_of(pod): pod for pod in cluster.list(path, labelSelector=f"{PROBE_LABEL}={run}")}
        events = pod_api.warning_events(cluster, setup.namespace)
        for trial in filter(_is_open, trials):
            taking_part = [probe for probe in trial.probes if not probe.is_out]
            # Only a round computed after a fresh reading of all shows that they overlapped.
            all_reported = all(probe.report for probe in taking_part)
            for probe in taking_part:
                pod = pods.get(probe.name)
                started = pod and dig(pod, "status", "phase") != "Pending"
                note(probe, trial, pod, events, last_line(cluster, path, probe) if started else {})
                if all_reported and probe.report:
                    probe.round_to_pass = probe.round_to_pass or probe.report["round"]
                    probe.held = probe.report["round"] > probe.round_to_pass
        if not any(map(_is_open, trials)):
            return


def _is_open(trial: Trial) -> bool:
    return not any(p.failure for p in trial.probes) and any(not p.held and not p.is_out for p in trial.probes)


def last_line(cluster: Cluster, path: str, probe: Probe) -> Object:
    try:
        log = cluster.text("GET", f"{path}/{probe.name}/log", query={"container": "probe", "tailLines": "1"})
        return dict(json.loads(log))
    except ApiError as error:
        return {"unreadable": error.reason}
    except (ValueError, TypeError):
        return {}


def note(probe: Probe, trial: Trial, pod: Object | None, events: Sequence[Object], line: Object) -> None:
    """Brings what is known of a probe up to date."""
    if pod is None or dig(pod, "metadata", "deletionTimestamp"):
        probe.failure = "somebody deleted it"
        return
    trouble = line.get("error") or pod_status.of_pod(pod, events)
    if trouble and NODE_CLOSED in trouble:
        probe.progress = trouble
        return
    cordoned = dig(trial.node, "spec", "unschedulable") and pod_status.unschedulable(pod)
    full = (f"Insufficient {trial.resource}", "Too many pods", NO_ROOM, "CUDA_ERROR_OUT_OF_MEMORY")
    if trouble and (cordoned or any(sign in trouble for sign in full)):
        probe.no_slot = trouble
    elif trouble:
        probe.failure = trouble
    elif "round" in line:
        probe.report = line
    unreadable = f"; its log cannot be read: {line['unreadable']}" if "unreadable" in line else ""
    probe.progress = pod_status.progress(pod, events) + unreadable
