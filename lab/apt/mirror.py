"""Takes packages from the machine's Debian mirror, checked against Debian's signature. It needs no apt."""

import lzma
import re
import shutil
import tempfile
import urllib.request
from http.client import HTTPException
from pathlib import Path

from lab import debian, paths
from lab.apt.repository import Stanza, sha256
from lab.shell import LabError, run

_KEYRING = "usr/share/keyrings/debian-archive-keyring.gpg"


class Mirror:
    def __init__(self, system: Path, suite: str, components: tuple[str, ...] = ("main",)) -> None:
        self._address = run(paths.SOURCE / "debian-mirror").strip()
        self.packages: dict[str, Stanza] = {}
        with tempfile.TemporaryDirectory() as scratch:
            signed, release = self._fetch(f"dists/{suite}/InRelease", Path(scratch, "signed")), Path(scratch, "release")
            verify = [*debian.program(system, "usr/bin/sqv"), f"--keyring={system / _KEYRING}", "--cleartext"]
            run(*verify, f"--output={release}", signed)
            sums = {name: sum_ for sum_, name in re.findall(r"(?m)^ (\w{64}) +\d+ (\S+)$", release.read_text())}
            for component in components:
                name = f"{component}/binary-{debian.ARCHITECTURE}/Packages.xz"
                index = self._fetch(f"dists/{suite}/{name}", Path(scratch, component), sums[name])
                for text in filter(None, lzma.decompress(index.read_bytes()).decode().strip().split("\n\n")):
                    stanza = dict(re.findall(r"(?m)^(\S+): (.*)$", text))
                    self.packages[stanza["Package"]] = stanza

    def download(self, name: str, folder: Path) -> Path:
        """The file has the same path under the folder as on the mirror."""
        if name not in self.packages:
            raise LabError(f"{self._address} has no package {name}")
        stanza = self.packages[name]
        return self._fetch(stanza["Filename"], folder / stanza["Filename"], stanza["SHA256"])

    def _fetch(self, path: str, file: Path, expected: str | None = None) -> Path:
        address = f"{self._address}/{path}"
        file.parent.mkdir(parents=True, exist_ok=True)
        try:
            with urllib.request.urlopen(address, timeout=120) as response, file.open("wb") as copy:
                shutil.copyfileobj(response, copy)
        except (OSError, HTTPException) as error:
            raise LabError(f"cannot download {address}: {error}") from error
        if expected and sha256(file) != expected:
            raise LabError(f"{address} is not the file that Debian signed; try again once the mirror is up to date")
        return file
