"""What the stand-ins for the plugin, GFD and the MIG manager make of MIG. These need no lab."""

import json

import pytest

from lab import simgpu
from lab.pod_standins import config, gfd, mig_manager, resources
from lab.pod_standins.allocation import Offer
from lab.pod_standins.gpus import Gpu, Instance
from lab.pod_standins.process import Fatal


def card(profiles):
    instances = profiles and [Instance(n, f"MIG-{n}", n + 1, name, {"memory": 5}) for n, name in enumerate(profiles)]
    return Gpu(0, None, "GPU-0", 0, "A100", 40960, (8, 0), True, instances)


def settings(strategy, *sliced):
    sharing = {"timeSlicing": {"resources": [{"name": name, "replicas": 3} for name in sliced]}} if sliced else {}
    return config.parse(json.dumps({"sharing": sharing}), {"MIG_STRATEGY": strategy})


@pytest.mark.parametrize(
    ("strategy", "profiles", "counts"),
    [
        ("none", ["1g.5gb"] * 2, {"gpu": 3}),
        ("single", ["1g.5gb"] * 2, {"gpu": 6}),
        ("mixed", ["1g.5gb", "1g.5gb", "3g.20gb"], {"mig-1g.5gb": 6, "mig-3g.20gb": 1}),
        ("mixed", [], {}),
    ],
)
def test_time_slicing_goes_by_resource_name(strategy, profiles, counts):
    chosen = settings(strategy, "nvidia.com/gpu", "mig-1g.5gb", "nvidia.com/mig-7g.40gb")
    offers = [Offer(chosen, *named) for named in resources.by_name([card(profiles)], strategy).items()]
    assert {offer.sharing.resource.partition("/")[2]: len(offer.devices) for offer in offers} == counts


@pytest.mark.parametrize("layouts", [[[]], [["1g.5gb", "3g.20gb"]], [["7g.40gb"], None]])
def test_single_needs_one_profile_on_every_card(layouts):
    cards = [card(layout) for layout in layouts]
    with pytest.raises(Fatal, match="invalid MIG configuration"):
        resources.by_name(cards, "single")
    labels = gfd.resource_labels(cards, settings("single"))
    assert (labels["nvidia.com/gpu.product"], labels["nvidia.com/gpu.count"]) == ("A100-MIG-INVALID", 0)


def test_instances_take_the_cards_labels_only_under_single():
    cards = [card(["1g.5gb"] * 7)]
    single, mixed = (gfd.resource_labels(cards, settings(name, "gpu")) for name in ("single", "mixed"))
    keys = ("product", "count", "replicas", "memory")
    assert [single[f"nvidia.com/gpu.{key}"] for key in keys] == ["A100-MIG-1g.5gb-SHARED", 7, 3, 5]
    assert [mixed[f"nvidia.com/gpu.{key}"] for key in keys] == ["A100", 1, 0, 40960]
    assert [mixed[f"nvidia.com/mig-1g.5gb.{key}"] for key in keys] == ["A100-MIG-1g.5gb", 7, 1, 5]


def test_the_manager_changes_only_cards_that_have_the_layout_and_differ(tmp_path):
    machine = simgpu.Machine.create(tmp_path / "state", ["a100-40", "t4"], "test")
    assert mig_manager.changes(machine.gpus, "all-disabled") == {}
    assert mig_manager.changes(machine.gpus, "all-1g.10gb") == {0: ["1g.10gb"] * 4}
    machine.enable_mig(0, ["3g.20gb", "2g.10gb", "1g.5gb", "1g.5gb"])
    assert mig_manager.changes(machine.gpus, "all-balanced") == {}
    with pytest.raises(ValueError, match="not present"):
        mig_manager.changes(machine.gpus, "all-7g.80gb")
