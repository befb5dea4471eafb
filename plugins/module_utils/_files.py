"""Loads saved Kubernetes objects from files and folders."""

from __future__ import annotations

import codecs
import json
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from ._cluster import Object
from ._findings import GpuError
from ._objects import dig

LARGEST_FILE_MIB = 256
_SUFFIXES = (".yaml", ".yml", ".json")
_WAY_OUT = "Save the objects with: kubectl get nodes -o yaml > nodes.yaml"


def load(paths: Sequence[str]) -> list[Object]:
    return [item for path in _expand(paths) for document in _documents(path) for item in _objects(path, document)]


def _expand(paths: Sequence[str]) -> Iterator[Path]:
    for path in map(Path, paths):
        if path.is_dir():
            yield from sorted(found for found in path.rglob("*") if found.suffix in _SUFFIXES and found.is_file())
        else:
            yield path


def _text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            data = file.read((LARGEST_FILE_MIB << 20) + 1)
    except OSError as error:
        raise GpuError(f"{path} cannot be read: {error.strerror}. Give the file's absolute path.") from None
    if len(data) > LARGEST_FILE_MIB << 20:
        raise GpuError(f"{path} is larger than {LARGEST_FILE_MIB} MiB. Save only nodes and pods, or split it.")
    # PowerShell's > writes UTF-16.
    utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        return data.decode("utf-16" if utf16 else "utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise GpuError(f"{path}, line {line}: this is not UTF-8 or UTF-16 text. Save it as UTF-8.") from None


def _documents(path: Path) -> list[Any]:
    try:
        import yaml
    except ImportError as error:
        raise GpuError(f"PyYAML is missing. Install it with: {sys.executable} -m pip install PyYAML") from error

    text = _text(path)
    try:
        try:
            return [json.loads(text)]
        except ValueError:
            return list(yaml.safe_load_all(text))
    except RecursionError:
        raise GpuError(f"{path} is nested too deeply to be Kubernetes objects. {_WAY_OUT}") from None
    except (yaml.YAMLError, ValueError) as error:
        mark = getattr(error, "problem_mark", None)
        place = f"{path}, line {mark.line + 1}" if mark else path
        raise GpuError(f"{place}: not valid YAML ({getattr(error, 'problem', error)}). {_WAY_OUT}") from None


def _objects(path: Path, document: Any) -> Iterator[Object]:
    kind = dig(document, "kind")
    is_list = isinstance(kind, str) and kind.endswith("List")
    items = document.get("items") if is_list else document
    for item in items if isinstance(items, list) else [items]:
        if not isinstance(item, dict):
            continue
        # The API server's own lists give the kind once, as NodeList.
        typed = {"kind": kind.removesuffix("List"), **item} if is_list else item
        if typed.get("kind") == "Node" and not isinstance(dig(typed, "metadata", "name"), str):
            raise GpuError(f"{path} holds a Node without metadata.name. {_WAY_OUT}")
        yield typed
