"""The cluster, its hosts and its registry behave as a user's would."""

import json
from pathlib import Path

import pytest

HOSTS = ["tower", "rack", "pi"]
WORKLOAD = "lab.invalid/workload:1"

WHO_AM_I = """
import json, os, ssl, urllib.request
folder = "/var/run/secrets/kubernetes.io/serviceaccount"
request = urllib.request.Request(
    f"https://{os.environ['KUBERNETES_SERVICE_HOST']}/apis/authentication.k8s.io/v1/selfsubjectreviews",
    b'{"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"}',
    {"Authorization": "Bearer " + open(f"{folder}/token").read(), "Content-Type": "application/json"},
)
answer = urllib.request.urlopen(request, context=ssl.create_default_context(cafile=f"{folder}/ca.crt"))
print(json.dumps(json.load(answer)["status"]["userInfo"]))
"""


def test_a_pod_reaches_the_api_server_with_a_token_that_names_its_node(lab):
    user = json.loads(lab.output(lab.start("pi", ["python3", "-c", WHO_AM_I])))
    assert user["extra"]["authentication.kubernetes.io/node-name"] == ["pi"]


def test_pod_security_baseline_is_the_default(lab):
    with pytest.raises(AssertionError, match='violates PodSecurity "baseline'):
        lab.start("pi", ["true"], security={"capabilities": {"add": ["NET_ADMIN"]}})


def test_every_route_stays_within_the_lab(lab):
    tables = [Path("/proc/net/route").read_text(), *(lab.ssh(host, "cat /proc/net/route").stdout for host in HOSTS)]
    for table in tables:
        destinations = [row.split()[1] for row in table.splitlines()[1:]]
        assert destinations
        assert all(destination.endswith("0A") for destination in destinations), "10.x.y.z, in little-endian hex"


def test_hosts_have_their_own_identity(lab):
    identities = [lab.ssh(host, "hostname; cat /etc/machine-id").stdout.split() for host in HOSTS]
    assert [name for name, _ in identities] == HOSTS
    assert len({machine_id for _, machine_id in identities}) == len(HOSTS)


def test_ansible_needs_no_connection_options(lab):
    assert '"pong"' in lab.run("ansible", "all", "-i", "pi,", "-m", "ping").stdout


def test_the_python_image_is_a_multi_platform_index_under_both_names(lab):
    public, mirrored = (
        json.loads(lab.run("crane", "manifest", f"{registry}/library/python:3.13.14-slim-trixie").stdout)
        for registry in ("docker.io", "lab.invalid")
    )
    assert public == mirrored
    assert [image["platform"]["architecture"] for image in public["manifests"]] == ["amd64", "arm64"]


def test_nodes_pull_what_crane_pushed(lab):
    image = f"lab.invalid/team/{lab.namespace}:1"
    digest = lab.run("crane", "mutate", WORKLOAD, "--env", f"MARK={lab.namespace}", "--tag", image).stdout.strip()
    assert f"MARK={lab.namespace}" in lab.output(lab.start("pi", ["env"], image=image))
    lab.run("crane", "delete", digest)
    lab.ssh("pi", f"ctr -n k8s.io images rm {image} {digest}")


def test_the_wheelhouse_serves_the_image_requirements(lab, tmp_path):
    target = ["--only-binary=:all:", "--python-version=3.13", "--platform=manylinux2014_aarch64"]
    requirements = ["--platform=manylinux_2_28_aarch64", "-r", "gpushare/image-requirements.txt"]
    lab.run("python", "-m", "pip", "download", *target, *requirements, "--dest", tmp_path)
    assert list(tmp_path.glob("grpcio-*aarch64*.whl"))


def test_k3s_has_its_own_containerd_and_runtime_class(lab):
    assert "pause" in lab.ssh("tower", "k3s ctr images pull registry.k8s.io/pause:3.10 >&2; ctr images ls -q").stdout
    assert lab.ssh("tower", "test -e /run/containerd/containerd.sock", check=False).returncode == 1
    assert "k3s.cattle.io" in lab.kubectl("get", "runtimeclass/nvidia", "-o", "yaml").stdout


def test_k3s_finds_the_runtime_only_as_it_starts(lab):
    config = "cat /var/lib/rancher/k3s/agent/etc/containerd/config.toml"
    runtime = "/usr/bin/nvidia-container-runtime"
    try:
        assert runtime not in lab.ssh("tower", f"mv {runtime} {runtime}.away; systemctl restart k3s; {config}").stdout
        assert runtime not in lab.ssh("tower", f"mv {runtime}.away {runtime}; {config}").stdout
    finally:
        restarted = lab.ssh("tower", f"mv {runtime}.away {runtime}; systemctl restart k3s; {config}").stdout
    assert runtime in restarted


@pytest.mark.parametrize(("host", "services"), [("tower", "k3s"), ("rack", "containerd kubelet")])
def test_pods_outlive_a_restart_of_the_runtime(lab, host, services):
    pod = lab.start(host, ["hold", "64"], image=WORKLOAD, runtime="nvidia", visible="0")
    assert "GPU-" in lab.output(pod)
    holders = lab.ssh(host, f"pgrep -x hold && systemctl restart {services}").stdout
    lab.until(lambda: lab.kubectl("exec", pod, "--", "true", check=False).returncode == 0)
    assert lab.ssh(host, "pgrep -x hold").stdout == holders


def test_a_watch_on_a_quiet_kind_starts_with_what_is_there(lab):
    lab.kubectl("create", "configmap", "newer-than-any-priority-class")
    events = lab.kubectl("get", "--raw=/apis/scheduling.k8s.io/v1/priorityclasses?watch=true&timeoutSeconds=1")
    assert '"type":"ADDED"' in events.stdout
