"""gpushare on nodes that another plugin serves, and the way back."""

import json

import pytest

from tests.cluster import test_operator
from tests.support import MEM, ROOT, eventually, run

GPU, UCLOUD = "nvidia.com/gpu", "ucloud.cn/gpu-mem"
NO_PROOF = ("--skip-tags", "verify")
ON_RACK = {"name": "llm", "match": {"nodes": ["rack"]}, "strategy": "gpushare"}
ON_TOWER = ("-n", "kube-system", "--field-selector=spec.nodeName=tower")


def state(lab):
    """All that uninstall must bring back."""

    def marks(item):
        annotations = item["metadata"].get("annotations", {})
        return item["metadata"].get("labels"), [key for key in annotations if "fractional" in key], item["spec"]

    items = lab.get("nodes,daemonsets,deployments", "-n", "kube-system")["items"]
    return {item["metadata"]["name"]: marks(item) for item in items}, lab.offered("tower"), lab.offered("rack")


def plugin_pods(lab, *where):
    return {name: ids for name, ids in lab.containers(*where).items() if "plugin" in name}


def free(lab):
    report = json.loads(lab.get("node", "rack")["metadata"]["annotations"]["fractional.gpu/gpushare"])
    return sorted(card["free"] for card in report["cards"])


@pytest.fixture
def restored(lab):
    """Call it with the commands that remove the other plugin."""
    commands = []
    yield commands.extend
    lab.kubectl("delete", "pods", "--all")
    if "gpu-sharing" in lab.kubectl("get", "namespaces"):
        lab.play("uninstall")
    for command in commands:
        run(*command, check=True)
    eventually(lambda: not lab.offered("tower") and not lab.offered("rack"))


def test_an_older_gpushare_and_its_scheduler_make_way_under_a_running_pod_and_come_back(lab, restored):
    manifest = ROOT / "lab/older-gpushare.yaml"
    restored([("kubectl", "delete", "-f", manifest), ("kubectl", "label", "nodes", "--all", "nodeShareGPU-")])
    lab.kubectl("apply", "-f", manifest)
    lab.kubectl("label", "node", "tower", "rack", "nodeShareGPU=true")
    lab.start("old", "rack", 16, UCLOUD, schedulerName="gpushare-scheduler", runtimeClassName="nvidia")
    card = lab.output("old")
    eventually(lambda: lab.offered("tower"))
    before, running, elsewhere = state(lab), lab.containers(), plugin_pods(lab, *ON_TOWER)

    settings = {"profiles": [{**ON_RACK, "resource": UCLOUD}], "discovery": False}
    output = " ".join(lab.play("install", allow=["takeover"], **settings).split())
    assert "rack shared" in output and "It also serves tower" in output and "[pods-counted]" in output
    assert list(lab.containers("-n", "kube-system")) == list(elsewhere)
    eventually(lambda: free(lab) == [7, 23])
    lab.start("new", "rack", 16, UCLOUD, schedulerName="gpushare-scheduler")
    assert lab.output("new").startswith("GPU-") and lab.output("new") != card

    lab.play("uninstall", allow=["evict"])
    assert (state(lab), lab.containers(), plugin_pods(lab, *ON_TOWER)) == (before, running, elsewhere)


@pytest.mark.extended
def test_nvidias_chart_leaves_one_node_without_a_restart_on_the_other(lab, restored):
    present = "nvidia.com/gpu.present"
    restored(
        [("helm", "uninstall", "theirs", "-n", "kube-system"), ("kubectl", "label", "nodes", "--all", f"{present}-")]
    )
    chart = ["nvidia-device-plugin", "--repo=https://nvidia.github.io/k8s-device-plugin", "--version=0.20.0"]
    release = ["theirs", *chart, "-n", "kube-system", "--set=runtimeClassName=nvidia"]
    run("helm", "install", *release, check=True)
    lab.kubectl("label", "node", "tower", "rack", f"{present}=true")
    lab.start("old", "rack", 1, GPU, runtimeClassName="nvidia")
    lab.output("old")
    eventually(lambda: lab.offered("tower"))
    before, running, elsewhere = state(lab), lab.containers(), plugin_pods(lab, *ON_TOWER)

    settings = {"profiles": [ON_RACK], "discovery": False}
    assert "[foreign-plugin]" in lab.play("install", fails=True, **settings)
    lab.play("install", "--check", "--diff", allow=["takeover"], **settings)
    assert state(lab) == before
    lab.play("install", allow=["takeover"], **settings)
    assert (lab.offered("rack"), lab.containers()) == ({MEM: 23}, running)
    assert "changed=1" not in lab.play("install", *NO_PROOF, **settings)
    lab.play("install", *NO_PROOF, allow=["takeover", "evict"], **settings)
    assert (lab.offered("rack"), lab.containers()) == ({MEM: 46}, {})

    lab.play("install", *NO_PROOF, profiles=[{**ON_RACK, "match": {"product": "*A100*"}}], discovery=False)
    assert (state(lab), plugin_pods(lab, *ON_TOWER)) == (before, elsewhere)
    run("helm", "upgrade", *release, check=True)


@pytest.fixture
def operators_node(lab):
    """As its toolkit leaves a node: with a CDI spec of the whole node, and none of single cards."""
    generate = "rm /var/run/cdi/*; nvidia-ctk cdi generate"
    whole = "--mode=management --vendor=management.nvidia.com --class=gpu"
    lab.ssh("rack", f"{generate} {whole} --output=/var/run/cdi/management.nvidia.com-gpu.yaml")
    with test_operator.their_operator(lab):
        eventually(lambda: (lab.offered("tower"), lab.offered("rack")) == ({GPU: 1}, {GPU: 2}))
        yield
    lab.ssh("rack", f"{generate} --output=/var/run/cdi/nvidia.yaml")


@pytest.mark.extended
def test_a_kubeconfig_is_enough_on_an_operators_node_without_a_spec_for_each_card(lab, operators_node, tmp_path):
    (tmp_path / "empty.yml").write_text("all: {}")
    settings = {"inventory": tmp_path / "empty.yml", "profiles": [ON_RACK], "image_push": "lab.invalid/team/gpushare"}
    lab.start("old", "rack", 1, GPU, runtimeClassName="nvidia")
    card = lab.output("old")
    before, running = test_operator.state(lab), lab.containers()

    try:
        assert "rack shared" in " ".join(lab.play("install", allow=["takeover"], **settings).split())
        assert (lab.offered("tower"), lab.offered("rack")) == ({GPU: 1}, {MEM: 23})
        lab.start("new", "rack", 4, command=["sh", "-c", "echo /dev/nvidia[0-9]; hold 1"])
        uuid = eventually(lambda: lab.output("new").splitlines()[1:])[0]
        assert (uuid.startswith("GPU-"), uuid != card) == (True, True)
        assert lab.output("new").splitlines()[0] in ("/dev/nvidia0", "/dev/nvidia1")
    finally:
        lab.play("uninstall", allow=["evict"], **settings)
    eventually(lambda: test_operator.state(lab) == before)
    assert lab.containers() == running
