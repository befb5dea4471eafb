"""Serves NVIDIA's charts and NFD's, from their usual addresses and from a mirror."""

import shutil
import tempfile
from pathlib import Path

from lab import paths, web
from lab.shell import run

SOURCES = paths.SOURCE / "chart_standins"
_REPOSITORIES = {
    "nvidia-device-plugin": "nvidia.github.io/k8s-device-plugin",
    "gpu-operator": "helm.ngc.nvidia.com/nvidia",
}


def package(folder: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        sources = shutil.copytree(SOURCES, Path(scratch, "charts"))
        shutil.copytree(SOURCES / "node-feature-discovery", sources / "gpu-operator/charts/node-feature-discovery")
        run(paths.VENV_BIN / "helm", "package", "--destination", folder, *sorted(sources.iterdir()))


def publish(standins: Path, upstream: list[Path]) -> None:
    """Needs the registry. An upstream chart replaces the stand-in of the same name and version."""
    charts = {chart.name: chart for chart in [*standins.glob("*.tgz"), *upstream]}.values()
    for chart in charts:
        run("helm", "push", chart, "oci://lab.invalid/charts")
        if chart.name.startswith("node-feature-discovery-"):
            run("helm", "push", chart, "oci://registry.k8s.io/nfd/charts")
    for name, address in _REPOSITORIES.items():
        repository = web.ROOT / address.partition("/")[2]
        repository.mkdir(parents=True)
        for chart in charts:
            if chart.name.startswith(f"{name}-"):
                shutil.copy(chart, repository)
        run("helm", "repo", "index", repository, "--url", f"https://{address}")
