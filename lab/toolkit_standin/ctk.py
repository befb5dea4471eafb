"""`nvidia-ctk cdi generate`, `nvidia-ctk cdi list` and `nvidia-ctk hook`."""

import argparse
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path

from . import edits, hook
from .nvml import Nvml, ToolkitError


def specification(mode: str, kind: str) -> edits.Json:
    nvml = Nvml()
    common = edits.for_driver(nvml.driver_version())
    if mode == "management":
        devices = {"all": edits.for_management()}
        del common["deviceNodes"]  # the control devices are among those of `all`
    else:
        devices = _each_gpu(nvml)
    return {
        "cdiVersion": "0.5.0",
        "kind": kind,
        "devices": [{"name": name, "containerEdits": devices[name]} for name in sorted(devices)],
        "containerEdits": common,
    }


def _each_gpu(nvml: Nvml) -> dict[str, edits.Json]:
    gpus = [nvml.gpu(str(index)) for index in range(nvml.count())]
    named = {name: [gpu] for index, gpu in enumerate(gpus) for name in (str(index), gpu.uuid)} | {"all": gpus}
    return {name: edits.for_gpus(chosen) for name, chosen in named.items()}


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


def generate(mode: str, kind: str, output: Path | None) -> None:
    text = "\n".join(["---", *yaml_lines(specification(mode, kind)), ""])
    if output is None:
        sys.stdout.write(text)
        return
    output.parent.mkdir(parents=True, exist_ok=True)
    draft = output.with_suffix(".tmp")
    draft.write_text(text)
    draft.replace(output)


def list_devices() -> None:
    for file in (file for folder in ("/etc/cdi", "/var/run/cdi") for file in Path(folder).glob("*.yaml")):
        text = file.read_text()
        for kind in re.findall(r"^kind: (\S+)", text, re.MULTILINE):
            for name in re.findall(r'- name: "?([^"\n]+)', text):
                print(f"{kind}={name}")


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
    parser.add_argument("--mode", choices=["auto", "nvml", "management"], default="auto")
    parser.add_argument("--vendor", default="nvidia.com")
    parser.add_argument("--class", dest="device_class", default="gpu")
    args = parser.parse_args()
    try:
        if args.command == "generate":
            generate(args.mode, f"{args.vendor}/{args.device_class}", args.output)
        else:
            list_devices()
    except ToolkitError as error:
        sys.exit(f"failed to generate CDI spec: {error}")


if __name__ == "__main__":
    main()
