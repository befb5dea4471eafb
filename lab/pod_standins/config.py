"""The config file of NVIDIA's plugin, GFD and MPS daemon. Unknown keys vanish, and variables beat the file."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from lab.pod_standins.process import Fatal

GPU_RESOURCE = "nvidia.com/gpu"


@dataclass(frozen=True)
class Sharing:
    strategy: str = "none"
    replicas: int = 1  # also 1 when the block names only other resources
    renamed: bool = False
    one_per_container: bool = False
    name: str = GPU_RESOURCE

    @property
    def resource(self) -> str:
        return f"{self.name}.shared" if self.renamed else self.name


@dataclass(frozen=True)
class Config:
    strategy: str
    shared: dict[str, Sharing]
    mig_strategy: str
    list_strategies: list[str]
    id_strategy: str
    allocation_policy: str
    fail_on_init_error: bool

    def sharing(self, resource: str = GPU_RESOURCE) -> Sharing:
        return self.shared.get(resource, Sharing(self.strategy, name=resource))


def load() -> Config:
    file = os.environ.get("CONFIG_FILE")
    try:
        return parse(Path(file).read_text() if file else "", os.environ)
    except (OSError, ValueError, TypeError, AttributeError, yaml.YAMLError) as error:
        raise Fatal(f"unable to load config: {error}") from error


def parse(text: str, variables: Mapping[str, str]) -> Config:
    document = yaml.safe_load(text) or {}
    if (version := document.get("version") or "v1") != "v1":
        raise ValueError(f"unknown version: {version}")
    flags = document.get("flags") or {}
    flags |= flags.get("plugin") or {}

    def options(variable: str, key: str, *known: str) -> list[str]:
        given = variables.get(variable) or flags.get(key) or known[0]
        chosen = given.split(",") if isinstance(given, str) else list(given)
        if not set(chosen) <= set(known):
            raise ValueError(f"invalid {key} option: {given}")
        return chosen

    lists = options("DEVICE_LIST_STRATEGY", "deviceListStrategy", "envvar", "cdi-cri", "cdi-annotations")
    (mig,) = options("MIG_STRATEGY", "migStrategy", "none", "single", "mixed")
    (ids,) = options("DEVICE_ID_STRATEGY", "deviceIDStrategy", "uuid", "index")
    (policy,) = options("SHARED_DEVICES_ALLOCATION_POLICY", "sharedDevicesAllocationPolicy", "distributed", "packed")
    strict = str(variables.get("FAIL_ON_INIT_ERROR", flags.get("failOnInitError"))).lower() != "false"

    blocks = document.get("sharing") or {}
    strategies = {"timeSlicing": "time-slicing", "mps": "mps"}
    given = [(name, _shared(name, blocks[key] or {})) for key, name in strategies.items() if key in blocks]
    strategy, shared = given[-1] if given else ("none", {})  # MPS wins
    return Config(strategy, shared, mig, lists, ids, policy, strict)


def _shared(strategy: str, block: dict[str, Any]) -> dict[str, Sharing]:
    if not block.get("resources"):
        raise ValueError("no resources specified")
    replicas: dict[str, int] = {}
    for resource in block["resources"]:
        if "name" not in resource:
            raise ValueError("no resource name specified")
        if "replicas" not in resource:
            raise ValueError("no replicas specified")
        if not isinstance(resource["replicas"], int):
            raise ValueError("cannot unmarshal replicas into an integer")
        if resource["replicas"] < 2:
            raise ValueError("number of replicas must be >= 2")
        name = "nvidia.com/" + resource["name"].removeprefix("nvidia.com/")
        replicas[name] = max(replicas.get(name, 0), resource["replicas"])
    renamed, single = bool(block.get("renameByDefault")), block.get("failRequestsGreaterThanOne", strategy == "mps")
    return {name: Sharing(strategy, count, renamed, single, name) for name, count in replicas.items()}
