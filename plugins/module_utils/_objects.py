"""Reads fields of Kubernetes objects, which may be fragments from a file."""

from __future__ import annotations

import json
import re
from collections import Counter
from typing import Any

from ._cluster import Object
from ._findings import GpuError
from ._names import DEFAULT_RESOURCE, REPORT_ANNOTATION, REPORT_VERSION
from ._slices import Holding

_KNOWN_GPU_RESOURCES = re.compile(
    rf"nvidia\.com/(gpu|mig-).*|(aliyun\.com|ucloud\.cn)/gpu-mem|cnvrg\.io/metagpu|{re.escape(DEFAULT_RESOURCE)}"
)
_SUFFIXES = {"": 1, "k": 10**3, "M": 10**6, "G": 10**9, "Ki": 2**10, "Mi": 2**20, "Gi": 2**30}


def dig(item: Any, *path: str) -> Any:
    for key in path:
        item = item.get(key) if isinstance(item, dict) else None
    return item


def mapping(item: Any, *path: str) -> dict[str, Any]:
    found = dig(item, *path)
    return found if isinstance(found, dict) else {}


def name_of(item: Object) -> str:
    return str(dig(item, "metadata", "name"))


def full_name(item: Object) -> str:
    return f"{dig(item, 'metadata', 'namespace') or 'default'}/{name_of(item)}"


def labels_of(item: Object | None) -> dict[str, str]:
    found = mapping(item, "metadata", "labels")
    return {key: str(value).lower() if isinstance(value, bool) else str(value) for key, value in found.items()}


def controller_of(item: Object) -> Object:
    """The reference to its controlling owner; empty if it has none."""
    return next((owner for owner in dig(item, "metadata", "ownerReferences") or [] if owner.get("controller")), {})


def condition(item: Object, kind: str) -> Object:
    return next((entry for entry in dig(item, "status", "conditions") or [] if entry.get("type") == kind), {})


def is_ready(item: Object) -> bool:
    return condition(item, "Ready").get("status") == "True"


def count(quantity: object) -> int:
    """An extended resource's amount. The API server writes 1000 as "1k"."""
    found = re.fullmatch(r"(\d+)(|k|M|G|Ki|Mi|Gi)", str(quantity))
    return int(found[1]) * _SUFFIXES[found[2]] if found else 0


def stored(item: Object | None, annotation: str, version: int) -> Object | None:
    """A versioned JSON record in an annotation."""
    text = mapping(item, "metadata", "annotations").get(annotation)
    if item is None or text is None:
        return None
    try:
        record = dict(json.loads(text))
        if record["version"] <= version:
            return record
    except (ValueError, TypeError, LookupError):
        raise GpuError(f"The annotation {annotation} on {name_of(item)} is damaged. Correct or remove it.") from None
    raise GpuError(f"The annotation {annotation} on {name_of(item)} is from a newer fractional.gpu. Use that release.")


def report_of(node: Object) -> Object:
    """What the gpushare agent last said about its node."""
    return stored(node, REPORT_ANNOTATION, REPORT_VERSION) or {"cards": [], "profile": None, "problem": None}


def profile_in_force(node: Object) -> Object | None:
    """One that was given to Helm alone may leave the resource out."""
    profile = report_of(node)["profile"]
    return {"resource": DEFAULT_RESOURCE, **profile} if profile else None


def holders_of(card: Object) -> dict[str, Holding]:
    return {uid: Holding(*held) for uid, held in card["holders"].items()}


def booked_pods(node: Object) -> set[str]:
    """The UIDs of the pods whose memory the agent counts, whichever plugin gave it to them."""
    return {uid for card in report_of(node)["cards"] for uid in [*card["holders"], *card.get("booked", {})]}


def foreign_pods(node: Object) -> set[str]:
    return booked_pods(node) - {uid for card in report_of(node)["cards"] for uid in card["holders"]}


def our_resources(node: Object) -> set[str]:
    report = report_of(node)
    held = {holding.resource for card in report["cards"] for holding in holders_of(card).values()}
    return {card["resource"] for card in report["cards"]} | held | set(report.get("listed", {}))


def reported_offer(node: Object) -> dict[str, int]:
    total: Counter[str] = Counter()
    for card in report_of(node)["cards"]:
        total[card["resource"]] += card["slices"]
    return dict(+total)


def listed_offer(node: Object) -> dict[str, int]:
    """What kubelet was given. It differs from the offer at rest while pods hold memory on earlier terms."""
    return dict(report_of(node).get("listed", reported_offer(node)))


def reported_problems(node: Object) -> list[str]:
    report = report_of(node)
    cards = [f"GPU {card['index']} is not offered: {card['problem']}" for card in report["cards"] if card["problem"]]
    return ([report["problem"]] if report["problem"] else []) + cards


def is_gpu_resource(name: str) -> bool:
    return bool(_KNOWN_GPU_RESOURCES.fullmatch(name))


def gpu_resources(node: Object, also: frozenset[str] = frozenset()) -> dict[str, int]:
    """The node's allocatable GPU resources, with those that kubelet still lists as 0."""
    ours = our_resources(node) | also
    allocatable = mapping(node, "status", "allocatable")
    return {k: count(v) for k, v in sorted(allocatable.items()) if k in ours or is_gpu_resource(k)}


def offered(node: Object, also: frozenset[str] = frozenset()) -> dict[str, int]:
    return {resource: amount for resource, amount in gpu_resources(node, also).items() if amount}


def is_unfinished(pod: Object) -> bool:
    return dig(pod, "status", "phase") not in ("Succeeded", "Failed")


def requested(pod: Object, resource: str) -> int:
    """What the scheduler books: sidecars add to the containers, and plain init containers run before them."""

    def amount(container: Object) -> int:
        return count(dig(container, "resources", "limits", resource))

    sidecars = peak = 0
    for container in dig(pod, "spec", "initContainers") or []:
        peak = max(peak, sidecars + amount(container))
        sidecars += amount(container) if container.get("restartPolicy") == "Always" else 0
    return max(peak, sidecars + sum(map(amount, dig(pod, "spec", "containers") or [])))
