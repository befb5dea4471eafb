"""The lab's own cgroups, on machines with cgroup v1 (hybrid too) or v2."""

import errno
import hashlib
import time
from contextlib import suppress
from pathlib import Path

from lab import paths
from lab.shell import LabError, run, write

ROOT = Path("/sys/fs/cgroup")
_NAME = f"gpu-lab-{hashlib.sha256(bytes(paths.CHECKOUT)).hexdigest()[:8]}"
_SAVED = paths.RUN / "cgroups"
_NEEDED = {"cpu", "memory", "pids"}


def unified() -> bool:
    return (ROOT / "cgroup.controllers").exists()


def reserve() -> list[str]:
    """Records where the lab's cgroups will be. Returns what to put before the command that starts the lab."""
    launcher = []
    if not unified():
        # Below the caller's own, so that the caller's limits hold for the lab.
        folders = [_v1_mount(controllers) / own / _NAME for controllers, own in _own_cgroups().items() if controllers]
    elif Path("/run/systemd/system").is_dir():
        # systemd owns the tree: it lends a subtree, and takes it back once that is empty.
        folders = [ROOT / "system.slice" / f"{_NAME}.scope"]
        launcher = ["systemd-run", "--quiet", "--collect", "--scope", f"--unit={_NAME}", "--slice=system.slice"]
        launcher += ["--property=Delegate=yes", "--property=TasksMax=infinity", "--"]
    else:
        folders = [_nearest_with_controllers() / _NAME]
    write(_SAVED, "\n".join(map(str, folders)))
    remove()  # a lab whose folder was deleted has left its own
    return launcher


def join_as_init() -> None:
    join("lab.init")
    if unified():
        # Allowed only now: a v2 cgroup that hands out controllers may hold no process itself.
        (folder,) = _reserved()
        available = (folder / "cgroup.controllers").read_text().split()
        (folder / "cgroup.subtree_control").write_text(" ".join(f"+{name}" for name in available))


def join(name: str) -> None:
    """Moves the caller into the lab's cgroup of that name, in every hierarchy."""
    for folder in _reserved():
        _create(folder)
        _create(folder / name)
        (folder / name / "cgroup.procs").write_text("0")


def mount_for_node(target: Path) -> None:
    """Shows a node its own cgroups only. The caller is already in the node's cgroup namespace."""
    if unified():
        run("mount", "-t", "cgroup2", "cgroup2", target)
        return
    run("mount", "-t", "tmpfs", "-o", "mode=755", "tmpfs", target)
    for controllers in filter(None, _own_cgroups()):
        folder = target / _v1_mount(controllers).name
        folder.mkdir()
        run("mount", "-t", "cgroup", "-o", controllers, "cgroup", folder)
        if "," in controllers:
            for controller in controllers.split(","):
                (target / controller).symlink_to(folder.name)
    # Or systemd would mount the controllers that the machine leaves unused, which binds them machine-wide.
    run("mount", "-o", "remount,ro", target)


def discard(name: str) -> None:
    """Removes one of the lab's cgroups, whose processes have ended."""
    for folder in _reserved():
        _remove_tree(folder / name)


def remove() -> None:
    for folder in _reserved():
        if folder.suffix == ".scope":
            # Returns once systemd has given up the unit's name, and fails if it already has.
            with suppress(LabError):
                run("systemctl", "stop", folder.name)
        _remove_tree(folder)


def _remove_tree(folder: Path) -> None:
    deadline = time.monotonic() + 60
    while folder.exists():
        try:
            for child, _, _ in folder.walk(top_down=False):
                child.rmdir()
        except OSError as error:  # the last processes may still be leaving
            if error.errno != errno.EBUSY or time.monotonic() > deadline:
                raise LabError(f"cannot remove the cgroup {error.filename}: {error.strerror}") from error
            time.sleep(0.05)


def _reserved() -> list[Path]:
    return [Path(line) for line in _SAVED.read_text().splitlines()] if _SAVED.exists() else []


def _own_cgroups() -> dict[str, str]:
    """Each hierarchy's controllers ("" for v2), and the caller's place in it."""
    rows = (line.split(":", 2) for line in Path("/proc/self/cgroup").read_text().splitlines())
    return {controllers: path.lstrip("/") for _, controllers, path in rows}


def _v1_mount(controllers: str) -> Path:
    return ROOT / controllers.removeprefix("name=")


def _nearest_with_controllers() -> Path:
    own = ROOT / _own_cgroups()[""]
    for folder in [own, *own.parents]:
        handed_out = folder / "cgroup.subtree_control"
        if handed_out.exists() and set(handed_out.read_text().split()) >= _NEEDED:
            return folder
    raise LabError(
        f"no cgroup above this process hands out {', '.join(sorted(_NEEDED))}: add them to its subtree_control"
    )


def _create(folder: Path) -> None:
    if folder.exists():
        return
    folder.mkdir()
    if not unified() and (folder / "cpuset.cpus").exists():  # a new v1 cpuset is empty, and takes no process
        for setting in ("cpuset.cpus", "cpuset.mems"):
            (folder / setting).write_text((folder.parent / setting).read_text())
