"""Reads the report that the gpushare agent writes on its Node."""

from collections import Counter

from .._base.names import LIMIT_TRIAL, REPORT_ANNOTATION, REPORT_VERSION
from .._base.objects import Object, stored
from .._base.protection import Protection
from .._base.slices import Holding

_NO_REPORT: Object = {"pod": None, "profile": None, "problem": None, "cards": [], "open": True, "listed": {}}


def report_of(node: Object) -> Object:
    """What the gpushare agent last said about its node.

    `listed` is what it gave kubelet, which differs from the offer at rest while pods hold slices of an earlier size.
    """
    return {**_NO_REPORT, **(stored(node, REPORT_ANNOTATION, REPORT_VERSION) or {})}


def is_reported_by(node: Object, pod: Object) -> bool:
    """The report has the beginning of its agent's UID."""
    beginning = report_of(node)["pod"]
    return bool(beginning and pod["metadata"]["uid"].startswith(beginning))


def profile_in_force(node: Object) -> Object | None:
    profile: Object | None = report_of(node)["profile"]
    return profile


def holders_of(card: Object) -> dict[str, Holding]:
    return {uid: Holding(*held) for uid, held in card["holders"].items()}


def counted_pods(node: Object) -> set[str]:
    """The UIDs of the pods whose memory the agent counts, whichever plugin gave it to them."""
    return {uid for card in report_of(node)["cards"] for uid in [*card["holders"], *card["booked"]]}


def foreign_pods(node: Object) -> set[str]:
    return counted_pods(node) - {uid for card in report_of(node)["cards"] for uid in card["holders"]}


def listed_for_workloads(node: Object) -> dict[str, int]:
    """The trial's resource comes and goes at any time, and only our own pod requests it."""
    return {resource: number for resource, number in report_of(node)["listed"].items() if resource != LIMIT_TRIAL}


def our_resources(node: Object) -> set[str]:
    report = report_of(node)
    held = {holding.resource for card in report["cards"] for holding in holders_of(card).values()}
    return {card["resource"] for card in report["cards"]} | held | set(listed_for_workloads(node))


def reported_offer(node: Object) -> dict[str, int]:
    total: Counter[str] = Counter()
    for card in report_of(node)["cards"]:
        total[card["resource"]] += card["slices"]
    return dict(+total)


def reported_problems(node: Object) -> list[str]:
    report = report_of(node)
    cards = [f"GPU {card['index']} is not offered: {card['problem']}" for card in report["cards"] if card["problem"]]
    return ([report["problem"]] if report["problem"] else []) + cards


def reported_protections(node: Object) -> dict[int, Protection]:
    """By GPU index."""
    known = [card for card in report_of(node)["cards"] if card.get("protection")]
    return {
        card["index"]: Protection(str(card["protection"]), card["protection_hint"] and str(card["protection_hint"]))
        for card in known
    }
