"""The decisions of the stand-ins for NVIDIA's programs and NFD. These need no lab."""

import json

import pytest

from lab.pod_standins import config, config_manager, nfd
from lab.pod_standins.allocation import Offer
from lab.pod_standins.gpus import Gpu
from lab.pod_standins.process import Fatal
from lab.pod_standins.resources import Device

CARDS = [Device(Gpu(index, None, name, index, "card", 24576, (8, 6))) for index, name in enumerate("AB")]


def shared(**replicas):
    blocks = {key: {"resources": [{"name": "nvidia.com/gpu", "replicas": count}]} for key, count in replicas.items()}
    return config.parse(json.dumps({"sharing": blocks}), {})


@pytest.mark.parametrize("replicas", [1, 0, "4"])
def test_replicas_must_be_a_number_from_two(replicas):
    with pytest.raises(ValueError, match="replicas"):
        shared(timeSlicing=replicas)


def test_mps_wins_over_time_slicing_and_gives_one_share_to_a_container():
    offer = Offer(shared(mps=2, timeSlicing=4), "nvidia.com/gpu", CARDS)
    assert list(offer.devices) == ["A::0", "A::1", "B::0", "B::1"]
    with pytest.raises(ValueError, match="maximum request size"):
        offer.grant(["A::0", "B::0"])


def test_shares_come_from_the_least_loaded_card():
    offer = Offer(shared(timeSlicing=3), "nvidia.com/gpu", CARDS)
    assert offer.prefer(["A::2", "B::0", "B::1", "B::2"], [], 3) == ["B::0", "B::1", "A::2"]


@pytest.mark.parametrize(("label", "default"), [("gone", "default"), ("", "gone")])
def test_a_missing_key_has_no_fallback(label, default):
    with pytest.raises(Fatal, match="does not exist"):
        config_manager.choose(["default"], label, default, ["named", "single", "empty"])


def test_the_system_labels_go_with_their_source(tmp_path):
    (release := tmp_path / "os-release").write_text('VERSION_ID="13"\nID=debian\nID_LIKE=none\n')
    assert list(nfd.system_labels(release, {}).values()) == ["13", "debian"]
    assert nfd.system_labels(release, {"core": {"labelSources": ["pci"]}}) == {}


def test_a_link_to_a_removed_key_cannot_be_replaced(tmp_path):
    assert config_manager.relink(tmp_path / "config.yaml", tmp_path / "removed")
    with pytest.raises(Fatal, match="file exists"):
        config_manager.relink(tmp_path / "config.yaml", tmp_path)


@pytest.mark.parametrize(
    ("settings", "names"),
    [
        ({}, ["0302_10de"]),
        ({"sources": {"pci": {"deviceLabelFields": ["vendor"]}}}, ["10de"]),
        ({"sources": {"pci": {"deviceClassWhitelist": ["0300"]}}}, []),
        ({"core": {"labelSources": ["cpu"]}}, []),
    ],
)
def test_pci_labels_follow_the_workers_config(tmp_path, settings, names):
    (device := tmp_path / "0000:01:00.0").mkdir()
    for name in ("vendor", "device", "subsystem_vendor", "subsystem_device"):
        (device / name).write_text("0x10de\n")
    (device / "class").write_text("0x030200\n")
    assert list(nfd.pci_labels(tmp_path, settings)) == [f"feature.node.kubernetes.io/pci-{n}.present" for n in names]
