"""The API server, with the user's own credentials."""

from __future__ import annotations

import json
import logging
import os
from typing import Any
from urllib.parse import urlencode

import urllib3

from ..kube import complaint
from ..overview import Object
from . import Failure

_SECONDS = 10


class Refused(Failure):
    def __init__(self, status: int, reason: str) -> None:
        super().__init__(
            "the API server does not accept the kubeconfig's credentials; log in again" if status == 401 else reason
        )
        self.status = status


class Api:
    def __init__(self, kubeconfig: str | None, context: str | None) -> None:
        from kubernetes import client, config

        # The library logs a failed credential helper, and goes on without credentials.
        logging.disable()
        self._settings, self.namespace = client.Configuration(), "default"
        file = kubeconfig or os.environ.get("KUBECONFIG") or "~/.kube/config"
        is_there = any(os.path.exists(os.path.expanduser(path)) for path in file.split(os.pathsep))  # noqa: PTH110, PTH111
        if not is_there and (kubeconfig or "KUBERNETES_SERVICE_HOST" not in os.environ):
            raise Failure(f"there is no kubeconfig at {file}; set KUBECONFIG or use --kubeconfig")
        try:
            if is_there:
                self._settings.host = ""
                config.load_kube_config(file, context, self._settings, persist_config=False)
                loaded: Any = config.kube_config.KubeConfigMerger(file).config
                chosen = loaded["contexts"].get_with_name(context or loaded["current-context"])
                self.namespace = chosen["context"].safe_get("namespace") or "default"
            else:
                config.load_incluster_config(self._settings)
        except Exception as error:
            # A parser's message quotes the file, which holds credentials.
            cause = error if isinstance(error, (OSError, config.ConfigException)) else "it is not a valid kubeconfig"
            raise Failure(f"{file} cannot be used: {cause}") from None
        if not self._settings.host:
            raise Failure(f"the context in {file} names no server; choose another with --context")
        self._settings.connection_pool_maxsize = 32
        self._pool = client.rest.RESTClientObject(self._settings).pool_manager

    def raw(self, method: str, path: str, body: Object | None = None, seconds: float = _SECONDS, **query: str) -> bytes:
        credentials: Any = self._settings.auth_settings()
        headers = {entry["key"]: entry["value"] for entry in credentials.values() if entry["value"]}
        headers["Content-Type"] = "application/merge-patch+json" if method == "PATCH" else "application/json"
        address = f"{self._settings.host}{path}?{urlencode(query)}".rstrip("?")
        content = None if body is None else json.dumps(body)
        try:
            response = self._pool.request(
                method, address, body=content, headers=headers, timeout=seconds, retries=False
            )
        except (urllib3.exceptions.HTTPError, OSError) as error:
            cause = (
                "no answer in time"
                if isinstance(error, urllib3.exceptions.ReadTimeoutError)
                else error.__cause__ or error
            )
            raise Failure(
                f"the cluster at {self._settings.host} cannot be reached ({cause}); check --context"
            ) from None
        if response.status >= 300:
            raise Refused(response.status, complaint(response.data))
        return bytes(response.data)

    def call(self, method: str, path: str, body: Object | None = None, **query: Any) -> Object:
        try:
            return dict(json.loads(self.raw(method, path, body, **query)))
        except (ValueError, TypeError):
            raise Failure(f"{self._settings.host} does not answer like Kubernetes; check the kubeconfig") from None

    def list(self, path: str, **query: str) -> list[Object]:
        items: list[Object] = []
        while True:
            page = self.call("GET", path, None, limit="500", **query)
            items += page.get("items") or []
            query["continue"] = page.get("metadata", {}).get("continue")
            if not query["continue"]:
                return items
