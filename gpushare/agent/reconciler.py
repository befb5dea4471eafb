"""One pass of the agent: read the node, decide, tell kubelet, and report on the Node object."""

import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from .. import slices
from ..limits import Terms
from ..names import DEFAULT_ENFORCEMENT, LIMIT_TRIAL, OPERATOR_NODE_MARKER
from ..node.ledger import Checkpoint, Entry, Ledger, Unreadable
from ..node.pod_cache import PodCache
from ..pods import Pod
from . import config, limit_switch, offers, slice_choice
from .allocator import Allocator
from .enforcer import Enforcer, Findings
from .hard_limits import HardLimits
from .inventory import Stock
from .meter import Unrequested
from .offers import Offer
from .places import Places
from .plugin import Allocating, Plugin
from .report import Reporter
from .rules import Rules
from .switch import Switch


class Agent:
    def __init__(
        self,
        folder: Path,
        cdi_folder: Path,
        pod_cache: PodCache,
        terms: Callable[[str], Terms],
        enforcer: Enforcer,
        reporter: Reporter,
        wake: Callable[[], None],
    ) -> None:
        self._folder, self._pod_cache, self._reporter, self._wake = folder, pod_cache, reporter, wake
        self._terms, self._enforcer = terms, enforcer
        self._ledger = Ledger(folder)
        self._allocator = Allocator(self._ledger, pod_cache, enforcer, cdi_folder)
        self._plugins: dict[str, Plugin] = {}
        self.offers: Sequence[Offer] = ()
        self._decided_from: object = None
        self._checkpoint = Checkpoint({}, {})
        # By card key: what the list of holders was written for, and the list.
        self._holders: dict[str, tuple[object, list[tuple[str, str, int]]]] = {}
        self.switch, self.hard_limits, self._places = Switch(), HardLimits(), Places()
        # What running pods hold, as of the last pass.
        self.entries: Sequence[Entry] = ()
        # By card key, the slices that a new pod can have.
        self.free: Mapping[str, int] = {}
        # Whether kubelet is about to write something that the scheduler waits for.
        self.expects_news = False
        self.pods_arriving = False
        self.leaving = self._is_listing = False
        self.problem: str | None = None

    @property
    def ready(self) -> bool:
        """A card's problem is the node's, not this pod's; being unready for it would stall an upgrade of the others."""
        plugins = [plugin for resource, plugin in list(self._plugins.items()) if resource != LIMIT_TRIAL]
        return self._decided_from is not None and all(plugin.connected for plugin in plugins)

    @property
    def rules(self) -> Rules | None:
        """None unless kubelet's checkpoint has been read, as until then every pod seems to have requested nothing."""
        return self._allocator.rules

    def step(self, node: Mapping[str, Any], config_map: Mapping[str, Any], stock: Stock | None) -> None:
        """`stock` is None until the cards were looked at, which happens only under a gpushare profile."""
        self.switch.read(node, config_map, stock.cards if stock else None, time.monotonic())
        if self.switch.profile and stock is None:
            return
        stock, findings = stock or Stock(), self._enforcer.findings
        self.hard_limits.recall(config.reported_cards(node))
        # Taken before the checkpoint is read, so that a pod which counts as admitted is in the checkpoint.
        pods = self._pod_cache.pods
        try:
            self._decide(pods, stock, findings, (config_map.get("data") or {}).get(config.DEFAULT_LIMIT_KEY))
            unreadable = None
        except Unreadable as error:
            unreadable, self._allocator.rules = str(error), None
        self._publish(config.OPERATOR_KEY in (config_map.get("data") or {}))

        boot = ((node.get("status") or {}).get("nodeInfo") or {}).get("bootID")
        self._places.step(partial(config.last_report, node), boot, self.entries, pods, time.monotonic())
        cards = self._card_reports(pods, findings or Findings())
        is_measured = findings is not None or not self.offers
        is_closed = (
            self.switch.pending or self.leaving or unreadable or self.hard_limits.closes_node or self._is_listing
        )
        report = {
            "profile": self.switch.profile,
            "cards": cards,
            "open": self.ready and is_measured and not is_closed,
            "listed": {
                **{name: sum(listing.healthy.values()) for name, listing in self._allocator.listings.items()},
                **self._call_trial(node),
            },
            "counted": sorted(self._counted(pods)),
            "evict": findings.evictions if findings else {},
            "override": self.switch.override,
            **self._places.report(boot),
        }
        self.problem = unreadable or stock.problem or self.switch.problem
        self._reporter.write(node, {**report, "problem": self.problem})

    def stop(self) -> None:
        for plugin in self._plugins.values():
            plugin.retire()

    def _decide(self, pods: Mapping[str, Pod], stock: Stock, findings: Findings | None, default: str | None) -> None:
        allocator = self._allocator
        with allocator.lock:
            holders = {entry.pod for entry in self._ledger.read().entries.values()}
        # This may ask the API server, so it is done without the lock.
        ended = self._pod_cache.ended(holders)
        with allocator.lock:
            checkpoint = self._checkpoint = self._ledger.read()
            unrecorded = self._ledger.unrecorded(checkpoint)
            held = [*(entry for entry in checkpoint.entries.values() if entry.pod not in ended), *unrecorded]
            self.entries = [entry for entry in held if entry.resource != LIMIT_TRIAL]
            self.pods_arriving = bool(unrecorded or self._arriving(pods))
            self.switch.advance(self._reporter.closed_since, self.pods_arriving, time.monotonic())

            profile = self.switch.profile
            lasting = {key: use.lasting_mib for key, use in findings.unrequested.items()} if findings else {}
            if (profile, stock, self.entries, lasting) != self._decided_from:
                self._decide_offers(profile, stock, lasting)
                self._decided_from = (profile, stock, self.entries, lasting)

            enforce = (profile or {}).get("enforce", DEFAULT_ENFORCEMENT)
            if self.leaving:
                self.hard_limits.round = None
            else:
                offered = [offer.card.key for offer in self.offers if offer.cut]
                self.hard_limits.step(enforce, stock, offered, pods, held, findings, time.monotonic())
            slicings, working = {offer.card: offer.slicing for offer in self.offers}, self.hard_limits.working
            margin = slices.margin_mib(profile or {})
            rules = Rules(enforce, margin, default, self._terms, slicings, self.entries, working)
            allocator.rules = rules if profile else None
            grants = [entry.grant for entry in held] + (
                [self.hard_limits.round.grant] if self.hard_limits.round else []
            )
            allocator.write_switches({name for grant in grants for name in limit_switch.among(grant.cdi_devices)})

    def _decide_offers(self, profile: config.Profile | None, stock: Stock, lasting: Mapping[str, int]) -> None:
        self.offers = offers.decide(profile, stock.cards, stock.withheld(), self.entries, lasting) if profile else ()
        self._allocator.listings = offers.listings(self.offers, self.entries if profile else (), stock.faults)
        self._allocator.stock = stock
        self._allocator.placement = (profile or {}).get("placement", "pack")

    def _card_reports(self, pods: Mapping[str, Pod], findings: Findings) -> list[dict[str, Any]]:
        registered = {name: set(self._checkpoint.registered.get(name) or ()) for name in self._allocator.listings}
        uses = {offer.card.key: findings.unrequested.get(offer.card.key, Unrequested()) for offer in self.offers}
        room = {offer.card.key: offer.free_beside(sum(uses[offer.card.key].mib.values())) for offer in self.offers}
        slice_mib = {offer.card.key: offer.cut.slice_mib for offer in self.offers if offer.cut}
        kept, self.free = self._places.keep(room, slice_mib)
        cards, unlisted = [], False
        for offer in self.offers:
            key = offer.card.key
            known = sum(device_id in registered.get(offer.slicing.resource, ()) for device_id in offer.free)
            unlisted |= known < len(offer.free)
            card = {**offer.report(min(known, self.free[key])), **self.hard_limits.report(key)}
            card["unrequested"] = self._holders_of(offer, uses[key], room[key], pods)
            cards.append({**card, "active": sorted(findings.active.get(key, ()))})
        self._allocator.in_use = {offer.card.key: len(offer.free) - self.free[offer.card.key] for offer in self.offers}
        self._allocator.places = kept
        # The scheduler takes a kept place for free slices, which kubelet must know of by then.
        self._is_listing = bool(kept) and unlisted
        self.expects_news = self.ready and (unlisted or any(not entry.pod for entry in self.entries))
        return cards

    def _holders_of(
        self, offer: Offer, use: Unrequested, free: int, pods: Mapping[str, Pod]
    ) -> list[tuple[str, str, int]]:
        """UID, name and MiB, if they cost a slice. The figures stand until more changes, to spare the API server."""
        occasion = (free, use.mib.keys(), offer.held.ours_mib)
        if self._holders.get(offer.card.key, (None,))[0] != occasion:
            largest = Counter(use.mib).most_common() if offer.loses_slices_to(sum(use.mib.values())) else []
            named = [(uid, str(pods[uid]) if uid in pods else "", mib) for uid, mib in largest]
            self._holders[offer.card.key] = occasion, named
        return self._holders[offer.card.key][1]

    def _call_trial(self, node: Mapping[str, Any]) -> dict[str, int]:
        """Returns what kubelet should publish of its resource, for as long as it publishes any."""
        current = self.hard_limits.round
        is_published = ((node.get("status") or {}).get("allocatable") or {}).get(LIMIT_TRIAL, "0") != "0"
        is_listed = bool(current and current.device_id in (self._checkpoint.registered.get(LIMIT_TRIAL) or ()))
        self._reporter.call_trial(node, is_listed and is_published)
        self.expects_news |= bool(current and not is_listed)
        return {LIMIT_TRIAL: int(bool(current))} if current or is_published else {}

    def _publish(self, has_operator: bool) -> None:
        wanted: dict[str, tuple[Allocating, Mapping[str, bool]]] = {
            resource: (self._allocator, listing.healthy) for resource, listing in self._allocator.listings.items()
        }
        if current := self.hard_limits.round:
            wanted[LIMIT_TRIAL] = self.hard_limits, {current.device_id: True}
        if has_operator and self.switch.profile:
            # An unhealthy device counts as capacity, and cannot be requested.
            wanted[OPERATOR_NODE_MARKER] = self._allocator, {"marker": False}
        for resource, (allocator, healthy) in wanted.items():
            if resource not in self._plugins:
                self._plugins[resource] = Plugin(resource, self._folder, allocator, self._wake)
            self._plugins[resource].publish(healthy)
        for resource in self._plugins.keys() - wanted.keys():
            plugin = self._plugins.pop(resource)
            plugin.publish({})
            plugin.retire()

    def _counted(self, pods: Mapping[str, Pod]) -> set[str]:
        """The pods whose slices the free counts allow for. To the scheduler, any other that is bound is on its way."""
        served = self._allocator.listings.keys()
        return {uid for uid, pod in pods.items() if pod.asks.keys() & served} - self._arriving(pods)

    def _arriving(self, pods: Mapping[str, Pod]) -> set[str]:
        served = self._allocator.listings
        return {a.pod.uid for name in served for a in slice_choice.pending_pods(pods.values(), self._checkpoint, name)}
