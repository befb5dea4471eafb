"""`exec`: runs a command inside the lab's namespaces."""

import os
import signal
from pathlib import Path

from lab import build, instance, paths
from lab.shell import DIES_WITH_CALLER, LabError

_FORWARDED = {signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2}
# These lead to the user's own clusters, caches, proxies and agents.
_DROPPED_PREFIXES = ("K8S_AUTH_", "HELM_", "KUBERNETES_SERVICE_")
_DROPPED = {"http_proxy", "https_proxy", "all_proxy", "ssh_auth_sock", "xdg_runtime_dir", "registry_auth_file"}


def environment(wheelhouse: Path) -> dict[str, str]:
    kept = {
        name: value
        for name, value in os.environ.items()
        if name.lower() not in _DROPPED and not name.startswith(_DROPPED_PREFIXES)
    }
    ours = {
        "PATH": f"{paths.VENV_BIN}:{paths.RUN_BIN}:{os.environ.get('PATH', os.defpath)}",
        "PWD": paths.CHECKOUT,
        "KUBECONFIG": paths.KUBECONFIG,
        "KUBECACHEDIR": paths.RUN / "kubectl-cache",
        "SSL_CERT_FILE": paths.PKI / "ca.crt",
        "DOCKER_CONFIG": paths.HOME / "docker",
        "XDG_CACHE_HOME": paths.HOME / "cache",
        "XDG_CONFIG_HOME": paths.HOME / "config",
        "XDG_DATA_HOME": paths.HOME / "data",
        "XDG_STATE_HOME": paths.HOME / "state",
        "ANSIBLE_HOME": paths.HOME / "ansible",
        # A socket's path must be short, and a checkout's may not be.
        "ANSIBLE_SSH_CONTROL_PATH_DIR": paths.PRIVATE,
        "PIP_NO_INDEX": "1",
        "PIP_FIND_LINKS": wheelhouse.as_uri(),
    }
    return kept | {name: str(value) for name, value in ours.items()}


def execute(argv: list[str]) -> int:
    if not argv:
        raise LabError("name a command: lab/ctl exec -- kubectl get nodes")
    init = instance.require_up()
    if not instance.inside():
        # Outside is the last place with a network, should the image's requirements have changed.
        variables = environment(build.wheelhouse())
        os.environ.clear()
        os.environ.update(variables)
        _join_namespaces(init)
    os.chdir(paths.CHECKOUT)

    # Only a child can enter the process namespace, so this process stays as its relay.
    watched = {*_FORWARDED, signal.SIGCHLD}
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_BLOCK, watched)
    command = [*DIES_WITH_CALLER, *argv]
    child = os.posix_spawnp(command[0], command, os.environ, setsigmask=(), setsigdef=(signal.SIGPIPE, signal.SIGXFSZ))
    while True:
        received = signal.sigwaitinfo(watched)
        if received.si_signo == signal.SIGCHLD:
            ended, status = os.waitpid(child, os.WNOHANG)
            if ended:
                code = os.waitstatus_to_exitcode(status)
                return code if code >= 0 else 128 - code
        elif received.si_pid:  # the terminal's signals have no sender, and reach the child by themselves
            os.kill(child, received.si_signo)


def _join_namespaces(pid: int) -> None:
    namespaces = [os.open(f"/proc/{pid}/ns/{kind}", os.O_RDONLY) for kind in ("net", "pid", "mnt")]
    for namespace in namespaces:
        os.setns(namespace)
        os.close(namespace)
