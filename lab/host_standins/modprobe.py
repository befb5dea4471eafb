"""A stand-in for modprobe, which knows only nvidia and nouveau."""

import argparse
import sys

from lab.host_standins import kernel

_NVIDIA = ("nvidia", "nvidia-current", "nvidia-uvm", "nvidia-modeset")


def probe(name: str, remove: bool) -> None:
    driver = "nvidia" if name.replace("_", "-") in _NVIDIA else name
    if driver not in ("nvidia", "nouveau"):
        raise kernel.ModuleError(f"FATAL: Module {name} not found in directory {kernel.module_folder()}")
    if remove:
        kernel.unload(driver)
    elif driver == "nvidia":
        kernel.load_nvidia()
    elif kernel.holder(kernel.PCI) is None:
        kernel.bind(kernel.PCI, driver)


def main() -> int:
    parser = argparse.ArgumentParser(prog="modprobe", description=__doc__)
    parser.add_argument("-r", "--remove", action="store_true")
    parser.add_argument("-q", "--quiet", action="store_true")
    parser.add_argument("module")
    options = parser.parse_args()
    try:
        probe(options.module, options.remove)
    except kernel.ModuleError as error:
        if not options.quiet:
            print(f"modprobe: {error}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
