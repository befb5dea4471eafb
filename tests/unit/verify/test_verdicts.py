from xml.etree import ElementTree

import pytest

from plugins.module_utils._model.gpu_resources import requested
from plugins.module_utils._verify import judging, proof, reports
from plugins.module_utils._verify.judging import Probe, Verdict
from tests.support import MEM, discovered, gpu, node, pod, reported

A, B = gpu("t4"), gpu("t4", 1)


def two_cards(holders=None, slices=14, slice_mib=1024):
    cards = [reported(A, slices, slice_mib, holders=holders), reported(B, slices, slice_mib)]
    return node("n", allocatable={MEM: 2 * slices}, cards=cards)


def probe(card, held=True, others=0, visible=1):
    report = {"uuid": card["uuid"], "visible_gpus": visible, "used_by_others_mib": others, "round": 2}
    return Probe("p", report, held=held)


def verdict(probes, on=None, holders=(), running=None):
    trial = judging.Trial(on or two_cards(), MEM, 1, len(probes), holders, probes)
    return judging.judge(trial, holders if running is None else running)


def test_a_node_gets_one_probe_more_than_it_has_cards_but_only_free_slots():
    assert judging.design(two_cards(), [])[0].wanted == 3
    nearly_full = node("n", allocatable={MEM: 28}, cards=[reported(A, 14, free=0), reported(B, 14, free=2)])
    assert judging.design(nearly_full, [])[0].wanted == 2
    sliced = node("n", discovered("Tesla-T4", 2), {"nvidia.com/gpu": 8})
    holders = [pod("big", "n", 6, "nvidia.com/gpu"), pod("far", "other", 2, "nvidia.com/gpu")]
    assert judging.design(sliced, holders)[0].wanted == 2


def in_transition(free, listed, allocatable=None, is_open=True):
    """Its first card is held by a pod from before a re-share, or from another plugin."""
    cards = [reported(A, 14, free=free[0], booked={"uid-old": 9000}), reported(B, 14, free=free[1], booked={})]
    report = {"listed": listed, "open": is_open}
    return node("n", allocatable=listed if allocatable is None else allocatable, cards=cards, report=report)


OLD = pod("old", "n", 60, "old.example/share")
LIMIT_TRIAL = "fractional.gpu/limit-trial"


def test_room_for_probes_is_what_the_agent_has_free_and_a_former_name_is_not_tried():
    (trial,) = judging.design(in_transition((1, 1), {MEM: 62, "old.example/share": 60}), [OLD])
    assert (trial.resource, trial.wanted, trial.holders) == (MEM, 2, [OLD])


def test_a_node_that_another_plugins_pods_fill_is_unproven_and_one_without_a_plugin_fails():
    (trial,) = judging.design(in_transition((0, 0), {MEM: 0}), [OLD])
    assert judging.judge(trial, [OLD]).verdict == "unproven"
    assert judging.design(in_transition((5, 14), {MEM: 19}, {MEM: 0}), [OLD]).verdict == "failed"


def test_a_pod_of_another_plugin_can_be_the_probes_neighbour():
    assert verdict([probe(A, others=900)], in_transition((1, 0), {MEM: 1}), [OLD]).verdict == "shared"


@pytest.mark.parametrize(
    ("on", "pods", "expected"),
    [
        (in_transition((5, 14), {MEM: 19}), [OLD], True),
        (in_transition((5, 14), {MEM: 19}), [], False),
        (in_transition((5, 14), {MEM: 19}, {MEM: 28}), [OLD], False),
        (in_transition((5, 14), {MEM: 19}, is_open=False), [OLD], False),
        (in_transition((5, 14), {MEM: 19, LIMIT_TRIAL: 1}), [OLD], True),
        (in_transition((5, 14), {MEM: 19, LIMIT_TRIAL: 1}, {MEM: 19}), [OLD], True),
        (two_cards(), [], True),
    ],
)
def test_the_proof_begins_when_status_report_and_pods_agree(on, pods, expected):
    assert judging.is_published(on, pods) is expected


def test_a_probe_requests_room_for_its_context():
    assert judging.design(two_cards(slices=100, slice_mib=149), [])[0].amount == 4


@pytest.mark.parametrize(
    ("unshared", "words"),
    [
        (two_cards(slices=1), "one pod for each GPU"),
        (node("n", {"nvidia.com/gpu.count": "4"}, {"nvidia.com/gpu": 4}), "one pod for each GPU"),
        (node("n", allocatable={MEM: 0}), "no device plugin"),
        (node("n", cards=[reported(A, 0, problem="no CDI spec")]), "no CDI spec"),
        (node("n", allocatable={MEM: 8}, ready=False), "not Ready"),
    ],
)
def test_a_node_that_cannot_share_fails_without_a_pod(unshared, words):
    result = judging.design(unshared, [])
    assert result.verdict == "failed"
    assert words in result.reason


@pytest.mark.parametrize(
    ("probes", "expected"),
    [
        ([probe(A), probe(B), probe(A)], "shared"),
        ([probe(A), probe(B)], "failed"),
        ([probe(A), probe(A, held=False)], "failed"),
        ([probe(A), probe(A, visible=2)], "failed"),
        ([probe(A), probe(A), Probe("p", failure="wrong answer")], "failed"),
        ([probe(A), Probe("p", no_slot="Insufficient")], "unproven"),
    ],
)
def test_only_contexts_held_together_on_one_uuid_prove_sharing(probes, expected):
    assert verdict(probes).verdict == expected


@pytest.mark.parametrize(
    ("card", "others", "running", "expected"),
    [(A, 900, None, "shared"), (B, 900, None, "unproven"), (A, 1, None, "unproven"), (A, 900, [], "unproven")],
)
def test_a_workload_counts_only_if_it_runs_on_that_card_and_uses_it(card, others, running, expected):
    busy = two_cards(holders={"uid-llm": [MEM, 1024, 12]})
    assert verdict([probe(card, others=others)], busy, [pod("llm", "n", 27)], running).verdict == expected


def test_a_plugin_that_kubelet_has_lost_is_named_with_its_fix():
    rejected = Probe("p", failure="kubelet says: endpoint &{nvidia.com/gpu} has been stopped, which is unexpected")
    result = verdict([probe(A), rejected])
    assert result.verdict == "failed" and "Delete the plugin's pod" in result.reason


def test_another_runs_probe_is_no_workload():
    stray = pod("llm", "n", labels={"fractional.gpu/probe": "x"})
    assert verdict([probe(A, others=900)], two_cards({"uid-llm": [MEM, 1024, 1]}), [stray]).verdict == "unproven"


def unschedulable(message):
    return {"conditions": [{"type": "PodScheduled", "reason": "Unschedulable", "message": message}]}


@pytest.mark.parametrize(
    ("status", "field", "words"),
    [
        (unschedulable(f"1 Insufficient {MEM}. preemption: none"), "no_slot", f"1 Insufficient {MEM}."),
        (unschedulable("1 no single GPU has room for 1"), "no_slot", "has room"),
        (unschedulable("1 gpushare is not taking pods here just now"), "progress", "just now"),
        (unschedulable("1 Insufficient memory."), "failure", "1 Insufficient memory."),
        (unschedulable("1 node(s) had untolerated taint"), "failure", "untolerated taint"),
        ({"phase": "Failed", "reason": "UnexpectedAdmissionError", "message": "no healthy"}, "failure", "no healthy"),
        ({"containerStatuses": [{"state": {"waiting": {"reason": "ErrImagePull"}}}]}, "failure", "ErrImagePull"),
        ({"initContainerStatuses": [{"state": {"waiting": {"reason": "ErrImagePull"}}}]}, "failure", "ErrImagePull"),
        ({"containerStatuses": [{"state": {"terminated": {"reason": "Completed"}}}]}, "failure", "Completed"),
    ],
)
def test_the_schedulers_or_kubelets_reason_is_taken_at_first_sight(status, field, words):
    seen = Probe("p")
    proof.note(seen, judging.design(two_cards(), [])[0], {**pod("p", "n"), "status": status}, [], {})
    assert words in getattr(seen, field)


def test_a_card_whose_memory_is_all_in_use_is_no_free_slot():
    seen, line = Probe("p"), {"error": "cuDevicePrimaryCtxRetain failed with CUDA_ERROR_OUT_OF_MEMORY (2)"}
    proof.note(seen, judging.design(two_cards(), [])[0], pod("p", "n"), [], line)
    assert (seen.no_slot, seen.failure) == (line["error"], None)


def test_sidecars_add_to_a_pods_request_and_init_containers_do_not():
    def container(amount, **fields):
        return {"resources": {"limits": {MEM: amount}}, **fields}

    init = [container("2", restartPolicy="Always"), container("4")]
    assert requested({"spec": {"initContainers": init, "containers": [container("1k")]}}, MEM) == 1002
    assert requested({"spec": {"initContainers": init, "containers": [container("1")]}}, MEM) == 6


def test_junit_fails_every_node_that_is_not_shared_and_stays_well_formed():
    verdicts = {"a": Verdict("shared", "ok"), "b": Verdict("unproven", "<busy>\x1b"), "c": Verdict("failed", "&")}
    result = reports.summary(verdicts)
    suite = ElementTree.fromstring(reports.as_junit(result))[0]
    assert (result["verdict"], suite.get("tests"), suite.get("failures")) == ("failed", "3", "2")
    assert [failure.get("message") for failure in suite.iter("failure")] == ["<busy>?", "&"]


def test_no_gpu_node_is_unproven_and_no_empty_green_report():
    result = reports.summary({})
    assert (result["verdict"], ElementTree.fromstring(reports.as_junit(result)).get("failures")) == ("unproven", "1")


def under_nvidias_plugin(strategy, replicas, allocatable):
    labels = {
        **discovered("Tesla-T4", 2),
        "nvidia.com/gpu.replicas": str(replicas),
        "fractional.gpu/strategy": strategy,
    }
    return node("n", {**labels, "nvidia.com/gpu.sharing-strategy": strategy}, {"nvidia.com/gpu": allocatable})


def test_the_proof_waits_for_a_plugin_that_is_between_two_configs():
    assert [judging.is_published(under_nvidias_plugin("time-slicing", 4, n), []) for n in (2, 8)] == [False, True]


def test_allocatable_must_be_cards_times_replicas():
    assert (
        "offers 4 nvidia.com/gpu, not 2 GPUs x 4"
        in judging.design(under_nvidias_plugin("time-slicing", 4, 4), []).reason
    )


def test_only_mps_probes_are_held_against_a_slice():
    slices = [judging.design(under_nvidias_plugin(kind, 4, 8), [])[0].mps_slice_mib for kind in ("mps", "time-slicing")]
    assert slices == [15360 // 4, 0]


@pytest.mark.parametrize(("cards", "expected"), [([A, B], "exclusive"), ([A, A], "failed")])
def test_exclusive_pods_must_get_distinct_cards(cards, expected):
    (trial,) = judging.design(under_nvidias_plugin("exclusive", 1, 2), [])
    trial.probes = [probe(card) for card in cards]
    assert (trial.wanted, judging.judge(trial, []).verdict) == (2, expected)


def protected(by, free=14, active=()):
    card = reported(A, 56, 256, free=free, booked={"uid-old": 256}, protection=by, active=active)
    return node("n", allocatable={MEM: 56}, cards=[card])


@pytest.mark.parametrize(
    ("by", "amount", "words"),
    [
        ("driver", 4, "refused two processes of one probe more than 1024 MiB"),
        ("agent", 2, "no hard limit: the agent"),
        ("none", 2, "nothing protects"),
    ],
)
def test_the_verdict_says_which_protection_was_shown(by, amount, words):
    (trial,) = judging.design(protected(by), [])
    manifest = proof.probe_pod(proof.Setup("ns", "image", [], 60), "run", "p", trial)
    limits = f"{A['uuid']}=1024" if by == "driver" else ""
    assert (trial.amount, manifest["spec"]["containers"][0]["command"][-1]) == (amount, limits)
    assert manifest["metadata"]["annotations"] == ({"fractional.gpu/limit": "1024Mi"} if limits else {})
    trial.probes = [probe(A), probe(A)]
    for each in trial.probes if limits else ():
        each.report["refused_above_mib"] = 1024
    found = judging.judge(trial, [])
    assert (words in found.reason, found.evidence[0]["protection"]) == (True, by)


@pytest.mark.parametrize(("active", "expected"), [(["uid-old"], "shared"), ([], "unproven")])
def test_under_its_limit_a_probe_sees_no_neighbour_so_the_agent_vouches_for_one(active, expected):
    lone = probe(A)
    lone.report["refused_above_mib"] = 1024
    assert verdict([lone], protected("driver", 4, active), [OLD]).verdict == expected
