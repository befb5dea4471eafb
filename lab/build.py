"""What the lab is built from, stage by stage."""

import json
import shutil
import sys
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from lab import charts, debian, images, paths, pod_images, simgpu
from lab.shell import LabError, run, write
from lab.stages import stage

KUBERNETES_PACKAGES = ["kubernetes-server=1.34.3", "etcd=3.4.16"]
IMAGE_REQUIREMENTS = paths.CHECKOUT / "gpushare/image-requirements.txt"
WHEEL_PLATFORMS = [[f"manylinux2014_{cpu}", f"manylinux_2_28_{cpu}"] for cpu in ("x86_64", "aarch64")]

_SAVED = paths.RUN / "build.json"


@dataclass(frozen=True)
class Build:
    debian: Path
    kubernetes: Path
    driver: Path
    images: Path
    wheelhouse: Path
    pod_images: Path
    charts: Path

    def save(self) -> None:
        write(_SAVED, json.dumps(vars(self), default=str))


def load() -> Build:
    """The stages that the running lab was started from."""
    return Build(**{name: Path(folder) for name, folder in json.loads(_SAVED.read_text()).items()})


def everything() -> Build:
    kubernetes = _conda("kubernetes", "Kubernetes and etcd", KUBERNETES_PACKAGES)
    system = stage(
        "debian", "the nodes' Debian system (a few minutes, once)", [debian.SUITE, *debian.PACKAGES], debian.bootstrap
    )
    driver = stage("driver", "the simulated GPU driver", [paths.SOURCE / "simgpu"], _compile_driver)
    layouts = stage(
        "images",
        "the stand-in images",
        [system.name, driver / "bin/hold", images.LOADS, paths.SOURCE / "images.py", paths.SOURCE / "oci.py"],
        lambda folder: images.build(folder, system, driver),
    )
    wheels = wheelhouse()
    layers = stage(
        "pod_images",
        "the stand-ins for NVIDIA's and NFD's images",
        [system.name, wheels.name, *pod_images.SOURCES, paths.SOURCE / "pod_images.py", paths.SOURCE / "oci.py"],
        lambda folder: pod_images.build(folder, system, wheels),
    )
    packaged = stage("charts", "the stand-in charts", [charts.SOURCES], charts.package)
    return Build(system, kubernetes, driver, layouts, wheels, layers, packaged)


def wheelhouse() -> Path:
    """The lab has no route out, so it carries the wheels that the product's image is built from."""

    def download(folder: Path) -> None:
        pip = [sys.executable, "-m", "pip", "download", "--no-cache-dir", "--only-binary=:all:"]
        for platforms in WHEEL_PLATFORMS:
            target = ["--python-version=3.13", *(f"--platform={platform}" for platform in platforms)]
            run(*pip, *target, "--dest", folder, "--requirement", IMAGE_REQUIREMENTS)

    return stage("wheelhouse", "the wheelhouse", [IMAGE_REQUIREMENTS, str(WHEEL_PLATFORMS)], download)


def _conda(name: str, what: str, packages: list[str]) -> Path:
    # A conda prefix names its own path, so a moved checkout needs a new one.
    inputs = [*packages, str(paths.BUILD)]
    return stage(name, what, inputs, lambda prefix: run(paths.CHECKOUT / "dev/conda", prefix, *packages))


def _compile_driver(folder: Path) -> None:
    simgpu.build(folder, cc=_compiler())


def _compiler() -> str:
    if shutil.which("cc"):
        # A machine can have cc and lack the C library's headers.
        with tempfile.TemporaryDirectory() as scratch, suppress(LabError):
            run("cc", "-xc", "-", "-o", f"{scratch}/trial", stdin="#include <stdio.h>\nint main(void) { return 0; }")
            return "cc"
    return str(_conda("compiler", "a C compiler, as the machine has none", ["gcc=14"]) / "bin/gcc")
