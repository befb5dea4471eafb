"""MPS clients, with the test in the daemon's place."""

import fcntl

import pytest

MPS_ENABLED = "make(c_int, 'cuDeviceGetAttribute', 133, 0).value"
MPS_PIDS = "sorted(process.pid for process in nvmlDeviceGetMPSComputeRunningProcesses(gpu()))"


@pytest.fixture
def daemon(node, tmp_path):
    node.set_compute_mode(0, "exclusive_process")
    node.env["CUDA_MPS_PIPE_DIRECTORY"] = str(tmp_path)
    with (tmp_path / "control").open("w") as control:
        fcntl.flock(control, fcntl.LOCK_EX)
        print(node.gpus[0].uuid, 3072, file=control, flush=True)
        yield control


def test_clients_share_an_exclusive_card_and_keep_others_out(node, daemon):
    first, second = node.client("open_context()", "nvmlInit()"), node.client("open_context()")
    assert first(MPS_ENABLED) == 1
    assert first(MPS_PIDS) == sorted([first.pid, second.pid])
    assert first("processes_mib()") == []
    del node.env["CUDA_MPS_PIPE_DIRECTORY"]
    assert node.client()("open_context()") == "CUDA_ERROR_DEVICE_UNAVAILABLE"


def test_the_limit_is_per_client_and_includes_the_context(node, daemon):
    for client in [node.client("open_context()") for _ in range(2)]:
        assert client("make(c_size_t, 'cuMemGetInfo_v2', None).value >> 20") == 2972
        assert client("allocate_repeatedly(2972, 1)") == 2972
        assert client("allocate(1)") == "CUDA_ERROR_OUT_OF_MEMORY"


def test_a_dead_daemon_fails_its_clients_and_leaves_new_ones_ordinary(node, daemon):
    attached = node.client("open_context()")
    daemon.close()
    assert attached("allocate(1)") == "CUDA_ERROR_MPS_RPC_FAILURE"
    attached.process.kill()
    attached.process.wait(10)
    ordinary = node.client("open_context()", "nvmlInit()")
    assert ordinary(MPS_ENABLED) == 0
    assert ordinary("allocate_repeatedly(5000, 1)") == 5000
    assert ordinary(MPS_PIDS) == []
    assert node.client()("open_context()") == "CUDA_ERROR_DEVICE_UNAVAILABLE"
