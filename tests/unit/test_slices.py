import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpushare import slices
from gpushare.agent import allocator, offers
from gpushare.agent.allocator import Refusal, Source
from gpushare.agent.protocol import messages
from gpushare.slices import Card, Cut, Sale
from tests.support import gpu

CARD = Card.from_dict(gpu("rtx3090", uuid="GPU-38748e6e-94bf-5597-015b-d636a2987391"))
LISTED = {f"{card}{slot}": Source(card, 1024) for card in "ab" for slot in range(6)}


def test_device_ids_keep_the_form_that_running_pods_hold():
    assert slices.slice_ids(CARD, Cut("a.b/c", 1024, 2)) == ["38748e6e-1024-0", "38748e6e-1024-1"]
    assert slices.Slice.parse("38748e6e-1024-1") == ("38748e6e", 1024, 1)


@pytest.mark.parametrize("number", [0, 1, 10, 11, 1001])
def test_the_predicted_size_of_a_device_list_is_its_size_on_the_wire(number):
    cut = Cut("a.b/c", 24, number)
    devices = [messages.Device(id=device_id, health="Healthy") for device_id in slices.slice_ids(CARD, cut)]
    assert slices.list_bytes(cut) == messages.DeviceList(devices=devices).ByteSize()


@given(st.integers(256, 24260), st.booleans())
def test_a_cut_never_promises_more_than_the_card_has(size, by_shares):
    cut = slices.cut(CARD, Sale("a.b/c", None, size) if by_shares else Sale("a.b/c", size, None))
    assert 0 < cut.slices * cut.slice_mib <= 24576 - 316


def test_the_fullest_card_with_room_is_preferred():
    available = ["a0", "a1", "a2", "a3", "b0", "b1"]
    assert allocator.prefer(LISTED, available, [], 2) == ["b0", "b1"]
    assert allocator.prefer(LISTED, available, [], 3) == ["a0", "a1", "a2"]
    assert allocator.prefer(LISTED, available, [], 5) == []


def test_an_init_containers_slices_keep_the_pod_on_their_card():
    assert allocator.prefer(LISTED, ["a0", "a1", "a2", "b0", "b1"], ["a0"], 2) == ["a0", "a1"]


@given(st.lists(st.sampled_from(sorted(LISTED)), unique=True), st.integers(1, 7))
def test_a_preference_exists_whenever_one_card_has_room_and_is_then_granted(available, size):
    chosen = allocator.prefer(LISTED, available, [], size)
    assert bool(chosen) == any(sum(name[0] == card for name in available) >= size for card in "ab")
    if chosen:
        assert set(chosen) <= set(available)
        assert allocator.grant(LISTED, chosen, "r") == (chosen[0][0], size * 1024)


@pytest.mark.parametrize(("ids", "words"), [(["a0", "b0"], "no single GPU has room for 2"), (["a0", "z"], "changed")])
def test_slices_that_are_not_one_listed_card_are_refused(ids, words):
    with pytest.raises(Refusal, match=words):
        allocator.grant(LISTED, ids, "r")


def test_the_agent_withholds_a_list_that_kubelet_would_drop():
    cards = [Card.from_dict(gpu("a100-80", index)) for index in range(8)]
    decided = offers.decide({"resource": "a.b/c", "shares": 80000}, cards, {card.uuid for card in cards}, {})
    assert offers.listings(decided) == {"a.b/c": {}}
    assert "4 MiB" in decided[0].report()["problem"]
