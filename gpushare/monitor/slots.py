"""What NVIDIA's plugin has sold, from the device IDs in kubelet's checkpoint. Pure."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ..agent.ledger import Checkpoint
from ..agent.processes import Process
from ..agent.sensors import Reading
from ..agent.status import Holding, Scene, Slots
from ..agent.usage import Account, Key, by_container
from ..pods import Pod
from ..slices import Card


class _Device(NamedTuple):
    card: str
    memory_mib: int | None


def scene(
    cards: Sequence[Card],
    readings: Mapping[str, Reading],
    uses: Mapping[str, Mapping[Process, int]],
    checkpoint: Checkpoint,
    pods: Mapping[str, Pod],
    under_mps: bool,
) -> Scene:
    devices = _devices(cards, readings)
    # An ID is a device's name, and after `::` the number of its replica.
    listed = {
        (resource, each) for resource, ids in checkpoint.registered.items() if _is_gpu(resource) for each in ids or ()
    }
    listed = {pair for pair in listed if _name(pair[1]) in devices}
    replicas = Counter(_name(each) for _, each in listed)

    def mib_of(device_id: str) -> int | None:
        whole = devices[_name(device_id)].memory_mib
        if "::" not in device_id:
            return whole
        return whole // replicas[_name(device_id)] if under_mps and whole and replicas[_name(device_id)] else None

    held: dict[Key, tuple[str, list[str]]] = {}
    for entry in checkpoint.entries.values():
        for each in entry.ids if entry.pod in pods and _is_gpu(entry.resource) else ():
            if _name(each) in devices:
                held.setdefault((devices[_name(each)].card, entry.pod, entry.container), (entry.resource, []))[
                    1
                ].append(each)
    taken = {each for _, ids in held.values() for each in ids}

    on_card = defaultdict(list)
    for resource, each in sorted(listed):
        on_card[devices[_name(each)].card].append((resource, each))
    slots = {}
    for uuid, pairs in on_card.items():
        sizes = {mib_of(each) for _, each in pairs}
        names = ",".join(dict.fromkeys(resource for resource, _ in pairs))
        slots[uuid] = Slots(
            names, len(pairs), sum(each not in taken for _, each in pairs), sizes.pop() if len(sizes) == 1 else None
        )

    def booked_mib(key: Key) -> int | None:
        sizes = [mib_of(each) for each in held[key][1]] if key in held else [None]
        return None if None in sizes else sum(size or 0 for size in sizes)

    used = by_container(uses, pods)
    accounts = [
        Account(key[0], pods.get(key[1]), key[2], booked_mib(key), used.get(key, {}), measured=key[0] in uses)
        for key in {**held, **used}
    ]
    has_instances = any(reading.instances for reading in readings.values())
    is_sliced = any("::" in each for _, each in listed)
    strategy = "mig" if has_instances else "mps" if under_mps else "time-slicing" if is_sliced else "exclusive"
    holdings = {key: Holding(resource, len(ids)) for key, (resource, ids) in held.items()}
    return Scene(
        strategy if listed else None, cards, slots=slots, accounts=accounts, holdings=holdings, readings=readings
    )


def _devices(cards: Sequence[Card], readings: Mapping[str, Reading]) -> dict[str, _Device]:
    """By both names that the plugin can give them: UUID and index."""
    found = {}
    for card in (card for card in cards if card.uuid):
        uuid = card.uuid or ""
        found[uuid] = found[str(card.index)] = _Device(uuid, card.memory_total_mib)
        for index, instance in enumerate(readings.get(uuid, Reading()).instances):
            found[instance.uuid] = found[f"{card.index}:{index}"] = _Device(uuid, instance.memory_mib)
    return found


def _name(device_id: str) -> str:
    return device_id.partition("::")[0]


def _is_gpu(resource: str) -> bool:
    return resource.startswith(("nvidia.com/gpu", "nvidia.com/mig-"))
