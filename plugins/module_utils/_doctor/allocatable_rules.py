"""The links from the config in force to what the node offers. Pure."""

import re
from collections import Counter
from collections.abc import Iterator

from .._base import node_selection
from .._base.findings import ERROR, NOTE, WARNING
from .._base.names import PROFILE_LABEL
from .._base.objects import Object, full_name, mapping, name_of
from .._base.quantities import count
from .._base.table import amounts
from .._base.wording import listing
from .._model import mig
from .._model.agent_report import listed_for_workloads, report_of
from .._model.components import CONFIG_LABEL, LAYOUT_LABEL, LAYOUT_STATE_LABEL, PRODUCT_LABEL, REPLICAS_LABEL
from .._model.gpu_resources import WHOLE_GPU, offered
from .._model.pod_specs import spec_of
from .._plan import other_plugins
from .._strategies.nvidia import mps
from . import plugin_rules, symptoms
from .configs import against_plugin, setting
from .evidence import kubectl, namespace_of
from .plugin_config import EXAMPLE, EXCLUSIVE, MPS, Config
from .plugins import AGENT, OTHER, Plugin
from .scene import Fault, NodeContext
from .symptoms import ALLOCATABLE, CARD, CONFIG, DRIVER

_MPS_LABEL = "nvidia.com/mps.capable"
_MIG_COUNT = re.compile(r"(nvidia\.com/mig-.+)\.count")


def config_faults(case: NodeContext) -> Iterator[Fault]:
    plugin, config = case.plugin, case.choice.config
    if case.choice.fault:
        yield Fault(CONFIG, case.choice.fault)
    if not plugin or not config:
        return
    errors = [*config.errors, *(finding for finding in against_plugin(plugin, config) if finding.severity == ERROR)]
    yield from (Fault(CONFIG, finding) for finding in errors)
    yield from _mig_faults(case, plugin, config)
    yield from _mps_limits(case, config) if config.strategy == MPS else []
    names = devices(case, plugin, config)
    if config.replicas and names and not names.keys() & config.replicas.keys() and not errors:
        message = (
            f"its config shares {listing(config.replicas)}, but its devices are {listing(names)}, so nothing is shared."
        )
        yield case.fault(CONFIG, ERROR, "config-shares-nothing", message, f"Use that name in {config.place}.")
    models = sorted({card.name for card in case.view.cards or () if card.name})
    if len(models) > 1:
        message = f"its cards differ ({listing(models)}), and NVIDIA's plugin offers them under one name."
        yield case.fault(CONFIG, WARNING, "mixed-cards", message, "The strategy gpushare can tell them apart.")


def offer_faults(case: NodeContext) -> Iterator[Fault]:
    plugin, config = case.plugin, case.choice.config
    if not plugin:
        return
    if not case.is_planned and mapping(case.view.node, "status", "allocatable"):
        yield from _mps_daemon(case) if config and config.strategy == MPS else []
        yield from _agent(case) if plugin.kind == AGENT else _allocatable(case, plugin, config)
    if config and config.strategy == EXCLUSIVE and PROFILE_LABEL not in case.labels and not config.errors:
        yield from _unshared(case, plugin)


def devices(case: NodeContext, plugin: Plugin, config: Config) -> dict[str, int | None]:
    """What the plugin finds before it shares anything, by resource name; None where the number is not known."""
    naming, gpus = setting(plugin, config, "migStrategy", "none"), _measured(case)
    if gpus:
        found: Counter[str] = Counter()
        for gpu in gpus:
            instances = gpu.get("mig_instances") or [] if gpu.get("mig_enabled") and naming != "none" else [None]
            mixed = naming == mig.MIXED
            found.update(
                f"nvidia.com/mig-{i['profile']}".replace("+", ".") if i and mixed else WHOLE_GPU for i in instances
            )
        return dict(found)
    whole: dict[str, int | None] = {WHOLE_GPU: count(case.labels.get("nvidia.com/gpu.count")) or None}
    if naming != mig.MIXED:
        return whole
    counts = {name[1]: count(value) for key, value in case.labels.items() if (name := _MIG_COUNT.fullmatch(key))}
    # Discovery's count takes in the cards that are under MIG.
    whole = {WHOLE_GPU: None} if counts else whole
    is_known = REPLICAS_LABEL in case.labels and not case.is_planned
    return {**({} if case.labels.get(REPLICAS_LABEL) == "0" else whole), **counts} if is_known else {}


def _measured(case: NodeContext) -> list[Object]:
    return [gpu for gpu in case.view.host.nvml.get("gpus") or [] if not gpu.get("error")] if case.view.host else []


def _has_mig(case: NodeContext) -> bool:
    by_labels = case.labels.get(REPLICAS_LABEL) == "0" or "-MIG-" in case.labels.get(PRODUCT_LABEL, "")
    by_labels = by_labels or any(map(_MIG_COUNT.fullmatch, case.labels))
    return any(gpu.get("mig_enabled") for gpu in _measured(case)) if _measured(case) else by_labels


def _mig_faults(case: NodeContext, plugin: Plugin, config: Config) -> Iterator[Fault]:
    if case.labels.get(LAYOUT_STATE_LABEL) == "failed":
        message = f"the MIG manager could not apply the layout {case.labels.get(LAYOUT_LABEL)}."
        fix = "Its log says why: usually a program still uses the card, or the card lacks that layout."
        yield case.fault(CONFIG, ERROR, "mig-mismatch", message, fix)
    if not _has_mig(case):
        return
    naming, gpus = setting(plugin, config, "migStrategy", "none"), _measured(case)
    layouts = [[instance["profile"] for instance in gpu.get("mig_instances") or []] for gpu in gpus]
    is_empty = any(gpu.get("mig_enabled") and not layout for gpu, layout in zip(gpus, layouts, strict=False))
    differs = not all(layouts) or len({profile for layout in layouts for profile in layout}) > 1
    differs = differs or (not gpus and sum(map(bool, map(_MIG_COUNT.fullmatch, case.labels))) > 1)
    fix = f"Label it with a layout such as {LAYOUT_LABEL}=all-1g.10gb, or turn MIG off with {mig.DISABLED}."
    if config.strategy == MPS:
        message = "its config asks for MPS, which does not run while MIG is on."
        yield case.fault(CONFIG, ERROR, "mps-impossible", message, "Use timeSlicing, or turn MIG off.")
    elif naming == "none":
        message = "MIG is on, and with the MIG strategy none the plugin offers the whole card, which CUDA cannot use."
        yield case.fault(CONFIG, ERROR, "mig-mismatch", message, "Set the MIG strategy to single, or turn MIG off.")
    elif naming == mig.SINGLE and (differs or "-MIG-INVALID" in case.labels.get(PRODUCT_LABEL, "")):
        message = "the MIG strategy single needs the same instances on every card, and some have none or others."
        yield case.fault(CONFIG, ERROR, "mig-mismatch", message, f"{fix} For several sizes, use the strategy mixed.")
    elif is_empty:
        message = "a card has MIG on and no instances, so it offers nothing."
        yield case.fault(CONFIG, WARNING, "mig-mismatch", message, fix)


def _mps_limits(case: NodeContext, config: Config) -> Iterator[Fault]:
    for card in (case.view.cards or ())[:1]:
        most = mps.most_clients(card)
        if max(config.replicas.values(), default=0) > most:
            message = (
                f"MPS serves {most} clients on {card.name}, "
                "and its daemon stops with `maximum allowed replicas exceeded`."
            )
            yield case.fault(CONFIG, ERROR, "mps-impossible", message, f"Lower replicas in {config.place}.")
    if case.host.get("has_mps_daemon"):
        message = (
            "an MPS daemon was started on the host by hand. The plugin cannot use it, "
            "and it keeps the card from its own."
        )
        fix = "On it, run: echo quit | nvidia-cuda-mps-control"
        yield case.fault(CONFIG, ERROR, "mps-daemon-missing", message, fix)


def _mps_daemon(case: NodeContext) -> Iterator[Fault]:
    scene, labels = case.scene, {**case.labels, _MPS_LABEL: "true"}
    daemons = [item for item in scene.mps_daemons if node_selection.selects(spec_of(item), case.view.name, labels)]
    pods = [pod for pod in case.view.pods if other_plugins.owner_of(pod) in [*map(full_name, daemons)]]
    waits = "its config asks for MPS, and the plugin waits with `error waiting for MPS daemon`"
    if not daemons:
        fix = "Install the plugin with its Helm chart, which brings the daemon, and gfd: {enabled: true}."
        yield case.fault(CONFIG, ERROR, "mps-daemon-missing", f"{waits}: no DaemonSet runs that daemon.", fix)
    elif case.labels.get(_MPS_LABEL) != "true" and not pods:
        message = f"{waits}. That daemon needs the label {_MPS_LABEL}=true from gpu-feature-discovery."
        fix = (
            "Set gfd: {enabled: true} in the chart's values, so that discovery reads the same config; if it runs, "
            "restart it."
        )
        yield case.fault(CONFIG, ERROR, "mps-daemon-missing", message, fix)
    elif not pods and case.labels.get(_MPS_LABEL) == "true" and scene.evidence.knows("Pod", namespace_of(daemons[0])):
        yield Fault(CONFIG, plugin_rules.no_pod(case, daemons[0]))
    elif pods and not plugin_rules.is_up(pods[0]):
        crashed = [status["name"] for status in symptoms.failing(pods[0])]
        if not crashed or not all(map(symptoms.is_sidecar, crashed)):
            yield plugin_rules.failing_pod(case, pods[0], CONFIG, "mps-daemon-missing")
        message = (
            "the sidecar of its MPS daemon fails with `no process found`, "
            "so the daemon may keep another config's limits."
        )
        fix = "Make this node's config the default of its release, stop its GPU pods, and delete the daemon's pod."
        yield case.fault(CONFIG, WARNING, "config-not-applied", message, fix)


def _agent(case: NodeContext) -> Iterator[Fault]:
    report = report_of(case.view.node)
    if plugin_rules.agent_problems(case):
        if report["problem"]:
            is_driver = "NVML" in str(report["problem"])
            fix = (
                "Run nvidia-smi on it." if is_driver else "Run fractional.gpu.install, or correct the chart's profiles."
            )
            link, code = (DRIVER, "driver-not-ready") if is_driver else (CONFIG, "config-invalid")
            yield case.fault(link, ERROR, code, f"the gpushare agent says: {report['problem']}.", fix)
        for card in (card for card in report["cards"] if card["problem"]):
            message = f"GPU {card['index']} is not offered: {card['problem']}."
            yield case.fault(CARD, ERROR, "card-unhealthy", message, "It is offered again as soon as that is fixed.")
    listed = {name: number for name, number in listed_for_workloads(case.view.node).items() if number}
    now = {name: number for name, number in offered(case.view.node).items() if name in listed}
    # With every slice's memory in use beyond a request, the node is only full.
    if now != listed or not (listed or any(card.get("unrequested") for card in report["cards"])):
        message = f"the gpushare agent offers {amounts(listed)}, and kubelet offers {amounts(now)}."
        yield case.fault(ALLOCATABLE, ERROR, "offers-nothing", message, f"If that lasts a minute: {_read_log(case)}")


def _allocatable(case: NodeContext, plugin: Plugin, config: Config | None) -> Iterator[Fault]:
    now, capacity = offered(case.view.node), mapping(case.view.node, "status", "capacity")
    found = devices(case, plugin, config) if config else {}
    wanted = {config.name_for(name): (config.replicas.get(name, 1), found[name]) for name in found} if config else {}
    for name in wanted or now:
        if count(capacity.get(name)) > now.get(name, 0) and (now or case.pod):
            message = (
                f"only {now.get(name, 0)} of its {count(capacity[name])} {name} are healthy. After a critical Xid, "
                "NVIDIA's plugin takes a card out until it is restarted."
            )
            fix = f"On it, `dmesg | grep Xid` says what happened; reset or reboot if need be. Then: {_restart(case)}"
            yield case.fault(CARD, ERROR, "card-unhealthy", message, fix)
    if not now and not _has_own_resource_name(case, plugin):
        yield from _offers_nothing(case, plugin)
    for name, (replicas, number) in wanted.items():
        has = now.get(name, 0)
        if has == replicas * number if number else has and has % replicas == 0:
            continue
        # Discovery counts only one model of card.
        may_be_mixed = not _measured(case) and has > replicas * (number or has) and has % replicas == 0
        may_be_mixed = may_be_mixed and case.labels.get(REPLICAS_LABEL) == str(replicas)
        expected = f"{replicas * number}" if number else f"a multiple of {replicas}"
        message = (
            f"its config means {name}: {expected}, and it offers {amounts(now)}. "
            "NVIDIA's plugin does not notice an edit to its ConfigMap."
        )
        message += " Or its cards differ, and discovery counts only one model." if may_be_mixed else ""
        fix = f"Restart the plugin, and discovery and any MPS daemon likewise: {_restart(case)}"
        yield case.fault(ALLOCATABLE, WARNING if may_be_mixed else ERROR, "config-not-applied", message, fix)
        return


def _has_own_resource_name(case: NodeContext, plugin: Plugin) -> bool:
    allocatable = mapping(case.view.node, "status", "allocatable")
    return plugin.kind == OTHER and any("/" in name and "gpu" in name and count(n) for name, n in allocatable.items())


def _offers_nothing(case: NodeContext, plugin: Plugin) -> Iterator[Fault]:
    if "memory-unit=MiB" in str(plugin.spec.get("containers")):
        message = (
            "its plugin lists one device for each MiB. On a large card kubelet drops that list with "
            "`grpc: received message larger than max`."
        )
        yield case.fault(ALLOCATABLE, ERROR, "unit-too-fine", message, "Run the plugin with --memory-unit=GiB.")
    yield from plugin_rules.without_runtime(case, "runs, but finds no card")
    message = f"{plugin.name} runs on it, but has offered no GPU to kubelet."
    yield case.fault(ALLOCATABLE, ERROR, "offers-nothing", message, f"If that lasts a minute: {_read_log(case)}")


def _unshared(case: NodeContext, plugin: Plugin) -> Iterator[Fault]:
    keys = case.scene.configs.keys(plugin) or {}
    sharing = [key for key, config in keys.items() if config.replicas]
    unread = [] if keys else case.scene.configs.unread(plugin.namespace)
    option = plugin.config_option
    if sharing and not case.choice.key:
        message = f"it has no label {CONFIG_LABEL} and the plugin has no default key, so nothing is shared."
        label = kubectl("", "label", "node", case.view.name, f"{CONFIG_LABEL}={sharing[0]}")
        yield case.fault(CONFIG, WARNING, "config-not-selected", message, f"Set {option}.default, or run: {label}")
    elif unread and plugin.is_before("0.12"):
        message = f"its plugin is {plugin.version}, and sharing came with 0.12, so it cannot read a config."
        yield case.fault(CONFIG, ERROR, "plugin-too-old", message, "First upgrade the plugin.")
    elif unread:
        message = f"nothing is shared, as its plugin is not told to read the ConfigMap {full_name(unread[0])}."
        yield case.fault(CONFIG, WARNING, "config-not-selected", message, plugin.how_to_read(name_of(unread[0])))
    elif not _has_mig(case):
        cause = f"the config {case.choice.key} has no sharing" if case.choice.key else "its plugin has no config"
        fix = f"To share them, run fractional.gpu.install, or give the plugin a config with {EXAMPLE}"
        yield case.fault(CONFIG, NOTE, "not-shared", f"nothing is to be shared, as {cause}.", fix)


def _restart(case: NodeContext) -> str:
    if not case.pod:
        return "delete the plugin's pod on it."
    return kubectl(namespace_of(case.pod), "delete", "pod", name_of(case.pod))


def _read_log(case: NodeContext) -> str:
    if not case.pod:
        return "read the log of the plugin's pod on it."
    return kubectl(namespace_of(case.pod), "logs", name_of(case.pod), "--all-containers")
