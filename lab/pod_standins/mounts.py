"""The mounts that the privileged stand-ins make."""

import ctypes
import os
from pathlib import Path

from lab.pod_standins.process import Fatal

_MS_REMOUNT, _MS_BIND = 32, 4096
_libc = ctypes.CDLL(None, use_errno=True)


def allow_driver_settings() -> None:
    """The simulated driver takes write access to its state for root, and the runtime mounts that read-only."""
    for state in Path("/usr/lib/firmware/nvidia").glob("*/gsp_sim.bin"):
        _mount("none", state, _MS_REMOUNT | _MS_BIND)


def replace_shared_memory(folder: Path) -> None:
    """The mount reaches the host, and nothing ever removes it."""
    folder.mkdir(exist_ok=True)
    _libc.umount(bytes(folder))
    _mount("tmpfs", folder)


def _mount(kind: str, target: Path, flags: int = 0) -> None:
    if _libc.mount(b"shm", bytes(target), kind.encode(), ctypes.c_ulong(flags), None):
        raise Fatal(f"error mounting {target}: {os.strerror(ctypes.get_errno())}")
