"""`nvidia-container-runtime create`: adds the GPUs that NVIDIA_VISIBLE_DEVICES names, then becomes runc."""

import json
import os
import sys
from pathlib import Path

from . import edits
from .nvml import Nvml, ToolkitError


def requested(environment: list[str]) -> list[str]:
    variables = {name: value for name, _, value in (entry.partition("=") for entry in environment)}
    names = [name.strip() for name in variables.get("NVIDIA_VISIBLE_DEVICES", "").split(",") if name.strip()]
    return [] if "void" in names else [name.rpartition("nvidia.com/gpu=")[2] for name in names]


def add_gpus(container: edits.Json, names: list[str]) -> None:
    """Like NVIDIA's default mode, asks the driver now and ignores the specification on disk."""
    nvml = Nvml()
    if "all" in names:
        names = [str(index) for index in range(nvml.count())]
    gpus = [] if "none" in names else [nvml.gpu(name) for name in names]
    apply(container, edits.for_gpus(gpus))
    apply(container, edits.for_driver(nvml.driver_version()))


def apply(container: edits.Json, changes: edits.Json) -> None:
    process, linux = container["process"], container["linux"]
    for entry in changes.get("env", []):
        prefix = entry.partition("=")[0] + "="
        process["env"] = [*(old for old in process["env"] if not old.startswith(prefix)), entry]
    for node in changes.get("deviceNodes", []):
        number = Path(node["path"]).stat().st_rdev
        device = {"type": "c", "major": os.major(number), "minor": os.minor(number)}
        others = [old for old in linux.get("devices", []) if old["path"] != node["path"]]
        linux["devices"] = [*others, {"path": node["path"], "fileMode": 0o666, **device}]
        linux.setdefault("resources", {}).setdefault("devices", []).append({"allow": True, "access": "rwm", **device})
    for mount in changes.get("mounts", []):
        entry = {"source": mount["hostPath"], "destination": mount["containerPath"], "options": mount["options"]}
        container["mounts"].append(entry)
    for hook in changes.get("hooks", []):
        hooks = container.setdefault("hooks", {}).setdefault(hook["hookName"], [])
        hooks.append({key: hook[key] for key in ("path", "args", "env")})


def option(name: str, default: str) -> str:
    return sys.argv[sys.argv.index(name) + 1] if name in sys.argv else default


def main() -> None:
    config = Path(option("--bundle", "."), "config.json")
    container = json.loads(config.read_text())
    if names := requested(container["process"].get("env", [])):
        try:
            add_gpus(container, names)
        except ToolkitError as error:
            message = f"failed to generate CDI spec for {','.join(names)}: {error}"
            with Path(option("--log", os.devnull)).open("a") as log:  # where containerd looks for the reason
                print(json.dumps({"level": "error", "msg": message}), file=log)
            sys.exit(message)
        config.write_text(json.dumps(container))
    os.execvp("runc", ["runc", *sys.argv[1:]])


if __name__ == "__main__":
    main()
