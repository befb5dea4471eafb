"""The record of the running lab: its first process, and whether it is whole."""

import os
import signal
import time
from contextlib import suppress
from pathlib import Path

from lab import paths
from lab.shell import LabError, write

READY = paths.RUN / "ready"
CASUALTIES = paths.RUN / "casualties"
_INIT = paths.RUN / "init"


def record_init(pid: int) -> None:
    write(_INIT, f"{pid} {_birth(pid)}")


def inside() -> bool:
    """Whether the caller runs within the lab, where its init is process 1."""
    return paths.PRIVATE.exists()


def init_pid() -> int | None:
    """The lab's first process, unless it has ended; its number may since have gone to another."""
    if inside():
        return 1
    with suppress(FileNotFoundError):
        pid, _, birth = _INIT.read_text().partition(" ")
        if _birth(int(pid)) == birth:
            return int(pid)
    return None


def problem() -> str | None:
    if init_pid() is None:
        return "The lab is down."
    if not READY.exists():
        return "The lab is still starting."
    if CASUALTIES.exists():
        return f"The lab is broken: {CASUALTIES.read_text().strip()}."
    return None


def require_up() -> int:
    """A lab that has lost a part will do, so that one can look into it."""
    pid = init_pid()
    if pid is None or not READY.exists():
        raise LabError("the lab is not up: run lab/ctl up")
    return pid


def kill() -> None:
    """Ends the lab's init, and with it every process, mount and link of the lab."""
    pid = init_pid()
    if pid is None:
        return
    with suppress(ProcessLookupError):
        os.kill(pid, signal.SIGKILL)
    deadline = time.monotonic() + 60
    while init_pid() is not None:
        if time.monotonic() > deadline:
            raise LabError(f"process {pid} has not ended; resume or end any stopped `lab/ctl exec`, then try again")
        time.sleep(0.05)


def _birth(pid: int) -> str | None:
    try:
        fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    except (FileNotFoundError, ProcessLookupError):
        return None
    state, start_time = fields[0], fields[19]
    boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    return None if state == "Z" else f"{boot} {start_time}"
