"""The long-running children of the lab's init."""

import os
import signal
import subprocess
import time
from collections.abc import Callable

from lab import instance, paths
from lab.shell import Argv, LabError, tail


class Daemons:
    def __init__(self) -> None:
        self._running: dict[str, subprocess.Popen[bytes]] = {}

    def start(self, name: str, argv: Argv) -> None:
        with (paths.LOGS / f"{name}.log").open("a") as log:
            self._running[name] = subprocess.Popen(argv, stdin=subprocess.DEVNULL, stdout=log, stderr=log)

    def wait_for(self, what: str, obstacle: Callable[[], str | None]) -> None:
        """Polls until `obstacle` names none. Gives up at once if a daemon has ended."""
        print(f"waiting for {what}", flush=True)
        patience = int(os.environ.get("LAB_TIMEOUT", "180"))
        deadline = time.monotonic() + patience
        while reason := obstacle():
            for name, process in self._running.items():
                if process.poll() is not None:
                    log = (paths.LOGS / f"{name}.log").read_text(errors="replace")
                    raise LabError(f"{name} ended with status {process.returncode}:\n{tail(log)}")
            if time.monotonic() > deadline:
                raise LabError(f"waited {patience} s for {what} (LAB_TIMEOUT allows longer): {reason}")
            time.sleep(0.25)

    def reap(self) -> None:
        """Returns if the lab's record is deleted, since `down` could then never find it."""
        names = {process.pid: name for name, process in self._running.items()}
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGCHLD})
        while instance.READY.exists():
            pid, _ = os.waitpid(-1, os.WNOHANG)
            if not pid:
                signal.sigtimedwait({signal.SIGCHLD}, 1)
            elif name := names.pop(pid, None):
                with instance.CASUALTIES.open("a") as casualties:
                    casualties.write(f"{name} has ended, see {paths.LOGS / name}.log\n")
