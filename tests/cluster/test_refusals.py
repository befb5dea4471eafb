"""Runs that must stop before their first change."""

import json
import os
import shutil
import sys
from pathlib import Path

import pytest

from tests.support import DEFAULT, eventually, run


@pytest.fixture(autouse=True)
def nothing_changes(lab):
    yield
    assert lab.traces() == []
    assert "fractional-gpu" not in lab.ssh("rack", "ctr -n k8s.io images list; ls /var/lib")


def test_missing_rights_are_listed(lab, tmp_path):
    config = json.loads(lab.kubectl("config", "view", "--flatten", "-o", "json"))
    config["users"][0]["user"] = {"token": lab.kubectl("create", "token", "default").strip()}
    (tmp_path / "weak").write_text(json.dumps(config))
    output = lab.play("install", fails=True, kubeconfig=str(tmp_path / "weak"))
    assert "Module failed: The user of context" in output
    assert "lacks these rights: list, get, watch, patch nodes;" in output


def test_a_missing_helm_is_named(lab, tmp_path):
    # A Python outside the environment's bin folder, where Helm would be found.
    run(sys.executable, "-m", "venv", "--system-site-packages", "--without-pip", tmp_path, check=True)
    path = [folder for folder in os.environ["PATH"].split(os.pathsep) if not Path(folder, "helm").exists()]
    _, *arguments = lab.command("install")
    done = run(
        tmp_path / "bin/python", shutil.which("ansible-playbook"), *arguments, env={"PATH": os.pathsep.join(path)}
    )
    assert (done.returncode, "helm is not on this machine's PATH" in done.stdout) == (2, True), done.stdout


def test_a_profile_that_one_card_cannot_meet_stops_all(lab):
    output = lab.play("install", fails=True, profiles=[{**DEFAULT, "unit": "16Gi"}])
    assert "profile default on node tower: GPU 0 (NVIDIA GeForce RTX 3060) cannot be shared" in output


def test_chart_values_are_checked_beforehand(lab):
    assert "tolerationz" in lab.play("install", fails=True, gpushare_values={"tolerationz": []})


def test_a_base_image_that_cannot_be_had_is_named(lab):
    assert "Could not build" in lab.play("install", fails=True, registry="lab.invalid/empty", discovery=False)


def test_another_plugins_node_is_not_taken(lab):
    def advertise(amount):
        # A name that no plugin has had here, or kubelet would set it back to 0.
        status = {"status": {part: {"aliyun.com/gpu-mem": amount} for part in ("capacity", "allocatable")}}
        lab.kubectl("patch", "node", "rack", "--subresource=status", "--type=merge", "-p", json.dumps(status))

    advertise("2")
    try:
        assert "[foreign-plugin]" in lab.play("install", fails=True)
    finally:
        advertise("0")
        eventually(lambda: not lab.offered("rack"))


def test_verify_fails_where_nothing_is_shared(lab):
    lab.kubectl("label", "node", "rack", "nvidia.com/gpu.present=true")
    try:
        rack = lab.verify(fails=True)["rack"]
    finally:
        lab.kubectl("label", "node", "rack", "nvidia.com/gpu.present-")
    assert (rack["verdict"], rack["reason"].startswith("sharing is off")) == ("failed", True)


@pytest.mark.extended
def test_without_a_gpu_node_install_only_warns(lab, tmp_path):
    (tmp_path / "hosts.ini").write_text("[gpu_nodes]\npi ansible_user=root\n")
    nowhere = {**DEFAULT, "match": {"product": "*A100*"}}
    assert "Sharing is not proven: no GPU node" in lab.play(
        "install", inventory=tmp_path / "hosts.ini", profiles=[nowhere]
    )
