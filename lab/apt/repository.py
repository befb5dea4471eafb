"""Writes packages, their indexes and a signed release."""

import hashlib
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from email.utils import formatdate
from pathlib import Path

from lab import debian
from lab.apt.openpgp import Key
from lab.shell import run, write

Stanza = dict[str, str]
COMPONENTS = ("main", "contrib", "non-free", "non-free-firmware")


class Repository:
    def __init__(self, folder: Path, system: Path) -> None:
        self._folder, self._system = folder, system
        self.stanzas: list[Stanza] = []

    @contextmanager
    def package(self, name: str, version: str, section: str, **relations: str) -> Iterator[Path]:
        """Yields the folder to fill, and then packs it."""
        control = {
            "Package": name,
            "Version": version,
            "Architecture": debian.ARCHITECTURE,
            "Section": section,
            "Priority": "optional",
            "Maintainer": "The lab <root@lab.invalid>",
            **relations,
            "Description": f"stand-in for {name}",
        }
        file = self._folder / f"pool/{name}_{version}_{debian.ARCHITECTURE}.deb"
        file.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory() as scratch:
            root = Path(scratch, name)
            write(root / "DEBIAN/control", _text(control))
            yield root
            if settings := [f"/{path.relative_to(root)}\n" for path in root.glob("etc/**/*") if path.is_file()]:
                write(root / "DEBIAN/conffiles", "".join(settings))
            run(*debian.program(self._system, "usr/bin/dpkg-deb"), "-Znone", "--build", root, file)
        where = {"Filename": f"pool/{file.name}", "Size": str(file.stat().st_size), "SHA256": sha256(file)}
        self.stanzas.append(control | where)

    def sign_flat(self, origin: str, key_file: Path) -> None:
        index = write(self._folder / "Packages", "\n".join(map(_text, self.stanzas)))
        _sign(self._folder, {"Origin": origin}, [index], key_file)

    def sign_as_debian(self, key_file: Path) -> None:
        release = self._folder / "dists" / debian.SUITE
        indexes = [
            write(
                release / component / f"binary-{debian.ARCHITECTURE}/Packages",
                "\n".join(_text(stanza) for stanza in self.stanzas if _component(stanza) == component),
            )
            for component in COMPONENTS
        ]
        fields = {"Origin": "Debian", "Label": "Debian", "Suite": "stable", "Codename": debian.SUITE}
        _sign(release, fields | {"Components": " ".join(COMPONENTS)}, indexes, key_file)


def sha256(file: Path) -> str:
    with file.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()


def _component(stanza: Stanza) -> str:
    return stanza["Section"].rpartition("/")[0] or "main"


def _text(stanza: Stanza) -> str:
    return "".join(f"{name}: {value}\n" for name, value in stanza.items())


def _sign(folder: Path, fields: Stanza, indexes: list[Path], key_file: Path) -> None:
    key = Key("The lab's stand-in repository <root@lab.invalid>")
    head = _text(fields | {"Date": formatdate(usegmt=True), "Architectures": debian.ARCHITECTURE})
    sums = "".join(f" {sha256(index)} {index.stat().st_size} {index.relative_to(folder)}\n" for index in indexes)
    write(folder / "InRelease", key.clearsign(f"{head}SHA256:\n{sums}"))
    write(key_file, key.armoured())
