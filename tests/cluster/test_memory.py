"""A request is a guarantee, on the 12 GiB card of `tower`: with the driver's limit, and with the agent alone.

They need a lab with `--driver tower=620`; in any other, only those for the agent run.
"""

import json
import re
import subprocess
import sys
import time
from pathlib import Path

import pytest
import yaml

from lab import topology
from tests.cluster.release import NAMESPACE, installed, privileged_namespace
from tests.cluster.test_scheduling import PODS, events, manifest, metrics, status, waits_because
from tests.support import DEFAULT, MEM, ROOT, eventually, run

NODE = "tower"
LIMIT = "fractional.gpu/limit"
extended = pytest.mark.extended


@pytest.fixture(scope="module")
def release(lab):
    with installed(lab, [DEFAULT], node=NODE) as release:
        release.branch = first = next(node.driver for node in topology.load().nodes if node.name == NODE)
        release.has_toolkit = first == "620"
        yield release
        change_driver(release, first)


def change_driver(release, branch, restart=True):
    if branch != release.branch:
        release.lab.ssh(NODE, f"lab-driver {branch}")
        release.branch = branch
        if restart:
            restart_agent(release)


def restart_agent(release):
    old = release.pod("agent")["metadata"]
    release.lab.kubectl("delete", "pod", "-n", NAMESPACE, old["name"])
    eventually(lambda: release.report()["pod"] not in old["uid"] and release.report()["open"])


def card(release):
    return release.report()["cards"][0]


def protect_by(release, protection):
    if protection == "driver" and not release.has_toolkit:
        pytest.skip(f"start the lab with --driver {NODE}=620")
    change_driver(release, "620" if protection == "driver" else "580")
    eventually(lambda: (card(release)["protection"], card(release)["free"]) == (protection, 11))
    # Kubelet publishes the end of a trial some seconds later.
    eventually(lambda: release.lab.offered(NODE) == {MEM: 11})
    return protection


@pytest.fixture
def hard(release):
    protect_by(release, "driver")


@pytest.fixture
def protection(release, request):
    return protect_by(release, request.param)


def with_either(always=None):
    cases = [pytest.param(by, marks=[] if by == always else [extended]) for by in ("driver", "agent")]
    return pytest.mark.parametrize("protection", cases, indirect=True)


@pytest.fixture(autouse=True)
def tidy(lab, release):
    yield
    lab.kubectl("delete", "jobs,deployments,pods,events,resourcequotas", "--all", "--now")
    lab.gpu(NODE, "heal")


def pod(name, gib, script="exec hold 100", limit=None, env=None, **spec):
    """Without a request it reaches the GPU through the RuntimeClass."""
    variables = {**({} if gib else {"NVIDIA_VISIBLE_DEVICES": "all"}), **(env or {})}
    container = {
        "name": "main",
        "image": "lab.invalid/workload:1",
        "command": ["sh", "-c", script],
        "env": [{"name": key, "value": value} for key, value in variables.items()],
        "resources": {"limits": {MEM: gib} if gib else {}},
    }
    spec = {"restartPolicy": "Never", **({} if gib else {"runtimeClassName": "nvidia", "nodeName": NODE}), **spec}
    return manifest(name, container, annotations={LIMIT: limit} if limit else None, **spec)


def start(lab, name, *arguments, **options):
    """Returns what it printed first: its GPU, once it holds its memory."""
    lab.api("POST", PODS, pod(name, *arguments, **options))
    return lab.output(name)


def burst(lab, name, mib):
    """A further process in the pod. Returns what it printed first."""
    script = (
        f"hold {mib} >/tmp/said 2>&1 & echo $! >/tmp/pid; until [ -s /tmp/said ]; do sleep 0.05; done; cat /tmp/said"
    )
    return lab.kubectl("exec", name, "--", "sh", "-c", f"rm -f /tmp/said; {script}", check=False)


def calm(lab, name):
    lab.kubectl("exec", name, "--", "sh", "-c", "kill $(cat /tmp/pid)")


def assert_stopped(lab, name, words):
    ended = eventually(lambda: status(lab, name)["containerStatuses"][0]["state"].get("terminated"))
    assert (ended["exitCode"], words in eventually(lambda: events(lab, "GpuMemoryKilled"))[name]) == (137, True)


def gpushare(*arguments):
    return run("gpushare", *arguments, check=True).stdout


@with_either(always="driver")
def test_pods_burst_in_turn_and_when_they_do_at_once_a_borrower_loses(lab, release, protection):
    for name in ("llm", "images"):
        lab.api("POST", PODS, pod(name, 1, limit="9Gi"))
    assert all(said.startswith("GPU-") for said in (start(lab, "tv", 1), lab.output("llm"), lab.output("images")))
    third = lab.containers()["tv"]
    assert burst(lab, "llm", 8900).startswith("GPU-")
    eventually(lambda: card(release)["free"] == 0)
    lab.api("POST", PODS, pod("new", 4))
    waits_because(lab, "new", "pod default/llm holds 8176 MiB that it has not requested")
    lab.kubectl("delete", "pod", "new")
    calm(lab, "llm")
    assert burst(lab, "images", 7900).startswith("GPU-")
    assert "out of memory" in burst(lab, "llm", 8900)
    assert events(lab, "GpuMemoryKilled") == {}

    # This much is free, but only because the third pod has not yet taken what it requested.
    burst(lab, "llm", 2900)
    assert_stopped(lab, "images", "that other pods have requested were not free")
    assert burst(lab, "tv", 700).startswith("GPU-")
    assert (lab.containers()["tv"], list(events(lab, "GpuMemoryKilled"))) == (third, ["images"])
    assert f" {protection} " in gpushare("devices")


@with_either(always="agent")
def test_a_greedy_job_never_takes_what_another_pod_requests_and_does_not_count_as_done(lab, release, protection):
    template = pod("greedy", 2, "exec hold 9000")
    spec = {"backoffLimit": 0, "template": {key: template[key] for key in ("metadata", "spec")}}
    lab.api("POST", "/apis/batch/v1/namespaces/default/jobs", {"metadata": {"name": "greedy"}, "spec": spec})
    said = lab.output(eventually(lambda: list(lab.containers()))[0])
    assert "out of memory" in said if protection == "driver" else said.startswith("GPU-")
    assert start(lab, "honest", 8, "exec hold 7000").startswith("GPU-")
    lab.kubectl("wait", "job/greedy", "--for=condition=Failed", "--timeout=60s")
    assert len(events(lab, "GpuMemoryKilled")) == (protection == "agent")


@with_either()
def test_a_pod_that_requests_nothing_runs_until_it_hurts_and_new_pods_wait_for_it(lab, release, protection):
    start(lab, "tv", 0, "exec hold 5000")
    assert "uses 5100 MiB" in eventually(lambda: events(lab, "GpuMemoryUnbooked"))["tv"]
    assert 'gpushare_unbooked_memory_used_bytes{container="main",namespace="default",pod="tv"' in metrics(release)
    eventually(lambda: card(release)["free"] == 6)
    lab.api("POST", PODS, pod("large", 7))
    waits_because(lab, "large", "pod default/tv holds 5100 MiB")
    start(lab, "small", 4)
    burst(lab, "tv", 4000)
    assert_stopped(lab, "tv", "and requested none")
    assert (lab.output("large")[:4], burst(lab, "small", 3700)[:4]) == ("GPU-", "GPU-")


@with_either()
def test_the_hosts_memory_is_not_offered_and_allocatable_does_not_flap(lab, release, protection):
    lab.ssh(NODE, "systemd-run --unit=game hold 4000")
    try:
        eventually(lambda: card(release)["free"] == 7)
        lab.api("POST", PODS, pod("large", 10, "exec hold 9000"))
        waits_because(lab, "large", "processes of the host hold 4100 MiB")
        assert lab.offered(NODE) == {MEM: 11}
        eventually(lambda: lab.offered(NODE) == {MEM: 7})
    finally:
        lab.ssh(NODE, "systemctl stop game")
    assert lab.output("large").startswith("GPU-")


@with_either()
def test_small_pods_with_large_contexts_fill_the_card_and_an_agent_that_starts_accuses_none(lab, release, protection):
    names = [f"small-{number}" for number in range(11)]
    for name in names:
        # The simulated context takes 100 MiB of the 400.
        lab.api("POST", PODS, pod(name, 1, "exec hold $((GPUSHARE_MEMORY_MIB + 300))".replace("$", "$$")))
    assert {lab.output(name)[:4] for name in names} == {"GPU-"}
    running = lab.containers()
    restart_agent(release)
    time.sleep(3)
    assert (lab.containers(), "GpuMemory" in lab.kubectl("get", "events")) == (running, False)
    assert card(release)["protection"] == protection


@with_either()
def test_the_manuals_quota_bounds_a_team_however_it_asks(lab, release, protection):
    recipe = next(each for each in yaml.safe_load_all((ROOT / "docs/examples/team-quotas.yaml").read_text()))
    lab.kubectl("create", "-f", "-", stdin=json.dumps({**recipe, "metadata": {"name": "gpus"}}))
    eventually(lambda: lab.get("resourcequota", "gpus").get("status"))

    def tried(made):
        return lab.kubectl("create", "--dry-run=server", "-f", "-", stdin=json.dumps(made), check=False)

    eventually(lambda: "under a ResourceQuota" in tried(pod("high", 1, limit="9Gi")))
    assert "exceeded quota" in tried(pod("large", 9))
    lab.kubectl("label", "namespace", "default", f"{LIMIT}=9Gi")
    try:
        said = start(lab, "by-default", 1, "exec hold 5000")
    finally:
        lab.kubectl("label", "namespace", "default", f"{LIMIT}-")
    if protection == "driver":
        assert "out of memory" in said
    else:
        assert_stopped(lab, "by-default", "ResourceQuota gpus")
    lab.kubectl("delete", "events", "--all")
    start(lab, "nothing", 0, "exec hold 3000")
    assert_stopped(lab, "nothing", "ResourceQuota gpus")


@extended
def test_the_nearest_default_limit_applies_and_a_bad_one_is_refused(lab, release, hard):
    def cap(name, **options):
        return start(lab, name, 1, "echo $NVIDIA_GPU_MEMORY_LIMIT", **options)

    config = f"/api/v1/namespaces/{NAMESPACE}/configmaps/gpushare"
    assert "write it like 6Gi" in lab.kubectl("label", "namespace", "default", f"{LIMIT}=6G", check=False)
    try:
        lab.api("PATCH", config, {"data": {"default-limit": "3Gi"}})
        by_cluster = cap("a")
        lab.kubectl("label", "namespace", "default", f"{LIMIT}=6Gi")
        assert [by_cluster, cap("b"), cap("c", limit="main=2Gi")] == ["3072", "6144", "2048"]
    finally:
        lab.api("PATCH", config, {"data": {"default-limit": None}})
        lab.kubectl("label", "namespace", "default", f"{LIMIT}-")


@extended
def test_a_pod_cannot_raise_its_own_cap(lab, release, hard):
    raised = {"NVIDIA_GPU_MEMORY_REQUEST": "0", "NVIDIA_GPU_MEMORY_LIMIT": "11000"}
    assert "out of memory" in start(lab, "by-env", 1, "exec hold 5000", env=raised)
    lab.api("POST", "/api/v1/namespaces/default/configmaps", {"metadata": {"name": "raised"}, "data": raised})
    try:
        image, by_config_map = "lab.invalid/raised:1", [{"configMapRef": {"name": "raised"}}]
        run("crane", "mutate", "lab.invalid/workload:1", "--env=NVIDIA_GPU_MEMORY_LIMIT=11000", "-t", image, check=True)
        for name, fields in {"by-config-map": {"envFrom": by_config_map}, "by-image": {"image": image}}.items():
            made = pod(name, 1, "exec hold 5000")
            made["spec"]["containers"][0].update(fields)
            lab.api("POST", PODS, made)
        assert "out of memory" in lab.output("by-config-map")
        # The image's variables come before the agent's, and NVIDIA's hook takes the first.
        assert_stopped(lab, "by-image", "the driver did not hold it to 1024 MiB")
    finally:
        lab.kubectl("delete", "configmap", "raised")


@extended
def test_real_gpustat_and_nvitop_show_the_cap_as_the_size_of_the_gpu(lab, release, hard):
    archive = subprocess.check_output(["tar", "-c", "-C", Path(sys.prefix, "gpu-clients"), "."])
    subprocess.run(["ssh", NODE, "mkdir -p /run/tools && tar -x -C /run/tools"], input=archive, check=True)
    made = pod(
        "tools", 3, "python3 -m gpustat --no-color && python3 -m nvitop --once --ascii", env={"PYTHONPATH": "/tools"}
    )
    made["spec"]["volumes"] = [{"name": "tools", "hostPath": {"path": "/run/tools"}}]
    made["spec"]["containers"][0].update(
        image="docker.io/library/python:3.13.14-slim-trixie", volumeMounts=[{"name": "tools", "mountPath": "/tools"}]
    )
    with privileged_namespace(lab, "tools"):
        lab.api("POST", "/api/v1/namespaces/tools/pods", made)
        eventually(lambda: lab.get("pod", "-n", "tools", "tools")["status"]["phase"] in ("Succeeded", "Failed"))
        said = lab.kubectl("logs", "-n", "tools", "tools")
    assert (bool(re.search(r"/\s+3072 MB", said)), "/ 3072MiB" in said, "Traceback" in said) == (True, True, False), (
        said
    )


@extended
@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ("fails", "a container with a limit does not start"),
        ("does-nothing", "was shown 11920 MiB"),
        ("downgrade", "undefined symbol"),
    ],
)
def test_where_the_hook_stops_working_containers_start_without_it(lab, release, hard, fault, words):
    def restarted():
        before = lab.containers()["app"]
        lab.kubectl("exec", "app", "--", "sh", "-c", "kill 1")
        eventually(lambda: lab.containers()["app"] not in ([], before))
        return eventually(lambda: lab.kubectl("logs", "app").split())[0]

    if fault == "does-nothing":
        # A cap that an earlier test got past would hold off the next trial for minutes.
        restart_agent(release)
    script = "echo $GPUSHARE_MEMORY_FRACTION; exec hold 100"
    assert start(lab, "app", 4, script, restartPolicy="Always").split()[0] == "0.8750"
    if fault == "downgrade":
        change_driver(release, "580", restart=False)
    else:
        lab.gpu(NODE, "hook", fault)
    if fault == "does-nothing":
        start(lab, "greedy", 1, "exec hold 3000")
    if fault != "fails":
        eventually(lambda: card(release)["protection"] == "agent")
    assert restarted() == "0.2916"
    eventually(lambda: words in card(release)["protection_hint"])
    assert start(lab, "new", 1).startswith("GPU-")
    assert words in gpushare("devices")
    lab.gpu(NODE, "heal")
    lab.ssh(NODE, "systemctl restart nvidia-cdi-refresh.service")


@extended
def test_advice_outlasts_pod_and_agent_and_can_be_pasted(lab, release):
    def advised():
        return next(
            (
                item
                for item in json.loads(gpushare("advise", "--min-watched=20s", "-o", "json"))["items"]
                if item["workload"] == "Deployment/llm"
            ),
            {},
        )

    template = pod("llm", 6, "exec hold 500", limit="9Gi", restartPolicy="Always")
    spec = {
        "selector": {"matchLabels": {"app": "llm"}},
        "strategy": {"type": "Recreate"},
        "template": {"metadata": {**template["metadata"], "name": None}, "spec": template["spec"]},
    }
    lab.api("POST", "/apis/apps/v1/namespaces/default/deployments", {"metadata": {"name": "llm"}, "spec": spec})
    (name,) = eventually(lambda: list(lab.containers()))
    lab.output(name)
    burst(lab, name, 3000)
    eventually(lambda: advised().get("peak_mib") == 3700)
    assert "too little data" in advised()["note"]
    lab.kubectl("delete", "pod", name)
    restart_agent(release)
    item = eventually(lambda: (found := advised())["advice"] and found["typical_mib"] < 1024 and found)
    assert (item["peak_mib"], "2Gi of its request sits idle" in item["note"]) == (3700, True)
    assert float(re.search(r"container_memory_peak_bytes\{.* (.+)", metrics(release))[1]) == 3700 << 20

    snippet = yaml.safe_load(
        gpushare("advise", "--min-watched=20s").partition("# Deployment/llm")[2].partition("\n")[2].partition("\n\n")[0]
    )
    lab.kubectl("patch", "deployment", "llm", "--patch", json.dumps({"spec": {"template": snippet}}))
    eventually(lambda: (advised()["request_mib"], advised()["limit_mib"], advised()["patch"]) == (1024, 4096, None))
