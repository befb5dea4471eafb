"""A made-up cluster, broken in one way at a time. tests/cluster/test_doctor.py does the like to a real one."""

import json

import pytest

from plugins.module_utils._doctor import read_cluster
from plugins.module_utils._host import diagnostics
from tests.support import MEM, gpu, node, reported
from tests.unit.patient import GPU, NFD, Patient, app, crash, daemon_set, faults, meta, of_files, pod_of, sharing, words

BREAKS = {}


def gives(expected, said, link=None):
    def register(function):
        BREAKS[function.__name__] = function, expected, said, link

    return register


def with_agent(p, problem=None, **report):
    cards = [
        reported(gpu("t4"), 0 if problem else 14, None if problem else 1024, problem=problem, free=14),
        reported(gpu("t4", 1), 14, free=14),
    ]
    p.nodes[0] = node("a", {"fractional.gpu/profile": "p"}, {MEM: 28}, cards, report={"pod": "uid-agent-a", **report})
    p.daemon_sets[:] = [daemon_set("agent", "gpushare.agent", nodeSelector={"fractional.gpu/profile": "p"})]
    p.pods[:] = [pod_of("agent", "a")]


def with_mps(p):
    p.keys["sliced"] = sharing(how="mps")
    p.labels["nvidia.com/mps.capable"] = "true"
    p.daemon_sets.append(daemon_set("mps", "mps-control-daemon", plugin=False))
    p.pods.append(pod_of("mps", "a"))


@gives("error card-missing", "no NVIDIA card", "card")
def card_gone(p):
    p.ssh(status="no-library", nvidia_pci_devices=0)


@gives("error card-lost", "GPU 1", "card")
def card_falls_off_the_bus(p):
    p.ssh(gpus=[gpu("t4"), gpu("t4", 1, error="GPU is lost")])


@gives("error runtimeclass-missing", "nvidia-cdi", "runtime")
def runtime_class_that_is_not_there(p):
    p.spec["runtimeClassName"] = "nvidia-cdi"
    p.pods.clear()
    p.offer({})


@gives("error pod-security", "enforce=privileged", "plugin")
def namespace_not_privileged(p):
    p.pods.clear()
    p.offer({})
    p.warn(p.daemon_sets[0], "FailedCreate", 'pods "x" is forbidden: violates PodSecurity "baseline:latest"')


@gives("error scheduler-down", "scale deployment")
def scheduler_scaled_away(p):
    with_agent(p)
    p.deploy(
        "gpushare-scheduler", {"containers": [{"name": "extender", "command": ["gpushare.scheduler"]}]}, replicas=0
    )


@gives("error card-unhealthy", "only 4 of its 8", "card")
def xid(p):
    p.offer({GPU: "4"}, {GPU: "8"})


@gives("error compute-mode", "nvidia-smi -i 0 -c DEFAULT", "card")
def mps_left_the_card_exclusive(p):
    p.ssh(gpus=[gpu("t4", compute_mode="exclusive_process")])


@gives("error driver-mismatch", "reboot", "driver")
def upgrade_under_the_module_seen_in_a_log(p):
    p.fail("nvml init failed: Driver/library version mismatch")
    p.deploy("chat", app(), waiting=1)


@gives("error driver-not-loaded", "none was built for the running kernel", "driver")
def headers_were_missing(p):
    p.ssh(status="driver-not-loaded", examined={"has_module_file": False})
    p.fail("Driver Not Loaded")


@gives("error driver-not-loaded", "Secure Boot", "driver")
def secure_boot(p):
    p.ssh(status="driver-not-loaded", examined={"secure_boot": True})


@gives("error driver-upgrade-stuck", "hold the old driver: team/chat-0", "driver")
def operators_upgrade(p):
    p.labels["nvidia.com/gpu-driver-upgrade-state"] = "upgrade-failed"
    p.deploy("chat", app(), running=1)


@gives("warning driver-version-ignored", "a driver of its own")
def preinstalled_driver(p):
    p.operator(driver={"version": "580"})
    p.labels["nvidia.com/gpu.deploy.driver"] = "pre-installed"


@gives("error toolkit-leftover", "Move /usr/local/nvidia away", "toolkit")
def operators_runtime_left_behind(p):
    p.ssh(runtime={"binary": "/usr/local/nvidia/toolkit/nvidia-container-runtime"})


@gives("error toolkit-missing", "no pod at all", "toolkit")
def default_runtime_outlives_the_toolkit(p):
    p.ssh(runtime={"binary_exists": False, "default": "nvidia"})


@gives("error runtime-missing", "does not read /etc/containerd/config.toml", "runtime")
def the_wrong_file_was_edited_on_k3s(p):
    p.ssh(runtime={"layout": "k3s", "has_handler": False, "ignores_usual_config": True})


@gives("error runtime-missing", "no runtime for", "runtime")
def no_handler_seen_in_an_event(p):
    p.pod["status"]["phase"] = "Pending"
    p.warn(p.pod, "FailedCreatePodSandBox", 'failed to get sandbox runtime: no runtime for "nvidia" is configured')


@gives("error plugin-without-runtime", "runtimeClassName: nvidia", "runtime")
def plugin_under_runc(p):
    del p.spec["runtimeClassName"]
    p.fail("E Incompatible strategy detected auto")


@gives("warning device-access-lost", "daemon-reload")
def old_hook_with_systemd(p):
    p.ssh(examined={"uses_old_hook": True})


@gives("error cdi-off", "enable_cdi", "runtime")
def cdi_off(p):
    p.set_variables(DEVICE_LIST_STRATEGY="cdi-cri")
    p.ssh(cdi=False)


@gives("error node-not-ready", "describe node a", "node")
def node_down(p):
    p.node["status"]["conditions"][0]["status"] = "Unknown"
    p.offer({})


@gives("error label-missing", "does not accept", "labels")
def stock_discovery(p):
    p.daemon_sets.insert(0, daemon_set("agent", "gpushare.agent", nodeSelector={"fractional.gpu/profile": "p"}))
    p.labels[NFD.replace("10de", "0300_10de")] = p.labels.pop(NFD)
    p.pods.clear()
    p.offer({})


@gives("error taint-not-tolerated", "dedicated:NoSchedule", "labels")
def tainted(p):
    p.node["spec"]["taints"] = [{"key": "dedicated", "effect": "NoSchedule"}]
    p.pods.clear()
    p.offer({})


@gives("error no-gpu-node", "DESIRED 0")
def no_discovery(p):
    p.nodes[:], p.pods[:] = [node("a")], []


@gives("error plugin-without-runtime", "could not load NVML library")
def static_manifest_on_k3s_without_discovery(p):
    p.nodes[:] = [node("a")]
    del p.spec["runtimeClassName"], p.spec["affinity"]
    p.fail("could not load NVML library")


@gives("warning driver-missing", "give the DaemonSet a nodeSelector")
def plugin_on_a_node_without_a_card(p):
    p.pods.append(pod_of("plugin", "pi"))
    crash(p.pods[-1], "could not load NVML library")


@gives("warning driver-mismatch", "deployment team/chat")
def one_program_alone_blames_the_driver(p):
    crash(p.deploy("chat", app(), running=1), "Driver/library version mismatch")


@gives("error taint-not-tolerated", "the taint b of a")
def second_taint(p):
    p.node["spec"]["taints"] = [{"key": key, "effect": "NoSchedule"} for key in "ab"]
    p.deploy("chat", app(tolerations=[{"key": "a", "operator": "Exists"}]), waiting=1)


@gives("error two-plugins", "nvidia/plugin, nvidia/hami", "plugin")
def hami_beside_it(p):
    p.daemon_sets.append(daemon_set("hami", "nvidia-device-plugin", "--hami", nodeSelector={NFD: "true"}))


@gives("error quota-refuses", "ResourceQuota", "plugin")
def gke_without_a_quota(p):
    p.pods.clear()
    p.warn(p.plugin, "FailedCreate", "Error creating: insufficient quota to match these scopes")


@gives("error plugin-failing", "logs plugin-a -c main", "plugin")
def unknown_crash(p):
    p.fail("panic")


@gives("error config-map-missing", "There is one in default", "config")
def config_in_the_wrong_namespace(p):
    p.config_maps[0]["metadata"]["namespace"] = "default"


@gives("error config-key-missing", "device-plugin.config=sliced", "config")
def label_names_no_key(p):
    p.labels["nvidia.com/device-plugin.config"] = "slice"
    p.fail("specified config slice does not exist")


@gives("error config-invalid", "configmap nvidia/configs, key sliced", "config")
def crash_from_the_config(p):
    p.keys["sliced"] = sharing(1)
    p.fail("number of replicas must be >= 2")


@gives("warning config-invalid", "No node reads this config now")
def fault_in_an_unused_key(p):
    p.keys["other"] = sharing(1)


@gives("warning config-not-selected", "Set devicePlugin.config.default")
def operator_without_a_default(p):
    p.operator()
    p.set_default("", "empty")
    p.offer({GPU: "1"})


@gives("warning config-not-selected", "CONFIG_FILE")
def plugin_is_not_told_of_the_config(p):
    del p.spec["containers"][0]
    p.offer({GPU: "1"})


@gives("error config-not-applied", "kubectl -n nvidia delete pod plugin-a", "allocatable")
def edited_config(p):
    p.keys["sliced"] = sharing(8)


@gives("error config-not-applied", "a multiple of 3", "allocatable")
def edited_config_without_discovery(p):
    del p.labels[f"{GPU}.count"]
    p.keys["sliced"] = sharing(3)


@gives("error config-shares-nothing", "its devices are nvidia.com/gpu", "config")
def mig_name_on_a_whole_card(p):
    p.keys["sliced"] = sharing(name="mig-1g.5gb")


@gives("warning mixed-cards", "one name")
def mixed_models(p):
    p.ssh("t4", "rtx3090")
    p.offer({GPU: "8"})


@gives("error mig-mismatch", "all-disabled", "config")
def mig_without_instances(p):
    p.set_variables(MIG_STRATEGY="single")
    p.ssh(gpus=[gpu("t4", mig_enabled=True, mig_instances=[])])


@gives("error mps-impossible", "serves 16 clients", "config")
def mps_on_a_volta(p):
    p.labels.update({f"{GPU}.compute.major": "7", f"{GPU}.compute.minor": "0"})
    p.keys["sliced"] = sharing(20, "mps")


@gives("error mps-daemon-missing", "mps.capable=true", "config")
def mps_without_discovery(p):
    with_mps(p)
    del p.labels["nvidia.com/mps.capable"], p.pods[-1]
    p.offer({})


@gives("error mps-daemon-missing", "started on the host", "config")
def mps_daemon_on_the_host(p):
    with_mps(p)
    p.ssh(examined={"has_mps_daemon": True})


@gives("warning config-not-applied", "no process found")
def mps_sidecar_cannot_signal(p):
    with_mps(p)
    crash(p.pods[-1], container="mps-control-daemon-sidecar")


@gives("error unit-too-fine", "--memory-unit=GiB", "allocatable")
def a_device_for_each_mib(p):
    p.daemon_sets[:] = [daemon_set("plugin", "gpushare-device-plugin-v2", "--memory-unit=MiB")]
    p.offer({})


@gives("error cdi-spec", "nvidia-ctk cdi generate", "cdi")
def agent_has_no_spec(p):
    with_agent(p, "no CDI spec on the node names nvidia.com/gpu=GPU-1")


@gives("error config-invalid", "stays in force", "config")
def agent_has_a_bad_profile(p):
    with_agent(p, problem=None)
    note = p.nodes[0]["metadata"]["annotations"]
    note["fractional.gpu/gpushare"] = json.dumps(
        {**json.loads(note["fractional.gpu/gpushare"]), "problem": "p stays in force"}
    )


@gives("error record-damaged", "annotate node a fractional.gpu/gpushare-")
def damaged_report(p):
    p.node["metadata"]["annotations"]["fractional.gpu/gpushare"] = '{"version": 1, "cards": [3]}'


@gives("error request-too-large", "the largest GPU has 14")
def more_than_a_card(p):
    with_agent(p)
    p.deploy("chat", app(20, MEM))


@gives("warning scheduler-bypassed", "Remove nodeName")
def pinned_to_a_node(p):
    with_agent(p)
    p.deploy("chat", app(2, MEM, nodeName="a"))


@gives("error scheduler-bypassed", "no-gpu-has-10MiB-to-run")
def older_gpushare_without_its_extender(p):
    crash(p.deploy("chat", app(), running=1), "device error: unknown device id: no-gpu-has-10MiB-to-run")


@gives("error resource-not-offered", "Ask for nvidia.com/gpu.shared")
def renamed(p):
    p.keys["sliced"] = sharing(renameByDefault=True)
    p.offer({GPU: "0", f"{GPU}.shared": "4"})
    p.deploy("chat", app(), waiting=1)


@gives("error selector-matches-nothing", "the nodes have Tesla-T4-SHARED")
def product_selector(p):
    p.deploy("chat", app(nodeSelector={f"{GPU}.product": "Tesla-T4"}), waiting=1)


@gives("error request-refused", "maximum request size")
def two_slots_under_mps(p):
    with_mps(p)
    p.deploy("chat", app(2))


@gives("warning request-gains-nothing", "give it no more")
def two_turns(p):
    p.deploy("chat", app(2), running=1)


@gives(
    "error rollout-stuck",
    "patch deployment chat -p 'spec: {strategy: {rollingUpdate: {maxSurge: 0, maxUnavailable: 1}}}'",
)
def rolling_update(p):
    p.deploy("other", app(), running=3, replicas=3, strategy={"type": "Recreate"})
    p.deploy("chat", app(), running=1, waiting=1)


@gives("warning no-free-slot", "2 of its pods wait")
def too_many_replicas(p):
    p.deploy("chat", app(), running=4, waiting=2, replicas=6)


@gives("error runtimeclass-needed", "{runtimeClassName: nvidia}")
def slot_but_no_gpu(p):
    p.ssh()
    p.deploy("chat", app(runtimeClassName=None), running=1)


@gives("warning gpu-uncounted", "Nothing counts")
def cuda_image_under_the_default_runtime(p):
    del p.spec["runtimeClassName"]
    p.deploy("chat", app(0, image="nvidia/cuda:12", runtimeClassName=None), running=1)


@gives("warning video-missing", "libnvidia-encode1")
def host_without_video_libraries(p):
    p.ssh(examined={"has_video": False})
    p.deploy("films", app(image="jellyfin/jellyfin"), running=1)


@gives("warning memory-full", "pod team/chat-0 has 15000 MiB")
def one_pod_fills_the_card(p):
    p.deploy("chat", app(), running=1)
    card = gpu("t4", memory_used_mib=15100, processes=[{"pid": 7, "memory_used_mib": 15000}])
    p.ssh(gpus=[card], examined={"pods": {"7": "uid-chat-0"}})


@gives("warning boot-leftover", "Run it as a Deployment")
def bare_pod_after_a_reboot(p):
    p.pods.append(pod_of("chat", "a", None, **app()))
    p.pods[-1]["status"] = {
        "phase": "Failed",
        "reason": "UnexpectedAdmissionError",
        "message": "no healthy devices present",
    }


@gives("error plugin-lost", "Delete the plugin's pod")
def kubelet_has_lost_the_plugin(p):
    p.pods.append(pod_of("chat", "a", None, **app()))
    p.pods[-1]["status"] = {
        "phase": "Failed",
        "reason": "UnexpectedAdmissionError",
        "message": "Allocate failed due to endpoint &{nvidia.com/gpu} has been stopped, which is unexpected",
    }


@gives("note autoscaler-miscounts", "one node for each waiting pod")
def autoscaler(p):
    p.deployments.append({"metadata": meta("cluster-autoscaler")})


@gives("warning not-seen", "may not list configmaps in nvidia")
def no_right_to_config_maps(p):
    p.paths.update({"/api/v1/namespaces/nvidia/configmaps": 403, "/api/v1/configmaps": 403})


@gives("error not-seen", "may not list nodes")
def no_right_to_nodes(p):
    p.paths["/api/v1/nodes"] = 403


@pytest.mark.parametrize("name", BREAKS)
def test_the_cause_is_named_and_none_of_its_effects(name):
    function, expected, said, link = BREAKS[name]
    patient = Patient()
    function(patient)
    result = patient.diagnose()
    assert (faults(result) or faults(result, ["note"])[-1:]) == [expected]
    assert said in words(result)
    assert result["nodes"].get("a", {}).get("link") == link


@pytest.mark.parametrize(
    "prepare", [Patient.operator, with_mps, with_agent, lambda p: p.deploy("chat", app(), running=1)]
)
def test_a_sound_cluster_is_healthy_only_once_its_hosts_were_seen(prepare):
    patient = Patient()
    prepare(patient)
    result = patient.diagnose()
    assert (faults(result), result["nodes"]["a"]["state"], list(result["nodes"])) == ([], "partly-seen", ["a"])
    assert "no fault seen (not seen: host)" in result["table"][1] and "runtime on a" in result["not_seen"][0]
    patient.ssh()
    result = patient.diagnose()
    assert (faults(result), result["nodes"]["a"]["state"], result["not_seen"]) == ([], "healthy", [])


@pytest.mark.parametrize(
    "name", ["edited_config", "stock_discovery", "label_names_no_key", "rolling_update", "renamed"]
)
def test_a_saved_cluster_gives_the_same_cause(tmp_path, name):
    function, expected, _, _ = BREAKS[name]
    patient = Patient()
    function(patient)
    assert faults(of_files(tmp_path, patient.saved())) == [expected]


@pytest.mark.parametrize("label", [{f"{GPU}.workload.config": "vm-passthrough"}, {f"{GPU}.deploy.operands": "false"}])
def test_a_node_that_is_left_out_on_purpose_is_no_fault(label):
    patient = Patient()
    patient.nodes.append(node("b", {f"{GPU}.product": "Tesla-T4", **label}))
    assert faults(patient.diagnose()) == []


def test_discovery_counts_the_cards_under_mig_too():
    patient = Patient()
    patient.set_variables(MIG_STRATEGY="mixed")
    patient.labels.update({f"{GPU}.count": "2", "nvidia.com/mig-1g.5gb.count": "7"})
    patient.offer({GPU: "4", "nvidia.com/mig-1g.5gb": "7"})
    assert faults(patient.diagnose()) == []


def test_what_is_no_live_fault_is_a_note():
    patient = Patient()
    failed = {"phase": "Failed", "reason": "UnexpectedAdmissionError", "message": "no healthy devices present"}
    patient.deploy("chat", app(), running=2)["status"] = failed
    patient.pods.append(
        {**pod_of("validator", "a", None), "status": {**failed, "message": "Requested: 1, Available: 0"}}
    )
    patient.daemon_sets.append(daemon_set("exporter", "dcgm-exporter", plugin=False, runtimeClassName="nvidia"))
    notes = [f"note {code}" for code in ("memory-not-divided", "metrics-not-per-pod", "boot-leftover", "no-free-slot")]
    assert faults(patient.diagnose(), ("error", "warning", "note")) == notes


def test_queries_and_table_do_not_grow_with_the_nodes():
    sizes = []
    for number in (20, 200):
        patient = Patient([f"n{n}" for n in range(number)])
        for pod in patient.pods:
            crash(pod, "Driver/library version mismatch" if pod is patient.pod else "")
        patient.keys["sliced"] = sharing(1)
        cluster = patient.cluster()
        read_cluster.gather(cluster)
        sizes.append((len(cluster.asked), len(patient.diagnose()["table"])))
    assert sizes[0] == sizes[1]


def test_apt_sources_conflict_only_with_different_keys(tmp_path):
    line = "deb [signed-by=%s] https://nvidia.github.io/libnvidia-container/stable/deb/$(ARCH) /\n"
    (tmp_path / "new.list").write_text(line % "/a.gpg" + "#" + line % "/b.gpg")
    assert diagnostics._apt_conflict(tmp_path) == []
    (tmp_path / "old.list").write_text(line % "/b.gpg")
    assert diagnostics._apt_conflict(tmp_path) == [str(tmp_path / "new.list"), str(tmp_path / "old.list")]


def test_a_node_whose_memory_the_host_holds_is_full_and_each_gpus_protection_is_named():
    p = Patient()
    with_agent(p)
    state = {"free": 0, "unrequested": [["", "", 14500]], "protection": "agent", "protection_hint": "it needs more"}
    report = {"pod": "uid-agent-a", "listed": {MEM: 0}}
    p.nodes[0] = node("a", {"fractional.gpu/profile": "p"}, {MEM: 0}, [reported(gpu("t4"), 14, **state)], report=report)
    p.deploy("chat", app(2, MEM))
    result = p.diagnose()
    assert faults(result, ["error"]) == []
    assert "a GPU 0: protected by the agent; it needs more." in result["table"]


@pytest.mark.parametrize("published", ["0", "1"])
def test_a_running_trial_of_hard_limits_is_no_fault_before_or_after_kubelet_publishes_it(published):
    p, trial = Patient(), "fractional.gpu/limit-trial"
    with_agent(p, listed={MEM: 28, trial: 1})
    p.nodes[0]["status"]["allocatable"][trial] = published
    assert faults(p.diagnose(), ["error"]) == []
