"""Our images in a host's containerd, and the host's undo record of them."""

from __future__ import annotations

import contextlib
import json
import os
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

from ._findings import GpuError

RECORD = Path("/var/lib/fractional-gpu/undo.json")
RECORD_VERSION = 1
# Kubelet's image collection spares what CRI calls pinned; this image could not be pulled again.
_PIN = "io.cri-containerd.pinned=pinned"
# A distribution's own containerd comes first, because Docker may run another beside it.
_SOCKETS = {
    "/run/k3s/containerd/containerd.sock": [["k3s", "ctr"], ["/var/lib/rancher/rke2/bin/ctr"], ["ctr"]],
    "/run/k0s/containerd.sock": [["k0s", "ctr"], ["ctr"]],
    "/var/snap/microk8s/common/run/containerd.sock": [["/snap/microk8s/current/bin/ctr"], ["ctr"]],
    "/run/containerd/containerd.sock": [["ctr"]],
}


class Containerd:
    def __init__(self, command: list[str]) -> None:
        self._command = command

    @classmethod
    def find(cls) -> Containerd | None:
        # sudo's PATH lacks /usr/local/bin on some distributions.
        search = os.pathsep.join([os.environ.get("PATH", os.defpath), "/usr/local/bin"])
        for address, clients in _SOCKETS.items():
            for program, *arguments in clients if os.access(address, os.W_OK) else []:
                path = shutil.which(program, path=search)
                if path:
                    candidate = cls([path, *arguments, "--address", address, "--namespace", "k8s.io"])
                    with contextlib.suppress(GpuError):
                        candidate._ctr("version", seconds=15)
                        return candidate
        return None

    def images(self) -> dict[str, bool]:
        """Each image's name, and whether it is pinned."""
        rows = [line.split() for line in self._ctr("images", "list").splitlines()[1:]]
        return {row[0]: _PIN in row[-1].split(",") for row in rows if row}

    def add(self, name: str, archive: str) -> None:
        self._ctr("images", "import", archive)
        self._ctr("images", "label", name, _PIN)

    def remove(self, name: str) -> None:
        """Also removes the names that CRI added for the same content, which would keep it on disk."""
        rows = [line.split() for line in self._ctr("images", "list").splitlines()[1:]]
        digests = {row[2] for row in rows if row[0] == name}
        aliases = [row[0] for row in rows if row[2] in digests and row[0].startswith("sha256:")]
        if digests:
            self._ctr("images", "remove", "--sync", *aliases, name)

    def _ctr(self, *arguments: str, seconds: int = 600) -> str:
        command = [*self._command, *arguments]
        try:
            result = subprocess.run(command, capture_output=True, text=True, timeout=seconds, check=False)
        except (OSError, subprocess.TimeoutExpired) as error:
            raise GpuError(f"{' '.join(command)} did not run: {error}") from error
        if result.returncode:
            raise GpuError(f"{' '.join(command)} failed: {result.stderr.strip()}")
        return result.stdout


def require_containerd() -> Containerd:
    containerd = Containerd.find()
    if containerd is None:
        raise GpuError("No containerd answers on this host. Start it, and run this play as root.")
    return containerd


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
