"""A stand-in for Debian's archive that holds Debian's real driver packages, and all that they need."""

import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from lab import debian
from lab.apt.mirror import Mirror
from lab.apt.repository import COMPONENTS, Repository, Stanza
from lab.shell import LabError, write

_HEADERS = f"linux-headers-{debian.ARCHITECTURE}"
_WANTED = f"""
    {_HEADERS} dkms nvidia-kernel-dkms nvidia-open-kernel-dkms firmware-nvidia-gsp nvidia-smi libcuda1 libnvidia-ml1
    libnvidia-encode1 libnvcuvid1 nvidia-cuda-mps nvidia-persistenced
"""


def build(folder: Path, system: Path) -> None:
    mirror = Mirror(system, debian.SUITE, COMPONENTS)
    installed = set(re.findall(r"(?m)^Package: (\S+)", (system / "var/lib/dpkg/status").read_text()))
    names = sorted(closure(mirror.packages, _WANTED.split(), installed))
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda name: mirror.download(name, folder), names))
    archive = Repository(folder, system)
    archive.stanzas = [mirror.packages[name] for name in names]
    archive.sign_as_debian(folder / "key.asc")
    headers = next(_relations(mirror.packages[_HEADERS], "Depends"))[0]
    write(folder / "kernel-release", headers.removeprefix("linux-headers-"))


def closure(packages: dict[str, Stanza], wanted: list[str], installed: set[str]) -> set[str]:
    """Ignores versions, which agree within a suite. Installed packages count, as the mirror's may be newer."""
    providers: dict[str, list[str]] = {name: [name] for name in packages}
    for name in sorted(packages, key=len):  # the plain package before its variants
        for (virtual,) in _relations(packages[name], "Provides"):
            providers.setdefault(virtual, []).append(name)
    chosen: set[str] = set()
    needs = [[name] for name in wanted]
    for alternatives in needs:
        candidates = [provider for name in alternatives for provider in providers.get(name, [])]
        if not candidates:
            raise LabError(f"Debian's {debian.SUITE} has no {' or '.join(alternatives)}")
        if chosen.isdisjoint(candidates):
            name = next((name for name in candidates if name in installed), candidates[0])
            chosen.add(name)
            needs += [*_relations(packages[name], "Pre-Depends"), *_relations(packages[name], "Depends")]
    return chosen


def _relations(stanza: Stanza, field: str) -> Iterator[list[str]]:
    for relation in filter(None, stanza.get(field, "").split(",")):
        yield [re.split("[ :]", alternative.strip())[0] for alternative in relation.split("|")]
