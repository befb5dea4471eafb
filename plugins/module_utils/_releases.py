"""The values of each Helm release, and which releases differ from them. Pure."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Sequence
from typing import Any

from . import _stack
from ._cluster import Object
from ._installed import STAMP_ANNOTATION, Installed
from ._names import PROFILE_LABEL, STRATEGY_LABEL, mirrored
from ._profiles import Profile, for_chart
from ._request import Request
from ._stack import BASE, GFD, GPUSHARE, NFD, PLUGIN, PLUGIN_STRATEGIES, UPSTREAM

# Differs between a pod and its DaemonSet when the pod is out of date.
SPEC_ANNOTATION = "fractional.gpu/spec"
_ANY_TAINT = [{"operator": "Exists"}]
_STAMP_AT = {
    BASE: ["stamp"],
    GPUSHARE: ["stamp"],
    NFD: ["worker", "daemonsetAnnotations", STAMP_ANNOTATION],
    GFD: ["podAnnotations", STAMP_ANNOTATION],
    PLUGIN: ["podAnnotations", STAMP_ANNOTATION],
}


def catch_all(profiles: Sequence[Profile]) -> Profile | None:
    """The profile that a node may take unasked when it joins: the only one, if it matches all and is NVIDIA's."""
    only = profiles[0] if len(profiles) == 1 else None
    return only if only and not only["match"] and only["strategy"] in PLUGIN_STRATEGIES else None


def wanted(
    profiles: Sequence[Profile], installed: Installed, request: Request, spared: Sequence[str], first_look: bool
) -> dict[str, Object]:
    """`spared` are nodes that no plugin may take unasked; `first_look` is the round that only discovers."""
    strategies, default = {profile["strategy"] for profile in profiles}, catch_all(profiles)
    releases = {BASE: base(profiles, installed)}
    if request.runs_discovery(installed):
        if not installed.foreign("nfd-worker"):
            releases[NFD] = _nfd(request)
        own = {"fullnameOverride": "nvidia", "gfd": {"enabled": True}, "devicePlugin": {"enabled": False}}
        terms = [{"matchExpressions": [_is_in(STRATEGY_LABEL, "exclusive", "time-slicing", "gpushare")]}]
        left_to_mps = default and default["strategy"] == "mps" and not first_look
        releases[GFD] = _nvidia(own, terms + ([] if left_to_mps else _unlabelled_gpu_nodes([])), request)

    # CDI needs no runtimeClassName; where the runtime lacks CDI, the variable still serves pods that name one.
    plugin = {"deviceListStrategy": "envvar,cdi-cri", "nvidiaDriverRoot": "/"}
    plugin = _merged(plugin, request.settings["device_plugin_values"])
    joining = _unlabelled_gpu_nodes(spared) if default else []
    if strategies & {"exclusive", "time-slicing"}:
        terms = [{"matchExpressions": [_is_in(STRATEGY_LABEL, "exclusive", "time-slicing")]}]
        releases[PLUGIN] = _nvidia(plugin, terms + joining, request)
    for name in (profile["name"] for profile in profiles if profile["strategy"] == "mps"):
        own = _merged(plugin, {"config": {"default": _yaml_text(name)}, "gfd": {"enabled": True}})
        terms = [{"matchExpressions": [_is_in(STRATEGY_LABEL, "mps"), _is_in(PROFILE_LABEL, name)]}]
        releases[_stack.mps_release(name)] = _nvidia(own, terms + joining, request)
    if "gpushare" in strategies:
        releases[GPUSHARE] = _merged(_gpushare(profiles, request), request.settings["gpushare_values"])
    return releases


def base(profiles: Sequence[Profile], installed: Installed, retired: Sequence[str] = ()) -> Object:
    """`retired` are earlier profiles whose keys must stay for now: a pod whose key vanishes fails until replaced."""
    default = catch_all(profiles)
    return {
        "runtimeClass": {"create": not installed.runtime_class_is_foreign},
        "profiles": [*map(for_chart, profiles), *(installed.profiles[name] for name in retired)],
        "defaultProfile": default["name"] if default else "",
    }


def stamped(name: str, values: Object, installed: Installed, request: Request) -> Object:
    """Helm's module sees only a change of values, so the stamp makes an edited chart or a lost object into one."""
    stamp: Any = f"{_release_digest(name, values, request)}-{installed.release(name).revision + 1}"
    for key in reversed(_STAMP_AT[_stack.kind_of(name)]):
        stamp = {key: stamp}
    return dict(_merged(values, stamp))


def is_current(name: str, values: Object, installed: Installed, request: Request) -> bool:
    release = installed.release(name)
    return release.status == "deployed" and (release.stamp or "").startswith(_release_digest(name, values, request))


def _release_digest(name: str, values: Object, request: Request) -> str:
    upstream = UPSTREAM.get(_stack.kind_of(name))
    return _digest(upstream.version if upstream else request.chart_digests[name], values)


def _digest(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:16]


def _merged(under: Any, over: Any) -> Any:
    if not (isinstance(under, dict) and isinstance(over, dict)):
        return over
    return {**under, **{key: _merged(under.get(key), value) for key, value in over.items()}}


def _is_in(label: str, *values: str) -> Object:
    return {"key": label, "operator": "In", "values": list(values)}


def _pull_secrets(request: Request) -> list[Object]:
    return [{"name": name} for name in request.settings["image_pull_secrets"]]


def _image(release: str, request: Request) -> Object:
    repository = mirrored(UPSTREAM[release].image, request.settings["registry"])
    return {"image": {"repository": repository}, "imagePullSecrets": _pull_secrets(request)}


def _nfd(request: Request) -> Object:
    # A cluster whose every node is a tainted GPU node still needs a place for these.
    tainted = [{"operator": "Exists", "effect": "NoSchedule"}]
    return {
        **_image(NFD, request),
        "master": {"config": {"extraLabelNs": ["nvidia.com"]}, "tolerations": tainted},
        "gc": {"tolerations": tainted},
        "worker": {
            "config": {"sources": {"pci": {"deviceClassWhitelist": ["03"], "deviceLabelFields": ["vendor"]}}},
            "nodeSelector": {"kubernetes.io/os": "linux"},
            "tolerations": _ANY_TAINT,
        },
    }


def _nvidia(own: Object, terms: list[Object], request: Request) -> Object:
    common = {
        **_image(PLUGIN, request),
        "config": {"name": _stack.CONFIG_MAP, "default": _stack.DEFAULT_KEY},
        "nfd": {"enabled": False},
        "runtimeClassName": _stack.RUNTIME_CLASS,
        "migStrategy": "none",
        "tolerations": _ANY_TAINT,
        "allowDefaultNamespace": True,
        # A rolling update would restart MPS under its clients; we replace the pods, node by node.
        "updateStrategy": {"type": "OnDelete"},
    }
    values = _merged(common, own)
    placement = {
        "affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}},
        "podAnnotations": {SPEC_ANNOTATION: _digest(UPSTREAM[PLUGIN].version, values)},
    }
    return dict(_merged(values, placement))


def _unlabelled_gpu_nodes(spared: Sequence[str]) -> list[Object]:
    unlabelled = {"key": STRATEGY_LABEL, "operator": "DoesNotExist"}
    but = [{"key": "metadata.name", "operator": "NotIn", "values": [name]} for name in spared]
    return [
        {"matchExpressions": [_is_in(label, "true"), unlabelled], "matchFields": but}
        for label in _stack.GPU_PRESENT_LABELS
    ]


def _yaml_text(word: str) -> str:
    """NVIDIA's chart pastes this value into YAML without quotes."""
    other_type = word[0].isdigit() or word.lower() in ("y", "n", "yes", "no", "on", "off", "true", "false", "null")
    return json.dumps(word) if other_type else word


def _gpushare(profiles: Sequence[Profile], request: Request) -> Object:
    return {
        "image": request.image,
        "imagePullPolicy": "Never" if request.imports_image else "IfNotPresent",
        "imagePullSecrets": _pull_secrets(request),
        "nodeSelector": {STRATEGY_LABEL: "gpushare", **request.image_label},
        "profiles": [for_chart(profile) for profile in profiles if profile["strategy"] == "gpushare"],
    }
