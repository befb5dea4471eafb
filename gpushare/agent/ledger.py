"""Which pod holds which slices, from kubelet's checkpoint.

The pod-resources API would be the public way, but it omits init containers and is empty just after a kubelet
restart. The checkpoint has neither gap; it does keep finished pods for a while.
"""

from __future__ import annotations

import json
from collections.abc import Collection, Iterable
from pathlib import Path

from ..slices import Holding, Slice

CHECKPOINT = "kubelet_internal_checkpoint"

# Card key to pod UID to holding.
Ledger = dict[str, dict[str, Holding]]


def enter(ledger: Ledger, holder: str, resource: str, device_ids: Iterable[str]) -> None:
    for piece in filter(None, map(Slice.parse, device_ids)):
        holders = ledger.setdefault(piece.card, {})
        earlier = holders.get(holder)
        holders[holder] = Holding(resource, piece.mib, max(piece.slot, earlier.last_slot if earlier else 0))


def without(ledger: Ledger, pods: Collection[str]) -> Ledger:
    return {card: {uid: held for uid, held in holders.items() if uid not in pods} for card, holders in ledger.items()}


def read(folder: Path) -> Ledger:
    try:
        entries = json.loads((folder / CHECKPOINT).read_bytes())["Data"]["PodDeviceEntries"] or []
    except FileNotFoundError:
        return {}
    ledger: Ledger = {}
    for entry in entries:
        for device_ids in entry["DeviceIDs"].values():
            enter(ledger, entry["PodUID"], entry["ResourceName"], device_ids)
    return ledger
