"""These tests need the default lab: lab/ctl exec -- pytest tests/lab/inside"""

import json
import subprocess
import time
import uuid
from pathlib import Path

import pytest

PYTHON = "python:3.13.14-slim-trixie"
LOCKED_DOWN = {
    "runAsUser": 1000,
    "readOnlyRootFilesystem": True,
    "allowPrivilegeEscalation": False,
    "capabilities": {"drop": ["ALL"]},
}


class Lab:
    def __init__(self):
        self.namespace = f"lab-test-{uuid.uuid4().hex[:6]}"

    def run(self, *argv, stdin="", check=True):
        done = subprocess.run(argv, input=stdin, capture_output=True, text=True, timeout=120)
        assert not (check and done.returncode), done.stderr
        return done

    def ssh(self, host, command, **options):
        return self.run("ssh", host, command, **options)

    def kubectl(self, *argv, **options):
        return self.run("kubectl", "--namespace", self.namespace, *argv, **options)

    def start(self, node, command, *, image=PYTHON, runtime=None, visible=None, security=LOCKED_DOWN, limits=None):
        name = f"pod-{uuid.uuid4().hex[:6]}"
        container = {"name": "main", "image": image, "command": command, "securityContext": security}
        if limits:
            container["resources"] = {"limits": limits}
        if visible is not None:
            container["env"] = [{"name": "NVIDIA_VISIBLE_DEVICES", "value": visible}]
        spec = {
            "nodeName": node,
            "runtimeClassName": runtime,
            "restartPolicy": "Never",
            "terminationGracePeriodSeconds": 1,
            "containers": [container],
        }
        pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec}
        self.kubectl("create", "-f", "-", stdin=json.dumps(pod))
        return name

    def until(self, observe):
        deadline = time.monotonic() + 90
        while not (seen := observe()):
            assert time.monotonic() < deadline, self.kubectl("get", "events").stdout
            time.sleep(0.3)
        return seen

    def output(self, pod):
        return self.until(lambda: self.kubectl("logs", pod, check=False).stdout)


@pytest.fixture(scope="session")
def lab():
    if not Path("/run/gpu-lab").exists():
        pytest.fail("run these through lab/ctl exec", pytrace=False)
    lab = Lab()
    lab.kubectl("create", "namespace", lab.namespace)
    lab.until(lambda: lab.kubectl("get", "serviceaccount/default", check=False).stdout)
    yield lab
    lab.kubectl("delete", "pods", "--all")
    lab.kubectl("delete", "namespace", lab.namespace, "--wait=false")
