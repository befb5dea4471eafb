"""Keeps each workload's place on its card through a reboot. Pure.

Kubelet comes back before any plugin, and fails every GPU pod. Packed anew in the order of their arrival, the
replacements might not all fit, and a pod that was waiting might take the room of one that ran.
"""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from ..node.ledger import Entry
from ..pods import Pod
from ..slices import Slice

# For the scheduler to come back, and the controllers to make new pods.
KEPT_SECONDS = 180


class Place(NamedTuple):
    key: str
    # MiB by card key.
    mib: Mapping[str, int]


class Places:
    def __init__(self) -> None:
        # The earlier agent's report, until it has been made use of.
        self._before: Mapping[str, Any] | None = None
        self._lost: dict[str, Place] = {}
        # The pods that take no lost place, or have taken one.
        self._served: set[str] = set()
        self._until: float | None = None
        self._held: dict[str, Place] = {}
        self._awaited: Sequence[Place] = ()
        self._kept: list[Place] = []

    def step(
        self,
        last_report: Callable[[], Mapping[str, Any]],
        boot: str | None,
        entries: Sequence[Entry],
        pods: Mapping[str, Pod],
        now: float,
    ) -> None:
        """`last_report` is read only the first time, when it is the earlier agent's."""
        self._held = _held(entries, pods)
        if self._before is None:
            self._before = last_report()
            self._lost = {str(n): Place(*place) for n, place in enumerate(self._before.get("awaited", ()))}
        # Kubelet may tell of its boot a moment after we have started.
        if self._before.get("boot", boot) != boot:
            self._lost |= {uid: Place(*place) for uid, place in self._before.get("places", {}).items()}
            self._before, self._until = {}, None
        self._until = self._until or now + KEPT_SECONDS
        if now > self._until:
            self._before, self._lost = {}, {}
        self._served |= self._before.get("places", {}).keys() | self._lost.keys()
        for uid, taken in self._held.items() if self._lost else ():
            own = [name for name, place in self._lost.items() if place.key == taken.key and name not in self._held]
            if own and uid not in self._served:
                del self._lost[max(own, key=lambda name: self._lost[name] == taken)]
            self._served.add(uid)
        self._awaited = [place for name, place in self._lost.items() if name not in self._held]

    def keep(
        self, room: Mapping[str, int], slice_mib: Mapping[str, int]
    ) -> tuple[list[tuple[str, Counter[str]]], dict[str, int]]:
        """Key and slices by card of the awaited places that the room allows now, and the room left for other pods.

        A place that does not fit still keeps others out, as that may pass: until kubelet has recorded a replacement's
        grant, both the grant and its place count.
        """
        left, owed, kept, self._kept = Counter(room), Counter[str](), [], []
        for place in (place for place in self._awaited if place.mib.keys() <= slice_mib.keys()):
            slices = Counter({card: -(-mib // slice_mib[card]) for card, mib in place.mib.items()})
            owed += slices
            if slices <= left:
                left -= slices
                kept.append((place.key, slices))
                self._kept.append(place)
        return kept, {card: max(0, number - owed[card]) for card, number in room.items()}

    def report(self, boot: str | None) -> dict[str, Any]:
        return {"boot": boot, "places": self._held, "awaited": self._kept}


def _held(entries: Sequence[Entry], pods: Mapping[str, Pod]) -> dict[str, Place]:
    """By pod UID. An init container shares its slices."""
    slices: dict[str, set[Slice]] = {}
    for entry in entries:
        if entry.slices and entry.pod in pods and pods[entry.pod].place_key:
            slices.setdefault(entry.pod, set()).update(entry.slices)
    held = {}
    for uid, own in slices.items():
        mib: Counter[str] = Counter()
        for piece in own:
            mib[piece.card] += piece.mib
        held[uid] = Place(pods[uid].place_key, dict(mib))
    return held
