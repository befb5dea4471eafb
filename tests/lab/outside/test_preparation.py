"""Prerequisites, options and build stages; none of these starts a lab."""

import shutil
import subprocess

import pytest

from lab import paths, stages, topology
from lab.shell import LabError


@pytest.fixture
def preflight(tmp_path):
    """Runs the checks, with no .venv, on a made-up machine that has everything but what a test takes away."""
    programs = tmp_path / "bin"
    programs.mkdir()
    (programs / "dirname").symlink_to(shutil.which("dirname"))
    (tmp_path / "lab").mkdir()
    for script in ("ctl", "preflight", "debian-mirror"):
        shutil.copy(paths.SOURCE / script, tmp_path / "lab")

    def run(mirror="http://mirror.invalid/debian", **changes):
        machine = {"uname": '[ "$1" = -s ] && echo Linux || echo x86_64', "id": "echo 0", "stat": "echo ext4"}
        machine |= {"unshare": "", "setpriv": "", "mount": "", "micromamba": "", "make": "", "apt-get": ""}
        for name, script in (machine | {"grep": "exit 1"} | changes).items():
            if script is not None:
                (programs / name).write_text(f"#!/bin/sh\n{script}\n")
                (programs / name).chmod(0o755)
        environment = {"PATH": str(programs), "LAB_DEBIAN_MIRROR": mirror}
        return subprocess.run([tmp_path / "lab/ctl", "preflight"], env=environment, capture_output=True, text=True)

    return run


def test_a_fit_machine_passes_in_silence(preflight):
    done = preflight()
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize(
    ("changes", "advice"),
    [
        ({"id": "echo 1000"}, "sudo"),
        ({"uname": "echo Darwin"}, "virtual machine"),
        ({"micromamba": None}, "install micromamba"),
        ({"setpriv": None}, "util-linux"),
        ({"unshare": "exit 1"}, "privileged"),
        ({"mirror": ""}, "set LAB_DEBIAN_MIRROR"),
        ({"stat": "echo overlayfs"}, "move the checkout"),
    ],
)
def test_a_missing_prerequisite_gets_one_line(preflight, changes, advice):
    done = preflight(**changes)
    (line,) = done.stderr.splitlines()
    assert advice in line
    assert done.returncode == 1


@pytest.mark.parametrize(
    ("nodes", "bare", "renames", "complaint"),
    [
        (["a:docker"], [], [], "k3s or containerd"),
        (["a:k3s:rtx9"], [], [], "no card 'rtx9'"),
        (["../a:k3s"], [], [], "lower-case"),
        (["a:k3s", "a:k3s"], [], [], "same name"),
        (None, ["towr"], [], "no node towr"),
        (None, [], ["rack"], "NAME=OTHER"),
    ],
)
def test_a_wrong_option_is_named(nodes, bare, renames, complaint):
    with pytest.raises(LabError, match=complaint):
        topology.parse(nodes, bare, renames, None)


def test_a_stage_is_rebuilt_only_after_an_edit_or_an_interruption(tmp_path, monkeypatch):
    monkeypatch.setattr(paths, "STATE", tmp_path)
    monkeypatch.setattr(paths, "BUILD", tmp_path / "build")
    source, built = tmp_path / "source", []
    source.write_text("one")

    def interrupted(folder):
        (folder / "half").touch()
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        stages.stage("part", "a part", [source], interrupted)
    first = stages.stage("part", "a part", [source], built.append)
    assert not (first / "half").exists()
    stages.stage("part", "a part", [source], built.append)
    source.write_text("two")
    second = stages.stage("part", "a part", [source], built.append)
    assert built == [first, second]
