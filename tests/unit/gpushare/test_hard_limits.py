"""The trial of the driver's limit, and what containers get before and after it. tests/cluster has the real runtime."""

import json
from dataclasses import replace

import pytest
import yaml

from gpushare.agent import hard_limits, limit_switch
from gpushare.agent.cdi import CdiSpecs
from gpushare.agent.report import Reporter
from gpushare.limits import Terms
from gpushare.names import LIMIT_TRIAL
from tests.support import DEFAULT, MEM, eventually
from tests.unit.bench import CARDS, LARGE, SMALL
from tests.unit.gpu_node import asking, stock_of

ALIYUN = "aliyun.com/gpu-mem"
HOOK_FAILS = (
    "error running createRuntime hook #0: exit status 1, stdout: , stderr: failed to set memory limits: unknown"
)


def install(bench, driver="620.70", stamp="first"):
    bench.stock = stock_of(CARDS, driver=driver, stamps={card.key: stamp for card in CARDS if stamp})
    bench.step()


def is_called(bench):
    """Kubelet publishes what the agent lists."""
    bench.object["status"]["allocatable"][LIMIT_TRIAL] = str(len(bench.kubelet.healthy(LIMIT_TRIAL)))
    bench.step()
    return LIMIT_TRIAL in bench.object["metadata"]["labels"]


def trial(bench, outcome=lambda uuids: {"trial_result": json.dumps(dict.fromkeys(uuids, ""))}):
    """Plays the DaemonSet's pod, and returns the cards that it got."""
    eventually(lambda: is_called(bench), 15)
    ids = bench.kubelet.healthy(LIMIT_TRIAL)
    grant = bench.kubelet.allocate(LIMIT_TRIAL, ids)
    assert variables(bench, grant).keys() >= {"NVIDIA_GPU_MEMORY_REQUEST", "NVIDIA_GPU_MEMORY_LIMIT"}
    uuids = grant.envs["NVIDIA_VISIBLE_DEVICES"].split(",")
    bench.pod_cache.update(None, asking("trial", 1, resource=LIMIT_TRIAL, **outcome(uuids)))
    bench.kubelet.record("trial", "c0", LIMIT_TRIAL, ids, grant)
    eventually(lambda: not is_called(bench) and not bench.kubelet.healthy(LIMIT_TRIAL), 15)
    bench.end("trial")
    is_called(bench)
    return uuids


def variables(bench, grant):
    """As a container would get them if it started now."""
    found, file = dict(grant.envs), bench.kubelet.folder / limit_switch.FILE
    for name in limit_switch.among(device.name for device in grant.cdi_devices):
        (device,) = [each for each in json.loads(file.read_text())["devices"] if name.endswith(f"={each['name']}")]
        found.update(entry.split("=") for entry in device["containerEdits"]["env"])
    return found


def cap(bench, grant):
    found = variables(bench, grant)
    return int(found["NVIDIA_GPU_MEMORY_LIMIT"]) if "NVIDIA_GPU_MEMORY_REQUEST" in found else None


def protections(bench):
    return [card["protection"] for card in bench.report["cards"]]


@pytest.fixture
def limited(bench):
    install(bench)
    trial(bench)
    return bench


@pytest.mark.parametrize(
    ("driver", "stamp", "enforce", "protection", "words"),
    [
        ("580.173.02", "first", "protect", "agent", "need driver 615 or newer (this is 580.173.02)"),
        ("620.70", None, "protect", "agent", "need container toolkit 1.20.1"),
        ("620.70", "first", "report", "none", "set enforce: protect"),
    ],
)
def test_where_it_cannot_work_there_is_no_trial_and_no_variable(bench, driver, stamp, enforce, protection, words):
    bench.profiles = [{**DEFAULT, "enforce": enforce}]
    install(bench, driver, stamp)
    assert (protections(bench), words in bench.report["cards"][0]["protection_hint"]) == ([protection] * 2, True)
    assert (bench.report["open"], bench.report["listed"]) == (True, {MEM: 25})
    assert not any("NVIDIA_GPU" in name for name in variables(bench, bench.start("a", 2)))


def test_the_node_waits_for_the_trial_and_nothing_of_it_stays(bench):
    install(bench)
    assert (bench.report["open"], protections(bench)) == (False, ["agent", "agent"])
    assert trial(bench) == [SMALL.uuid, LARGE.uuid]
    assert (bench.report["open"], protections(bench), bench.report["listed"]) == (True, ["driver"] * 2, {MEM: 25})
    assert (bench.free(), (bench.kubelet.folder / limit_switch.FILE).exists()) == ([11, 14], False)


def test_a_trial_that_never_comes_holds_the_node_up_only_for_a_while(bench):
    install(bench)
    bench.wait(hard_limits.CLOSED_SECONDS + 5, every=5)
    assert bench.report["open"]
    bench.wait(hard_limits.TRIAL_SECONDS, every=5)
    assert "no pod of the DaemonSet" in bench.report["cards"][0]["protection_hint"]


def test_one_card_whose_hook_fails_costs_only_that_card_its_limit_and_is_tried_again_later(bench):
    def outcome(uuids):
        return {"start_failure": HOOK_FAILS} if SMALL.uuid in uuids else {"trial_result": json.dumps({LARGE.uuid: ""})}

    install(bench)
    assert [len(trial(bench, outcome)) for _ in range(3)] == [2, 1, 1]
    assert protections(bench) == ["agent", "driver"]
    assert "does not start (failed to set memory limits)" in bench.report["cards"][0]["protection_hint"]
    assert [cap(bench, bench.start(card.key, 2, card)) for card in CARDS] == [None, 2048]
    bench.wait(3600, every=1800)
    assert bench.report["open"]
    assert (trial(bench), protections(bench)) == ([SMALL.uuid], ["driver"] * 2)


def test_a_trial_waits_for_memory_that_nobody_has_requested_or_uses(bench):
    bench.start("full", 11)
    bench.driver.hold(SMALL, "full", 11000)
    install(bench)
    assert (trial(bench), protections(bench), bench.report["open"]) == ([LARGE.uuid], ["agent", "driver"], True)


@pytest.mark.parametrize(
    ("pod", "terms", "default", "limit"),
    [
        (None, Terms(), None, 2048),
        (None, Terms(), "3Gi", 3072),
        (None, Terms("4Gi"), "3Gi", 4096),
        ("5Gi", Terms("4Gi"), "3Gi", 5120),
        ("c0=2Gi", Terms("4Gi"), None, 2048),
        ("other=5Gi", Terms("4Gi"), None, 4096),
        (None, Terms("1Gi"), "3Gi", 2048),
        ("80Gi", Terms(), None, 11920),
        ("5", Terms("4Gi"), None, 2048),
        ("5Gi", Terms(None, {MEM: "gpus"}), None, 2048),
    ],
)
def test_the_nearest_limit_wins_between_the_request_and_the_card(limited, pod, terms, default, limit):
    limited.terms, limited.config = terms, {"default-limit": default} if default else {}
    limited.step()
    assert cap(limited, limited.start("a", 2, limit=pod)) == limit


def test_where_it_is_not_sure_whose_container_it_is_no_cap_is_guessed(limited):
    limited.pod_cache.update(None, asking("other", 2, limit="9Gi"))
    assert cap(limited, limited.start("a", 2)) is None


@pytest.mark.parametrize("change", ["downgrade", "new toolkit", "failed start", "report"])
def test_variables_are_right_under_the_cap_and_for_a_restart_after_it_has_gone(limited, change):
    limited.profiles = [{**DEFAULT, "resource": ALIYUN}]
    limited.settles_on({MEM: 0, ALIYUN: 25, LIMIT_TRIAL: 0})
    grant = limited.start("a", 4, resource=ALIYUN, limit="7Gi")

    def seen():
        found = variables(limited, grant)
        return cap(limited, grant), found["GPUSHARE_MEMORY_FRACTION"], found["ALIYUN_COM_GPU_MEM_DEV"]

    assert seen() == (7168, "0.5000", "7")
    if change == "failed start":
        limited.pod_cache.update(None, replace(limited.pod_cache.pods["a"], start_failure=HOOK_FAILS))
    elif change == "report":
        limited.profiles[0]["enforce"] = "report"
    else:
        install(limited, "580.173.02" if change == "downgrade" else "620.70", "second")
    limited.step()
    assert seen() == (None, "0.2916", "12")
    if change in ("new toolkit", "failed start"):
        trial(limited)
        assert seen() == (7168, "0.5000", "7")


def test_a_new_agent_keeps_the_verdict_and_writes_again_what_a_reboot_removed(limited):
    grant, pod = limited.start("a", 2), limited.pod_cache.pods["a"]
    limited.agent.stop()
    (limited.kubelet.folder / limit_switch.FILE).unlink()
    limited.start_agent()
    limited.pod_cache.update(None, pod)
    limited.step()
    assert (cap(limited, grant), is_called(limited)) == (2048, False)


def test_a_container_that_got_round_its_cap_is_stopped_and_the_limit_is_tried_again_while_it_stays_on(limited):
    grant = limited.start("a", 2)
    limited.driver.hold(SMALL, "a", 5000)
    limited.wait(3)
    assert (limited.driver.killed, cap(limited, grant), limited.report["open"]) == (["a"], 2048, True)
    trial(limited, lambda uuids: {"trial_result": json.dumps(dict.fromkeys(uuids, "it was shown 11920 MiB"))})
    assert (protections(limited), cap(limited, grant)) == (["agent", "driver"], None)


def test_an_operators_node_gets_the_hook_from_the_program_and_the_driver_of_its_own_spec(tmp_path):
    library = "/usr/lib/x86_64-linux-gnu/libnvidia-ml.so.620.70"
    hook = {"hookName": "createContainer", "path": "/opt/nvidia-ctk", "args": ["nvidia-ctk", "hook", "update-ldcache"]}
    spec = {
        "cdiVersion": "0.5.0",
        "kind": "management.nvidia.com/gpu",
        "devices": [{"name": "all", "containerEdits": {"deviceNodes": [{"path": "/dev/nvidia0"}]}}],
        "containerEdits": {
            "hooks": [hook],
            "mounts": [{"hostPath": f"/run/nvidia/driver{library}", "containerPath": library}],
        },
    }
    (tmp_path / "management.yaml").write_text(yaml.safe_dump(spec))
    specs = CdiSpecs(tmp_path / "static", tmp_path)
    added = specs.limiters(specs.names({"GPU-1": 0}))["GPU-1"].hook
    assert (added["hookName"], added["path"]) == ("createRuntime", hook["path"])
    assert (
        " ".join(added["args"])
        == "nvidia-ctk hook apply-cuda-memory-limits --driver-root /run/nvidia/driver --gpu-id GPU-1"
    )
    for working, hooks in ((["1"], [added]), ([], None)):
        (device,) = limit_switch.specification(["fractional.gpu/limit=1_0.2000"], working, {"1": added})["devices"]
        assert device["containerEdits"].get("hooks") == hooks


def test_the_label_goes_as_soon_as_a_short_trial_ends_and_no_write_is_repeated_at_once(monkeypatch):
    monkeypatch.setattr("gpushare.agent.report._SETTLE_SECONDS", 3600)
    written = []
    reporter = Reporter(lambda patch: written.append(patch["metadata"]["labels"][LIMIT_TRIAL]), "uid")
    for labels, is_wanted in [({}, True)] * 2 + [({LIMIT_TRIAL: "true"}, False)] * 2:
        reporter.call_trial({"metadata": {"labels": labels}}, is_wanted)
    assert written == ["true", None]
