"""MIG profiles and where their instances go. The names are the real ones; the sizes are close, not exact."""

import math
from dataclasses import dataclass

from .cards import Card
from .state import MIG_SLICES

MEMORY_PARTS = 8
# NVML_GPU_INSTANCE_PROFILE_*, the profile's id, compute slices, and eighths of the memory.
SHAPES = ((0, 19, 1, 1), (9, 15, 1, 2), (1, 14, 2, 2), (2, 9, 3, 4), (3, 5, 4, 4), (4, 0, 7, 8))
INSTANCE_IDS = range(1, 2 * MIG_SLICES)


@dataclass(frozen=True)
class Profile:
    name: str
    kind: int
    id: int
    slices: int
    memory_parts: int
    memory_mib: int

    @property
    def max_instances(self) -> int:
        return min(MIG_SLICES // self.slices, MEMORY_PARTS // self.memory_parts)


def profiles(card: Card) -> list[Profile]:
    if not card.mig:
        return []
    part_gb = math.ceil(card.total_mib / 1024) / MEMORY_PARTS
    part_mib = (card.total_mib - (card.reserved_mib or 0)) // MEMORY_PARTS // 256 * 256
    return [
        Profile(f"{slices}g.{int(parts * part_gb + 0.5)}gb", kind, profile_id, slices, parts, parts * part_mib)
        for kind, profile_id, slices, parts in SHAPES
    ]


def device_numbers(minor: int, instance_id: int) -> tuple[int, int]:
    """The N of /dev/nvidia-caps/nvidia-capN for a GPU instance and its compute instance, as the real driver counts."""
    number = 3 + 135 * minor + 9 * instance_id
    return number, number + 1


def place(card: Card, names: list[str]) -> dict[int, Profile]:
    """Gives each instance its NVML index. Only seven instances leave no gap, so clients must step over gaps."""
    if not card.mig:
        raise ValueError(f"the {card.name} has no MIG")
    known = {profile.name: profile for profile in profiles(card)}
    for name in names:
        if name not in known:
            raise ValueError(f"the {card.name} has no MIG profile {name}; it has {', '.join(known)}")
    chosen = [known[name] for name in names]
    index = MIG_SLICES - sum(profile.slices for profile in chosen)
    if index < 0 or sum(profile.memory_parts for profile in chosen) > MEMORY_PARTS:
        raise ValueError(f"{' '.join(names)} do not fit on one {card.name}")
    placed = {}
    for profile in chosen:
        placed[index] = profile
        index += profile.slices
    return placed
