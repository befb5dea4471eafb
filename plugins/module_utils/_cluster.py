"""The API server, as plain dictionaries. Every failure becomes a sentence."""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

from ._findings import GpuError, listing, suggest
from ._wait import polls

Object = dict[str, Any]
Item = TypeVar("Item")
Result = TypeVar("Result")

CONNECTION_OPTIONS = {
    "kubeconfig": {"type": "path"},
    "context": {"type": "str"},
}
_TIMEOUTS = (5, 60)
_PAGE = 500
# The client keeps five connections for each core.
_AT_ONCE = 5
_METADATA_ONLY = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"


class ApiError(GpuError):
    def __init__(self, status: int, reason: str) -> None:
        ways_out = {
            401: "The kubeconfig's credentials are not accepted: renew them.",
            403: "Use a kubeconfig whose user may do this.",
        }
        super().__init__(f"The API server refused: {reason.rstrip('.')}. {ways_out.get(status, '')}".strip())
        self.status, self.reason = status, reason


class Unreachable(GpuError):
    pass


class Cluster:
    def __init__(self, kubeconfig: str | None, context: str | None, patience: float = 0) -> None:
        """`patience` is for waits: a read is tried for so many seconds, as a toolkit may be restarting K3s."""
        self._patience = patience
        try:
            import kubernetes
        except ImportError as error:
            raise GpuError(
                f"The Python library kubernetes is missing on this machine ({error}). "
                f"Install it with: {sys.executable} -m pip install kubernetes"
            ) from error

        settings = kubernetes.client.Configuration()
        self.context = _load_credentials(kubernetes.config, settings, kubeconfig, context)
        settings.retries = 2
        self.server: str = settings.host
        # Paths are spelt out, so the client's discovery and its cache file are not needed.
        self._client = kubernetes.dynamic.DynamicClient(kubernetes.client.ApiClient(settings), None, lambda *_: None)

    def get(self, path: str) -> Object | None:
        try:
            return self.call("GET", path)
        except ApiError as error:
            if error.status == 404:
                return None
            raise

    def list(self, path: str, metadata_only: bool = False, **query: str) -> list[Object]:
        return [*self.each(path, metadata_only, **query)]

    def each(self, path: str, metadata_only: bool = False, **query: str) -> Iterator[Object]:
        """Holds one page at a time."""
        query["limit"] = str(_PAGE)
        while True:
            page = self.call("GET", path, query=query, accept=_METADATA_ONLY if metadata_only else None)
            yield from page.get("items") or []
            query["continue"] = page["metadata"].get("continue")
            if not query["continue"]:
                return

    def delete(self, path: str) -> None:
        try:
            self.call("DELETE", path)
        except ApiError as error:
            if error.status != 404:
                raise

    def call(
        self,
        method: str,
        path: str,
        body: Object | None = None,
        query: Mapping[str, str] | None = None,
        accept: str | None = None,
    ) -> Object:
        for elapsed in polls(float("inf")):
            try:
                text = self.text(method, path, body, query, accept)
                break
            except (Unreachable, ApiError) as error:
                is_passing = isinstance(error, Unreachable) or error.status in (502, 503, 504)
                if method != "GET" or not is_passing or elapsed >= self._patience:
                    raise
        try:
            return dict(json.loads(text))
        except (ValueError, TypeError) as error:
            raise GpuError(f"{self.server} does not answer like Kubernetes. Check the kubeconfig's server.") from error

    def text(
        self,
        method: str,
        path: str,
        body: Object | None = None,
        query: Mapping[str, str] | None = None,
        accept: str | None = None,
    ) -> str:
        import urllib3
        from kubernetes.client.exceptions import ApiException

        try:
            response = self._client.request(
                method,
                path,
                body=body,
                query_params=[*(query or {}).items()],
                header_params={"Accept": accept or "application/json, */*"},
                content_type="application/merge-patch+json" if method == "PATCH" else None,
                serialize=False,
                _request_timeout=_TIMEOUTS,
            )
            return str(response.data.decode(errors="replace"))
        except ApiException as error:
            if not error.status:
                raise self._unreachable(error.reason) from None
            raise ApiError(error.status, _reason(error)) from None
        except (urllib3.exceptions.HTTPError, OSError) as error:
            raise self._unreachable(getattr(error, "reason", error)) from None

    def _unreachable(self, cause: object) -> Unreachable:
        return Unreachable(
            f"The cluster at {self.server} (context {self.context}) cannot be reached: {cause}. Check that it is up "
            "and that this is its address as seen from here, or set gpu_sharing_kubeconfig and gpu_sharing_context."
        )


def side_by_side(action: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """For calls that wait on the API server, node by node. After an error, no further one is begun."""
    with ThreadPoolExecutor(_AT_ONCE) as pool:
        return list(pool.map(action, items))


def _reason(error: Any) -> str:
    try:
        status = json.loads(error.body)
        causes = [cause["message"] for cause in status.get("details", {}).get("causes", [])]
        return " ".join([status["message"], *(cause for cause in causes if cause not in status["message"])])
    except (ValueError, TypeError, LookupError, AttributeError):
        return f"{error.status} {error.reason}"


def _load_credentials(config: Any, settings: Any, kubeconfig: str | None, context: str | None) -> str | None:
    """Fills `settings` by kubectl's rules and returns the context's name."""
    wanted = kubeconfig or os.environ.get("KUBECONFIG") or "~/.kube/config"
    paths = [str(Path(path).expanduser()) for path in wanted.split(os.pathsep) if path]
    found = os.pathsep.join(path for path in paths if os.path.isfile(path))  # noqa: PTH113 (never raises)
    in_a_pod = not kubeconfig and "KUBERNETES_SERVICE_HOST" in os.environ
    if not found and not in_a_pod:
        raise GpuError(
            f"No kubeconfig was found at {listing(paths)}. Set gpu_sharing_kubeconfig or KUBECONFIG to the "
            "cluster's file (K3s keeps it on the server, in /etc/rancher/k3s/k3s.yaml)."
        )
    try:
        if not found:
            config.load_incluster_config(client_configuration=settings)
            return None
        merged = config.kube_config.KubeConfigMerger(found).config
        names = [entry["name"] for entry in merged["contexts"]]
        chosen = context or merged.safe_get("current-context")
        if chosen not in names:
            problem = f"has no context {chosen}" if chosen else "names no current context"
            raise GpuError(f"The kubeconfig {found} {problem}. Set gpu_sharing_context. {suggest(chosen, names)}")
        settings.host = ""
        config.load_kube_config(found, chosen, client_configuration=settings, persist_config=False)
    except GpuError:
        raise
    except Exception as error:
        # A parser's message quotes the file, which holds credentials.
        cause = error if isinstance(error, (OSError, config.ConfigException)) else "it is not a valid kubeconfig"
        raise GpuError(f"The kubeconfig {found} cannot be used: {cause}. `kubectl config view` tells more.") from None
    if not settings.host:
        raise GpuError(f"Context {chosen} in {found} names no server. Set gpu_sharing_context to one that does.")
    return str(chosen)
