"""What NVIDIA's strategies have in common, and the two that add nothing to it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar

from ..._base import node_selection
from ..._base.fields import Field, Table, WholeNumber, flag
from ..._base.findings import ERROR, WARNING, Finding
from ..._base.names import STRATEGY_LABEL
from ..._base.objects import Object, labels_of
from ..._base.quantities import count
from ..._base.slices import Card
from ..._base.wording import listing
from ..._model import components, pod_specs
from ..._model.clouds import Pool
from ..._model.components import GFD_SET, MONITOR_SET, OPERATOR_SETS, SHARED_SUFFIX, DaemonSets, Home
from ..._model.desired_state import DesiredState
from ..._model.gpu_resources import WHOLE_GPU, Resources, offered, pods_requesting
from ..._observe.installed import Installed
from ..._observe.node_views import NodeView
from ..._observe.readiness import SILENT, Missing, of_daemon, of_discovery, unpublished
from ..._observe.request import Request
from ..._observe.snapshot import Snapshot
from ..chart_values import tolerations_for
from ..interface import USE_TIME_SLICING, Backend, Profile, ReleaseInputs, Releases
from . import providers, values

REPLICA_KEYS: dict[str, Field] = {"replicas": WholeNumber(1, 10_000), "rename": flag}
_MIG_OFF = "Turn it off: label the node nvidia.com/mig.config=all-disabled or, with no Operator, run nvidia-smi -mig 0."

# What is wrong, and the fix.
Obstacle = tuple[str, str]


class NvidiaPlugin(Backend):
    needs_image = has_scheduler = counts_other_pods = False
    is_operand = needs_discovery = True

    def releases(self, inputs: ReleaseInputs) -> Releases:
        own = [profile for profile in inputs.profiles if isinstance(profile, NvidiaProfile)]
        by_us = not inputs.request.uses_operator(inputs.installed)
        return {name: each for profile in own if by_us for name, each in profile.releases(inputs).items()}

    def base_values(self, profiles: Sequence[Profile], inputs: ReleaseInputs) -> Object:
        needs_relay = inputs.request.uses_operator(inputs.installed) and any(p.strategy == "mps" for p in profiles)
        relay = {"mpsRelay": {"enabled": True, "nodeSelector": {STRATEGY_LABEL: "mps"}}} if needs_relay else {}
        # gpushare's scheduler does that for all our nodes.
        needs_cleanup = any(profile.backend is self for profile in profiles) and not inputs.scheduled_nodes
        cleanup = {"enabled": True, "tolerations": tolerations_for(inputs.nodes_with_profile)}
        return {**relay, **({"cleanup": cleanup} if needs_cleanup else {})}

    def profile_in_force(self, view: NodeView, name: str, installed: Installed) -> Object | None:
        return installed.profiles.get(name)


@dataclass(frozen=True)
class NvidiaProfile(Profile):
    replicas: int = 1
    rename: bool = False

    backend: ClassVar[Backend] = NvidiaPlugin()
    operator_components: ClassVar[Sequence[str]] = ("devicePlugin", "gfd")
    takes_unlabelled_nodes: ClassVar[bool] = True

    @property
    def sharing(self) -> str:
        """In the words of NVIDIA's labels."""
        return "none" if self.replicas == 1 else "time-slicing"

    @property
    def enforces_memory(self) -> bool:
        return self.sharing != "time-slicing"

    def simplest(self) -> Profile:
        return Exclusive(self.name, self.match) if self.replicas == 1 and not self.mig_layout else self

    def capacity(self, view: NodeView, mig_naming: str) -> tuple[Resources, list[Finding]]:
        suffix = ".shared" if self.rename and self.replicas > 1 else ""
        if view.only_time_slicing and (self.sharing == "mps" or self.mig_layout):
            where = f"{self} on node {view.name}"
            return {}, [Finding(ERROR, "profile-impossible", where, f"{view.only_time_slicing}.", USE_TIME_SLICING)]
        if view.only_time_slicing:
            # The plugin sees one device there, however many GPUs there are.
            return {WHOLE_GPU + suffix: self.replicas}, []
        if not view.cards:
            return {name + suffix: None for name in self.devices(Card(0), mig_naming)}, []

        cards = [card for card in view.cards if not card.error]
        obstacles = dict.fromkeys(filter(None, map(self.obstacle, cards)))
        findings = [Finding(ERROR, "profile-impossible", f"{self} on node {view.name}", *each) for each in obstacles]
        if len(products := sorted({card.name for card in view.cards if card.name})) > 1:
            message = f"its cards differ ({listing(products)}), and NVIDIA's plugin offers them under one name."
            fix = "gpushare can tell them apart."
            findings.append(Finding(WARNING, "mixed-cards", f"node {view.name}", message, fix))
        resources: Resources = {} if cards else {WHOLE_GPU + suffix: 0}
        for card in cards:
            for name, number in self.devices(card, mig_naming).items():
                so_far = resources.get(name + suffix, 0)
                resources[name + suffix] = None if number is None or so_far is None else so_far + number * self.replicas
        return resources if view.is_counted else dict.fromkeys(resources), findings

    def devices(self, card: Card, mig_naming: str) -> Resources:
        """What one card gives, before the replicas."""
        return {WHOLE_GPU: 1}

    def obstacle(self, card: Card) -> Obstacle | None:
        if card.mig_enabled:
            return f"MIG mode is on, so CUDA cannot use {card.name} as a whole.", _MIG_OFF
        return compute_mode_obstacle(card, "keeps a second process out") if self.replicas > 1 else None

    def slot_memory(self, view: NodeView, resources: Resources) -> Resources:
        least = min((card.memory_total_mib or 0 for card in view.cards or () if not card.error), default=0)
        return dict.fromkeys(resources, least // self.replicas or None)

    def cluster_findings(self, installed: Installed, request: Request, releases: Releases) -> Iterator[Finding]:
        if not request.uses_operator(installed) and not request.settings["discovery"]:
            message = f"{self.strategy} cannot be installed without discovery."
            yield Finding(ERROR, "not-available", str(self), message, "Remove gpu_sharing_discovery: false.")

    def node_findings(
        self, view: NodeView, installed: Installed, request: Request, releases: Releases
    ) -> Iterator[Finding]:
        if request.uses_operator(installed):
            return
        if not view.nvidia_is_default_runtime:
            yield from view.without_cdi(WARNING, "get their GPU only with runtimeClassName: nvidia")
        if view.lacks_cdi_hooks and any("cdi" in str(each.get("deviceListStrategy")) for each in releases.values()):
            message = "NVIDIA's plugin uses CDI, which needs NVML and container toolkit 1.18 or newer."
            fix = (
                "Upgrade the toolkit. Or set gpu_sharing_device_plugin_values: {deviceListStrategy: envvar}; pods then "
                "need runtimeClassName: nvidia where that is not the default runtime."
            )
            yield Finding(ERROR if view.host else WARNING, "toolkit-too-old", f"node {view.name}", message, fix)

    def provider_setting(self, pool: Pool, node: Object) -> str | None:
        return providers.setting(pool, node, self._as_sharing())

    def is_provided(self, pool: Pool, node: Object) -> bool:
        return providers.is_in_force(pool, node, self._as_sharing())

    def _as_sharing(self) -> providers.Sharing:
        partition = (self.mig_layout or "").removeprefix("all-")
        return providers.Sharing(self.sharing, self.replicas, self.rename, partition)

    def releases(self, inputs: ReleaseInputs) -> Releases:
        """Without an Operator."""
        selector = [values.is_in(STRATEGY_LABEL, Exclusive.strategy, TimeSlicing.strategy)]
        return {inputs.installed.home.plugin: values.plugin({}, selector, inputs)}

    def daemon_sets(self, home: Home) -> DaemonSets:
        return OPERATOR_SETS._replace(mps=None) if home.operator else DaemonSets(GFD_SET, home.plugin)

    def discovered(self, resources: Resources) -> dict[str, str]:
        labels = {}
        for prefix in (resource.removesuffix(".shared") for resource in resources):
            labels.update({f"{prefix}.sharing-strategy": self.sharing, f"{prefix}.replicas": str(self.replicas)})
        return labels

    def product_label(self, now: str, layout_now: str | None, mig_naming: str) -> str:
        return components.card_model(now) + self._product_suffix

    @property
    def _product_suffix(self) -> str:
        return SHARED_SUFFIX if self.replicas > 1 and not self.rename else ""

    def breaks_pods(self, view: NodeView, resources: Resources, former: set[str], home: Home) -> bool:
        old_names = former - resources.keys() if resources else set()
        renames = old_names & offered(view.node).keys() or pods_requesting(view.pods, old_names)
        return bool(renames) or has_mps_daemon(labels_of(view.node)) != (self.sharing == "mps")

    def required_daemon_sets(self, home: Home) -> list[str]:
        """In the order in which they start."""
        serving = self.daemon_sets(home)
        return [name for name in (serving.mps, serving.plugin) if name]

    def missing(self, name: str, desired: DesiredState, snapshot: Snapshot) -> Missing | None:
        node, labels = snapshot.nodes[name], labels_of(snapshot.nodes[name])
        missing = of_discovery(name, self.daemon_sets(snapshot.home).discovery, desired, snapshot)
        for daemon_set in self.required_daemon_sets(snapshot.home):
            missing = missing or of_daemon(name, daemon_set, snapshot, desired["replace"])
        monitor = pod_specs.spec_of(snapshot.daemon_sets.get(MONITOR_SET))
        if monitor and node_selection.selects(monitor, name, labels):
            missing = missing or of_daemon(name, MONITOR_SET, snapshot, [])
        if not desired["resources"]:
            return missing or (None if offered(node) else Missing(SILENT, "the plugin offers nothing"))
        wanted = {
            resource: number or max(count(labels.get(f"{resource.removesuffix('.shared')}.count")), 1) * self.replicas
            for resource, number in desired["resources"].items()
        }
        return missing or unpublished(node, {**dict.fromkeys(desired["former"], 0), **wanted})


class Exclusive(NvidiaProfile):
    strategy = "exclusive"
    keys = Table(
        {"replicas": WholeNumber(1, 1, "Use strategy time-slicing, mps or mig for more.")},
        "{name: default, strategy: exclusive}",
    )


class TimeSlicing(NvidiaProfile):
    strategy = "time-slicing"
    keys = Table(REPLICA_KEYS, "{name: default, strategy: time-slicing, replicas: 4}", required=("replicas",))


def compute_mode_obstacle(card: Card, effect: str) -> Obstacle | None:
    if card.compute_mode in (None, "default"):
        return None
    return f"GPU {card.index} is in compute mode {card.compute_mode}, which {effect}.", "Run nvidia-smi -c DEFAULT."


def has_mps_daemon(labels: Mapping[str, str]) -> bool:
    return components.runs_mps(labels) or labels.get(STRATEGY_LABEL) == "mps"
