"""A node's power supply: boots it, and boots it again when it asks. Ends when the node ends in any other way.

A node cannot call reboot(2). It writes to a pipe, and this process kills its own child: the node's process 1.
"""

import os
import select
import signal
import sys
from pathlib import Path
from typing import NoReturn

from lab import boot, build, cgroups, network, topology
from lab.shell import LabError


def main(name: str) -> NoReturn:
    lab, built = topology.load(), build.load()
    (node,) = (node for node in lab.nodes if node.name == name)
    node.folder.mkdir(parents=True)
    os.mkfifo(node.power_pipe, 0o600)
    pipe = os.open(node.power_pipe, os.O_RDWR)  # as a writer too, so that it never reads as ended

    first = True
    while True:
        child = _fork_as_process_one()
        if not child:
            boot.start(node, lab, built, first)
        while (message := _listen(pipe, child)) == "booted":
            if node.control_plane and not first:
                network.restore_api_server(built.debian)
        if node.control_plane:
            network.cut_off_api_server(built.debian)
        if message == "reboot":
            os.kill(child, signal.SIGKILL)  # not yet reaped, so the number is still its own
        status = os.waitpid(child, 0)[1]
        if message != "reboot":
            sys.exit(abs(os.waitstatus_to_exitcode(status)))
        cgroups.discard(node.cgroup)
        network.reset(built.debian, node)
        first = False


def _fork_as_process_one() -> int:
    with Path("/proc/self/ns/pid").open() as own:
        os.unshare(os.CLONE_NEWPID)
        if child := os.fork():
            os.setns(own)  # later children must not be born into the node
    return child


def _listen(pipe: int, child: int) -> str | None:
    """The node's latest message, or None once it has ended."""
    while not os.waitid(os.P_PID, child, os.WEXITED | os.WNOHANG | os.WNOWAIT):
        if select.select([pipe], [], [], 1)[0]:
            words = os.read(pipe, 4096).decode(errors="replace").split()
            for message in ("reboot", "booted"):
                if message in words:
                    return message
    return None


if __name__ == "__main__":
    try:
        main(sys.argv[1])
    except LabError as error:
        sys.exit(str(error))
