"""Chooses and checks the slices for one container. Kubelet keeps the ledger; these functions keep nothing."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ..names import NO_ROOM


class Source(NamedTuple):
    """Where a slice, or a container's whole grant, comes from."""

    uuid: str
    mib: int


class Refusal(Exception):
    """Kubelet fails the pod and shows this text as the reason."""


def prefer(listed: Mapping[str, Source], available: Sequence[str], must_include: Sequence[str], size: int) -> list[str]:
    """Slices of the fullest card that has room, which keeps large pieces free. Empty if no card has."""
    kept = set(must_include)
    free: dict[str, list[str]] = defaultdict(list)
    for device_id in available:
        if device_id in listed and device_id not in kept:
            free[listed[device_id].uuid].append(device_id)

    # Slices reused from an init container tie the choice to their card.
    cards = {listed[device_id].uuid for device_id in kept if device_id in listed} or set(free)
    missing = size - len(kept)
    roomy = [uuid for uuid in cards if len(free[uuid]) >= missing]
    if not roomy:
        return []
    fullest = min(roomy, key=lambda uuid: (len(free[uuid]), uuid))
    return [*must_include, *free[fullest][: max(missing, 0)]]


def grant(listed: Mapping[str, Source], device_ids: Sequence[str], resource: str) -> Source:
    """The card and memory behind the slices that kubelet chose; it is free to ignore our preference."""
    if not device_ids or any(device_id not in listed for device_id in device_ids):
        raise Refusal(f"this node's {resource} changed while the pod was starting; create the pod again")
    cards = {listed[device_id].uuid for device_id in device_ids}
    if len(cards) > 1:
        raise Refusal(
            f"{NO_ROOM} for {len(device_ids)} {resource}: the node has that much only across {len(cards)} cards, "
            "and a container gets one. Ask for less, or free some on one card"
        )
    return Source(cards.pop(), sum(listed[device_id].mib for device_id in device_ids))
