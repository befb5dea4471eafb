"""A stand-in for the kernel's part: which driver holds the cards, and the device files. It loads nothing real."""

import os
import re
import shutil
import stat
from contextlib import suppress
from pathlib import Path

from lab import simgpu
from lab.simgpu import cards, mig

MODULE = "updates/dkms/nvidia-current.ko"  # a text: its flavour and version
PCI = Path("/dev/.lab/pci")  # /sys/bus/pci, but writable

# The kernel sets these majors aside for local use. With no driver behind it, opening a device
# gives ENXIO where the device cgroup allows it and EPERM where it does not.
_LOCAL_MAJORS = (60, 61, 62, 63, 120, 121, 122, 123)
_CONTROL_MINORS = {"nvidiactl": 255, "nvidia-modeset": 254, "nvidia-uvm": 253, "nvidia-uvm-tools": 252}
_FIRST_MIG_MINOR = 256


class ModuleError(Exception):
    """In modprobe's words."""


def boot() -> None:
    _machine().reload_driver()
    settings = "\n".join(file.read_text() for file in Path("/etc/modprobe.d").glob("*.conf") if file.is_file())
    if re.search(r"(?m)^\s*blacklist\s+nouveau\s*$", settings):
        bind(PCI, None)
        with suppress(ModuleError):
            load_nvidia()
    else:
        bind(PCI, "nouveau")


def holder(pci: Path) -> str | None:
    return next((link.readlink().name for link in pci.glob("devices/*/driver")), None)


def bind(pci: Path, driver: str | None) -> None:
    for card in pci.glob("devices/*"):
        (card / "driver").unlink(missing_ok=True)
        if driver:
            (pci / "drivers" / driver).mkdir(parents=True, exist_ok=True)
            (card / "driver").symlink_to(f"../../drivers/{driver}")


def module_folder() -> Path:
    return Path("/lib/modules", Path("/proc/sys/kernel/osrelease").read_text().strip())


def load_nvidia() -> None:
    if holder(PCI) == "nvidia" and not _machine().unloaded:
        return
    module = module_folder() / MODULE
    if not module.exists():
        raise ModuleError(f"FATAL: Module nvidia not found in directory {module_folder()}")
    if holder(PCI) == "nouveau" or not any(PCI.glob("devices/*")) or not _drives_a_card(module):
        raise ModuleError("ERROR: could not insert 'nvidia': No such device")
    _machine().reload_driver()
    _make_devices()
    bind(PCI, "nvidia")


def unload(driver: str) -> None:
    if holder(PCI) != driver:
        return
    bind(PCI, None)
    shutil.rmtree("/dev/nvidia-caps", ignore_errors=True)
    for device in Path("/dev").glob("nvidia*"):
        device.unlink()


def replace_libraries() -> None:
    if holder(PCI) == "nvidia":
        _machine().version_mismatch()


def _machine() -> simgpu.Machine:
    return simgpu.Machine(simgpu.installed_state())


def _drives_a_card(module: Path) -> bool:
    newest = max(cards.CARDS[gpu.model].architecture for gpu in _machine().gpus)
    return newest >= cards.TURING or not module.read_text().startswith("open")


def _make_devices() -> None:
    major = _unused_major()
    gpus = {f"nvidia{gpu.minor}": gpu.minor for gpu in _machine().gpus}
    # For every possible instance, as nothing on the node could add them when a layout changes.
    numbers = [n for card in gpus.values() for id_ in mig.INSTANCE_IDS for n in mig.device_numbers(card, id_)]
    instances = {f"nvidia-caps/nvidia-cap{number}": _FIRST_MIG_MINOR + number for number in numbers}
    for folder in ("/dev/nvidia-caps", "/dev/char"):
        Path(folder).mkdir(exist_ok=True)
    for name, minor in (gpus | _CONTROL_MINORS | instances).items():
        device = Path("/dev", name)
        with suppress(FileExistsError):
            os.mknod(device, stat.S_IFCHR, os.makedev(major, minor))
            device.chmod(0o666)
            Path(f"/dev/char/{major}:{minor}").symlink_to(f"../{name}")  # the name by which systemd allows a device


def _unused_major() -> int:
    character_devices = Path("/proc/devices").read_text().partition("Block devices")[0]
    taken = {int(major) for major in re.findall(r"^ *(\d+) ", character_devices, re.MULTILINE)}
    for major in _LOCAL_MAJORS:
        if major not in taken:
            return major
    raise OSError("every device major for local use has a driver on this machine")
