"""What a process sees from inside a container. Only the lab, with root, can add the device cgroup to this."""

import pytest


def test_cards_without_a_device_are_hidden_and_the_rest_renumbered(node):
    (node.dev / "nvidia0").unlink()
    client = node.client()
    assert client("nvml_uuids()") == client("cuda_uuids()") == [node.gpus[1].uuid]
    assert client("nvmlDeviceGetIndex(gpu()), nvmlDeviceGetMinorNumber(gpu())") == [0, 1]
    assert client(f"nvmlDeviceGetHandleByUUID({node.gpus[0].uuid!r})") == "NVMLError_NotFound"


def test_nothing_works_without_the_control_device(node):
    (node.dev / "nvidiactl").unlink()
    client = node.client()
    assert client("nvmlInit()") == "NVMLError_DriverNotLoaded"
    assert client("cuda_uuids()") == "CUDA_ERROR_NO_DEVICE"


def test_a_card_that_the_user_may_not_open_is_counted_but_has_no_handle(node, unshare):
    (node.dev / "nvidia0").chmod(0)
    client = node.client("nvmlInit()", prefix=unshare())
    assert client("nvmlDeviceGetCount()") == 2
    assert client("gpu(0)") == "NVMLError_NoPermission"
    assert client("cuda_uuids()") == [node.gpus[1].uuid]


def test_read_only_state_is_enough_to_use_a_card_but_not_to_manage_it(node, unshare):
    node.enable_mig(1, ["7g.80gb"])
    node.state_file.chmod(0o444)
    holder = node.hold(1000, prefix=unshare())
    client = node.client("nvmlInit()", prefix=unshare())
    assert client("processes_mib()") == [[holder.pid, 1100]]
    assert client("nvmlDeviceSetComputeMode(gpu(), NVML_COMPUTEMODE_PROHIBITED)") == "NVMLError_NoPermission"
    assert client("memory_mib(gpu(1))") == "NVMLError_NoPermission"


def test_another_pid_namespace_sees_the_memory_but_not_the_processes(node, unshare):
    node.hold(1000)
    inside = node.client("nvmlInit()", "open_context()", prefix=unshare("--pid", "--kill-child"))
    assert inside("processes_mib()") == [[1, 100]]
    assert inside("memory_mib(gpu())")["used"] == 1200
    outside = node.client("nvmlInit()")("processes_mib()")
    assert sorted(mib for pid, mib in outside if pid > 1) == [100, 1100]


@pytest.mark.parametrize(
    ("choice", "chosen"),
    [("1", [1]), ("1,0", [1, 0]), ("{1}", [1]), ("{1:.12},0", [1, 0]), ("1,7,0", [1]), ("", []), ("GPU-", [])],
)
def test_cuda_visible_devices_picks_and_orders_the_cards(node, choice, chosen):
    uuids = [gpu.uuid for gpu in node.gpus]
    node.env["CUDA_VISIBLE_DEVICES"] = choice.format(*uuids)
    client = node.client()
    assert client("cuda_uuids()") == ([uuids[index] for index in chosen] or "CUDA_ERROR_NO_DEVICE")
    assert client("nvml_uuids()") == uuids
