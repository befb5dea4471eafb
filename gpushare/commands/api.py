"""The API server, with the user's own credentials."""

from __future__ import annotations

import json
from typing import Any
from urllib.parse import urlencode

import urllib3

from ..kube import complaint
from ..overview import Object
from . import Failure
from .kubeconfig import connect

_SECONDS = 10


class Refused(Failure):
    def __init__(self, status: int, reason: str) -> None:
        super().__init__(
            "the API server does not accept the kubeconfig's credentials; log in again" if status == 401 else reason
        )
        self.status = status


class Api:
    def __init__(self, kubeconfig: str | None, context: str | None) -> None:
        self._server, self.namespace, self._pool, self._headers = connect(kubeconfig, context)

    def raw(self, method: str, path: str, body: Object | None = None, seconds: float = _SECONDS, **query: str) -> bytes:
        headers = self._headers()
        headers["Content-Type"] = "application/merge-patch+json" if method == "PATCH" else "application/json"
        address = f"{self._server}{path}?{urlencode(query)}".rstrip("?")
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
            raise Failure(f"the cluster at {self._server} cannot be reached ({cause}); check --context") from None
        except ValueError:
            # Its message would quote the token.
            raise Failure("the kubeconfig's token or server is malformed") from None
        if response.status >= 300:
            raise Refused(response.status, complaint(response.data))
        return bytes(response.data)

    def call(self, method: str, path: str, body: Object | None = None, **query: Any) -> Object:
        try:
            return dict(json.loads(self.raw(method, path, body, **query)))
        except (ValueError, TypeError):
            raise Failure(f"{self._server} does not answer like Kubernetes; check the kubeconfig") from None

    def list(self, path: str, **query: str) -> list[Object]:
        items: list[Object] = []
        while True:
            page = self.call("GET", path, None, limit="500", **query)
            items += page.get("items") or []
            query["continue"] = page.get("metadata", {}).get("continue")
            if not query["continue"]:
                return items
