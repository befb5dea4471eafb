"""The GPU Operator with MIG, on `rack` turned into one A100."""

import json

import pytest

from lab import paths

CHART = ["gpu-operator", "--repo=https://helm.ngc.nvidia.com/nvidia", "--version=v26.7.0"]
VALUES = {
    "driver": {"enabled": False},
    "toolkit": {"enabled": False},
    "node-feature-discovery": {"gc": {"enable": False}, "worker": {"nodeSelector": {"kubernetes.io/hostname": "rack"}}},
}


def rack(lab):
    node = json.loads(lab.kubectl("get", "node/rack", "--output=json").stdout)
    entries = node["metadata"]["labels"] | node["status"]["allocatable"]
    return {name.removeprefix("nvidia.com/"): value for name, value in entries.items()}


def lay_out(lab, layout, outcome):
    lab.kubectl("label", "--overwrite", "node/rack", f"nvidia.com/mig.config={layout}")
    lab.until(lambda: outcome.items() <= rack(lab).items())


@pytest.fixture(scope="module")
def operator(lab):
    namespace = f"{lab.namespace}-operator"
    lab.kubectl("delete", "pods", "--all")
    lab.run(paths.SOURCE / "ctl", "gpu", "rack", "cards", "a100-40")
    lab.kubectl("create", "namespace", namespace)
    lab.kubectl("label", "namespace", namespace, "pod-security.kubernetes.io/enforce=privileged")
    lab.run("helm", "install", "any", *CHART, "--namespace", namespace, "--values=-", stdin=json.dumps(VALUES))
    yield
    lab.kubectl("delete", "pods", "--all")
    lab.run("helm", "uninstall", "any", "--namespace", namespace)
    lab.until(lambda: not lab.kubectl("get", "runtimeclasses", "--output=name").stdout)  # K3s's own goes too
    lab.kubectl("apply", "-f", paths.FILES / "k3s-runtimes.yaml")
    lab.kubectl("delete", "crd/clusterpolicies.nvidia.com", f"namespace/{namespace}", "--wait=false")
    left = [name for name in rack(lab) if name.startswith(("gpu.", "mig."))]
    lab.kubectl("label", "node/rack", *(f"nvidia.com/{name}-" for name in left))
    lab.run(paths.SOURCE / "ctl", "gpu", "rack", "cards", "rtx3090", "rtx3090")


def test_a_pod_gets_an_instance_and_holds_the_layout_in_place(lab, operator):
    lay_out(lab, "all-3g.20gb", {"gpu": "2", "gpu.product": "NVIDIA-A100-SXM4-40GB-MIG-3g.20gb"})
    pod = lab.start("rack", ["hold", "100"], image="lab.invalid/workload:1", limits={"nvidia.com/gpu": 1})
    assert lab.output(pod).startswith("MIG-")
    lay_out(lab, "all-disabled", {"mig.config.state": "failed", "gpu.deploy.device-plugin": "paused-for-mig-change"})
