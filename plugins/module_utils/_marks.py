"""Labels on nodes and on our namespace, and the undo record that travels in the same write.

The record is an annotation on the object itself, so a label can never be there without it.
"""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any, TypedDict

from ._cluster import ApiError, Cluster, Object
from ._findings import GpuError
from ._names import REPORT_ANNOTATION
from ._objects import labels_of, mapping, stored

UNDO_ANNOTATION = "fractional.gpu/undo"
UNDO_VERSION = 1
_ATTEMPTS = 5


class Mark(TypedDict):
    """All the labels that we want on an object. Others that we set earlier get their old values back."""

    kind: str
    name: str
    labels: dict[str, str]
    # Also drop the record and the agent's report: the object is no longer ours.
    forget: bool


def record_of(item: Object | None) -> Object | None:
    return stored(item, UNDO_ANNOTATION, UNDO_VERSION)


def our_labels(item: Object) -> dict[str, str]:
    recorded = (record_of(item) or {}).get("labels", {})
    return {key: value for key, value in labels_of(item).items() if key in recorded}


def patch_for(item: Object, mark: Mark) -> dict[str, dict[str, str | None]]:
    """The change to the object's metadata; empty if it is as wanted."""
    now, wanted = labels_of(item), mark["labels"]
    record = record_of(item) or {"version": UNDO_VERSION, "labels": {}}
    earlier = {**{key: now.get(key) for key in wanted}, **record["labels"]}

    annotations: dict[str, str | None] = {UNDO_ANNOTATION: None, REPORT_ANNOTATION: None}
    if not mark["forget"]:
        annotations = {UNDO_ANNOTATION: _encode({**record, "labels": {key: earlier[key] for key in wanted}})}
    changes = {
        "labels": _differences(now, {**earlier, **wanted}),
        "annotations": _differences(mapping(item, "metadata", "annotations"), annotations),
    }
    return {part: change for part, change in changes.items() if change}


def marked(item: Object, mark: Mark) -> Object:
    """The object as it will be after the mark."""
    metadata = dict(item["metadata"])
    for part, change in patch_for(item, mark).items():
        metadata[part] = {k: v for k, v in {**mapping(metadata, part), **change}.items() if v is not None}
    return {**item, "metadata": metadata}


def new_namespace(name: str) -> Object:
    record = _encode({"version": UNDO_VERSION, "created": True, "labels": {}})
    return {
        "apiVersion": "v1",
        "kind": "Namespace",
        "metadata": {"name": name, "annotations": {UNDO_ANNOTATION: record}},
    }


def apply(cluster: Cluster, mark: Mark, dry_run: bool) -> tuple[dict[str, str], dict[str, str]] | None:
    """Returns the labels before and after, or None if nothing had to change."""
    path = f"/api/v1/{mark['kind'].lower()}s/{mark['name']}"
    for _ in range(_ATTEMPTS):
        item = cluster.get(path)
        if item is None:
            if mark["kind"] != "Namespace" or mark["forget"]:
                return None
            created = marked(new_namespace(mark["name"]), mark)
            if not dry_run:
                cluster.call("POST", "/api/v1/namespaces", created)
            return {}, labels_of(created)

        patch: dict[str, Any] = patch_for(item, mark)
        if not patch:
            return None
        try:
            if not dry_run:
                # With the version, the write fails rather than record values that are no longer true.
                cluster.call(
                    "PATCH", path, {"metadata": {**patch, "resourceVersion": item["metadata"]["resourceVersion"]}}
                )
            return labels_of(item), labels_of(marked(item, mark))
        except ApiError as error:
            if error.status != 409:
                raise
    raise GpuError(f"{mark['kind']} {mark['name']} kept changing while it was being labelled. Run again.")


def _differences(now: Mapping[str, str], wanted: Mapping[str, str | None]) -> dict[str, str | None]:
    return {key: value for key, value in wanted.items() if now.get(key) != value}


def _encode(record: Object) -> str:
    return json.dumps(record, separators=(",", ":"), sort_keys=True)
