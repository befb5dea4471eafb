"""What identifies a host, and whether it has NVIDIA hardware."""

from __future__ import annotations

import shutil
import socket
from pathlib import Path
from typing import Any

_NVIDIA_VENDOR = "0x10de"
_DISPLAY_CLASS = "0x03"


def describe(root: Path = Path("/")) -> dict[str, Any]:
    devices = (root / "sys/bus/pci/devices").glob("*")
    return {
        "hostname": socket.gethostname(),
        "machine_id": _read(root / "etc/machine-id") or _read(root / "var/lib/dbus/machine-id"),
        "boot_id": _read(root / "proc/sys/kernel/random/boot_id"),
        "nvidia_pci_devices": sum(
            _read(device / "vendor") == _NVIDIA_VENDOR and _read(device / "class").startswith(_DISPLAY_CLASS)
            for device in devices
        ),
        "toolkit": shutil.which("nvidia-container-runtime") is not None,
    }


def _read(path: Path) -> str:
    try:
        return path.read_text().strip()
    except OSError:
        return ""
