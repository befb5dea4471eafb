"""The enforcer's latest sample, for Prometheus."""

from __future__ import annotations

from collections.abc import Iterator

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from ..service import Reply
from .enforcer import Enforcer

_LABELS = ["uuid", "namespace", "pod", "container"]


class Metrics(Collector):
    def __init__(self, enforcer: Enforcer) -> None:
        self._enforcer = enforcer

    def page(self) -> Reply:
        return Reply(200, generate_latest(self), CONTENT_TYPE_PLAIN_0_0_4)

    def collect(self) -> Iterator[Metric]:
        booked = GaugeMetricFamily(
            "gpushare_container_memory_booked_bytes", "GPU memory that a container booked.", labels=_LABELS
        )
        used = GaugeMetricFamily(
            "gpushare_container_memory_used_bytes", "GPU memory that a container with a booking uses.", labels=_LABELS
        )
        breaches = CounterMetricFamily(
            "gpushare_container_memory_breaches", "How often it stayed over its booking and margin.", labels=_LABELS
        )
        unbooked = GaugeMetricFamily(
            "gpushare_unbooked_memory_used_bytes",
            "GPU memory in use without a booking. The pod is empty for the host's processes.",
            labels=_LABELS,
        )
        for account in self._enforcer.accounts:
            pod = account.pod
            labels = [account.uuid, pod.namespace if pod else "", pod.name if pod else "", account.container]
            if account.booked_mib is not None:
                booked.add_metric(labels, account.booked_mib << 20)
                breaches.add_metric(labels, self._enforcer.breaches.get(account.key, 0))
                if account.measured:
                    used.add_metric(labels, account.used_mib << 20)
            elif not account.foreign:
                unbooked.add_metric(labels, account.used_mib << 20)
        yield from (booked, used, breaches, unbooked)
