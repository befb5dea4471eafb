"""Build stages, each cached in a folder named by the hash of its inputs."""

import hashlib
import shutil
from collections.abc import Callable, Iterable
from pathlib import Path

from lab import paths
from lab.shell import locked, say


def stage(name: str, what: str, inputs: Iterable[str | Path], make: Callable[[Path], object]) -> Path:
    """Returns the stage's folder, calling `make` to fill it if need be. Paths in `inputs` count by content."""
    folder = paths.BUILD / f"{name}-{fingerprint(inputs)}"
    # A marker, not a rename: a conda prefix cannot be moved.
    finished = folder.with_suffix(".done")
    with locked(paths.STATE / "locks" / name, f"another build of {what}"):
        if not (finished.exists() and folder.is_dir()):
            say(f"building {what}")
            _remove(folder)
            folder.mkdir(parents=True)
            make(folder)
            finished.touch()
    return folder


def fingerprint(inputs: Iterable[str | Path]) -> str:
    digest = hashlib.sha256()
    for item in inputs:
        if isinstance(item, str):
            digest.update(item.encode() + b"\0")
            continue
        for file in sorted(item.rglob("*")) if item.is_dir() else [item]:
            if file.is_file() and "__pycache__" not in file.parts:
                digest.update(file.name.encode() + b"\0" + file.read_bytes())
    return digest.hexdigest()[:12]


def remove_older_versions(current: Path) -> None:
    name = current.name.rpartition("-")[0]
    for folder in paths.BUILD.glob(f"{name}-{'?' * 12}"):
        if folder != current:
            _remove(folder)


def _remove(folder: Path) -> None:
    folder.with_suffix(".done").unlink(missing_ok=True)
    if folder.exists():
        shutil.rmtree(folder)
