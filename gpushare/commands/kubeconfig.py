"""Turns a kubeconfig into a connection.

Kubernetes's library takes longer to import than a whole command takes to run. So one file with a certificate or a token
is read here, and the library gets all else: merged files, credential helpers, proxies, and every mistake.
"""

from __future__ import annotations

import base64
import logging
import os
import ssl
import tempfile
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import urllib3
import yaml

from . import Failure

_AT_ONCE = 32
_PLAIN = ("server", "certificate-authority", "client-certificate", "client-key", "token", "extensions")


class Connection(NamedTuple):
    server: str
    namespace: str
    pool: Any
    # Asked for each call, as a token may be renewed.
    headers: Callable[[], dict[str, str]]


def connect(kubeconfig: str | None, context: str | None) -> Connection:
    file = kubeconfig or os.environ.get("KUBECONFIG") or "~/.kube/config"
    if not any(name.lower() == "https_proxy" for name in os.environ):
        with suppress(OSError, ValueError, LookupError, TypeError, AttributeError, yaml.YAMLError):
            return _plain(Path(file).expanduser(), context)
    is_there = any(os.path.exists(os.path.expanduser(path)) for path in file.split(os.pathsep))  # noqa: PTH110, PTH111
    if not is_there and (kubeconfig or "KUBERNETES_SERVICE_HOST" not in os.environ):
        raise Failure(f"there is no kubeconfig at {file}; set KUBECONFIG or use --kubeconfig")
    return _by_library(file if is_there else None, context)


def _plain(path: Path, context: str | None) -> Connection:
    config = yaml.load(path.read_bytes(), getattr(yaml, "CSafeLoader", yaml.SafeLoader))

    def entry(kind: str, name: str) -> Mapping[str, Any]:
        return dict({each["name"]: each[kind] for each in config[f"{kind}s"]}[name])

    chosen = entry("context", context or config["current-context"])
    given = {**entry("cluster", chosen["cluster"]), **entry("user", chosen["user"])}
    if "as" in given:
        raise Failure("the kubeconfig's user acts as another (`as`), which this command cannot; use one that does not")
    if not all(key.removesuffix("-data") in _PLAIN for key in given):
        raise LookupError

    def pem(key: str) -> bytes:
        if f"{key}-data" in given:
            return base64.b64decode(given[f"{key}-data"])
        return (path.parent / str(given[key])).read_bytes() if key in given else b""

    tls = ssl.create_default_context(cadata=pem("certificate-authority").decode() or None)
    # Many clusters' authorities lack extensions that Python 3.13 insists on, and kubectl does not.
    tls.verify_flags &= ~ssl.VERIFY_X509_STRICT
    if certificate := pem("client-certificate"):
        with tempfile.NamedTemporaryFile() as both:
            both.write(certificate + b"\n" + pem("client-key"))
            both.flush()
            tls.load_cert_chain(both.name)
    headers = (
        {"Authorization": f"Bearer {given['token'].strip()}"}
        if "token" in given and given["server"].startswith("https:")
        else {}
    )
    pool = urllib3.PoolManager(maxsize=_AT_ONCE, ssl_context=tls)
    return Connection(given["server"].rstrip("/"), chosen.get("namespace") or "default", pool, headers.copy)


def _by_library(file: str | None, context: str | None) -> Connection:
    """Without a file, it is the account of the pod that we run in."""
    from kubernetes import client, config

    # The library logs a failed credential helper, and goes on without credentials.
    logging.getLogger().addHandler(logging.NullHandler())
    settings, namespace = client.Configuration(), None
    try:
        if file:
            settings.host = ""
            config.load_kube_config(file, context, settings, persist_config=False)
            loaded: Any = config.kube_config.KubeConfigMerger(file).config
            namespace = (
                loaded["contexts"].get_with_name(context or loaded["current-context"])["context"].safe_get("namespace")
            )
        else:
            config.load_incluster_config(settings)
    except Exception as error:
        # A parser's message quotes the file, which holds credentials.
        cause = error if isinstance(error, (OSError, config.ConfigException)) else "it is not a valid kubeconfig"
        raise Failure(f"{file or 'the account of this pod'} cannot be used: {cause}") from None
    if not settings.host:
        raise Failure(f"the context in {file} names no server; choose another with --context")

    def headers() -> dict[str, str]:
        credentials: Any = settings.auth_settings()
        return {entry["key"]: entry["value"] for entry in credentials.values() if entry["value"]}

    settings.connection_pool_maxsize = _AT_ONCE
    return Connection(
        settings.host, namespace or "default", client.rest.RESTClientObject(settings).pool_manager, headers
    )
