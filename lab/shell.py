"""Running programs, writing files, and the lab's one error type."""

import fcntl
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from string import Template

from lab import paths

Argv = list[str | Path]
DIES_WITH_CALLER = ("setpriv", "--pdeathsig=KILL", "--")


class LabError(Exception):
    """A failure whose message tells the user all there is to know."""


def say(message: str) -> None:
    print(f"lab: {message}", file=sys.stderr, flush=True)


def tail(text: str, lines: int = 15) -> str:
    return "\n".join(text.strip().splitlines()[-lines:])


def run(*argv: str | Path, cwd: Path | None = None, stdin: str = "") -> str:
    """Returns the program's output."""
    done = subprocess.run(
        [*DIES_WITH_CALLER, *argv],
        cwd=cwd,
        input=stdin,
        capture_output=True,
        text=True,
        errors="replace",
    )
    if done.returncode:
        raise LabError(f"{' '.join(map(str, argv))} failed:\n{tail(done.stdout + done.stderr)}")
    return done.stdout


def write(path: Path, text: str, mode: int = 0o644) -> Path:
    """Replaces the file in one step, so that no reader sees half of it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.new")
    draft.touch(mode)
    draft.write_text(text)
    return draft.replace(path)


def link(path: Path, target: str | Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)
    path.symlink_to(target)


def render(template: str, **values: object) -> str:
    return Template((paths.TEMPLATES / template).read_text()).substitute(values)


@contextmanager
def locked(path: Path, holder: str) -> Iterator[None]:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            say(f"waiting for {holder}")
            fcntl.flock(file, fcntl.LOCK_EX)
        yield
