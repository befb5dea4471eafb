"""Contexts and allocations, as other processes see them."""

import ctypes.util
import fcntl
import select
import subprocess
from pathlib import Path

import pytest

USABLE_MIB = 12288 - 368
CONTEXT_MIB = 100


def test_memory_shows_per_process_and_goes_when_the_process_is_killed(node):
    first, second = node.hold(1000), node.hold(2000)
    assert first.uuid == second.uuid == node.gpus[0].uuid
    client = node.client("nvmlInit()")
    assert client("processes_mib()") == sorted([[first.pid, 1100], [second.pid, 2100]])
    assert client("memory_mib(gpu())")["used"] == 3200
    assert client("processes_mib(1)") == []
    first.kill()
    first.wait(10)
    assert client("processes_mib()") == [[second.pid, 2100]]


def test_a_process_sees_its_own_memory_and_keeps_it_across_an_nvml_shutdown(node):
    client = node.client("open_context()", "nvmlInit()", "nvmlShutdown()", "nvmlInit()")
    assert client("(block := allocate(500)) and processes_mib()") == [[client.pid, 600]]
    assert client("cuda('cuMemFree_v2', block) or processes_mib()") == [[client.pid, CONTEXT_MIB]]
    assert client("cuda('cuMemFree_v2', block)") == "CUDA_ERROR_INVALID_VALUE"
    assert client("allocate(8) and cuda('cuDevicePrimaryCtxRelease_v2', 0) or processes_mib()") == []
    assert client("allocate(8)") == "CUDA_ERROR_CONTEXT_IS_DESTROYED"


def test_each_context_costs_memory_on_its_own_card(node):
    client = node.client("nvmlInit()", "cuda('cuInit', 0)", "open_context(1)")
    assert client("(context := make(c_void_p, 'cuCtxCreate_v2', 0, 1)) and processes_mib(1)") == [[client.pid, 200]]
    assert client("make(c_size_t, 'cuMemGetInfo_v2', None).value >> 20") == 81920 - 869 - 200
    assert client("cuda('cuCtxDestroy_v2', context) or processes_mib(1)") == [[client.pid, 100]]


def test_a_full_card_refuses_allocations_and_contexts_but_costs_no_ram(node):
    holder = node.hold(USABLE_MIB - CONTEXT_MIB)
    assert holder.uuid
    resident_pages = int(Path(f"/proc/{holder.pid}/statm").read_text().split()[1])
    assert resident_pages < 10_000
    assert node.client()("open_context()") == "CUDA_ERROR_OUT_OF_MEMORY"
    assert node.client("open_context(1)")("allocate(2**44 - 1)") == "CUDA_ERROR_OUT_OF_MEMORY"


def test_an_allocation_waits_for_one_that_is_under_way(node):
    client = node.client("open_context()")
    with node.state_file.open("rb") as state:
        fcntl.flock(state, fcntl.LOCK_EX)
        client.send("allocate(2) and 'done'")
        assert not select.select([client.process.stdout], [], [], 0.2)[0]
    assert client.receive() == "done"


def test_racing_processes_share_out_exactly_the_card(node):
    clients = [node.client("open_context()") for _ in range(3)]
    for client in clients:
        client.send("allocate_repeatedly(10, 500)")
    assert sum(client.receive() for client in clients) == USABLE_MIB - 3 * CONTEXT_MIB


def test_compute_modes_refuse_contexts(node):
    first = node.client("nvmlInit()", "nvmlDeviceSetComputeMode(gpu(), NVML_COMPUTEMODE_EXCLUSIVE_PROCESS)")
    second = node.client()
    assert first("open_context()") is None
    assert second("open_context()") == "CUDA_ERROR_DEVICE_UNAVAILABLE"
    node.set_compute_mode(1, "prohibited")
    assert first("nvmlDeviceGetComputeMode(gpu(1))") == 2
    assert second("open_context(1)") == "CUDA_ERROR_DEVICE_UNAVAILABLE"
    node.heal()
    assert second("open_context()") is None


def test_hold_says_why_it_failed(node):
    too_big = node.hold(USABLE_MIB - CONTEXT_MIB + 1)
    assert too_big.wait(10) == 1
    assert "out of memory" in too_big.stderr.read()


@pytest.mark.skipif(bool(ctypes.util.find_library("cuda")), reason="this machine has a CUDA library of its own")
def test_hold_says_when_it_was_given_no_library(node):
    del node.env["LD_LIBRARY_PATH"]
    process = node.hold(1)
    assert process.wait(10) == 1
    assert "no CUDA library" in process.stderr.read()


@pytest.mark.parametrize("arguments", [[], ["1G"], ["-1"], ["1", "101"]])
def test_hold_refuses_bad_arguments(node, arguments):
    assert node.hold(*arguments).wait(10) == 2


def test_hold_handles_sigterm(node):
    process = node.hold(1)
    process.terminate()
    assert process.wait(10) == 0


def test_hold_keeps_ignoring_a_sigterm_that_its_caller_ignores(node):
    process = node.hold(1, prefix=["/bin/sh", "-c", "trap '' TERM; exec $0 $1"])
    process.terminate()
    with pytest.raises(subprocess.TimeoutExpired):
        process.wait(0.3)
