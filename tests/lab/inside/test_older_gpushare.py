"""The stand-in for an older gpushare, which also runs the scheduler's image."""

import json

import pytest

RESOURCE = "ucloud.cn/gpu-mem"


@pytest.fixture(scope="module", autouse=True)
def applied(lab):
    lab.run("kubectl", "apply", "-f", "lab/older-gpushare.yaml")
    lab.kubectl("label", "node", "rack", "nodeShareGPU=true")
    yield
    lab.kubectl("delete", "pods", "--all")
    lab.run("kubectl", "delete", "-f", "lab/older-gpushare.yaml", "--cascade=foreground")
    lab.kubectl("label", "node", "rack", "nodeShareGPU-")


def given(lab, name, gib):
    container = {
        "name": "main",
        "image": "lab.invalid/workload:1",
        "command": ["sh", "-c", "env | grep -E 'ALIYUN|NVIDIA'; exec sleep 600"],
        "resources": {"limits": {RESOURCE: gib}},
    }
    spec = {"schedulerName": "gpushare-scheduler", "terminationGracePeriodSeconds": 1, "containers": [container]}
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec}
    lab.kubectl("create", "-f", "-", stdin=json.dumps(pod))
    return dict(line.removeprefix("ALIYUN_COM_GPU_MEM_").split("=") for line in lab.output(name).split())


def test_it_names_cards_by_index_and_admits_a_pod_that_fits_on_none(lab):
    first = {"NVIDIA_VISIBLE_DEVICES": "0", "IDX": "0", "DEV": "24", "POD": "16", "CONTAINER": "16"}
    assert given(lab, "first", 16) == first
    assert given(lab, "second", 16)["NVIDIA_VISIBLE_DEVICES"] == "1"
    assert given(lab, "third", 16)["NVIDIA_VISIBLE_DEVICES"] == "no-gpu-has-16GiB-to-run"
    second = json.loads(lab.kubectl("get", "pod", "second", "-o", "json").stdout)
    assert second["metadata"]["annotations"]["ALIYUN_COM_GPU_MEM_IDX"] == "1"


def test_the_mirror_has_the_scheduler_at_the_clusters_version(lab):
    version = json.loads(lab.kubectl("version", "-o", "json").stdout)["serverVersion"]["gitVersion"]
    pod = lab.start("pi", ["kube-scheduler", "--version"], image=f"lab.invalid/kube-scheduler:{version}")
    assert lab.output(pod).strip() == f"Kubernetes {version}"
