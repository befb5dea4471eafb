"""A reboot, a replaced driver, and a pod that is deleted at the wrong moment."""

import contextlib
import json
import queue
import random
import runpy

import pytest

from gpushare import pods
from gpushare.agent import places
from gpushare.kube import ApiError
from gpushare.monitor import slots
from gpushare.node.hardware import AccessLost, NoDriver
from gpushare.node.health import Health
from gpushare.scheduler import evictions, extender, failed_pods
from tests.support import MEM, ROOT
from tests.unit.bench import SMALL
from tests.unit.gpu_node import asking
from tests.unit.scheduling import Cluster, gpu_node, gpu_pod
from tests.unit.watched import scene


def admit(bench, name, amount, workload=None):
    pod = asking(name, amount, place_key=workload or name)
    bench.pod_cache.update(None, pod)
    kubelet = bench.kubelet
    list(kubelet.admit(pod, MEM, lambda *call: kubelet.prefer(MEM, *call), lambda ids: kubelet.allocate(MEM, ids)))
    bench.step()


def reboot(bench, boot):
    bench.agent.stop()
    bench.kubelet.stop()
    bench.kubelet.start()
    bench.kubelet.entries.clear()
    bench.kubelet.write()
    bench.object["status"]["nodeInfo"] = {"bootID": boot}
    bench.start_agent()
    bench.settles_on({MEM: 11 + 14})
    bench.step()


def free(bench):
    return [card["free"] for card in bench.report["cards"]]


@pytest.mark.parametrize("seed", range(3))
def test_in_whatever_order_they_come_back_the_pods_of_full_cards_all_fit_again(bench, seed):
    sizes = {"a": 7, "b": 4, "c": 8, "d": 3, "e": 3}
    for name, amount in sizes.items():
        admit(bench, name, amount)
    for boot in ("second", "third"):
        reboot(bench, boot)
        assert (free(bench), len(bench.report["awaited"])) == ([0, 0], 5)
    for name in random.Random(seed).sample(sorted(sizes), 5):
        admit(bench, f"{name}-again", sizes[name], name)
    assert (free(bench), bench.report["awaited"]) == ([0, 0], [])


@pytest.mark.parametrize("cause", ["a grant that kubelet has yet to record", "the host's use"])
def test_a_place_that_is_too_large_for_a_moment_goes_to_no_other_pod(bench, cause):
    for name, amount in {"first": 4, "second": 7}.items():
        admit(bench, name, amount)
    reboot(bench, "second")
    if cause == "the host's use":
        bench.driver.hold(SMALL, None, 3000)
    else:
        bench.kubelet.allocate(MEM, bench.ids(SMALL)[:4])
    bench.wait(1)
    assert (free(bench), len(bench.report["awaited"])) == ([0, 14], 1)


def test_a_place_is_kept_only_after_a_boot_and_not_for_ever(bench):
    admit(bench, "a", 7)
    reboot(bench, "second")
    assert free(bench) == [4, 14]
    bench.clock.now += places.KEPT_SECONDS + 1
    bench.step()
    assert free(bench) == [11, 14]
    admit(bench, "b", 7)
    reboot(bench, "second")
    assert free(bench) == [11, 14]


def owned(name, amount, kind="StatefulSet", **spec):
    pod = gpu_pod(name, amount, **spec)
    pod["metadata"]["ownerReferences"] = [{"kind": kind, "name": "chat", "controller": True}]
    return pod


def test_the_scheduler_gives_a_kept_place_to_one_pod_of_its_workload_and_to_no_other():
    first, second = owned("first", 16), owned("second", 16)
    cluster = Cluster(gpu_node("a", 7, awaited=[[pods.read(first).place_key, {"0": 16384}]]), gpu_node("b", 10))
    assert "ran before its reboot" in cluster.filter(gpu_pod("stranger", 16))["FailedAndUnresolvableNodes"]["a"]
    assert (cluster.choose(owned("larger", 17)), cluster.choose(first), cluster.bind(first, "a")) == (None, "a", "")
    assert cluster.choose(second) is None


BOOT = f"Allocate failed due to no healthy devices present; cannot allocate unhealthy devices {MEM}"


@pytest.mark.parametrize(
    ("kind", "message", "metadata", "is_removed"),
    [
        ("ReplicaSet", BOOT, {}, True),
        ("Job", BOOT, {}, True),
        ("Job", BOOT, {"finalizers": ["batch.kubernetes.io/job-tracking"]}, False),
        ("Workflow", BOOT, {}, False),
        ("ReplicaSet", BOOT, {"ownerReferences": []}, False),
        ("ReplicaSet", BOOT.replace(MEM, "example.com/tuner"), {}, False),
        ("ReplicaSet", f"no single GPU has room for 2 {MEM}", {}, False),
    ],
)
def test_only_what_a_boot_leaves_of_a_gpu_pod_that_is_replaced_is_removed(kind, message, metadata, is_removed):
    pod = {**owned("p", 2, kind), "status": {"reason": "UnexpectedAdmissionError", "message": message}}
    pod["metadata"].update(metadata)
    assert bool(failed_pods.digest(pod, [MEM])) == is_removed
    under_nvidias = json.loads(json.dumps(pod).replace(MEM, "nvidia.com/gpu"))
    assert runpy.run_path(ROOT / "charts/gpu-sharing/files/cleanup.py")["is_leftover"](under_nvidias) == is_removed


@pytest.mark.parametrize(("now", "evicted"), [("urgent", ["victim"]), ("a namesake", []), (None, [])])
def test_nobody_is_evicted_for_a_pod_that_has_gone(now, evicted):
    class Api:
        done = queue.SimpleQueue()

        def get(self, _path):
            return now and gpu_pod(now, 1)

        def create(self, _path, eviction):
            self.done.put(eviction["metadata"]["name"])

    made, (victim, last, urgent) = evictions.Evictions(Api(), print), map(asking, ("victim", "last", "urgent"))
    made.request([victim], "Preempted", "", urgent)
    made.request([last], "Other", "")
    assert list(iter(Api.done.get, "last")) == evicted


def test_room_is_not_kept_for_a_preemptor_that_was_deleted_before_the_scheduler_asked(monkeypatch):
    def gone(*_):
        raise ApiError("not found", 404)

    monkeypatch.setattr(extender, "PREEMPT_AGAIN_SECONDS", 0)
    cluster = Cluster(gpu_node("a", 0, allocated=[{"victim": 23}]), gpu_pod("victim", 23, nodeName="a"))
    cluster.filter(gpu_pod("urgent", 23, priority=9))
    cluster.patch = gone
    cluster.delete("victim")
    cluster.show(gpu_node("a", 23))
    assert cluster.choose(gpu_pod("next", 1)) is None
    cluster.extender.remind()
    assert cluster.choose(gpu_pod("next", 1)) == "a"


def test_a_waiting_pod_is_told_of_a_driver_that_is_away():
    told = Cluster(gpu_node("a", problem="Driver Not Loaded")).filter(gpu_pod("p", 1))["FailedAndUnresolvableNodes"]
    assert "Driver Not Loaded" in json.dumps(told)


@pytest.mark.parametrize(
    ("answers", "restarts"),
    [
        ([[], AccessLost], True),
        ([[], NoDriver, AccessLost], True),
        ([NoDriver, AccessLost], True),
        ([AccessLost] * 3, False),
    ],
)
def test_the_agent_ends_when_its_driver_was_replaced_but_not_again_and_again(answers, restarts):
    def sight():
        answer = answers.pop(0)
        if answer:
            raise answer("mismatch")
        return answer

    health = Health()
    while len(answers) > 1:
        health.survey(sight)
    with pytest.raises(AccessLost) if restarts else contextlib.nullcontext():
        assert health.survey(sight) == "mismatch"


@pytest.mark.parametrize(("listed", "allocatable", "faulty"), [(2, "8", 0), (1, "4", 1), (0, "0", 2), (0, "2", 0)])
def test_a_card_that_nvidias_plugin_does_not_offer_is_a_fault(listed, allocatable, faulty):
    seen = scene([], [])
    seen = seen._replace(slots=dict(list(seen.slots.items())[:listed]))
    assert len(slots.unoffered(seen, {"status": {"allocatable": {"nvidia.com/gpu": allocatable}}})) == faulty
