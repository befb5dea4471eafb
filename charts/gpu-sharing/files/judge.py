"""The verdict of `helm test`: two probes must go on computing on one GPU after both have reported."""

from __future__ import annotations

import json
import sys
import time
from collections import Counter
from pathlib import Path
from typing import Any


def latest(folder: Path) -> dict[str, Any]:
    """Each probe's last whole line."""
    lines = {path.name: path.read_text().split("\n")[:-1] for path in folder.iterdir()}
    return {name: json.loads(whole[-1]) for name, whole in lines.items() if whole}


def problem(folder: Path, probes: int, seconds: float) -> str | None:
    deadline = time.monotonic() + seconds
    first: dict[str, Any] = {}
    while time.monotonic() < deadline:
        now = latest(folder)
        for name, report in now.items():
            if "error" in report:
                return f"{name}: {report['error']}"
        first = first or (now if len(now) == probes else {})
        if first and all(now[name]["round"] > report["round"] for name, report in first.items()):
            uuid, together = Counter(report["uuid"] for report in now.values()).most_common(1)[0]
            if together == 1:
                return "each probe got a GPU of its own: sharing is off, or test.probes is not above the node's cards"
            print(f"{together} probes ran together on {uuid}")
            return None
        time.sleep(0.2)
    return "the probes did not all compute at one time"


if __name__ == "__main__":
    sys.exit(problem(Path(sys.argv[1]), int(sys.argv[2]), float(sys.argv[3])))
