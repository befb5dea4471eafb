"""Puts the simulated GPUs and their driver on a node."""

import os
import re
import shutil
import stat
from pathlib import Path

from lab import debian, simgpu
from lab.shell import LabError, link, run
from lab.simgpu import mig
from lab.topology import Node

# The kernel sets these majors aside for local use. With no driver behind it, opening a device
# gives ENXIO where the device cgroup allows it and EPERM where it does not.
_LOCAL_MAJORS = (60, 61, 62, 63, 120, 121, 122, 123)
_CONTROL_MINORS = {"nvidiactl": 255, "nvidia-modeset": 254, "nvidia-uvm": 253, "nvidia-uvm-tools": 252}
_FIRST_MIG_MINOR = 256


def install(root: Path, node: Node, built: Path) -> None:
    libraries = root / debian.LIBRARY_DIR
    for library in (built / "lib").glob(f"*.so.{simgpu.DRIVER_VERSION}"):
        shutil.copy(library, libraries)
    shutil.copy(built / "bin/hold", root / "usr/local/bin")
    run("unshare", "--root", root, "/usr/sbin/ldconfig")
    node.gpu_state.parent.mkdir()
    simgpu.Machine.create(node.gpu_state, node.cards, node.name)


def load(root: Path, node: Node) -> None:
    # Mounted past the overlay, so that `lab/ctl gpu` and the node see one inode and its locks.
    firmware = root / Path(simgpu.STATE_PATH).parent.relative_to("/")
    firmware.mkdir(parents=True, exist_ok=True)
    run("mount", "--bind", node.gpu_state.parent, firmware)

    major = _unused_major()
    cards = {f"nvidia{gpu.minor}": gpu.minor for gpu in simgpu.Machine(node.gpu_state).gpus}
    # For every possible instance, as nothing on the node could add them when a layout changes.
    numbers = [n for card in cards.values() for id_ in mig.INSTANCE_IDS for n in mig.device_numbers(card, id_)]
    instances = {f"nvidia-caps/nvidia-cap{number}": _FIRST_MIG_MINOR + number for number in numbers}
    (root / "dev/nvidia-caps").mkdir()
    for name, minor in (cards | _CONTROL_MINORS | instances).items():
        device = root / "dev" / name
        os.mknod(device, stat.S_IFCHR, os.makedev(major, minor))
        device.chmod(0o666)
        link(root / f"dev/char/{major}:{minor}", f"../{name}")  # the name by which systemd allows a device


def _unused_major() -> int:
    character_devices = Path("/proc/devices").read_text().partition("Block devices")[0]
    taken = {int(major) for major in re.findall(r"^ *(\d+) ", character_devices, re.MULTILINE)}
    for major in _LOCAL_MAJORS:
        if major not in taken:
            return major
    raise LabError("every device major for local use has a driver on this machine")
