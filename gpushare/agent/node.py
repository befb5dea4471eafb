"""One pass of the agent: read the node, decide, tell kubelet, and report on the Node object."""

from __future__ import annotations

import copy
import json
import logging
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ..names import DEFAULT_RESOURCE, PROFILE_LABEL, REPORT_ANNOTATION, REPORT_VERSION
from ..slices import Card
from . import hardware, ledger, offers
from .kube import Api, ApiError
from .offers import Offer
from .plugin import Plugin

HARDWARE_SECONDS = 5
PODS_SECONDS = 2
# Kubelet writes its checkpoint right after Allocate returns; this is a wide margin for that.
CHECKPOINT_LAG_SECONDS = 5
PROFILES_KEY = "profiles.json"

log = logging.getLogger(__name__)


def choose_profile(node: dict[str, Any], config: dict[str, Any]) -> dict[str, Any] | None:
    """The node's gpushare profile, or None if its cards are not ours to sell."""
    name = node["metadata"].get("labels", {}).get(PROFILE_LABEL)
    if name is None:
        return None
    profiles = {profile["name"]: profile for profile in json.loads(config["data"][PROFILES_KEY])}
    if name not in profiles:
        raise ValueError(f"the label {PROFILE_LABEL}={name} names none of the profiles ({', '.join(profiles)})")
    return {"resource": DEFAULT_RESOURCE, **profiles[name]} if profiles[name]["strategy"] == "gpushare" else None


class Agent:
    def __init__(
        self,
        api: Api,
        node_name: str,
        pod_uid: str,
        plugin_folder: Path,
        cdi: hardware.CdiSpecs,
        read_cards: Callable[[], list[Card]] = hardware.read_cards,
    ) -> None:
        self._api, self._node_name, self._pod_uid = api, node_name, pod_uid
        self._folder, self._cdi, self._read_cards = plugin_folder, cdi, read_cards
        # Held while slices are granted and while lists change, so that neither overtakes the other.
        self._lock = threading.Condition()
        self._plugins: dict[str, Plugin] = {}
        self._profile: dict[str, Any] | None = None
        self._cards: list[Card] = []
        self._cards_read_at = float("-inf")
        self._driver_problem: str | None = None
        self._finished: set[str] = set()
        self._pods_read_at = float("-inf")
        self._said: set[str] = set()
        self.ready = False

    def step(self, node: dict[str, Any], config: dict[str, Any]) -> None:
        problem = self._refresh_profile(node, config)
        current: list[Offer] = []
        if self._profile:
            self._refresh_cards()
            problem = self._driver_problem or problem
            current = self._publish(self._profile)
        self._serve({offer.resource for offer in current})

        # A card's problem is the node's, not this pod's; being unready for it would stall an upgrade of the others.
        self.ready = all(plugin.connected for plugin in self._plugins.values())
        self._report(node, problem, [offer.report() for offer in current])

    def stop(self) -> None:
        for plugin in self._plugins.values():
            plugin.retire()

    def _refresh_profile(self, node: dict[str, Any], config: dict[str, Any]) -> str | None:
        try:
            self._profile = choose_profile(node, config)
        except (ValueError, LookupError, TypeError) as error:
            kept = f"; profile {self._profile['name']} stays in force" if self._profile else ""
            return f"the configuration cannot be used: {error}{kept}"
        return None

    def _refresh_cards(self) -> None:
        if time.monotonic() - self._cards_read_at < HARDWARE_SECONDS:
            return
        self._cards_read_at = time.monotonic()
        try:
            self._cards = self._read_cards()
            self._driver_problem = None if self._cards else "NVML shows no GPU"
        except hardware.NoDriver as error:
            if self._cards and isinstance(error, hardware.AccessLost):
                raise SystemExit(f"{error}; a new container gets it back") from error
            self._cards, self._driver_problem = [], str(error)

    def _publish(self, profile: dict[str, Any]) -> list[Offer]:
        injectable = self._cdi.gpu_names()
        unrecorded_since = time.monotonic() - CHECKPOINT_LAG_SECONDS
        checkpoint = ledger.read(self._folder)
        held = ledger.without(checkpoint, self._finished)
        if any(offer.blockers for offer in offers.decide(profile, self._cards, injectable, held)):
            self._refresh_finished(checkpoint)
            held = ledger.without(checkpoint, self._finished)

        with self._lock:
            recorded = offers.decide(profile, self._cards, injectable, held)
            with_starting = copy.deepcopy(held)
            for plugin in self._plugins.values():
                for device_id in plugin.granted_since(unrecorded_since):
                    ledger.enter(with_starting, f"starting-{device_id}", plugin.resource, [device_id])
            cautious = offers.decide(profile, self._cards, injectable, with_starting)
            current = [wary if wary.blockers else plain for plain, wary in zip(recorded, cautious, strict=True)]

            listings = offers.listings(current)
            for resource in listings.keys() - self._plugins.keys():
                self._plugins[resource] = Plugin(resource, self._folder, self._lock)
            for resource, plugin in self._plugins.items():
                plugin.publish(listings.get(resource, {}))
        return current

    def _refresh_finished(self, checkpoint: ledger.Ledger) -> None:
        """Asked after the checkpoint was read, so a pod that is missing from the answer has ended."""
        if time.monotonic() - self._pods_read_at < PODS_SECONDS:
            return
        self._pods_read_at = time.monotonic()
        try:
            unfinished = self._api.unfinished_pods(self._node_name)
        except ApiError as error:
            log.warning("cannot tell which pods have ended, so all count as running: %s", error)
            return
        self._finished = {uid for holders in checkpoint.values() for uid in holders} - unfinished

    def _serve(self, resources: set[str]) -> None:
        for resource, plugin in list(self._plugins.items()):
            if resource in resources:
                plugin.keep_registered()
                continue
            plugin.publish({})
            # Its latest grants must stay known until the checkpoint has them.
            if not plugin.granted_since(time.monotonic() - CHECKPOINT_LAG_SECONDS):
                self._plugins.pop(resource).retire()

    def _report(self, node: dict[str, Any], problem: str | None, cards: list[dict[str, Any]]) -> None:
        problems = {f"GPU {card['index']} is not offered: {card['problem']}" for card in cards if card["problem"]}
        problems |= {problem} if problem else set()
        for news in sorted(problems - self._said):
            log.warning("%s", news)
        self._said = problems

        report = {
            "version": REPORT_VERSION,
            "pod": self._pod_uid,
            "profile": self._profile,
            "problem": problem,
            "cards": cards,
        }
        text = json.dumps(report, separators=(",", ":"), sort_keys=True)
        # A node that is being restored keeps its last report: uninstall learns from it who holds slices.
        released = PROFILE_LABEL not in node["metadata"].get("labels", {})
        if not released and node["metadata"].get("annotations", {}).get(REPORT_ANNOTATION) != text:
            try:
                self._api.annotate(self._node_name, REPORT_ANNOTATION, text)
            except ApiError as error:
                log.warning("cannot write the report: %s", error)
