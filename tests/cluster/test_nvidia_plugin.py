"""NVIDIA's strategies with only a kubeconfig, from install to uninstall. Each test starts where the last one ended.

They run on the lab's stand-ins, and on NVIDIA's own chart and plugin where LAB_UPSTREAM holds them.
"""

import json
import re

import pytest

from tests.cluster import lost_plugin
from tests.cluster.lab import INVENTORY
from tests.support import MEM, eventually, run

GPU = "nvidia.com/gpu"
NO_PROOF = ("--skip-tags", "verify")
ON_TOWER = {"name": "small", "match": {"product": "*3060"}}
SLICED = {"name": "default", "strategy": "time-slicing", "replicas": 4}
SIDE_BY_SIDE = [{**ON_TOWER, "strategy": "gpushare"}, {**SLICED, "replicas": 2, "rename": True}]
REPOSITORY = "lab.invalid/team/gpushare"


@pytest.fixture(autouse=True)
def tidy():
    """The workloads stay from one test to the next."""


@pytest.fixture(scope="module")
def install(lab, tmp_path_factory):
    inventory = tmp_path_factory.mktemp("inventory") / "empty.yml"
    inventory.write_text("all: {}")

    def play(profiles, *options, verb="install", **variables):
        return lab.play(verb, *options, inventory=inventory, profiles=profiles, taint=True, **variables)

    yield play
    lab.kubectl("delete", "deployments,pods,poddisruptionbudgets", "--all")
    if lab.traces():
        lab.play("uninstall")


def labels(lab, node):
    return lab.get("node", node)["metadata"]["labels"]


def our_pods(lab, node):
    return lab.containers("-n", "gpu-sharing", f"--field-selector=spec.nodeName={node}")


def compute_modes(lab, host):
    found = run("ansible", host, "-i", INVENTORY, "-m", "fractional.gpu.nvml_info").stdout
    return re.findall(r'"compute_mode": "(\w+)"', found)


def test_unknown_cards_are_discovered_before_they_are_matched(lab, install):
    output = install([{**ON_TOWER, "strategy": "exclusive"}, SLICED])
    assert (lab.offered("tower"), lab.offered("rack"), lab.offered("pi")) == ({GPU: 1}, {GPU: 8}, {})
    assert re.search(r"rack +shared +2 probes ran together", output)
    assert re.search(r"tower +exclusive", output)
    assert "runtimeClassName" not in output
    assert labels(lab, "rack")["nvidia.com/gpu.product"] == "NVIDIA-GeForce-RTX-3090-SHARED"
    assert labels(lab, "rack")["fractional.gpu/product"] == "NVIDIA-GeForce-RTX-3090"
    assert [taint["key"] for taint in lab.get("node", "rack")["spec"]["taints"]] == [GPU]


@pytest.mark.extended
def test_a_selector_that_sharing_would_break_stops_the_run_and_the_printed_patch_fixes_it(lab, install):
    lab.kubectl("create", "deployment", "picky", "--image=lab.invalid/workload:1", "--replicas=0")
    selector = {
        "nodeSelector": {"nvidia.com/gpu.product": "NVIDIA-GeForce-RTX-3060"},
        "terminationGracePeriodSeconds": 1,
    }
    lab.kubectl(
        "patch", "deployment", "picky", "-p", json.dumps({"spec": {"replicas": 1, "template": {"spec": selector}}})
    )
    profiles = [{**SLICED, **ON_TOWER, "replicas": 3}, SLICED]

    command, patch = re.search(r"kubectl (.*?) '(\{.*?\})'", install(profiles, fails=True)).groups()
    lab.kubectl(*command.split(), patch)
    install(profiles, verb="plan")
    lab.kubectl("delete", "deployment", "picky", "--cascade=foreground")


def test_more_slots_restart_no_workload_and_touch_no_other_node(lab, install):
    lab.start("on-tower", "tower", 1, GPU)
    lab.start("on-rack", "rack", 1, GPU)
    assert lab.output("on-tower").startswith("GPU-") and lab.output("on-rack").startswith("GPU-")
    workloads, rack = lab.containers(), our_pods(lab, "rack")

    output = install([{**SLICED, **ON_TOWER, "replicas": 3}, SLICED])
    assert re.search(r"tower +shared", output)
    assert (lab.offered("tower"), lab.containers(), our_pods(lab, "rack")) == ({GPU: 3}, workloads, rack)


@pytest.mark.extended
def test_verify_names_a_plugin_that_kubelet_has_lost_and_install_restarts_it(lab, install):
    profiles = [{**SLICED, **ON_TOWER, "replicas": 3}, SLICED]
    workloads, rack = lab.containers(), our_pods(lab, "rack")
    lost_plugin.bring_about(lab, "tower", GPU, 3)
    assert re.search(
        r"tower +failed +kubelet has lost .* Delete the plugin's pod", install(profiles, verb="verify", fails=True)
    )

    output = install(profiles)
    assert "Restart the device plugin on tower," in output and re.search(r"tower +shared", output)
    assert (lab.offered("tower"), lab.containers(), our_pods(lab, "rack")) == ({GPU: 3}, workloads, rack)


@pytest.mark.extended
def test_a_removed_profile_takes_its_key_along_and_a_second_run_changes_nothing(lab, install):
    workloads, profiles = lab.containers(), [{**SLICED, "replicas": 2}]
    install(profiles, *NO_PROOF)
    assert (lab.offered("tower"), lab.offered("rack"), lab.containers()) == ({GPU: 2}, {GPU: 4}, workloads)
    assert sorted(lab.get("configmap", "-n", "gpu-sharing", "gpu-sharing-plugin-config")["data"]) == [
        "_default",
        "default",
    ]
    assert "changed=0" in install(profiles, *NO_PROOF)


@pytest.mark.extended
def test_a_node_that_joins_is_shared_by_itself_under_a_lone_catch_all(lab, install):
    plugin = [name for name in our_pods(lab, "tower") if name.startswith("nvidia-device-plugin")]
    lab.kubectl(
        "label",
        "node",
        "tower",
        "fractional.gpu/profile-",
        "fractional.gpu/strategy-",
        "nvidia.com/device-plugin.config-",
    )
    lab.kubectl("delete", "pod", "-n", "gpu-sharing", *plugin)
    eventually(
        lambda: any(name.startswith("nvidia-device-plugin") and ids for name, ids in our_pods(lab, "tower").items())
    )
    eventually(lambda: lab.offered("tower") == {GPU: 2})
    assert labels(lab, "tower")["nvidia.com/gpu.replicas"] == "2"


def test_mps_needs_consent_evicts_only_its_nodes_pods_and_holds_clients_to_their_slice(lab, install):
    profiles = [{**ON_TOWER, "strategy": "mps", "replicas": 4}, {**SLICED, "replicas": 2}]
    on_rack = lab.containers()["on-rack"]
    assert re.search(r"default/on-tower\..*\[needs-evict\]", install(profiles, fails=True))

    output = install(profiles, allow=["evict"])
    assert "MPS held each to its slice" in output
    assert (lab.offered("tower"), lab.containers()) == ({GPU: 4}, {"on-rack": on_rack})
    assert compute_modes(lab, "tower") == ["exclusive_process"]


@pytest.mark.extended
def test_any_strategy_gives_way_to_gpushare_beside_the_others(lab, install):
    output = install(SIDE_BY_SIDE, allow=["evict"], image_push=REPOSITORY)
    assert (lab.offered("tower"), lab.offered("rack"), lab.containers()) == ({MEM: 11}, {f"{GPU}.shared": 4}, {})
    assert len(re.findall(r"(tower|rack) +shared", output)) == 2
    assert not [name for name in our_pods(lab, "tower") if name.startswith("nvidia-device-plugin")]
    assert labels(lab, "tower")["nvidia.com/gpu.product"] == "NVIDIA-GeForce-RTX-3060"
    assert compute_modes(lab, "tower") == ["default"]


@pytest.mark.extended
def test_a_quota_that_refuses_the_plugins_pod_is_quoted_without_waiting_for_the_deadline(lab, install):
    lab.kubectl("create", "quota", "none", "--hard=pods=0", "-n", "gpu-sharing")
    plugin = [name for name in our_pods(lab, "rack") if name.startswith("nvidia-device-plugin")]
    lab.kubectl("delete", "pod", "-n", "gpu-sharing", *plugin)
    output = install(SIDE_BY_SIDE, fails=True, timeout=3000, image_push=REPOSITORY)
    lab.kubectl("delete", "quota", "none", "-n", "gpu-sharing")
    assert re.search("node rack: no pod of nvidia-[a-z-]+ can be created: .*exceeded quota: none", output)


def test_uninstall_leaves_no_label_taint_or_api(lab, install):
    install([], verb="uninstall", allow=["evict"])
    assert lab.traces() == []
