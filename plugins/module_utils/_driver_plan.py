"""What a host's driver needs. It asks the package manager, and changes nothing."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from . import _packages, _recipes
from ._findings import listing
from ._host import MACHINE, Machine
from ._packages import Manager, Rehearsal
from ._recipes import KEEP_YOURS, NoRecipe
from ._work import Settings, Work, numbers

DRIVER_PACKAGE = re.compile(r"^(?!.*container)(.*nvidia|libcuda|libnvcuvid|libnvoptix|cuda-drivers|libxnvctrl)")
_NVML_PACKAGE = re.compile(r"libnvidia-(.*-)?ml1?$|libnvidia-compute|nvidia-driver-(cuda-libs|NVML)")
_FREE_DRIVERS = ("nouveau", "nova_core", "NovaCore")
BLACKLIST = "/etc/modprobe.d/fractional-gpu-nouveau.conf"
_BLACKLIST_TEXT = b"# Written by fractional.gpu.\nblacklist nouveau\nblacklist nova_core\noptions nouveau modeset=0\n"


@dataclass(frozen=True)
class DriverState:
    status: str
    version: str | None = None
    # Open or proprietary, if it is loaded.
    module: str | None = None
    has_module_file: bool = False
    packages: Mapping[str, str] = field(default_factory=dict)
    # We began to install it and have not yet seen NVML answer.
    unfinished: bool = False
    # Whether the firmware trusts the key with which DKMS signs.
    dkms_key_enrolled: bool = False
    is_controller: bool = False
    # A kubelet runs here, and this play cannot reach its cluster.
    undrainable: bool = False


@dataclass
class DriverWork(Work):
    packages: list[str] = field(default_factory=list)
    rehearsal: Rehearsal = field(default_factory=Rehearsal)
    # The packages would replace a loaded driver, so they wait until the node is drained.
    replaces: bool = False
    loads: bool = False
    # Whether the host's driver is ours to look at.
    applies: bool = True


def plan(machine: Machine, state: DriverState, manager: Manager | None, settings: Settings) -> DriverWork:
    work = DriverWork(settings["host"])
    if not (settings["driver"] and machine.has_gpu) or machine.driver_owner or machine.kind != MACHINE:
        work.applies = False
        return work

    try:
        _plan_packages(work, machine, state, manager, settings)
    except NoRecipe as error:
        work.refuse(*error.reasons)
    if work.is_refused:
        return work

    held = any(card.module in _FREE_DRIVERS for card in machine.cards) and state.status != "ok"
    if held or state.status == "no-library":
        work.write({BLACKLIST: _BLACKLIST_TEXT}, "keep nouveau from loading")
    names = [*state.packages, *work.packages]
    if manager and (work.packages or any(map(_NVML_PACKAGE.match, names))):
        # A module that comes built exists only for the kernels of its own driver version.
        built = any(name.startswith("linux-modules-nvidia") for name in names)
        what = "the driver and the kernel" if built else "the driver"
        work.write(manager.automatic_upgrade_guard(built), f"keep automatic upgrades away from {what}")

    if held:
        work.reboot = "nouveau holds its card"
    elif work.replaces:
        work.reboot = "the loaded driver will be replaced"
    elif state.status == "version-mismatch":
        work.reboot = "the driver's libraries are not of the loaded module's version"
    elif state.status in ("no-library", "driver-not-loaded") or state.unfinished:
        work.loads = True
        work.steps.append("load the kernel module")
    if work.reboot:
        _plan_reboot(work, state, settings)
    return work


def _plan_packages(
    work: DriverWork, machine: Machine, state: DriverState, manager: Manager | None, settings: Settings
) -> None:
    packaged = [version for name, version in state.packages.items() if _NVML_PACKAGE.match(name)]
    branch_now = next(iter(numbers(packaged[0] if packaged else state.version or "")), None)
    branch, module = (
        settings["driver_branch"],
        None if settings["driver_module"] == "auto" else settings["driver_module"],
    )
    present = state.status != "no-library"
    switches = present and any(
        pin and now and pin != now for pin, now in ((branch, branch_now), (module, state.module))
    )
    hwe = any(re.match(r"linux-(image-)?generic-hwe-", name) for name in state.packages)
    lacks_module = state.status == "driver-not-loaded" and not state.has_module_file

    if present and not packaged:
        if switches or settings["driver_upgrade"] or lacks_module:
            message = "its driver must be replaced or rebuilt, and it did not come from packages."
            work.refuse("driver-unmanaged", message, "Do that with NVIDIA's installer, or run nvidia-uninstall.")
        return
    files: Mapping[str, bytes] = {}
    components: Sequence[str] = ()
    if not present or switches or state.unfinished:
        recipe = _recipes.choose(machine, branch or (branch_now if switches else None), module, hwe)
        wanted, headers, files, components = recipe.packages, recipe.headers, recipe.files, recipe.components
    elif lacks_module:
        wanted, headers = [], _recipes.headers(machine, hwe)
        if "dkms" not in state.packages:
            message = f"its driver has no module for kernel {machine.kernel}, and no DKMS to build one."
            raise NoRecipe("driver-unmanaged", message, "Install that kernel's NVIDIA module, or boot the last kernel.")
    elif settings["driver_upgrade"]:
        wanted, headers = [name for name in state.packages if DRIVER_PACKAGE.match(name)], []
    else:
        return
    if manager is None:
        raise NoRecipe("system-unsupported", "it has neither apt nor dnf.", f"Please {KEEP_YOURS}.")
    if headers and machine.secure_boot and not state.dkms_key_enrolled:
        message = "Secure Boot is on, and would refuse the module that DKMS builds: its key is not enrolled."
        fix = "Install dkms and mokutil, run `dkms generate_mok` and `mokutil --import /var/lib/dkms/mok.pub`, and "
        raise NoRecipe("secure-boot", message, f"{fix}confirm at the console after a reboot. Or turn Secure Boot off.")

    rehearsal = manager.rehearse([*headers, *wanted], files, components)
    if headers and headers[0] not in rehearsal.missing and set(headers) & set(rehearsal.missing):
        # Not every kernel has a package that follows its upgrades.
        headers = [name for name in headers if name not in rehearsal.missing]
        rehearsal = manager.rehearse([*headers, *wanted], files, components)
    if headers and headers[0] in rehearsal.missing and not rehearsal.problem:
        message = f"its package sources have no {headers[0]}, so no module can be built for the running kernel."
        raise NoRecipe("headers-missing", message, "Upgrade the kernel and reboot, or add the source that has them.")
    _packages.check(work, manager, rehearsal, DRIVER_PACKAGE)

    if rehearsal.adds or rehearsal.changes:
        work.packages, work.rehearsal = [*headers, *wanted], rehearsal
        touched = [*rehearsal.changes, *rehearsal.removes]
        work.replaces = state.status in ("ok", "version-mismatch") and any(map(DRIVER_PACKAGE.match, touched))
        work.write(rehearsal.files, "add the driver's package source")
        is_upgrade = present and not rehearsal.adds
        work.steps.append(
            f"upgrade {listing(rehearsal.changes)}" if is_upgrade else f"install {listing(work.packages, 15)}"
        )
    elif lacks_module:
        message = f"DKMS has not built the driver for kernel {machine.kernel}, though its headers are there."
        work.refuse("driver-unmanaged", message, "Run `dkms autoinstall`, which says why.")


def _plan_reboot(work: DriverWork, state: DriverState, settings: Settings) -> None:
    work.steps.append(f"{'ask you to ' if state.is_controller else ''}reboot, as {work.reboot}")
    if state.is_controller and not work.replaces:
        return
    if "reboot" not in settings["allow"]:
        work.refuse("needs-reboot", f"it must be rebooted, as {work.reboot}.", "Add reboot to gpu_sharing_allow.")
    elif state.undrainable and not state.is_controller:
        message = f"it must be rebooted, as {work.reboot}, and it runs a kubelet, whose pods this play cannot drain."
        work.refuse("needs-drain", message, "Run the playbook fractional.gpu.install, or drain it and stop kubelet.")
