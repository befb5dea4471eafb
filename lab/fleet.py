"""A stand-in for many nodes: Node objects on the real API server, with nothing behind them.

It keeps their leases, and plays kubelet: a pod bound to one is reported as running, and a deleted one is removed.
"""

from __future__ import annotations

import json
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from typing import Any, Protocol

Object = dict[str, Any]
LABEL = "fleet"
_LEASES = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases"
# A node that is silent for 50 s is marked as not ready.
_HEARTBEAT_SECONDS = 30


class Client(Protocol):
    """A refusal raises AssertionError."""

    def send(self, method: str, path: str, body: Object | None = None, **options: Any) -> Any: ...

    def api(self, method: str, path: str, body: Object | None = None) -> Object: ...


def each(action: Callable[[Any], object], items: Iterable[Any]) -> None:
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(action, items))


@contextmanager
def nodes(client: Client, wanted: Sequence[Object]) -> Iterator[None]:
    names, done = [node["metadata"]["name"] for node in wanted], threading.Event()

    def add(node: Object) -> None:
        name = node["metadata"]["name"]
        client.api("POST", _LEASES, _lease(name))
        labels = {**node["metadata"]["labels"], LABEL: ""}
        client.api("POST", "/api/v1/nodes", {**node, "metadata": {**node["metadata"], "labels": labels}})
        # The node controller would untaint it, at five nodes a second.
        client.api("PATCH", f"/api/v1/nodes/{name}", {"spec": {"taints": None}})

    def keep_ready() -> None:
        while not done.is_set():
            start = time.monotonic()
            each(lambda name: client.api("PATCH", f"{_LEASES}/{name}", _lease(name)), names)
            done.wait(start + _HEARTBEAT_SECONDS - time.monotonic())

    with ThreadPoolExecutor(1) as background:
        try:
            each(add, wanted)
            heartbeat = background.submit(keep_ready)
            yield
            done.set()
            heartbeat.result()
        finally:
            done.set()
            for collection in ("/api/v1/nodes", _LEASES):
                client.api("DELETE", f"{collection}?labelSelector={LABEL}")


@contextmanager
def kubelets(client: Client, names: Iterable[str], effect: Callable[[Object, bool], None]) -> Iterator[None]:
    """`effect` plays a pod's program. It is told whether the pod has started or ended."""
    ours, done, handled = set(names), threading.Event(), set()

    def handle(pod: Object, starts: bool) -> None:
        path = "/api/v1/namespaces/{namespace}/pods/{name}".format(**pod["metadata"])
        effect(pod, starts)
        # It may have gone meanwhile.
        with suppress(AssertionError):
            if starts:
                status = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
                client.api("PATCH", f"{path}/status", {"status": status})
            else:
                client.api("DELETE", path, {"gracePeriodSeconds": 0})

    def follow(pool: ThreadPoolExecutor) -> None:
        version = ""
        while not done.is_set():
            query = f"fieldSelector=spec.nodeName!=&watch=true&timeoutSeconds=3&resourceVersion={version}"
            with client.send("GET", f"/api/v1/pods?{query}", preload_content=False) as events:
                for pod in (json.loads(line)["object"] for line in events):
                    # An expired watch ends in a Status, which has no version.
                    version = pod["metadata"].get("resourceVersion", "")
                    step = pod["metadata"].get("uid"), "deletionTimestamp" not in pod["metadata"]
                    if pod.get("spec", {}).get("nodeName") in ours and step not in handled:
                        handled.add(step)
                        work.append(pool.submit(handle, pod, step[1]))

    work: list[Any] = []
    with ThreadPoolExecutor(5) as pool:
        watch = pool.submit(follow, pool)
        try:
            yield
        finally:
            done.set()
            for job in [watch, *work]:
                job.result()


def _lease(name: str) -> Object:
    renewed = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
    return {"metadata": {"name": name, "labels": {LABEL: ""}}, "spec": {"renewTime": renewed}}
