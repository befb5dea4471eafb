"""One bridge, and a network namespace for each node. Nothing leads out."""

from pathlib import Path

from lab import charts, debian, paths, registry
from lab.shell import run, write
from lab.topology import GATEWAY, SERVICE_NETWORK, WEB_ADDRESS, Node


def namespace(node: Node) -> Path:
    return Path("/run/netns", node.name)


def hosts_file(nodes: list[Node]) -> str:
    lines = ["127.0.0.1 localhost", "::1 localhost", f"{GATEWAY} {' '.join(registry.NAMES)}"]
    lines.append(f"{WEB_ADDRESS} {' '.join(charts.WEB_NAMES)}")
    return "\n".join([*lines, *(f"{node.address} {node.name}" for node in nodes), ""])


def create(system: Path, nodes: list[Node]) -> None:
    def ip(commands: list[str], *prefix: str) -> None:
        run(*prefix, *debian.program(system, "usr/bin/ip"), "-batch", "-", stdin="\n".join([*commands, ""]))

    ip(["link set lo up", "link add lab0 type bridge", f"addr add {GATEWAY}/24 dev lab0", "link set lab0 up"])
    ip([f"addr add {WEB_ADDRESS}/24 dev lab0"])
    for node in nodes:
        ip(
            [
                f"netns add {node.name}",
                f"link add node{node.number} type veth peer name eth0 netns {namespace(node)}",
                f"link set node{node.number} master lab0 up",
                _pod_route(node),
            ]
        )
        own = ["link set lo up", f"addr add {node.address}/24 dev eth0", "link set eth0 up"]
        routes = [f"route add {SERVICE_NETWORK} dev eth0", *(_pod_route(other) for other in nodes if other != node)]
        ip([*own, *routes], "nsenter", f"--net={namespace(node)}")
    # ip shares this mount, so a node that drops its old root would take the namespaces of those yet to boot.
    run("mount", "--make-rprivate", "/run/netns")

    hosts = write(paths.PRIVATE / "hosts", hosts_file(nodes))
    run("mount", "--bind", hosts, "/etc/hosts")


def _pod_route(node: Node) -> str:
    return f"route add {node.pod_network} via {node.address}"
