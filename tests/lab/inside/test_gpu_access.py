"""A container has a GPU only when the runtime gave it one."""

import json

import pytest
import yaml

from lab import simgpu, topology

LIST_GPUS = """
import ctypes, json
try:
    nvml = ctypes.CDLL("libnvidia-ml.so.1")
except OSError:
    print(json.dumps("no library"))
    raise SystemExit
count, handle, uuid, uuids = ctypes.c_uint(), ctypes.c_void_p(), ctypes.create_string_buffer(96), []
nvml.nvmlInit_v2()
nvml.nvmlDeviceGetCount_v2(ctypes.byref(count))
for index in range(count.value):
    if not nvml.nvmlDeviceGetHandleByIndex_v2(index, ctypes.byref(handle)):
        nvml.nvmlDeviceGetUUID(handle, uuid, 96)
        uuids.append(uuid.value.decode())
print(json.dumps(uuids))
"""

MAKE_THE_OTHER_CARDS_DEVICE = """
import errno, os, stat
major = os.major(os.stat("/dev/nvidia0").st_rdev)
os.mknod("/dev/nvidia1", stat.S_IFCHR | 0o666, os.makedev(major, 1))
answers = []
for path in ("/dev/nvidia0", "/dev/nvidia1"):
    try:
        os.open(path, os.O_RDWR)
    except OSError as error:
        answers.append(errno.errorcode[error.errno])
print(*answers)
"""


@pytest.fixture(scope="module")
def uuids(lab):
    nodes = [node for node in topology.load().nodes if node.has_driver]
    return {node.name: [gpu.uuid for gpu in simgpu.Machine(node.gpu_state).gpus] for node in nodes}


@pytest.fixture(scope="module")
def pods(lab, uuids):
    """Started together, as each takes seconds."""
    listing = ["python", "-c", LIST_GPUS]
    return {
        "default runtime": lab.start("rack", listing, visible="all"),
        "unset": lab.start("rack", listing, runtime="nvidia"),
        "void": lab.start("rack", listing, runtime="nvidia", visible="void"),
        "none": lab.start("rack", listing, runtime="nvidia", visible="none"),
        "all": lab.start("rack", listing, runtime="nvidia", visible="all"),
        "index": lab.start("rack", listing, runtime="nvidia", visible="1"),
        "uuid": lab.start("rack", listing, runtime="nvidia", visible=uuids["rack"][0]),
        "unknown": lab.start("rack", listing, runtime="nvidia", visible="7"),
        "k3s": lab.start("tower", listing, runtime="nvidia", visible="all"),
        "mknod": lab.start(
            "rack",
            ["python", "-c", MAKE_THE_OTHER_CARDS_DEVICE + LIST_GPUS],
            runtime="nvidia",
            visible="0",
            security={},
        ),
    }


@pytest.mark.parametrize("case", ["default runtime", "unset", "void"])
def test_a_container_that_was_given_nothing_has_no_library(lab, pods, case):
    assert json.loads(lab.output(pods[case])) == "no library"


@pytest.mark.parametrize(
    ("case", "node", "indexes"),
    [
        ("none", "rack", []),
        ("all", "rack", [0, 1]),
        ("index", "rack", [1]),
        ("uuid", "rack", [0]),
        ("k3s", "tower", [0]),
    ],
)
def test_the_nvidia_runtime_gives_the_cards_that_are_named(lab, pods, uuids, case, node, indexes):
    assert json.loads(lab.output(pods[case])) == [uuids[node][index] for index in indexes]


def test_an_unknown_card_stops_the_container_with_the_reason(lab, pods):
    reason = "jsonpath={.status.containerStatuses[0].state.terminated.message}"
    assert "failed to get device 7" in lab.until(
        lambda: lab.kubectl("get", "pod", pods["unknown"], "-o", reason).stdout
    )


def test_the_device_cgroup_refuses_a_card_whose_device_file_is_there(lab, pods, uuids):
    lab.kubectl("wait", "--for=jsonpath={.status.phase}=Succeeded", f"pod/{pods['mknod']}", "--timeout=90s")
    answers, seen = lab.output(pods["mknod"]).splitlines()
    assert answers == "ENXIO EPERM"
    assert json.loads(seen) == uuids["rack"][:1]


def test_the_cdi_specification_names_cards_by_index_and_uuid(lab, uuids):
    specification = yaml.safe_load(lab.ssh("rack", "cat /var/run/cdi/nvidia.yaml").stdout)
    assert specification["kind"] == "nvidia.com/gpu"
    assert {device["name"] for device in specification["devices"]} == {"0", "1", "all", *uuids["rack"]}
    assert "NVIDIA_VISIBLE_DEVICES=void" in specification["containerEdits"]["env"]


def test_only_gpu_hosts_have_the_driver(lab, uuids):
    seen = {host: json.loads(lab.ssh(host, "python3", stdin=LIST_GPUS).stdout) for host in ("tower", "rack", "pi")}
    assert seen == {**uuids, "pi": "no library"}


def test_the_management_specification_has_one_device_for_the_whole_node(lab):
    command = "nvidia-ctk cdi generate --mode=management --vendor=management.nvidia.com --class=gpu"
    specification = yaml.safe_load(lab.ssh("rack", command).stdout)
    (device,) = specification["devices"]
    assert (specification["kind"], device["name"]) == ("management.nvidia.com/gpu", "all")
    paths = {node["path"] for node in device["containerEdits"]["deviceNodes"]}
    assert paths >= {"/dev/nvidia0", "/dev/nvidia1", "/dev/nvidiactl", "/dev/nvidia-uvm"}
    assert set(specification["containerEdits"]) == {"env", "hooks", "mounts"}
