"""gpushare on one node, installed with Helm alone, which takes a fraction of the playbook's time."""

import json
from contextlib import contextmanager

from tests.support import ROOT, eventually, run

NAMESPACE = "by-hand"
SCHEDULER = "gpushare-scheduler"
NODE = "rack"


class Release:
    def __init__(self, lab, node):
        self.lab, self.node = lab, node

    def report(self):
        annotations = self.lab.api("GET", f"/api/v1/nodes/{self.node}")["metadata"]["annotations"]
        return json.loads(annotations.get("fractional.gpu/gpushare", "{}"))

    def pod(self, component):
        selector = f"labelSelector=app.kubernetes.io/component={component}"
        (pod,) = self.lab.api("GET", f"/api/v1/namespaces/{NAMESPACE}/pods?{selector}")["items"]
        return pod

    def configure(self, profiles):
        data = {"profiles.json": json.dumps(profiles)}
        self.lab.api("PATCH", f"/api/v1/namespaces/{NAMESPACE}/configmaps/gpushare", {"data": data})

    def routes(self, resource):
        container = {"name": "main", "image": "none", "resources": {"limits": {resource: 1}}}
        pod = {"metadata": {"name": "trial"}, "spec": {"containers": [container]}}
        answer = self.lab.api("POST", "/api/v1/namespaces/default/pods?dryRun=All", pod)
        return answer["spec"]["schedulerName"] == SCHEDULER

    def kill(self, component):
        """SIGKILL for each of the pod's containers."""
        pod = self.pod(component)
        ids = [status["containerID"].partition("://")[2] for status in pod["status"]["containerStatuses"]]
        self.lab.ssh(pod["spec"]["nodeName"], " && ".join(f"ctr -n k8s.io tasks kill -s KILL {each}" for each in ids))

    def restarts(self, component):
        pod = self.pod(component)
        return {(pod["metadata"]["uid"], s["name"]): s["restartCount"] for s in pod["status"]["containerStatuses"]}


@contextmanager
def privileged_namespace(lab, name):
    lab.kubectl("create", "namespace", name)
    try:
        lab.kubectl("label", "namespace", name, "pod-security.kubernetes.io/enforce=privileged")
        eventually(lambda: lab.api("GET", f"/api/v1/namespaces/{name}/serviceaccounts")["items"])
        yield
    finally:
        lab.kubectl("delete", "namespace", name)


@contextmanager
def installed(lab, profiles, *helm_options, node=NODE):
    """The node takes the first profile."""
    # Nodes keep what they pulled, and other tests look there for the product's name.
    image = run("gpushare", "image", "--push", "lab.invalid/team/by-hand", check=True).stdout.strip()
    values = [f"--set=image={image}", f"--set-json=profiles={json.dumps(profiles)}", *helm_options]
    release = Release(lab, node)
    try:
        with privileged_namespace(lab, NAMESPACE):
            try:
                lab.kubectl("label", "node", node, f"fractional.gpu/profile={profiles[0]['name']}")
                run("helm", "install", "gpushare", ROOT / "charts/gpushare", "-n", NAMESPACE, *values, check=True)
                lab.kubectl("wait", "-n", NAMESPACE, f"deploy/{SCHEDULER}", "--for=condition=Available", "--timeout=2m")
                eventually(lambda: release.report().get("open") and lab.offered(node) == release.report()["listed"])
                resource = release.report()["cards"][0]["resource"]
                eventually(lambda: release.routes(resource))
                yield release
            finally:
                run("helm", "uninstall", "gpushare", "-n", NAMESPACE)
    finally:
        lab.kubectl("label", "node", node, "fractional.gpu/profile-")
        lab.kubectl("annotate", "node", node, "fractional.gpu/gpushare-")
    eventually(lambda: lab.traces() == [])
