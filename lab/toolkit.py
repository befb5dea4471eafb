"""Puts the container toolkit's stand-in on a node, or into a package."""

import shutil
from pathlib import Path

from lab import trees

VERSION = "1.20.0"
UNITS = ["nvidia-cdi-refresh.path", "nvidia-cdi-refresh.service"]


def install(root: Path, upstream: list[Path]) -> None:
    install_programs(root, VERSION)
    trees.copy("cdi-refresh", root)
    for real in upstream:
        shutil.copy(real, root / "usr/bin")


def install_programs(root: Path, version: str) -> None:
    trees.copy("toolkit", root, VERSION=version)
    trees.copy_python("toolkit_standin", root / "usr/lib/python3/dist-packages")
