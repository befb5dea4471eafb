"""`nvidia-cdi-hook`: makes the mounted libraries loadable by their usual names."""

import json
import os
import sys
from pathlib import Path

# Specifications from NVIDIA's own programs ask for these too. The simulated driver needs nothing from them.
_IDLE_HOOKS = (
    "create-symlinks",
    "enable-cuda-compat",
    "disable-device-node-modification",
    "update-application-profile",
)


def run(arguments: list[str]) -> None:
    command, *options = arguments or [""]
    if command in _IDLE_HOOKS:
        return
    if command != "update-ldcache":
        sys.exit(f"This stand-in for nvidia-cdi-hook has no {command!r}, only: update-ldcache --folder DIR")
    folders = [option for option in options if option != "--folder"]
    bundle = Path(json.load(sys.stdin)["bundle"])
    root = bundle / json.loads((bundle / "config.json").read_text())["root"]["path"]
    # The host's ldconfig, as the image may have none. runc makes the root read-only only after the hooks.
    os.execv("/usr/sbin/ldconfig", ["ldconfig", "-r", str(root), "-i", *folders])


if __name__ == "__main__":
    run(sys.argv[1:])
