"""Boots one node: its cgroups, namespaces and mounts, and then systemd."""

import os
import socket
import stat
import uuid
from pathlib import Path
from typing import NoReturn

from lab import cgroups, debian, driver, network, pci, provision
from lab.build import Build
from lab.host_standins import kernel
from lab.shell import run, write
from lab.topology import Node, Topology

_CLONE_NEWCGROUP = 0x02000000  # conda-forge's Python is built against headers that lack it
# kubelet insists on these, and would otherwise set them for the whole machine.
_MASKED_SYSCTLS = {
    "vm/overcommit_memory": "1",
    "vm/panic_on_oom": "0",
    "kernel/panic": "10",
    "kernel/panic_on_oops": "1",
    "kernel/keys/root_maxkeys": "1000000",
    "kernel/keys/root_maxbytes": "25000000",
}
# kmsg is a null device: the node may not write to the machine's log.
_DEVICES = {
    "null": (1, 3),
    "zero": (1, 5),
    "full": (1, 7),
    "random": (1, 8),
    "urandom": (1, 9),
    "tty": (5, 0),
    "kmsg": (1, 3),
    "console": (1, 3),
}
# An overlay cannot hold the upper layer of a container's overlay.
_VOLUMES = {"containerd": "var/lib/containerd", "k3s": "var/lib/rancher"}
_LEGACY_CGROUP_ARGUMENTS = [
    "SYSTEMD_CGROUP_ENABLE_LEGACY_FORCE=1",
    "systemd.unified_cgroup_hierarchy=0",
    "systemd.legacy_systemd_cgroup_controller=1",
]


def start(node: Node, lab: Topology, built: Build, first: bool) -> NoReturn:
    """The caller is process 1 of a new PID namespace. Only the first boot writes to the node's disk."""
    cgroups.join(node.cgroup)
    with network.namespace(node).open() as namespace:
        os.setns(namespace)
    os.unshare(os.CLONE_NEWNS | os.CLONE_NEWUTS | os.CLONE_NEWIPC | _CLONE_NEWCGROUP)
    Path("/proc/sys/net/ipv4/ip_forward").write_text("1")

    root = _mount_root(node, built.debian)
    _mount_proc_and_sys(root, node, built.kernel_release(node))
    _mount_dev(root, node)
    if first:
        pci.plug(node, node.cards)
        provision.install(root, node, lab, built)
    pci.mount(root, node)
    for name in ("kubelet", "kube-proxy"):
        program = root / "usr/local/bin" / name
        program.touch()
        run("mount", "--bind", "-o", "ro", built.kubernetes / "bin" / name, program)
    if node.cards:
        driver.mount_state(root, node)

    socket.sethostname(node.name)
    arguments = [] if cgroups.unified() else _LEGACY_CGROUP_ARGUMENTS
    os.chdir(root)
    run(*debian.program(built.debian, "usr/sbin/pivot_root"), ".", "mnt")
    os.chdir("/")
    if node.cards:
        kernel.boot()
    init = "/usr/local/lib/lab/init"
    os.execve(init, [init, *arguments], {"container": "lab", "PATH": "/usr/sbin:/usr/bin"})


def _mount_root(node: Node, system: Path) -> Path:
    for name in ("base", "upper", "work", "root"):
        (node.folder / name).mkdir(parents=True, exist_ok=True)
    # Relative paths, because mount options cannot hold every character that a checkout's path can.
    _bind(system, node.folder / "base")
    run("mount", "-t", "overlay", "-o", "lowerdir=base,upperdir=upper,workdir=work", "overlay", "root", cwd=node.folder)
    root = node.folder / "root"
    for volume in (_VOLUMES[node.layout], "var/lib/kubelet", "var/log/pods"):
        source = node.folder / "volumes" / volume
        source.mkdir(parents=True, exist_ok=True)
        (root / volume).mkdir(parents=True, exist_ok=True)
        _bind(source, root / volume)
    return root


def _mount_proc_and_sys(root: Path, node: Node, release: str) -> None:
    run("mount", "-t", "proc", "proc", root / "proc")
    sysctls = root / "proc/sys"
    _bind(sysctls, sysctls)
    _bind(sysctls / "net", sysctls / "net")  # these belong to the node's own network namespace
    run("mount", "-o", "remount,bind,ro", sysctls)
    own = {"kernel/random/boot_id": str(uuid.uuid4()), "kernel/osrelease": release}
    for name, value in (_MASKED_SYSCTLS | own).items():
        _bind(write(node.folder / "sysctls" / name, f"{value}\n"), sysctls / name)
    if (trigger := root / "proc/sysrq-trigger").exists():
        _bind(Path("/dev/null"), trigger)

    run("mount", "-t", "sysfs", "-o", "ro", "sysfs", root / "sys")
    cgroups.mount_for_node(root / "sys/fs/cgroup")


def _mount_dev(root: Path, node: Node) -> None:
    dev = root / "dev"
    run("mount", "-t", "tmpfs", "-o", "mode=755", "tmpfs", dev)
    for name, (major, minor) in _DEVICES.items():
        os.mknod(dev / name, stat.S_IFCHR, os.makedev(major, minor))
        (dev / name).chmod(0o666)
    (dev / "pts").mkdir()
    run("mount", "-t", "devpts", "-o", "newinstance,ptmxmode=0666,mode=0620,gid=5", "devpts", dev / "pts")
    (dev / "ptmx").symlink_to("pts/ptmx")
    _bind(node.power_pipe, write(dev / ".lab/power", ""))


def _bind(source: Path, target: Path) -> None:
    run("mount", "--bind", source, target)
