"""Turns the plain Debian system into one particular Kubernetes node."""

import shutil
import uuid
from pathlib import Path

from lab import cgroups, driver, images, network, paths, pki, ssh
from lab.build import Build
from lab.shell import link, render, run, write
from lab.topology import DNS_SERVICE_ADDRESS, POD_NETWORK, Node, Topology

# They would reach the machine's kernel, terminals or network.
_MASKED_UNITS = """
    systemd-sysctl.service systemd-binfmt.service systemd-modules-load.service systemd-pstore.service
    systemd-random-seed.service systemd-logind.service systemd-remount-fs.service systemd-journald-audit.socket
    modprobe@.service getty.target console-getty.service proc-sys-fs-binfmt_misc.automount
    dev-hugepages.mount sys-fs-fuse-connections.mount sys-kernel-config.mount sys-kernel-debug.mount
    sys-kernel-tracing.mount apt-daily.timer apt-daily-upgrade.timer fstrim.timer e2scrub_all.timer
    e2scrub_reap.service docker-registry.service sshd-keygen.service
"""
_SERVICES = {"k3s": ["k3s", "kube-proxy"], "containerd": ["containerd", "kubelet", "kube-proxy"]}


def install(root: Path, node: Node, lab: Topology, built: Build) -> None:
    _copy_files(root, "node")
    _copy_files(root, node.layout)
    _install_identity(root, node, lab)
    _install_runtime(root, node)
    _install_kubernetes(root, node, built.kubernetes, lab.status_seconds)
    for unit in _MASKED_UNITS.split():
        link(root / "etc/systemd/system" / unit, "/dev/null")
    services = _SERVICES[node.layout]
    if node.has_driver:
        driver.install(root, node, built.driver)
        _install_toolkit(root, lab)
        services = [*services, "nvidia-cdi-refresh"]
    run("unshare", "--root", root, "/usr/bin/systemctl", "--root=/", "enable", *services)


def _copy_files(root: Path, tree: str) -> None:
    """Modes are set here, as a checkout's depend on its owner's umask."""
    for source in (paths.FILES / tree).rglob("*"):
        if source.is_file():
            mode = 0o755 if source.stat().st_mode & 0o100 else 0o644
            write(root / source.relative_to(paths.FILES / tree), source.read_text(), mode)


def _install_identity(root: Path, node: Node, lab: Topology) -> None:
    write(root / "etc/hostname", f"{node.name}\n")
    write(root / "etc/machine-id", f"{uuid.uuid4().hex}\n", 0o444)
    write(root / "etc/hosts", network.hosts_file(lab.nodes))
    write(root / "etc/ssh/ssh_host_ed25519_key", ssh.HOST_KEY.read_text(), 0o600)
    write(root / "root/.ssh/authorized_keys", ssh.CLIENT_KEY.with_suffix(".pub").read_text(), 0o600)
    # Trusting the registry here leaves containerd's own settings as a user would have them.
    authority = pki.CA.read_text()
    write(root / "usr/local/share/ca-certificates/lab.crt", authority)
    with (root / "etc/ssl/certs/ca-certificates.crt").open("a") as trusted:
        trusted.write(authority)


def _install_runtime(root: Path, node: Node) -> None:
    systemd_cgroup = str(cgroups.unified()).lower()
    enable_cdi = str(node.has_driver or node.layout == "k3s").lower()
    base = render("containerd.toml", pause=images.PAUSE, enable_cdi=enable_cdi, systemd_cgroup=systemd_cgroup)
    nvidia = render("containerd-nvidia.toml", systemd_cgroup=systemd_cgroup)
    if node.layout == "k3s":
        # K3s brings a containerd of its own, so the host has no package's binaries, unit or config.
        private = root / "usr/local/lib/k3s-standin"
        write(private / "base.toml", base)
        write(private / "nvidia.toml", nvidia)
        for name in ("containerd", "ctr"):
            shutil.move(root / "usr/bin" / name, private)
        link(root / "usr/local/bin/ctr", "k3s")
        shutil.rmtree(root / "etc/containerd")
        (root / "usr/lib/systemd/system/containerd.service").unlink()
        (root / "etc/systemd/system/multi-user.target.wants/containerd.service").unlink()
    else:
        write(root / "etc/containerd/config.toml", base + nvidia if node.has_driver else base)
    write(root / "etc/cni/net.d/10-lab.conflist", render("cni.conflist", pod_network=node.pod_network))


def _install_kubernetes(root: Path, node: Node, kubernetes: Path, status_seconds: int) -> None:
    for name in ("kubelet", "kube-proxy"):
        target = write(root / "usr/local/bin" / name, "")
        run("mount", "--bind", "-o", "ro", kubernetes / "bin" / name, target)

    folder = root / "etc/kubernetes"
    subjects = {
        "kubelet": f"/O=system:nodes/CN=system:node:{node.kubernetes_name}",
        "kube-proxy": "/CN=system:kube-proxy",
    }
    for name, subject in subjects.items():
        write(folder / f"{name}.kubeconfig", pki.kubeconfig(f"{name}-{node.name}", subject), 0o600)
    write(folder / "ca.crt", pki.CA.read_text())
    cgroup_driver = "systemd" if cgroups.unified() else "cgroupfs"
    settings = {"cgroup_driver": cgroup_driver, "dns": DNS_SERVICE_ADDRESS, "status_period": f"{status_seconds}s"}
    write(folder / "kubelet.yaml", render("kubelet.yaml", **settings))
    write(folder / "node.env", f"NODE_NAME={node.kubernetes_name}\nNODE_IP={node.address}\nPOD_NETWORK={POD_NETWORK}\n")


def _install_toolkit(root: Path, lab: Topology) -> None:
    _copy_files(root, "toolkit")
    package = root / "usr/lib/python3/dist-packages/toolkit_standin"
    for module in (paths.SOURCE / "toolkit_standin").glob("*.py"):
        write(package / module.name, module.read_text())
    for real in lab.upstream_files("bin/nvidia-c*"):
        shutil.copy(real, root / "usr/bin")
