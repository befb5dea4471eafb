"""`config-manager`: links the config that the node's label names. It watches that label and never the files."""

import os
import signal
from contextlib import suppress
from pathlib import Path

from lab.pod_standins import kube, process
from lab.pod_standins.process import Fatal, log


def choose(keys: list[str], label: str, default: str, fallbacks: list[str]) -> str | None:
    """Returns None for the empty config."""
    if not keys:
        raise Fatal("no configuration files available")
    if wanted := label or default:
        if wanted not in keys:
            raise Fatal(f"specified config {label} does not exist")  # upstream leaves a missing default unnamed
        return wanted
    for fallback in fallbacks:
        if fallback not in ("named", "single", "empty"):
            raise Fatal(f"unknown fallback strategy: {fallback}")
        if fallback == "named" and "default" in keys:
            return "default"
        if fallback == "single" and len(keys) == 1:
            return keys[0]
        if fallback == "empty":
            return None
    raise Fatal("no config was set, no default was provided, and all fallbacks failed")


def relink(link: Path, target: Path) -> bool:
    # A link to a removed key counts as absent and then cannot be replaced, until the pod is.
    if link.exists():
        if link.resolve() == target.resolve():
            return False
        link.unlink()
    try:
        link.symlink_to(target)
    except FileExistsError as error:
        raise Fatal(f"error creating symlink: symlink {target} {link}: file exists") from error
    return True


def _hang_up(program: str) -> None:
    for command_line in Path("/proc").glob("[0-9]*/cmdline"):
        with suppress(OSError):
            # The charts start the programs by bare name, so the path that the MPS sidecar is given finds nothing.
            if command_line.read_text(errors="replace").partition("\0")[0] == program:
                os.kill(int(command_line.parent.name), signal.SIGHUP)
                return
    raise Fatal("error finding pid: no process found")


def _apply(label: str) -> None:
    folder = Path(os.environ["CONFIG_FILE_SRCDIR"])
    keys = [file.name for file in folder.iterdir() if not file.name.startswith("..")]
    fallbacks = [name for name in os.environ.get("FALLBACK_STRATEGIES", "").split(",") if name]
    key = choose(keys, label, os.environ.get("DEFAULT_CONFIG", ""), fallbacks)
    if relink(Path(os.environ["CONFIG_FILE_DST"]), folder / key if key else Path(os.devnull)):
        log(f"Successfully updated to config: {key or 'empty'}")
        if os.environ.get("SEND_SIGNAL") == "true":
            _hang_up(os.environ["PROCESS_TO_SIGNAL"])


def _follow_label() -> None:
    applied = ""
    for node in kube.watch("/api/v1/nodes", f"fieldSelector=metadata.name%3D{os.environ['NODE_NAME']}"):
        label = node["metadata"].get("labels", {}).get(os.environ["NODE_LABEL"], "")
        if label != applied:
            _apply(label)
            applied = label


def main() -> None:
    # Upstream acts once before it has heard from the API server. So the init container never sees the label,
    # and a sidecar that restarts goes back to the default first.
    _apply("")
    if os.environ.get("ONESHOT") != "true":
        process.in_background(_follow_label)
        process.wait_for_stop()
