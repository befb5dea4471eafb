"""Drives the running lab as a user would: with ansible-playbook, kubectl and ssh."""

import json
import re
import subprocess
import tempfile
from pathlib import Path

import urllib3

from lab import paths, pki, topology
from tests.support import MEM, ROOT, eventually, run

INVENTORY = ROOT / "inventory-examples/lab.yml"
CLUSTER_WIDE = (
    "crds,namespaces,clusterroles,clusterrolebindings,validatingadmissionpolicies,validatingadmissionpolicybindings"
    ",mutatingwebhookconfigurations,validatingwebhookconfigurations"
)
OURS = re.compile("gpu|nvidia|feature")


class Lab:
    def __init__(self):
        assert Path("/run/gpu-lab").exists(), "run these through lab/ctl exec"
        identity = {"cert_file": paths.PKI / "admin.crt", "key_file": paths.PKI / "admin.key", "ca_certs": str(pki.CA)}
        self._api = urllib3.HTTPSConnectionPool(topology.GATEWAY, topology.API_PORT, maxsize=16, **identity)

    def send(self, method, path, body=None, **options):
        """A request as the administrator, for loops in which kubectl would take the processor from the cluster."""
        kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
        content = None if body is None else json.dumps(body)
        response = self._api.request(method, path, body=content, headers={"Content-Type": kind}, **options)
        assert response.status < 300, response.data.decode()
        return response

    def api(self, method, path, body=None):
        return self.send(method, path, body).json()

    def kubectl(self, *arguments, stdin="", check=True):
        return run("kubectl", *arguments, stdin=stdin, check=check).stdout

    def get(self, *arguments):
        return json.loads(subprocess.check_output(["kubectl", "get", *arguments, "-o", "json"]))

    def ssh(self, host, command):
        return run("ssh", host, command, check=True).stdout

    def gpu(self, host, *fault):
        run(ROOT / "lab/ctl", "gpu", host, *fault, check=True)

    def command(self, verb, *options, inventory=INVENTORY, program="ansible-playbook", **variables):
        extra = json.dumps({f"gpu_sharing_{name}": value for name, value in {"timeout": 120, **variables}.items()})
        return [str(word) for word in (program, f"fractional.gpu.{verb}", "-i", inventory, "-e", extra, *options)]

    def play(self, verb, *options, fails=False, env=None, **arguments):
        done = run(*self.command(verb, *options, **arguments), env=env)
        assert bool(done.returncode) == fails, done.stdout
        return done.stdout

    def verify(self, fails=False, **arguments):
        """The verdict of each node, from the report that the playbook writes."""
        with tempfile.NamedTemporaryFile() as report:
            self.play("verify", fails=fails, verify_json=report.name, **arguments)
            return json.load(report)["nodes"]

    def offered(self, node):
        allocatable = self.api("GET", f"/api/v1/nodes/{node}")["status"]["allocatable"]
        return {name: int(amount) for name, amount in allocatable.items() if "/" in name and amount != "0"}

    def start(self, name, node, amount, resource=MEM, command=("hold", "300"), **spec):
        container = {
            "name": "main",
            "image": "lab.invalid/workload:1",
            "command": command,
            "resources": {"limits": {resource: amount}},
        }
        spec = {
            "containers": [container],
            "nodeSelector": {"kubernetes.io/hostname": node},
            "tolerations": [{"operator": "Exists"}],
            "terminationGracePeriodSeconds": 1,
            **spec,
        }
        pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "labels": {"app": name}}, "spec": spec}
        self.kubectl("create", "-f", "-", stdin=json.dumps(pod))

    def output(self, name):
        eventually(lambda: self.get("pod", name)["status"]["phase"] != "Pending")
        return eventually(lambda: self.kubectl("logs", name).strip())

    def containers(self, *where):
        """Which containers run; a restart or a replacement changes the answer."""
        pods = self.get("pods", *where)["items"]
        statuses = {pod["metadata"]["name"]: pod["status"].get("containerStatuses", []) for pod in pods}
        return {name: [s["containerID"] for s in found if "running" in s["state"]] for name, found in statuses.items()}

    def probes(self):
        return self.get("pods", "-A", "-l", "fractional.gpu/probe")["items"]

    def traces(self):
        """All in the cluster that only an install would have put there."""
        found = [name for name in self.kubectl("get", CLUSTER_WIDE, "-o", "name").split() if OURS.search(name)]
        for node in self.get("nodes")["items"]:
            marks = {**node["metadata"]["labels"], **node["metadata"]["annotations"]}
            found += [taint["key"] for taint in node["spec"].get("taints", [])]
            found += [key for key in marks if OURS.search(key)] + list(self.offered(node["metadata"]["name"]))
        return found
