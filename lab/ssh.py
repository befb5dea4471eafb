"""SSH to the nodes, with the lab's own client, keys and settings."""

import shlex
from contextlib import suppress
from pathlib import Path

from lab import debian, paths
from lab.shell import Argv, LabError, render, run, write
from lab.topology import Node

CLIENT_KEY = paths.SSH / "client"
HOST_KEY = paths.SSH / "host"


def configure(system: Path, nodes: list[Node]) -> None:
    paths.SSH.mkdir()
    for key in (CLIENT_KEY, HOST_KEY):
        run(*debian.program(system, "usr/bin/ssh-keygen"), "-q", "-t", "ed25519", "-N", "", "-C", "lab", "-f", key)
    names = ",".join(f"{node.name},{node.address}" for node in nodes)
    known_hosts = write(paths.SSH / "known_hosts", f"{names} {HOST_KEY.with_suffix('.pub').read_text()}")
    config = write(paths.SSH / "config", render("ssh_config", key=CLIENT_KEY, known_hosts=known_hosts))

    # -F also keeps out the user's own settings, where `tower` may be a real machine.
    for name in ("ssh", "scp", "sftp"):
        options: Argv = ["-F", config] if name == "ssh" else ["-S", paths.RUN_BIN / "ssh"]
        command = shlex.join(map(str, [*debian.program(system, f"usr/bin/{name}"), *options]))
        write(paths.RUN_BIN / name, f'#!/bin/sh\nexec {command} "$@"\n', 0o755)


def unready_hosts(nodes: list[Node]) -> str | None:
    try:
        for node in nodes:
            run("ssh", node.name, "/usr/local/lib/lab/ready")
    except LabError as error:
        return str(error)
    return None


def save_journals(nodes: list[Node]) -> None:
    for node in nodes:
        with suppress(LabError):
            write(paths.LOGS / f"node-{node.name}.journal", run("ssh", node.name, "journalctl"))
