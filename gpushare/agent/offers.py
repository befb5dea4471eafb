"""Decides what each card of the node offers, and why not."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

from .. import slices
from ..slices import Card, Cut, Holding
from .allocator import Source
from .ledger import Ledger


@dataclass(frozen=True)
class Offer:
    card: Card
    resource: str
    cut: Cut | None
    holders: Mapping[str, Holding]
    problem: str | None = None

    @property
    def blockers(self) -> list[str]:
        """Those who hold slices from an earlier profile."""
        return sorted(uid for uid, held in self.holders.items() if self.cut and not self.cut.covers(held))

    @property
    def on_sale(self) -> Cut | None:
        return None if self.problem or self.blockers else self.cut

    def report(self) -> dict[str, Any]:
        waiting = "running pods hold slices of an earlier size or name; it is offered again when they have ended"
        return {
            **asdict(self.card),
            "resource": self.resource,
            "slice_mib": self.cut.slice_mib if self.cut else None,
            "slices": self.on_sale.slices if self.on_sale else 0,
            "problem": self.problem or (waiting if self.blockers else None),
            "holders": {uid: list(held) for uid, held in sorted(self.holders.items())},
        }


def decide(profile: Mapping[str, Any], cards: Sequence[Card], injectable: Collection[str], held: Ledger) -> list[Offer]:
    offers = [_offer(profile, card, injectable, held.get(card.key, {})) for card in cards]
    too_long = slices.oversized(offer.cut for offer in offers if offer.cut)
    problem = "the node's list of slices would pass kubelet's limit of 4 MiB; use fewer shares or a larger unit"
    return [replace(offer, problem=problem) if offer.resource in too_long else offer for offer in offers]


def _offer(profile: Mapping[str, Any], card: Card, injectable: Collection[str], held: Mapping[str, Holding]) -> Offer:
    sale = slices.sale_for(profile, card)
    obstacle = slices.obstacle(card, sale)
    if obstacle:
        return Offer(card, sale.resource, None, held, obstacle)
    problem = None
    if card.uuid not in injectable:
        problem = (
            f"no CDI spec on the node names nvidia.com/gpu={card.uuid}, so no container could be given this card. "
            "On the node, run: nvidia-ctk cdi generate --output=/var/run/cdi/nvidia.yaml"
        )
    return Offer(card, sale.resource, slices.cut(card, sale), held, problem)


def listings(offers: Sequence[Offer]) -> dict[str, dict[str, Source]]:
    """Each resource's device IDs. A resource whose cards are all withheld is listed as empty."""
    listed: dict[str, dict[str, Source]] = {offer.resource: {} for offer in offers}
    for offer in offers:
        if offer.on_sale and offer.card.uuid:
            source = Source(offer.card.uuid, offer.on_sale.slice_mib)
            listed[offer.resource].update(dict.fromkeys(slices.slice_ids(offer.card, offer.on_sale), source))
    return listed
