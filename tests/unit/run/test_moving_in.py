"""A cluster that has NVIDIA's chart and apps already: what `plan`, `install` and `uninstall` would do there."""

import json

import pytest
import yaml

from plugins.module_utils._model import label_patch
from tests.support import DEFAULT, MEM, discovered, node
from tests.unit import verbs
from tests.unit.patient import GPU, app, daemon_set, meta, pod_of
from tests.unit.planning import shared

SLICED = {"name": "default", "strategy": "time-slicing", "replicas": 4}
PRODUCT, PRESENT, REQUEST = "nvidia.com/gpu.product", "nvidia.com/gpu.present", "fractional.gpu/request"
DAEMON_SETS, PODS = "/apis/apps/v1/daemonsets", "/api/v1/pods"
BOTH = ["evict", "takeover"]


@pytest.fixture
def site(tmp_path, monkeypatch):
    with verbs.site(tmp_path, monkeypatch) as made:
        yield made


@pytest.fixture
def theirs(site):
    site.nodes = [node("a", {PRESENT: "true", **discovered("Tesla-T4")}, {GPU: 1})]
    site.objects["/apis/nfd.k8s-sigs.io/v1alpha1"] = {"resources": []}
    site.add("/apis/node.k8s.io/v1/runtimeclasses", {"metadata": {"name": "nvidia"}, "handler": "nvidia"})
    for program in ("nvidia-device-plugin", "gpu-feature-discovery", "mps-control-daemon"):
        selector = {"nvidia.com/mps.capable" if "mps" in program else PRESENT: "true"}
        made = daemon_set(program, program, plugin="plugin" in program, nodeSelector=selector)
        made["metadata"]["annotations"] = {"meta.helm.sh/release-name": "nvdp"}
        site.add(DAEMON_SETS, made)
        site.add(PODS, *[pod_of(program, "a", **made["spec"]["template"]["spec"])] * ("mps" not in program))
    return site


def deploy(site, name, spec, annotations=None, running=True):
    template = {"metadata": {"annotations": annotations or {}}, "spec": spec}
    made = {"metadata": meta(name, "team"), "spec": {"template": template, "strategy": {"type": "Recreate"}}}
    site.add("/apis/apps/v1/deployments", made)
    if running:
        site.add(PODS, pod_of(f"{name}-1", "a", "ReplicaSet", "team", name, **spec))
        site.objects[PODS][-1]["metadata"]["labels"] = {"pod-template-hash": "1"}


def errors(result):
    return sorted(finding["code"] for finding in result["findings"] if finding["severity"] == "error")


def test_time_slicing_replaces_plugin_and_discovery_and_keeps_the_pods_and_the_label_that_one_selects(theirs):
    deploy(theirs, "chat", app())
    deploy(theirs, "films", app(0, nodeSelector={PRODUCT: "Tesla-T4"}))
    assert errors(theirs.run("plan", profiles=[SLICED])) == ["foreign-plugin"]

    result = theirs.run(profiles=[SLICED], allow=BOTH)
    steps, desired = result["steps"], result["steps"]["desired_states"]["a"]
    assert [edit["name"] for edit in steps["set_aside"]] == ["nvidia-device-plugin", "gpu-feature-discovery"]
    assert (desired["evict"], desired["lapsing"], desired["stale_discovery"]) == ([], [GPU], ["nvidia"])
    assert steps["wanted"]["gpu-sharing"]["productLabels"] == {"a": "Tesla-T4"}
    # Its ClusterRole would be theirs, and a node that joins would get both plugins.
    assert "nvidia-device-plugin" not in steps["wanted"] and PRESENT not in json.dumps(steps["wanted"])


@pytest.mark.parametrize(
    ("profile", "labels"),
    [
        ({**SLICED, "strategy": "mps"}, {}),
        (SLICED, {"nvidia.com/gpu.sharing-strategy": "mps"}),
        ({**DEFAULT}, {"nvidia.com/gpu.sharing-strategy": "mps"}),
    ],
)
def test_no_pod_survives_the_coming_or_going_of_mps(theirs, profile, labels):
    theirs.nodes[0]["metadata"]["labels"].update(labels)
    theirs.add(PODS, *[pod_of("mps-control-daemon", "a", containers=[])] * bool(labels))
    deploy(theirs, "chat", app())
    settings = {"profiles": [profile], "default_request": "4Gi"}
    assert errors(theirs.run(allow=["takeover"], **settings)) == ["needs-evict"]
    assert "mps-control-daemon" in [edit["name"] for edit in theirs.run(allow=BOTH, **settings)["steps"]["set_aside"]]


def test_plan_names_every_obstacle_at_once_and_asks_only_for_consent_that_is_missing(theirs):
    deploy(theirs, "chat", app())
    theirs.eviction = 429, {"message": "Cannot evict pod as it would violate the pod's disruption budget."}
    settings = {"profiles": [{**SLICED, "rename": True}], "monitor": True, "gpushare_values": {"tolerationz": []}}
    result = theirs.run("plan", **settings)
    expected = ["eviction-blocked", "foreign-plugin", "needs-evict", "resource-would-vanish", "values-invalid"]
    assert errors(result) == errors(theirs.run(**settings)) == expected
    assert "This change needs gpu_sharing_allow: [evict, strand, takeover]" in result["table"]

    table = "\n".join(theirs.run("plan", allow=BOTH, **settings)["table"])
    assert "gpu_sharing_allow: [strand]" in table and "-e gpu_sharing_allow=evict,strand,takeover" in table
    assert "gpu_sharing_allow" not in str(theirs.run("plan", allow=[*BOTH, "strand"], **settings)["table"])


@pytest.mark.parametrize(
    ("default", "namespace", "annotation", "count", "expected"),
    [
        (None, None, None, 1, ["resource-would-vanish"]),
        ("4Gi", None, None, 1, []),
        (None, "4Gi", None, 1, []),
        (None, None, "4Gi", 1, []),
        ("4Gi", None, "none", 1, ["resource-would-vanish"]),
        ("4Gi", None, None, 2, ["resource-would-vanish"]),
        ("4Gi", None, "4", 1, ["request-would-fail"]),
        ("40Gi", None, None, 1, ["request-would-fail"]),
    ],
)
def test_gpushare_strands_a_chart_unless_it_has_a_size(theirs, default, namespace, annotation, count, expected):
    theirs.add(
        "/api/v1/namespaces", *[{"metadata": {"name": "team", "labels": {REQUEST: namespace}}}] * bool(namespace)
    )
    deploy(theirs, "chat", app(count), {REQUEST: annotation} if annotation else {})
    result = theirs.run("plan", allow=BOTH, default_request=default)
    assert errors(result) == expected
    assert ("gpu_sharing_default_request: 4Gi" in str(result)) == (
        bool(expected) and count == 1 and "vanish" in expected[0]
    )


def test_evicted_pods_that_fit_one_by_one_but_not_together_stop_the_run(theirs):
    for name in ("chat", "draw", "speak"):
        deploy(theirs, name, app())
    assert [errors(theirs.run(allow=BOTH, default_request=size)) for size in ("4Gi", "6Gi")] == [
        [],
        ["request-would-fail"],
    ]


@pytest.mark.parametrize("labels", [{}, discovered("Tesla-T4-SHARED")], ids=["no discovery", "after our own"])
def test_a_selector_on_a_label_that_only_our_discovery_will_write_stops_the_run(site, labels):
    site.nodes = [node("a", labels)]
    deploy(site, "films", app(0, nodeSelector={PRODUCT: "Tesla-T4"}))
    assert errors(site.run(profiles=[SLICED])) == ["selector-would-break"]
    assert errors(site.run(profiles=[SLICED], allow=["strand"])) == []


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        (app(2, MEM), ["resource-would-vanish"]),
        (app(0, nodeSelector={"fractional.gpu/product": "Tesla-T4"}), ["selector-would-break"]),
        (app(0), []),
    ],
)
def test_uninstall_stops_for_a_workload_that_depends_on_us(site, spec, expected):
    site.nodes, site.objects["/api/v1/namespaces/gpu-sharing"] = [shared("a")], label_patch.new_namespace("gpu-sharing")
    deploy(site, "chat", spec)
    assert errors(site.run("uninstall", allow=["evict"])) == expected
    assert errors(site.run("uninstall", allow=["evict", "strand"])) == []


def test_uninstall_stops_for_a_running_workload_whose_plugin_has_already_gone(site):
    site.nodes, site.objects["/api/v1/namespaces/gpu-sharing"] = [shared("a")], label_patch.new_namespace("gpu-sharing")
    site.nodes[0]["status"]["allocatable"][MEM] = "0"
    deploy(site, "chat", app(2, MEM))
    assert errors(site.run("uninstall", allow=["evict"])) == ["resource-would-vanish"]


def test_the_export_is_the_same_twice_and_has_the_patch_that_makes_our_edit_needless(theirs, tmp_path):
    def export(name):
        assert "refusal" not in theirs.run(
            "plan",
            export=str(tmp_path / name),
            image="registry.example.com/gpushare:1",
            profiles=[SLICED],
            monitor=True,
        )
        files = (path for path in (tmp_path / name).rglob("*") if path.is_file())
        return {str(path.relative_to(tmp_path / name)): path.read_text() for path in files}

    files = export("first")
    assert files == export("second")
    for release in yaml.safe_load(files["releases.yaml"]):
        assert release["values"] in files and ("version" in release or f"{release['chart']}/Chart.yaml" in files)
    (labelled,) = yaml.safe_load(files["node-labels.yaml"])["items"]
    assert labelled["metadata"]["labels"]["fractional.gpu/strategy"] == "time-slicing"

    for item in theirs.objects[DAEMON_SETS]:
        item["spec"]["template"]["spec"].update(yaml.safe_load(files["nvidia.nvdp.values.yaml"]))
    assert theirs.run(profiles=[SLICED], allow=BOTH)["steps"]["set_aside"] == []


@pytest.mark.parametrize("verb", ["plan", "install", "uninstall"])
def test_a_trial_of_hard_limits_is_no_workload_that_would_be_stranded(site, verb):
    trial, made = "fractional.gpu/limit-trial", shared("a")
    report = json.loads(made["metadata"]["annotations"]["fractional.gpu/gpushare"])
    report["listed"][trial], made["status"]["allocatable"][trial] = 1, "1"
    made["metadata"]["annotations"]["fractional.gpu/gpushare"] = json.dumps(report)
    site.nodes, site.objects["/api/v1/namespaces/gpu-sharing"] = [made], label_patch.new_namespace("gpu-sharing")
    template = {"metadata": {}, "spec": app(1, trial)}
    site.add(DAEMON_SETS, {"metadata": meta("gpushare-limit-trial", "gpu-sharing"), "spec": {"template": template}})
    result = site.run(verb, profiles=[DEFAULT])
    assert (errors(result), trial in str(result["table"])) == ([], False)
