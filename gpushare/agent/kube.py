"""The agent's few calls to the API server. The official client would double the agent's memory."""

from __future__ import annotations

import json
import logging
import os
import threading
import time
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import urllib3

_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
_CALL_SECONDS = 5
_WATCH_SECONDS = 240

log = logging.getLogger(__name__)


class ApiError(Exception):
    pass


class Api:
    def __init__(self) -> None:
        self._pool = urllib3.HTTPSConnectionPool(
            os.environ["KUBERNETES_SERVICE_HOST"],
            int(os.environ["KUBERNETES_SERVICE_PORT"]),
            ca_certs=str(_ACCOUNT / "ca.crt"),
            maxsize=3,
            retries=False,
        )

    def unfinished_pods(self, node: str) -> set[str]:
        selector = f"spec.nodeName={node},status.phase!=Succeeded,status.phase!=Failed"
        pods = self._send("GET", "/api/v1/pods", {"fieldSelector": selector}).json()["items"]
        # Kubelet knows a static pod by the hash of its file, not by its mirror's UID.
        metadata = [pod["metadata"] for pod in pods]
        return {m.get("annotations", {}).get("kubernetes.io/config.mirror", m["uid"]) for m in metadata}

    def annotate(self, node: str, key: str, value: str) -> None:
        self._send("PATCH", f"/api/v1/nodes/{node}", {}, body=json.dumps({"metadata": {"annotations": {key: value}}}))

    def follow(self, collection: str, name: str) -> Followed:
        followed = Followed()
        threading.Thread(target=self._watch, args=(collection, name, followed), daemon=True).start()
        return followed

    def _watch(self, collection: str, name: str, followed: Followed) -> None:
        selector = {"fieldSelector": f"metadata.name={name}"}
        while True:
            try:
                # A watch without a version should begin with the object, but hangs where etcd is old.
                listed = self._send("GET", collection, selector).json()
                followed.latest = next(iter(listed["items"]), followed.latest)
                start = {"resourceVersion": listed["metadata"]["resourceVersion"]}
                query = {**selector, **start, "watch": "1", "timeoutSeconds": str(_WATCH_SECONDS)}
                response = self._send("GET", collection, query, stream=True)
                unread = b""
                for chunk in response.stream():
                    *lines, unread = (unread + chunk).split(b"\n")
                    for event in map(json.loads, lines):
                        if event["type"] in ("ADDED", "MODIFIED"):
                            followed.latest = event["object"]
                response.release_conn()
            except (ApiError, urllib3.exceptions.HTTPError, ValueError) as error:
                log.warning("the watch on %s/%s broke and is retried: %s", collection, name, error)
            time.sleep(2)

    def _send(
        self, method: str, path: str, query: dict[str, str], body: str | None = None, stream: bool = False
    ) -> urllib3.BaseHTTPResponse:
        headers = {
            # Kubelet replaces the token before it expires.
            "Authorization": f"Bearer {(_ACCOUNT / 'token').read_text()}",
            "Content-Type": "application/merge-patch+json",
            "User-Agent": "gpushare-agent",
        }
        timeout = urllib3.Timeout(connect=_CALL_SECONDS, read=_CALL_SECONDS + (_WATCH_SECONDS if stream else 0))
        try:
            response = self._pool.urlopen(
                method, f"{path}?{urlencode(query)}", body, headers, timeout=timeout, preload_content=not stream
            )
        except urllib3.exceptions.HTTPError as error:
            raise ApiError(f"{method} {path}: {error}") from error
        if response.status >= 300:
            raise ApiError(f"{method} {path}: {response.status} {response.data[:400].decode(errors='replace')}")
        return response


class Followed:
    """The last state seen of one object; it outlasts an outage and the object's deletion."""

    latest: dict[str, Any] | None = None
