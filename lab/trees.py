"""Copies the lab's own files to a node, or into a package."""

from pathlib import Path

from lab import paths
from lab.shell import write


def copy(tree: str, root: Path, **values: str) -> None:
    """Fills in each @NAME@. Modes are set here, as a checkout's depend on its owner's umask."""
    for source in (paths.FILES / tree).rglob("*"):
        if source.is_file():
            text = source.read_text()
            for name, value in values.items():
                text = text.replace(f"@{name}@", value)
            mode = 0o755 if source.stat().st_mode & 0o100 else 0o644
            write(root / source.relative_to(paths.FILES / tree), text, mode)


def copy_python(package: str, folder: Path) -> None:
    for module in (paths.SOURCE / package).glob("*.py"):
        write(folder / package / module.name, module.read_text())
