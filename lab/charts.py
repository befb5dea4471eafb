"""Serves the charts of NVIDIA's plugin and of NFD, from their usual addresses and from a mirror."""

import shutil
import socket
import ssl
import sys
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from lab import paths, pki
from lab.daemons import Daemons
from lab.shell import run
from lab.topology import WEB_ADDRESS

SOURCES = paths.SOURCE / "chart_standins"
WEB_NAME = "nvidia.github.io"
_WEB_ROOT = paths.RUN / "web"


def package(folder: Path) -> None:
    run(paths.VENV_BIN / "helm", "package", "--destination", folder, *sorted(SOURCES.iterdir()))


def publish(daemons: Daemons, standins: Path, upstream: list[Path]) -> None:
    """Needs the registry. An upstream chart replaces the stand-in of the same name and version."""
    repository = _WEB_ROOT / "k8s-device-plugin"
    repository.mkdir(parents=True)
    certificate, key = pki.issue("web", "/CN=web", [f"DNS:{WEB_NAME}"])
    daemons.start("web", [Path(sys.executable), "-m", "lab.charts", certificate, key])
    for name, chart in {chart.name: chart for chart in [*standins.glob("*.tgz"), *upstream]}.items():
        run("helm", "push", chart, "oci://lab.invalid/charts")
        if name.startswith("node-feature-discovery-"):
            run("helm", "push", chart, "oci://registry.k8s.io/nfd/charts")
        elif name.startswith("nvidia-device-plugin-"):
            shutil.copy(chart, repository)
    run("helm", "repo", "index", repository, "--url", f"https://{WEB_NAME}/{repository.name}")
    daemons.wait_for("the chart repository", _unreachable)


def _unreachable() -> str | None:
    with socket.socket() as probe:
        return "it is not listening" if probe.connect_ex((WEB_ADDRESS, 443)) else None


def _serve(certificate: str, key: str) -> None:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    server = ThreadingHTTPServer((WEB_ADDRESS, 443), partial(SimpleHTTPRequestHandler, directory=str(_WEB_ROOT)))
    server.socket = context.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
    server.serve_forever(poll_interval=3600)


if __name__ == "__main__":
    _serve(*sys.argv[1:])
