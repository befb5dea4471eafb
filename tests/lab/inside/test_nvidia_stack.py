"""NFD, GFD and NVIDIA's plugin, installed as a user would."""

import json

import pytest

KEY_LABEL = "nvidia.com/device-plugin.config"
NFD_VALUES = {"gc": {"enable": False}, "worker": {"config": {"sources": {"pci": {"deviceLabelFields": ["vendor"]}}}}}
NVIDIA_VALUES = {"config": {"name": "configs"}, "nfd": {"enabled": False}, "runtimeClassName": "nvidia"}
PLUGIN_CHART = ["nvidia-device-plugin", "--repo=https://nvidia.github.io/k8s-device-plugin", "--version=0.20.0"]
PLUGIN_VALUES = {**NVIDIA_VALUES, "deviceListStrategy": "cdi-cri", "nvidiaDriverRoot": "/"}
RELEASES = {
    "nfd": (["oci://registry.k8s.io/nfd/charts/node-feature-discovery", "--version=0.19.0"], NFD_VALUES),
    "gfd": (
        ["oci://lab.invalid/charts/nvidia-device-plugin", "--version=0.20.0"],
        {**NVIDIA_VALUES, "gfd": {"enabled": True}, "devicePlugin": {"enabled": False}},
    ),
    "plugin": (PLUGIN_CHART, {**PLUGIN_VALUES, "nodeSelector": {"kubernetes.io/hostname": "rack"}}),
    # The MPS sidecar crashes for ever on a node whose key is not its release's default.
    "mps": (
        PLUGIN_CHART,
        {**PLUGIN_VALUES, "config": {"name": "configs", "default": "mps"}, "nodeSelector": {KEY_LABEL: "mps"}},
    ),
}


def sharing(strategy, replicas):
    return json.dumps({"sharing": {strategy: {"resources": [{"name": "nvidia.com/gpu", "replicas": replicas}]}}})


class Stack:
    def __init__(self, lab):
        self.lab = lab
        self.namespace = f"{lab.namespace}-nvidia"

    def run(self, program, *argv, **options):
        return self.lab.run(program, "--namespace", self.namespace, *argv, **options).stdout

    def node(self, name):
        return json.loads(self.run("kubectl", "get", "node", name, "--output=json"))

    def labels(self, node):
        labels = self.node(node)["metadata"]["labels"]
        return {name: value for name, value in labels.items() if "nvidia.com" in name or "pci-" in name}

    def wait_for_gpus(self, node, count):
        self.lab.until(lambda: self.node(node)["status"]["allocatable"].get("nvidia.com/gpu") == str(count))

    def hold(self, node, mib):
        """Starts a pod with one share and no RuntimeClass, and returns its name."""
        container = {"name": "main", "image": "lab.invalid/workload:1", "command": ["hold", str(mib)]}
        spec = {
            "nodeName": node,
            "restartPolicy": "Never",
            "terminationGracePeriodSeconds": 0,
            "containers": [{**container, "resources": {"limits": {"nvidia.com/gpu": 1}}}],
        }
        pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"generateName": "hold-"}, "spec": spec}
        return self.lab.kubectl("create", "--output=name", "-f", "-", stdin=json.dumps(pod)).stdout.strip()


@pytest.fixture(scope="module")
def stack(lab):
    stack = Stack(lab)
    lab.kubectl("delete", "pods", "--all")  # MPS cannot have a card that an earlier test still holds
    lab.kubectl("create", "namespace", stack.namespace)
    lab.kubectl("label", "namespace", stack.namespace, "pod-security.kubernetes.io/enforce=privileged")
    configs = {"default": "version: v1", "sliced": sharing("timeSlicing", 4), "mps": sharing("mps", 4)}
    stack.run("kubectl", "create", "configmap", "configs", *(f"--from-literal={k}={v}" for k, v in configs.items()))
    lab.kubectl("label", "node/tower", f"{KEY_LABEL}=mps")
    for name, (chart, values) in RELEASES.items():
        stack.run("helm", "install", name, *chart, "--values=-", stdin=json.dumps(values))
    yield stack
    stack.run("helm", "uninstall", "--ignore-not-found", *reversed(RELEASES))
    lab.kubectl("label", "nodes", "--all", f"{KEY_LABEL}-")
    lab.kubectl("delete", "crd/nodefeatures.nfd.k8s-sigs.io", f"namespace/{stack.namespace}", "--wait=false")


def test_only_nodes_with_cards_are_labelled(stack):
    stack.lab.until(lambda: stack.labels("rack").get("nvidia.com/gpu.count") == "2")
    assert stack.labels("rack")["nvidia.com/gpu.product"] == "NVIDIA-GeForce-RTX-3090"
    assert stack.labels("pi") == {}


def test_a_new_label_slices_the_cards_and_pods_spread_over_them(stack):
    stack.wait_for_gpus("rack", 2)
    stack.lab.kubectl("label", "node/rack", f"{KEY_LABEL}=sliced")
    stack.wait_for_gpus("rack", 8)
    stack.lab.until(lambda: stack.labels("rack")["nvidia.com/gpu.product"].endswith("-SHARED"))
    pods = [stack.hold("rack", 100) for _ in range(2)]
    assert len({output for output in map(stack.lab.output, pods) if output.startswith("GPU-")}) == 2


def test_mps_clients_run_together_within_their_share(stack):
    def daemon_runs():
        return (
            stack.lab.ssh("tower", "test -s /run/nvidia/mps/nvidia.com/gpu/pipe/control", check=False).returncode == 0
        )

    stack.lab.until(daemon_runs)
    # The plugin would try again only after 30 s.
    pods = json.loads(stack.run("kubectl", "get", "pods", "--field-selector=spec.nodeName=tower", "--output=json"))
    for pod in (pod["metadata"] for pod in pods["items"]):
        if pod["generateName"] == "mps-nvidia-device-plugin-":
            stack.run("kubectl", "delete", "pod", pod["name"], "--wait=false")
    stack.wait_for_gpus("tower", 4)
    pods = [stack.hold("tower", mib) for mib in (2900, 2900, 3100)]
    first, second, greedy = map(stack.lab.output, pods)
    assert first.startswith("GPU-") and first == second
    assert "OUT_OF_MEMORY" in greedy


def test_uninstalling_takes_the_labels_away_and_resets_the_compute_mode(stack):
    stack.lab.kubectl("delete", "pods", "--all")
    stack.run("helm", "uninstall", "mps", "plugin", "gfd")
    stack.lab.until(lambda: "nvidia.com/gpu.product" not in stack.labels("rack"))
    stack.lab.until(lambda: "mps-control-daemon" not in stack.run("kubectl", "get", "pods"))
    stack.lab.ssh("tower", "hold 1 >/dev/null & first=$!; timeout 1 hold 1; test $? = 124 && kill $first")
    stack.run("helm", "uninstall", "nfd")
    assert set(stack.labels("rack")) <= {KEY_LABEL}
