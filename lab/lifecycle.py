"""`up` and `down`."""

import shutil
import signal
import subprocess
import sys

from lab import build, cgroups, enter, instance, paths, stages, topology
from lab.shell import LabError, locked, say, tail

_LOCK = paths.STATE / "locks/lifecycle"
_LOCK_HOLDER = "another lab/ctl up or down"


def up(wanted: topology.Topology) -> None:
    with locked(_LOCK, _LOCK_HOLDER):
        if not instance.problem():
            if topology.load() != wanted:
                raise LabError("a lab with other nodes or another LAB_UPSTREAM is up: run lab/ctl down first")
            say("already up")
            return
        if paths.RUN.exists():
            say("clearing what the last lab left")
            _remove()
        built = build.everything(wanted)
        for folder in filter(None, vars(built).values()):
            stages.remove_older_versions(folder)
        try:
            _start(wanted, built)
        except BaseException:
            _remove()
            raise
    say(f"up: {', '.join(node.describe() for node in wanted.nodes)}")


def down() -> None:
    with locked(_LOCK, _LOCK_HOLDER):
        _remove()
    print("The lab is down.")


def _start(wanted: topology.Topology, built: build.Build) -> None:
    shutil.rmtree(paths.LOGS, ignore_errors=True)
    paths.LOGS.mkdir()
    paths.RUN.mkdir(mode=0o700)  # it holds keys, and the nodes' device files
    wanted.save()
    built.save()
    log = paths.LOGS / "init.log"
    with log.open("w") as errors:
        launcher = subprocess.Popen(
            [*cgroups.reserve(), sys.executable, "-m", "lab.init"],
            env=enter.environment(built.wheelhouse),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=errors,
            text=True,
            start_new_session=True,
        )
    try:
        for progress in launcher.stdout or ():
            say(progress.strip())
    finally:
        launcher.kill()
        launcher.wait()
    if instance.problem():
        raise LabError(f"could not start; the logs are in {paths.LOGS}\n{tail(log.read_text(), 40)}")


def _remove() -> None:
    if instance.inside():
        raise LabError("the lab cannot be stopped from within: run this outside lab/ctl exec")
    # A second Ctrl-C waits until the machine is clean.
    earlier = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT, signal.SIGTERM, signal.SIGHUP})
    try:
        instance.kill()
        cgroups.remove()
        if paths.RUN.exists():
            shutil.rmtree(paths.RUN)
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, earlier)
