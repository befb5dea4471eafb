"""Picks the host's package manager."""

from __future__ import annotations

from . import _commands
from ._apt import Apt
from ._dnf import Dnf
from ._host import Machine
from ._packages import Manager


def of(machine: Machine, patience: int) -> Manager | None:
    """By the system's family, as either program can be installed on the other's."""
    family = {machine.system, *machine.like}
    if family & {"debian", "ubuntu"} and _commands.find("apt-get"):
        return Apt(patience)
    return Dnf(patience) if family & {"rhel", "fedora"} and _commands.find("dnf") else None
