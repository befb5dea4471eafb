"""Writes one-layer images as OCI layouts."""

import gzip
import hashlib
import io
import json
import tarfile
from pathlib import Path, PurePosixPath
from typing import Any

from lab.shell import write

Json = dict[str, Any]
_MEDIA = "application/vnd.oci.image"


class Layer:
    """A tar archive in which parent folders appear by themselves. Paths have no leading slash."""

    def __init__(self) -> None:
        self._entries: dict[str, tuple[tarfile.TarInfo, bytes]] = {}

    def folder(self, path: str, mode: int = 0o755) -> None:
        self._add(path, tarfile.DIRTYPE, mode)

    def link(self, path: str, target: str) -> None:
        self._add(path, tarfile.SYMTYPE, 0o777).linkname = target

    def text(self, path: str, content: str) -> None:
        self._add(path, tarfile.REGTYPE, 0o644, content.encode())

    def copy(self, path: str, source: Path) -> None:
        status = source.stat()
        # Python trusts a .pyc only while its source keeps this time.
        self._add(path, tarfile.REGTYPE, status.st_mode & 0o777, source.read_bytes()).mtime = int(status.st_mtime)

    def tar(self) -> bytes:
        archive = io.BytesIO()
        with tarfile.open(fileobj=archive, mode="w") as tar:
            for entry, content in self._entries.values():
                tar.addfile(entry, io.BytesIO(content))
        return archive.getvalue()

    def _add(self, path: str, kind: bytes, mode: int, content: bytes = b"") -> tarfile.TarInfo:
        parent = str(PurePosixPath(path).parent)
        if parent != "." and parent not in self._entries:
            self.folder(parent)
        entry = tarfile.TarInfo(path)
        entry.type, entry.mode, entry.size = kind, mode, len(content)
        self._entries[path] = entry, content
        return entry


def write_layout(folder: Path, layers: dict[str, Layer], config: Json) -> None:
    """Writes a multi-platform index with an image for each architecture in `layers`."""

    def blob(kind: str, content: bytes | Json) -> Json:
        data = content if isinstance(content, bytes) else json.dumps(content).encode()
        digest = hashlib.sha256(data).hexdigest()
        (folder / "blobs/sha256" / digest).write_bytes(data)
        return {"mediaType": f"{_MEDIA}.{kind}", "digest": f"sha256:{digest}", "size": len(data)}

    def document(kind: str, **fields: Any) -> Json:
        return blob(kind, {"schemaVersion": 2, "mediaType": f"{_MEDIA}.{kind}", **fields})

    def image(architecture: str, tar: bytes) -> Json:
        platform = {"architecture": architecture, "os": "linux"}
        rootfs = {"type": "layers", "diff_ids": [f"sha256:{hashlib.sha256(tar).hexdigest()}"]}
        settings = {**platform, "config": config, "rootfs": rootfs, "history": [{"created_by": "lab stand-in"}]}
        manifest = document(
            "manifest.v1+json",
            config=blob("config.v1+json", settings),
            layers=[blob("layer.v1.tar+gzip", gzip.compress(tar, compresslevel=1, mtime=0))],
        )
        return {**manifest, "platform": platform}

    (folder / "blobs/sha256").mkdir(parents=True)
    index = document("index.v1+json", manifests=[image(name, layer.tar()) for name, layer in sorted(layers.items())])
    write(folder / "index.json", json.dumps({"schemaVersion": 2, "manifests": [index]}))
    write(folder / "oci-layout", json.dumps({"imageLayoutVersion": "1.0.0"}))
