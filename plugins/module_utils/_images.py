"""Imports and removes our images on a host, and keeps the host's undo record of them."""

from __future__ import annotations

import contextlib
import json
import os
from collections.abc import Sequence
from pathlib import Path

from ._containerd import Containerd
from ._findings import GpuError

RECORD = Path("/var/lib/fractional-gpu/undo.json")
RECORD_VERSION = 1


def recorded(record: Path = RECORD) -> list[str]:
    try:
        content = json.loads(record.read_text())
        if content["version"] > RECORD_VERSION:
            raise GpuError(f"{record} is from a newer fractional.gpu. Use that release.")
        return list(content["images"])
    except FileNotFoundError:
        return []
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise GpuError(f"The undo record {record} cannot be read ({error}). Correct or remove it.") from error


def write_record(images: Sequence[str], record: Path = RECORD) -> None:
    if not images:
        record.unlink(missing_ok=True)
        with contextlib.suppress(OSError):
            record.parent.rmdir()
        return
    record.parent.mkdir(mode=0o755, exist_ok=True)
    draft = record.with_suffix(".new")
    with draft.open("w") as file:
        json.dump({"version": RECORD_VERSION, "images": sorted(set(images))}, file)
        file.flush()
        os.fsync(file.fileno())
    draft.chmod(0o644)
    draft.replace(record)


def add(containerd: Containerd, name: str, archive: str) -> None:
    # An image that somebody imported before us stays theirs.
    if name not in containerd.images():
        write_record([*recorded(), name])
    containerd.add(name, archive)


def remove(containerd: Containerd, names: Sequence[str]) -> None:
    for name in names:
        containerd.remove(name)
        write_record([image for image in recorded() if image != name])
