"""What gpushare needs to know of a pod."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any, NamedTuple

from .names import PLACEMENT_ANNOTATION

_QUANTITY = re.compile(r"\+?(\d+(?:\.\d*)?|\.\d+)(?:([eE][+-]?\d+)|([KMGTPE]i|[numkMGTPE]))?")
# The API server accepts amounts of any size.
_MOST = 10**15
_SUFFIXES = {
    **{letter: Fraction(1000) ** power for power, letter in enumerate("num kMGTPE", -3)},
    **{f"{letter}i": Fraction(1024) ** power for power, letter in enumerate("KMGTPE", 1)},
}


class Ask(NamedTuple):
    """One container's request. An init container's does not last: kubelet passes its slices on."""

    container: str
    amount: int
    lasting: bool = True


@dataclass(frozen=True, slots=True)
class Pod:
    uid: str
    namespace: str = ""
    name: str = ""
    node: str = ""
    created: str = ""
    # By resource, in the order in which kubelet serves the containers.
    asks: Mapping[str, tuple[Ask, ...]] = field(default_factory=dict)
    placement: str | None = None
    priority: int = 0
    preempts: bool = True
    admitted: bool = False
    terminating: bool = False
    # The runtime's ID of each container, to its name.
    containers: Mapping[str, str] = field(default_factory=dict)

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}"


def quantity(written: Any) -> Fraction:
    """The API server rewrites 1000 as 1k, so even plain counts come with suffixes."""
    found = _QUANTITY.fullmatch(str(written))
    if not found:
        raise ValueError(f"{str(written)[:40]!r} is not a quantity")
    number = Fraction(min(float(found[1] + (found[2] or "")), _MOST)).limit_denominator(10**9)
    return number * _SUFFIXES[found[3] or " "]


def limits(spec: Mapping[str, Any]) -> list[tuple[str, bool, str, Any]]:
    """Each limit on an extended resource: container, whether it lasts, resource, and the amount as written."""
    return [
        (container.get("name", ""), kind == "containers" or container.get("restartPolicy") == "Always", name, written)
        for kind in ("initContainers", "containers")
        for container in spec.get(kind) or ()
        for name, written in ((container.get("resources") or {}).get("limits") or {}).items()
        if "/" in name
    ]


def asks_of(spec: Mapping[str, Any]) -> dict[str, tuple[Ask, ...]]:
    asks: dict[str, tuple[Ask, ...]] = {}
    for container, lasting, resource, written in limits(spec):
        if amount := int(quantity(written)):
            asks[resource] = (*asks.get(resource, ()), Ask(container, amount, lasting))
    return asks


def read(pod: Mapping[str, Any]) -> Pod:
    metadata, spec, status = pod["metadata"], pod["spec"], pod.get("status") or {}
    annotations = metadata.get("annotations") or {}
    statuses = [*status.get("initContainerStatuses", ()), *status.get("containerStatuses", ())]
    return Pod(
        # Kubelet knows a static pod by the hash of its file, not by its mirror's UID.
        uid=annotations.get("kubernetes.io/config.mirror", metadata["uid"]) if _is_mirror(pod) else metadata["uid"],
        namespace=metadata.get("namespace", ""),
        name=metadata.get("name", ""),
        node=spec.get("nodeName", ""),
        created=metadata.get("creationTimestamp") or "",
        asks=asks_of(spec),
        placement=annotations.get(PLACEMENT_ANNOTATION),
        priority=int(spec.get("priority") or 0),
        preempts=spec.get("preemptionPolicy") != "Never",
        admitted=bool(status.get("startTime")),
        terminating=bool(metadata.get("deletionTimestamp")),
        containers={s["containerID"].rpartition("/")[2]: s["name"] for s in statuses if s.get("containerID")},
    )


def _is_mirror(pod: Mapping[str, Any]) -> bool:
    return any(owner.get("kind") == "Node" for owner in pod["metadata"].get("ownerReferences") or ())
