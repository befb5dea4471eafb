"""The labels that the Operator stand-in keeps on a node."""

from lab.pod_standins.kube import Json

PRESENT = "nvidia.com/gpu.present"
DEPLOY = "nvidia.com/gpu.deploy."
_CARD_LABELS = [f"feature.node.kubernetes.io/pci-{name}.present" for name in ("10de", "0300_10de", "0302_10de")]
_OPERANDS = (
    "driver",
    "container-toolkit",
    "device-plugin",
    "gpu-feature-discovery",
    "dcgm",
    "dcgm-exporter",
    "node-status-exporter",
    "operator-validator",
    "client",
)


def changes(labels: dict[str, str], spec: Json) -> dict[str, str | None]:
    """None removes a label. A switch that has any value keeps it."""
    wanted: dict[str, str | None] = {}
    has_card = any(labels.get(name) == "true" for name in _CARD_LABELS)
    if has_card or labels.get(PRESENT) == "true":
        wanted[PRESENT] = str(has_card).lower()
    has_mig = has_card and _mig_capable(labels)
    if has_card and labels.get(f"{DEPLOY}operands") != "false":
        operands = [*_OPERANDS, "mig-manager"] if has_mig else _OPERANDS
        wanted |= {DEPLOY + name: labels.get(DEPLOY + name) or "true" for name in operands}
    else:
        wanted |= {DEPLOY + name: None for name in (*_OPERANDS, "mig-manager")}
    manager = spec.get("migManager", {})
    if has_mig and manager.get("enabled", True) and manager.get("config", {}).get("default") == "all-disabled":
        wanted["nvidia.com/mig.config"] = labels.get("nvidia.com/mig.config") or "all-disabled"
    return {name: value for name, value in wanted.items() if labels.get(name) != value}


def _mig_capable(labels: dict[str, str]) -> bool:
    if "nvidia.com/mig.capable" in labels:
        return labels["nvidia.com/mig.capable"] == "true"
    return any(model in labels.get("nvidia.com/gpu.product", "").lower() for model in ("a100", "h100", "a30"))
