"""Imports and removes our images on a host."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from . import _undo
from ._containerd import Containerd


def recorded(record: Path = _undo.RECORD) -> list[str]:
    return list(_undo.load(record)["images"])


def write_record(images: Sequence[str], record: Path = _undo.RECORD) -> None:
    _undo.save({**_undo.load(record), "images": sorted(set(images))}, record)


def add(containerd: Containerd, name: str, archive: str) -> None:
    # An image that somebody imported before us stays theirs.
    if name not in containerd.images():
        write_record([*recorded(), name])
    containerd.add(name, archive)


def remove(containerd: Containerd, names: Sequence[str]) -> None:
    for name in names:
        containerd.remove(name)
        write_record([image for image in recorded() if image != name])
