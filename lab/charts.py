"""Serves NVIDIA's charts and NFD's, from their usual addresses and from a mirror."""

import shutil
import socket
import ssl
import sys
import tempfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from lab import paths, pki
from lab.daemons import Daemons
from lab.shell import run
from lab.topology import WEB_ADDRESS

SOURCES = paths.SOURCE / "chart_standins"
_REPOSITORIES = {
    "nvidia-device-plugin": "nvidia.github.io/k8s-device-plugin",
    "gpu-operator": "helm.ngc.nvidia.com/nvidia",
}
WEB_NAMES = [address.partition("/")[0] for address in _REPOSITORIES.values()]
_WEB_ROOT = paths.RUN / "web"


def package(folder: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        sources = shutil.copytree(SOURCES, Path(scratch, "charts"))
        shutil.copytree(SOURCES / "node-feature-discovery", sources / "gpu-operator/charts/node-feature-discovery")
        run(paths.VENV_BIN / "helm", "package", "--destination", folder, *sorted(sources.iterdir()))


def publish(daemons: Daemons, standins: Path, upstream: list[Path]) -> None:
    """Needs the registry. An upstream chart replaces the stand-in of the same name and version."""
    certificate, key = pki.issue("web", "/CN=web", [f"DNS:{name}" for name in WEB_NAMES])
    daemons.start("web", [Path(sys.executable), "-m", "lab.charts", certificate, key])
    charts = {chart.name: chart for chart in [*standins.glob("*.tgz"), *upstream]}.values()
    for chart in charts:
        run("helm", "push", chart, "oci://lab.invalid/charts")
        if chart.name.startswith("node-feature-discovery-"):
            run("helm", "push", chart, "oci://registry.k8s.io/nfd/charts")
    for name, address in _REPOSITORIES.items():
        repository = _WEB_ROOT / address.partition("/")[2]
        repository.mkdir(parents=True)
        for chart in charts:
            if chart.name.startswith(f"{name}-"):
                shutil.copy(chart, repository)
        run("helm", "repo", "index", repository, "--url", f"https://{address}")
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
