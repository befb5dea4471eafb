"""`nvidia-cdi-hook update-ldcache`: makes the mounted libraries loadable by their usual names."""

import json
import os
import sys
from pathlib import Path


def main() -> None:
    command, *options = sys.argv[1:] or [""]
    if command != "update-ldcache":
        sys.exit("This stand-in for nvidia-cdi-hook has only: update-ldcache --folder DIR")
    folders = [option for option in options if option != "--folder"]
    bundle = Path(json.load(sys.stdin)["bundle"])
    root = bundle / json.loads((bundle / "config.json").read_text())["root"]["path"]
    # The host's ldconfig, as the image may have none. runc makes the root read-only only after the hooks.
    os.execv("/usr/sbin/ldconfig", ["ldconfig", "-r", str(root), "-i", *folders])


if __name__ == "__main__":
    main()
