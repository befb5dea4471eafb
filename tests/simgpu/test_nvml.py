"""What the real nvidia-ml-py reads from the simulated cards."""

import pytest

from lab.simgpu import CARDS, DRIVER_VERSION


def test_versions_and_shutdown(node):
    client = node.client("nvmlInit()")
    assert client("nvmlSystemGetDriverVersion()") == DRIVER_VERSION
    assert client("nvmlSystemGetNVMLVersion()") == f"13.{DRIVER_VERSION}"
    assert client("nvmlSystemGetCudaDriverVersion_v2()") == client("make(c_int, 'cuDriverGetVersion').value") == 13000
    assert client("nvmlShutdown() or nvmlDeviceGetCount()") == "NVMLError_Uninitialized"


def test_every_card_reports_its_identity_and_size(make_node):
    node = make_node(*CARDS)
    client = node.client("nvmlInit()")
    for gpu, card in zip(node.gpus, CARDS.values(), strict=True):
        handle = f"gpu({gpu.index})"
        assert client(f"nvmlDeviceGetName({handle})") == card.name
        assert client(f"nvmlDeviceGetIndex(nvmlDeviceGetHandleByUUID({gpu.uuid!r}))") == gpu.index
        assert client(f"nvmlDeviceGetMinorNumber(nvmlDeviceGetHandleByPciBusId({gpu.pci_bus_id!r}))") == gpu.minor
        pci = client(f"nvmlDeviceGetPciInfo({handle})")
        assert (pci["busId"], pci["pciDeviceId"]) == (gpu.pci_bus_id, card.pci_device_id << 16 | 0x10DE)
        assert client(f"memory_mib({handle}, None)")["total"] == card.total_mib
        assert client(f"nvmlDeviceGetCudaComputeCapability({handle})") == list(card.compute_capability)
        assert client(f"nvmlDeviceGetMigMode({handle})") == ([0, 0] if card.mig else "NVMLError_NotSupported")


def test_only_the_old_memory_call_counts_reserved_as_used(make_node):
    client = make_node("rtx3060", "p400").client("nvmlInit()")
    assert client("memory_mib(gpu())") == {"total": 12288, "reserved": 368, "free": 11920, "used": 0}
    assert client("memory_mib(gpu(), None)") == {"total": 12288, "free": 11920, "used": 368}
    assert client("memory_mib(gpu(), 2)") == "NVMLError_ArgumentVersionMismatch"
    assert client("memory_mib(gpu(1))") == "NVMLError_NotSupported"


def test_bad_questions_get_errors(node):
    client = node.client("nvmlInit()")
    assert client("gpu(2)") == client("nvmlDeviceGetName(None)") == "NVMLError_InvalidArgument"
    assert client("nvmlDeviceGetHandleByUUID('GPU-0')") == "NVMLError_NotFound"
    assert client("CDLL('libnvidia-ml.so.1').nvmlDeviceGetUUID(gpu(), create_string_buffer(40), 40)") == 7


def test_a_busy_process_shows_in_utilisation_and_an_idle_one_does_not(node):
    client = node.client("nvmlInit()")
    node.hold(100)
    assert client("nvmlDeviceGetUtilizationRates(gpu()).gpu") == 0
    assert client("nvmlDeviceGetProcessUtilization(gpu(), 0)") == "NVMLError_NotFound"
    idle_power = client("nvmlDeviceGetPowerUsage(gpu())")

    busy = node.hold(100, 50)
    assert client("any(nvmlDeviceGetUtilizationRates(gpu()).gpu > 4 or sleep(0.02) for _ in range(1000))")
    assert client("[sample.pid for sample in nvmlDeviceGetProcessUtilization(gpu(), 0)]") == [busy.pid]
    assert idle_power < client("nvmlDeviceGetPowerUsage(gpu())") <= client("nvmlDeviceGetEnforcedPowerLimit(gpu())")
    assert client("nvmlDeviceGetUtilizationRates(gpu(1)).gpu") == 0


def test_mig_instances_have_gaps_and_go_stale(node):
    client = node.client("nvmlInit()")
    node.enable_mig(1, ["3g.40gb", "1g.10gb"])
    assert client("nvmlDeviceGetMigMode(gpu(1)), nvmlDeviceGetMaxMigDeviceCount(gpu(1))") == [[1, 1], 7]
    names = [client(f"nvmlDeviceGetName(nvmlDeviceGetMigDeviceHandleByIndex(gpu(1), {i}))") for i in range(7)]
    gap, name = "NVMLError_NotFound", "NVIDIA A100-SXM4-80GB MIG"
    assert names == [gap, gap, gap, f"{name} 3g.40gb", gap, gap, f"{name} 1g.10gb"]

    uuid = client("nvmlDeviceGetUUID(instance := nvmlDeviceGetMigDeviceHandleByIndex(gpu(1), 3))")
    assert uuid.startswith("MIG-")
    assert client(f"nvmlDeviceGetAttributes(nvmlDeviceGetHandleByUUID({uuid!r})).gpuInstanceSliceCount") == 3
    assert 39000 < client("memory_mib(instance)")["total"] < 40960
    assert client("nvmlDeviceGetUUID(nvmlDeviceGetDeviceHandleFromMigDeviceHandle(instance))") == node.gpus[1].uuid
    by_id = "nvmlDeviceGetGpuInstanceById(gpu(1), nvmlDeviceGetGpuInstanceId(instance))"
    assert client(f"nvmlGpuInstanceGetInfo({by_id}).profileId") == 9
    assert client("nvmlDeviceGetUtilizationRates(gpu(1))") == "NVMLError_NotSupported"
    assert client("cuda_uuids()") == [node.gpus[0].uuid]

    node.enable_mig(1, ["1g.10gb"] * 7)
    assert client("nvmlDeviceGetUUID(instance)") == "NVMLError_InvalidArgument"


@pytest.mark.parametrize(("card", "profiles"), [("a100-40", ["1g.5gb", "3g.20gb"]), ("h200", ["1g.18gb", "3g.71gb"])])
def test_mig_profiles_have_their_real_names(make_node, card, profiles):
    make_node(card).enable_mig(0, profiles)
