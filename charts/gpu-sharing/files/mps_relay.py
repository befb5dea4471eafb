"""Passes SIGHUP on to NVIDIA's MPS daemon.

When a node's config changes, NVIDIA's sidecar signals the process named /usr/bin/mps-control-daemon, but the daemon's
name lacks that path. So this program takes the name. Its text is passed to `python3 -c`.
"""

from __future__ import annotations

import contextlib
import os
import signal
import sys
from pathlib import Path

DAEMON = "mps-control-daemon"
SOUGHT = f"/usr/bin/{DAEMON}"


def relay(processes: Path = Path("/proc")) -> None:
    for command_line in processes.glob("[0-9]*/cmdline"):
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            if command_line.read_bytes().startswith(f"{DAEMON}\0".encode()):
                os.kill(int(command_line.parent.name), signal.SIGHUP)
                print(f"signalled process {command_line.parent.name}", flush=True)


if __name__ == "__main__":
    # Blocked signals wait for sigwait, and stay blocked through exec.
    signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGHUP, signal.SIGTERM})
    name, *arguments = Path("/proc/self/cmdline").read_text().split("\0")[:-1]
    if name != SOUGHT:
        # Python looks for its library beside the name that it is started under.
        os.execve(sys.executable, [SOUGHT, *arguments], {**os.environ, "PYTHONHOME": sys.base_prefix})
    while signal.sigwait({signal.SIGHUP, signal.SIGTERM}) == signal.SIGHUP:
        relay()
