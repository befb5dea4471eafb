"""Says why a pod cannot be placed, and what to write instead. Pure."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from fractions import Fraction
from math import ceil
from typing import NamedTuple

from ..names import NO_ROOM
from ..placement import Shelf, place
from ..pods import Ask
from ..slices import format_mib

# No card has this many slices, and 1Mi or 1M, the least that someone who means bytes would write, is no less.
MEANT_AS_BYTES = 10**6


class Never(NamedTuple):
    reason: str
    # False where a node with larger cards would help.
    is_final: bool


def not_sold(resource: str, withheld: bool, by_another: bool) -> str:
    if withheld:
        return f"the node's GPUs for {resource} are not offered; its gpushare agent logs why"
    return f"another plugin than gpushare sells {resource} there" if by_another else f"node(s) offer no {resource}"


def no_room(resource: str, asks: Sequence[Ask], shelves: Collection[Shelf]) -> str:
    """One sentence for all nodes, which the scheduler then counts instead of listing each."""
    if impossible := never(resource, asks, shelves):
        return impossible.reason
    largest = max(room.free for shelf in shelves for room in shelf.rooms)
    amounts = " + ".join(str(ask.amount) for ask in asks if ask.lasting)
    first = max((ask.amount for ask in asks if not ask.lasting), default=0)
    wanted = f"{amounts} (init container: {first})" if amounts and first else amounts or first
    if any(ask.amount > shelf.largest and shelf.spans for ask in asks for shelf in shelves):
        empty = max(sum(room.free == room.size for room in shelf.rooms) for shelf in shelves)
        rule = f"it takes whole cards and the rest on one; a node has at most {empty} empty, and "
    else:
        rule = ""
    return f"{NO_ROOM} for {wanted} {resource}: {rule}the largest free piece is {largest}"


def never(resource: str, asks: Sequence[Ask], shelves: Collection[Shelf]) -> Never | None:
    """Why the pod would not fit even on empty cards."""
    empty = {shelf.emptied() for shelf in shelves}
    if not empty or any(place(asks, shelf) is not None for shelf in empty):
        return None
    most = max(sum(room.size for room in shelf.rooms) if shelf.spans else shelf.largest for shelf in empty)
    largest = max(asks, key=lambda ask: ask.amount)
    if largest.amount > most:
        holder = "node" if any(shelf.spans for shelf in empty) else "GPU"
        return Never(
            f"container {largest.container} asks for {largest.amount} {resource}, and the largest {holder} has {most}: "
            f"write {most} or less",
            False,
        )
    if not any(place([ask for ask in asks if ask.lasting], shelf) is not None for shelf in empty):
        return Never(f"the pod's containers together ask for more {resource} than any node's GPUs have", False)
    first = max((ask for ask in asks if not ask.lasting), key=lambda ask: ask.amount)
    return Never(
        f"kubelet hands the {first.amount} {resource} of init container {first.container} on to later containers as it "
        "likes, which would spread one over cards: let it ask for the same as the next container, or for none",
        any(shelf.spans and first.amount > shelf.largest for shelf in empty),
    )


def not_a_count(resource: str, written: str, amount: Fraction, slice_mib: int | None, shares: int | None) -> str | None:
    """`slice_mib` and `shares` describe a card that sells the resource, if one is known."""
    if amount.denominator == 1 and amount < MEANT_AS_BYTES:
        return None
    if slice_mib is None:
        return f"{resource}: {written} is not a count. Write a whole number of the profile's units or shares, such as 2"
    counts = f"shares, {shares} to a GPU and {slice_mib} MiB each" if shares else f"units of {format_mib(slice_mib)}"
    if amount >= MEANT_AS_BYTES:
        amount /= slice_mib << 20
    elif shares:
        amount *= shares
    return f"{resource}: {written} is not a count; the resource counts whole {counts}. Write {resource}: {ceil(amount)}"
