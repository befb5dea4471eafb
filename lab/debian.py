"""The Debian system that nodes boot, and that lends the lab its programs so that the machine needs none."""

import os
import platform
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

from lab import paths
from lab.shell import Argv, LabError, run, write

SUITE = "trixie"
NODE_PACKAGES = (
    "systemd systemd-sysv dbus openssh-server sudo python3 python3-apt ca-certificates procps iproute2 "
    "containerd runc containernetworking-plugins nftables iptables"
)
LAB_PACKAGES = "docker-registry catatonit"
PACKAGES = f"{NODE_PACKAGES} {LAB_PACKAGES}".split()

ARCHITECTURE = {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()]
LIBRARY_DIR = f"usr/lib/{platform.machine()}-linux-gnu"
LOADER = {"amd64": "usr/lib64/ld-linux-x86-64.so.2", "arm64": "usr/lib/ld-linux-aarch64.so.1"}[ARCHITECTURE]


def program(root: Path, path: str) -> Argv:
    """The command that runs one of the system's programs on the machine's own file system."""
    libraries = root / LIBRARY_DIR
    return [libraries / Path(LOADER).name, "--library-path", libraries, root / path]


def bootstrap(root: Path) -> None:
    mirror = run(paths.SOURCE / "debian-mirror").strip()
    write(root / "etc/dpkg/dpkg.cfg.d/lab", "force-unsafe-io\npath-exclude=/usr/share/doc/*\n")
    with tempfile.TemporaryDirectory(dir=root) as scratch:
        debootstrap = _unpack_debootstrap(Path(scratch)) if shutil.which("apt-get") else ["debootstrap"]
        # The namespaces take debootstrap's mounts and processes with them, however it ends.
        isolated = ["unshare", "--mount", "--uts", "--pid", "--fork", "--kill-child", "--mount-proc"]
        options = ["--variant=minbase", "--force-check-gpg", f"--include={','.join(PACKAGES)}"]
        run(*isolated, *debootstrap, *options, SUITE, root, mirror)
    for pattern in ("var/cache/apt/archives/*.deb", "var/lib/apt/lists/*_*", "etc/ssh/ssh_host_*"):
        for file in root.glob(pattern):
            file.unlink()


def _unpack_debootstrap(scratch: Path) -> Argv:
    """Fetches debootstrap and whatever it lacks here through the machine's apt sources, installing nothing."""
    for folder in ("lists", "archives"):
        (scratch / folder / "partial").mkdir(parents=True)
    # The machine's update hooks would write outside the lab.
    settings = write(
        scratch / "apt.conf",
        f'Dir::State::Lists "{scratch}/lists"; Dir::Cache "{scratch}"; APT::Sandbox::User "root";\n'
        'Debug::NoLocking "true"; APT::Install-Recommends "false";\n#clear APT::Update;\n',
    )
    with suppress(LabError):  # a broken third-party source must not stop us; the download decides
        run("apt-get", "-c", settings, "update")
    run("apt-get", "-c", settings, "download", "debootstrap", "debian-archive-keyring", cwd=scratch / "archives")
    run("apt-get", "-c", settings, "install", "--download-only", "--yes", "debootstrap", "gpgv")
    for package in scratch.glob("archives/*.deb"):
        run("dpkg-deb", "--extract", package, scratch)
    return [
        "env",
        f"PATH={os.environ['PATH']}:/usr/sbin:/sbin:{scratch}/usr/bin",
        f"LD_LIBRARY_PATH={scratch / LIBRARY_DIR}",
        f"DEBOOTSTRAP_DIR={scratch}/usr/share/debootstrap",
        scratch / "usr/sbin/debootstrap",
        f"--keyring={scratch}/usr/share/keyrings/debian-archive-keyring.gpg",
    ]
