"""A node's containerd: Debian's 1.7, or 2 from a later Debian, as a service or inside the K3s stand-in."""

import shutil
import tempfile
from pathlib import Path

from lab import cgroups, debian, images
from lab.apt.mirror import Mirror
from lab.shell import LabError, link, render, run, write
from lab.topology import Node

# By its code name, the suite keeps a containerd 2 when it becomes stable.
SUITE_WITH_2 = "forky"
_PROGRAMS = ("containerd", "containerd-shim-runc-v2", "ctr")
_CRI_PLUGINS = {2: '"io.containerd.grpc.v1.cri"', 3: "'io.containerd.cri.v1.runtime'"}


def fetch_2(folder: Path, system: Path) -> None:
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        package = Mirror(system, SUITE_WITH_2).download("containerd", Path(scratch))
        run(*debian.program(system, "usr/bin/dpkg-deb"), "--extract", package, scratch)
        for name in _PROGRAMS:
            shutil.move(Path(scratch, "usr/bin", name), folder)
    # With the nodes' own C library, which a later build could outgrow.
    version = run(*debian.program(system, str(folder / "containerd")), "--version")
    if not version.split()[2].lstrip("v").startswith("2."):
        raise LabError(f"Debian's {SUITE_WITH_2} has no containerd 2, but {version}")


def install(root: Path, node: Node, programs_of_2: Path | None) -> None:
    if node.containerd2 and programs_of_2:
        for name in _PROGRAMS:
            (root / "usr/bin" / name).unlink()  # or the overlay would first copy the old one up
            shutil.copy(programs_of_2 / name, root / "usr/bin")
    if node.layout == "k3s":
        _move_into_k3s(root, node)
    else:
        base, nvidia = _config(3 if node.containerd2 else 2, enable_cdi=node.has_driver)
        write(root / "etc/containerd/config.toml", base + nvidia if node.has_driver else base)


def _move_into_k3s(root: Path, node: Node) -> None:
    """K3s brings a containerd of its own, so the host has no package's binaries, unit or config."""
    private = root / "usr/local/lib/k3s-standin"
    for version in (2, 3) if node.containerd2 else (2,):
        base, nvidia = _config(version, enable_cdi=None if node.bare or node.containerd2 else True)
        write(private / f"base-v{version}.toml", base)
        write(private / f"nvidia-v{version}.toml", nvidia)
    for name in ("containerd", "ctr"):
        shutil.move(root / "usr/bin" / name, private)
    link(root / "usr/local/bin/ctr", "k3s")
    shutil.rmtree(root / "etc/containerd")
    (root / "usr/lib/systemd/system/containerd.service").unlink()
    (root / "etc/systemd/system/multi-user.target.wants/containerd.service").unlink()


def _config(version: int, enable_cdi: bool | None) -> tuple[str, str]:
    """The base, and what NVIDIA's runtime adds. Version 3 leaves CDI at its default, which is on."""
    values = {
        "pause": images.PAUSE,
        "cri": _CRI_PLUGINS[version],
        "cdi": "" if enable_cdi is None else f"\n  enable_cdi = {str(enable_cdi).lower()}",
        "systemd_cgroup": str(cgroups.unified()).lower(),
    }
    return render(f"containerd-v{version}.toml", **values), render("containerd-nvidia.toml", **values)
