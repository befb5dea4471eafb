"""A node's PCI devices: its cards, with or without a driver, and none of the machine's."""

import shutil
import struct
from pathlib import Path

from lab.host_standins import kernel
from lab.shell import run, write
from lab.simgpu import cards
from lab.topology import Node

_NVIDIA = 0x10DE
_VGA_CONTROLLER, _3D_CONTROLLER = 0x030000, 0x030200


def mount(root: Path, node: Node) -> None:
    buses = node.folder / "buses"
    # A machine with no PCI bus has no folder to mount over.
    covered = "pci" if (root / "sys/bus/pci").is_dir() else "."
    run("mount", "--bind", "-o", "ro", buses / covered, root / "sys/bus" / covered)
    writable = root / kernel.PCI.relative_to("/")
    writable.mkdir(parents=True)
    run("mount", "--bind", buses / "pci", writable)


def plug(node: Node, models: list[str]) -> None:
    devices = node.folder / "buses/pci/devices"
    devices.mkdir(parents=True, exist_ok=True)
    driver = kernel.holder(devices.parent)
    wanted = {devices / f"0000:{index + 1:02x}:00.0": model for index, model in enumerate(models)}
    for folder, model in wanted.items():
        _describe(folder, cards.CARDS[model])
    for folder in set(devices.iterdir()) - wanted.keys():
        shutil.rmtree(folder)
    kernel.bind(devices.parent, driver)


def _describe(folder: Path, card: cards.Card) -> None:
    attributes = {
        "vendor": f"{_NVIDIA:#06x}",
        "device": f"{card.pci_device_id:#06x}",
        "class": f"{_3D_CONTROLLER if card.brand == cards.NVIDIA else _VGA_CONTROLLER:#08x}",
        "subsystem_vendor": f"{_NVIDIA:#06x}",
        "subsystem_device": "0x0000",
        "numa_node": "-1",
        "resource": " ".join([f"{0:#018x}"] * 3),
    }
    for name, value in attributes.items():
        write(folder / name, f"{value}\n")
    (folder / "config").write_bytes(struct.pack("<HH252x", _NVIDIA, card.pci_device_id))
