"""Computing on MIG instances, and swapping cards."""

import uuid

import pytest


@pytest.fixture
def split(make_node):
    node = make_node("a100-40")
    node.enable_mig(0, ["3g.20gb", "1g.5gb"])
    (node.dev / "nvidia-caps").mkdir()
    return node


def give(node, instance):
    """Programs that start from now on get this instance alone."""
    for device in (node.dev / "nvidia-caps").iterdir():
        device.unlink()
    (node.dev / instance.device).touch()


def test_a_split_card_is_useless_without_an_instance(split):
    assert split.client()("cuda_uuids()") == "CUDA_ERROR_NO_DEVICE"


def test_only_the_newer_call_names_the_instance(split):
    (card,) = split.gpus
    give(split, small := card.instances[1])
    client = split.client("open_context()")
    for function, expected in {"cuDeviceGetUuid": card.uuid, "cuDeviceGetUuid_v2": small.uuid}.items():
        assert str(uuid.UUID(bytes=bytes(client(f"list(make(c_ubyte * 16, {function!r}, 0))")))) == expected[4:]
    assert split.hold(1).uuid == small.uuid


def test_each_instance_has_its_own_memory(split):
    large, small = split.gpus[0].instances
    give(split, large)
    assert split.hold(10000).uuid == large.uuid
    give(split, small)
    client = split.client("nvmlInit()", "open_context()")
    assert client("allocate_repeatedly(1000, 10)") == 4000
    assert client(f"memory_mib(nvmlDeviceGetHandleByUUID({small.uuid!r}))")["used"] == 4100
    assert client("memory_mib(gpu())")["used"] == 14200


def test_a_container_sees_only_its_own_instance(split, unshare):
    large, small = split.gpus[0].instances
    give(split, small)
    split.state_file.chmod(0o444)
    client = split.client("nvmlInit()", prefix=unshare())
    assert client(f"nvmlDeviceGetUUID(nvmlDeviceGetHandleByUUID({small.uuid!r}))") == small.uuid
    assert client(f"nvmlDeviceGetHandleByUUID({large.uuid!r})") == "NVMLError_NotFound"


def test_cards_can_be_swapped_and_put_back(make_node):
    node = make_node("rtx3090", "rtx3090")
    before = node.gpus
    node.swap(["a100-40"])
    assert node.client("nvmlInit()")("nvmlDeviceGetCount(), nvmlDeviceGetName(gpu())") == [1, "NVIDIA A100-SXM4-40GB"]
    with pytest.raises(ValueError, match="slots only for the 2 cards"):
        node.swap(["t4"] * 3)
    node.swap(["rtx3090", "rtx3090"])
    assert node.gpus == before
