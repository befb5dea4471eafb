"""`nvidia-ctk cdi generate`, `nvidia-ctk cdi list` and `nvidia-ctk hook`."""

import argparse
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path

from . import edits, hook
from .nvml import Nvml, ToolkitError

_KIND = "nvidia.com/gpu"


def specification() -> edits.Json:
    nvml = Nvml()
    gpus = [nvml.gpu(str(index)) for index in range(nvml.count())]
    named = {name: [gpu] for index, gpu in enumerate(gpus) for name in (str(index), gpu.uuid)} | {"all": gpus}
    return {
        "cdiVersion": "0.5.0",
        "kind": _KIND,
        "devices": [{"name": name, "containerEdits": edits.for_gpus(named[name])} for name in sorted(named)],
        "containerEdits": edits.for_driver(nvml.driver_version()),
    }


def yaml_lines(mapping: edits.Json) -> Iterator[str]:
    """Block YAML for nested strings; a YAML library on the node could hide a module's need for one."""
    for key, value in mapping.items():
        if isinstance(value, str):
            yield f'{key}: "{value}"' if value.isdecimal() else f"{key}: {value}"
            continue
        yield f"{key}:"
        if isinstance(value, dict):
            yield from (f"    {line}" for line in yaml_lines(value))
            continue
        for item in value:
            first, *rest = [item] if isinstance(item, str) else yaml_lines(item)
            yield f"    - {first}"
            yield from (f"      {line}" for line in rest)


def generate(output: Path | None) -> None:
    text = "\n".join(["---", *yaml_lines(specification()), ""])
    if output is None:
        sys.stdout.write(text)
        return
    output.parent.mkdir(parents=True, exist_ok=True)
    draft = output.with_suffix(".tmp")
    draft.write_text(text)
    draft.replace(output)


def list_devices() -> None:
    for file in (file for folder in ("/etc/cdi", "/var/run/cdi") for file in Path(folder).glob("nvidia*.yaml")):
        for name in re.findall(r'- name: "?([^"\n]+)', file.read_text()):
            print(f"{_KIND}={name}")


def main() -> None:
    if sys.argv[1:2] == ["hook"]:
        hook.run(sys.argv[2:])
        return
    parser = argparse.ArgumentParser(prog="nvidia-ctk", description="A stand-in for NVIDIA's nvidia-ctk.")
    version = f"NVIDIA Container Toolkit CLI version {os.environ['STANDIN_VERSION']} (stand-in)"
    parser.add_argument("--version", action="version", version=version)
    parser.add_argument("group", choices=["cdi"])
    parser.add_argument("command", choices=["generate", "list"])
    parser.add_argument("--output", type=Path, default=os.environ.get("NVIDIA_CTK_CDI_OUTPUT_FILE_PATH") or None)
    args = parser.parse_args()
    try:
        if args.command == "generate":
            generate(args.output)
        else:
            list_devices()
    except ToolkitError as error:
        sys.exit(f"failed to generate CDI spec: {error}")


if __name__ == "__main__":
    main()
