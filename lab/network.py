"""One bridge, and a network namespace for each node. Nothing leads out."""

from pathlib import Path

from lab import debian, paths, registry, web
from lab.shell import run, write
from lab.topology import API_PORT, GATEWAY, SERVICE_NETWORK, WEB_ADDRESS, Node


def namespace(node: Node) -> Path:
    return Path("/run/netns", node.name)


def hosts_file(nodes: list[Node]) -> str:
    lines = ["127.0.0.1 localhost", "::1 localhost", f"{GATEWAY} {' '.join(registry.NAMES)}"]
    lines.append(f"{WEB_ADDRESS} {' '.join(web.NAMES)}")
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


def reset(system: Path, node: Node) -> None:
    """A node's network namespace outlives a reboot, and its firewall must not."""
    _nft(system, "flush ruleset", "nsenter", f"--net={namespace(node)}")


def cut_off_api_server(system: Path) -> None:
    rule = f"ip daddr {GATEWAY} tcp dport {API_PORT} reject with tcp reset"
    _nft(system, f"table ip outage {{ chain input {{ type filter hook input priority 0; {rule}; }}; }}")


def restore_api_server(system: Path) -> None:
    _nft(system, "add table ip outage; delete table ip outage")


def _nft(system: Path, commands: str, *prefix: str) -> None:
    run(*prefix, *debian.program(system, "usr/sbin/nft"), commands)


def _pod_route(node: Node) -> str:
    return f"route add {node.pod_network} via {node.address}"
