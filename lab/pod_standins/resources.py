"""Which cards and MIG instances go under which resource name."""

from collections import defaultdict
from dataclasses import dataclass

from lab.pod_standins.config import GPU_RESOURCE
from lab.pod_standins.gpus import Gpu, Instance
from lab.pod_standins.process import Fatal


@dataclass(frozen=True)
class Device:
    card: Gpu
    instance: Instance | None = None

    @property
    def uuid(self) -> str:
        return (self.instance or self.card).uuid

    @property
    def index(self) -> str:
        return f"{self.card.index}:{self.instance.position}" if self.instance else str(self.card.index)


def unfit_for_single(cards: list[Gpu]) -> str | None:
    for card in cards:
        if card.instances == []:
            return f"device {card.index} has no MIG devices configured"
    if len({instance.profile for card in cards for instance in card.instances or []}) > 1:
        return "more than one MIG device type present on node"
    if len({card.instances is None for card in cards}) > 1:
        return "all devices on the node must be configured with the same migEnabled value"
    return None


def by_name(cards: list[Gpu], mig_strategy: str) -> dict[str, list[Device]]:
    if mig_strategy == "single" and (reason := unfit_for_single(cards)):
        raise Fatal(f"error building device map: invalid MIG configuration: {reason}")
    resources = defaultdict(list)
    for card in cards:
        if card.instances is None or mig_strategy == "none":  # under none, offered though nothing can run on it
            resources[GPU_RESOURCE].append(Device(card))
            continue
        for instance in card.instances:
            name = GPU_RESOURCE if mig_strategy == "single" else f"nvidia.com/mig-{instance.profile}"
            resources[name].append(Device(card, instance))
    return dict(resources)
