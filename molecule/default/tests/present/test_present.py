import json

from tests.cluster.lab import Lab
from tests.support import MEM

SLICES = {"tower": "11", "rack": "46", "pi": None}
PRODUCTS = {"tower": "NVIDIA-GeForce-RTX-3060", "rack": "NVIDIA-GeForce-RTX-3090", "pi": None}


def test_each_card_is_sized_on_its_own(host):
    name = host.check_output("hostname")
    assert Lab().get("node", name)["status"]["allocatable"].get(MEM) == SLICES[name]


def test_discovery_names_the_cards(host):
    name = host.check_output("hostname")
    labels = Lab().get("node", name)["metadata"]["labels"]
    assert labels.get("nvidia.com/gpu.product") == labels.get("fractional.gpu/product") == PRODUCTS[name]


def test_only_gpu_hosts_have_the_image_and_it_is_pinned_and_recorded(host):
    ours = [line for line in host.check_output("ctr -n k8s.io images list").splitlines() if "gpushare" in line]
    record = host.file("/var/lib/fractional-gpu/undo.json")
    if host.check_output("hostname") == "pi":
        assert (ours, record.exists) == ([], False)
    else:
        (line,) = ours
        assert "io.cri-containerd.pinned=pinned" in line
        assert json.loads(record.content_string)["images"] == [line.split()[0]]


def test_agents_run_on_the_gpu_nodes_and_no_probe_is_left():
    assert Lab().probes() == []
    pods = Lab().get("pods", "-n", "gpu-sharing", "-l", "app.kubernetes.io/component=agent")["items"]
    assert sorted((pod["spec"]["nodeName"], pod["status"]["phase"]) for pod in pods) == [
        ("rack", "Running"),
        ("tower", "Running"),
    ]
