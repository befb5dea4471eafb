"""From the Operator chart's values to DaemonSets and node labels. These need no lab."""

import json
import subprocess

import pytest
import yaml

from lab import charts, paths
from lab.pod_standins import operands, operator_labels

CARD = {"feature.node.kubernetes.io/pci-0302_10de.present": "true"}


@pytest.fixture(scope="module")
def spec(tmp_path_factory):
    charts.package(folder := tmp_path_factory.mktemp("charts"))

    def render(**values):
        chart = folder / "gpu-operator-v26.7.0.tgz"
        command = [paths.VENV_BIN / "helm", "template", chart, "--values=-", "--show-only=templates/policy.yaml"]
        return yaml.safe_load(subprocess.check_output(command, input=json.dumps(values), text=True))["spec"]

    return render


def variables(spec, daemon_set):
    containers = operands.daemon_sets(spec)[daemon_set]["spec"]["template"]["spec"]["containers"]
    return {one["name"]: {entry["name"]: entry.get("value") for entry in one["env"]} for one in containers}


def test_the_sidecar_comes_only_with_a_config_and_falls_back_to_empty(spec):
    assert list(variables(spec(), "gpu-feature-discovery")) == ["gpu-feature-discovery"]
    sidecar = variables(spec(devicePlugin={"config": {"name": "c"}}), "gpu-feature-discovery")["config-manager"]
    assert (sidecar["DEFAULT_CONFIG"], sidecar["FALLBACK_STRATEGIES"]) == ("", "empty")


def test_env_beats_the_mig_strategy_in_the_plugin_but_not_in_gfd(spec):
    own = {"env": [{"name": "MIG_STRATEGY", "value": "none"}]}
    policy = spec(mig={"strategy": "mixed"}, devicePlugin=own, gfd=own)
    assert variables(policy, "nvidia-device-plugin-daemonset")["nvidia-device-plugin"]["MIG_STRATEGY"] == "none"
    assert variables(policy, "gpu-feature-discovery")["gpu-feature-discovery"]["MIG_STRATEGY"] == "mixed"


def test_labels_that_are_set_are_kept_until_the_card_goes(spec):
    policy, switch = spec(), "nvidia.com/gpu.deploy.device-plugin"
    labels = {switch: "false", "nvidia.com/mig.capable": "true"}
    added = operator_labels.changes(CARD | labels, policy)
    assert switch not in added and added["nvidia.com/mig.config"] == "all-disabled"
    assert operator_labels.changes(CARD | labels | added, policy) == {}
    removed = operator_labels.changes(labels | added, policy)
    assert (removed["nvidia.com/gpu.present"], removed[switch]) == ("false", None)
