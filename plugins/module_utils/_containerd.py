"""The containerd that a host's kubelet uses, through `ctr`."""

from __future__ import annotations

import contextlib
import glob
import os
import re
import shutil
import subprocess
from pathlib import Path

from ._findings import GpuError

# Kubelet's image collection spares what CRI calls pinned; our image could not be pulled again.
_PIN = "io.cri-containerd.pinned=pinned"
_RANCHER = "/run/k3s/containerd/containerd.sock", "/var/lib/rancher/{}/agent/etc/containerd/config.toml"
# Socket, config and client. A distribution's own comes first, because Docker may run another beside it.
_LAYOUTS = [
    (_RANCHER[0], _RANCHER[1].format("k3s"), "k3s ctr"),
    (_RANCHER[0], _RANCHER[1].format("rke2"), "/var/lib/rancher/rke2/bin/ctr"),
    ("/run/k0s/containerd.sock", None, "k0s ctr"),
    ("/var/snap/microk8s/common/run/containerd.sock", None, "/snap/microk8s/current/bin/ctr"),
    ("/run/containerd/containerd.sock", "/etc/containerd/config.toml", "ctr"),
]


class Containerd:
    def __init__(self, command: list[str], config: str | None) -> None:
        self._command, self._config = command, config
        self._version = "".join(re.findall(r"Version:\s*v?(\S+)", self._ctr("version", seconds=15))[-1:])

    @classmethod
    def find(cls) -> Containerd | None:
        # sudo's PATH lacks /usr/local/bin on some distributions.
        search = os.pathsep.join([os.environ.get("PATH", os.defpath), "/usr/local/bin"])
        for address, config, client in _LAYOUTS:
            program, *arguments = client.split()
            path = shutil.which(program, path=search)
            if path and os.access(address, os.W_OK):
                with contextlib.suppress(GpuError):
                    return cls([path, *arguments, "--address", address, "--namespace", "k8s.io"], config)
        return None

    def has_cdi(self) -> bool | None:
        return cdi_enabled(self._version, Path(self._config)) if self._config else None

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


def cdi_enabled(version: str, config: Path) -> bool | None:
    """None where the files leave it open. Python 3.9 has no TOML parser, and one key needs none."""
    try:
        text = config.read_text()
        imports = "".join(re.findall(r"(?ms)^imports\s*=\s*\[(.*?)\]", text))
        for pattern in re.findall(r"[\"']([^\"']+)[\"']", imports):
            paths = glob.glob(str(config.parent / pattern))  # noqa: PTH207 (the pattern may be absolute)
            text += "".join(f"\n{Path(path).read_text()}" for path in paths)
    except (OSError, ValueError):
        return None
    said = set(re.findall(r"(?m)^[^#\n]*\benable_cdi\s*=\s*(true|false)", text))
    if not said:
        return not version.startswith("1.")
    return said == {"true"} if len(said) == 1 else None
