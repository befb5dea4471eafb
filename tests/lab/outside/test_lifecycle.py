"""Starts and stops small labs, so none may be up: pytest tests/lab/outside"""

import contextlib
import os
import signal
import subprocess
import time
from pathlib import Path

import pytest

from lab import cgroups, instance, paths

CTL = paths.SOURCE / "ctl"
ONE_NODE = ["--node", "solo:k3s:t4"]
# Counters and random values, which change with no help from the lab.
RESTLESS_SYSCTLS = (
    "fs/aio-nr fs/dentry-state fs/file-nr fs/inode- fs/quota/ kernel/ns_last_pid kernel/perf_event_max_sample_rate "
    "kernel/pty/nr kernel/random/ net/netfilter/nf_conntrack_count"
)


def ctl(*argv, check=True, **options):
    done = subprocess.run([CTL, *argv], capture_output=True, text=True, timeout=900, **options)
    assert not (check and done.returncode), done.stderr
    return done


def machine_state():
    state = {"mounts": Path("/proc/self/mounts").read_text(), "routes": Path("/proc/net/route").read_text()}
    for file in Path("/proc/sys").rglob("*"):
        name = str(file.relative_to("/proc/sys"))
        if file.is_file() and file.stat().st_mode & 0o400 and not name.startswith(tuple(RESTLESS_SYSCTLS.split())):
            with contextlib.suppress(OSError):
                state[name] = file.read_text()
    for folder in ("/dev", "/sys/class/net", "/run/netns"):
        state[folder] = sorted(Path(folder).glob("*"))
    state["hosts"] = Path("/etc/hosts").read_text()
    state["hierarchies"] = [row.split(":")[:2] for row in Path("/proc/self/cgroup").read_text().splitlines()]
    state["cgroups"] = [path for path, _, _ in cgroups.ROOT.walk() if path.name.startswith(("gpu-lab", "kubepods"))]
    state["processes"] = lab_processes()
    state["run folder"] = paths.RUN.exists()
    return state


def lab_processes():
    found = []
    for file in Path("/proc").glob("[0-9]*/cgroup"):
        with contextlib.suppress(OSError):
            if "gpu-lab" in file.read_text() and file.with_name("cmdline").read_bytes():
                found.append(int(file.parent.name))
    return found


@contextlib.contextmanager
def machine_left_as_it_was():
    if instance.init_pid():
        pytest.exit("these tests start labs of their own: run lab/ctl down first", returncode=1)
    ctl("down")
    before = machine_state()
    try:
        yield
        after = machine_state()
    finally:
        ctl("down")
    # A module that the kernel loaded on demand brings new sysctls with it.
    assert {name: after.get(name) for name in before} == before


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


def up_until_nodes_boot():
    up = subprocess.Popen([CTL, "up", *ONE_NODE], stderr=subprocess.PIPE, text=True, start_new_session=True)
    assert any("nodes to be Ready" in line for line in up.stderr)
    return up


def test_ctrl_c_during_up_leaves_nothing():
    with machine_left_as_it_was():
        up = up_until_nodes_boot()
        os.killpg(up.pid, signal.SIGINT)
        assert "interrupted" in up.communicate()[1]
        assert up.returncode == 130


def test_up_and_down_clear_what_a_crash_left():
    with machine_left_as_it_was():
        up = up_until_nodes_boot()
        up.kill()
        up.communicate()
        assert "clearing" in ctl("up", *ONE_NODE).stderr

        instance.kill()
        assert ctl("status", check=False).returncode == 1
        assert "lab/ctl up" in ctl("exec", "--", "true", check=False).stderr
        ctl("down")


def test_a_lab_whose_record_is_deleted_ends_by_itself():
    with machine_left_as_it_was():
        ctl("up", *ONE_NODE)
        instance.READY.unlink()
        wait_until(lambda: instance.init_pid() is None)
        ctl("down")


def test_a_failed_start_gives_the_reason_and_leaves_nothing(tmp_path):
    (tmp_path / "images").mkdir()
    (tmp_path / "images/broken.tar").write_text("not an archive")
    with machine_left_as_it_was():
        failed = ctl("up", *ONE_NODE, check=False, env={**os.environ, "LAB_UPSTREAM": str(tmp_path)})
        assert failed.returncode == 1
        assert "broken.tar must hold one named image" in failed.stderr


def test_down_spares_a_process_that_inherited_the_labs_pid():
    with machine_left_as_it_was(), subprocess.Popen(["cat"], stdin=subprocess.PIPE) as bystander:
        paths.RUN.mkdir(parents=True)
        (paths.RUN / "init").write_text(f"{bystander.pid} an earlier start time")
        ctl("down")
        assert bystander.poll() is None


class TestRunningLab:
    OPTIONS = ("--node=gpu:containerd:t4", "--node=new:k3s:t4", "--bare=new", "--node-name=gpu=gpu.example.test")

    @pytest.fixture(scope="class", autouse=True)
    @classmethod
    def running(cls):
        with machine_left_as_it_was():
            ctl("up", *cls.OPTIONS)
            yield
            ctl("down")

    def test_up_again_changes_nothing(self):
        init = instance.init_pid()
        assert "already up" in ctl("up", *self.OPTIONS).stderr
        assert "lab/ctl down" in ctl("up", *ONE_NODE, check=False).stderr
        assert instance.init_pid() == init

    def test_options_choose_the_nodes(self):
        nodes = ctl("exec", "--", "kubectl", "get", "nodes", "-o", "name").stdout
        assert nodes.split() == ["node/gpu.example.test", "node/new"]
        for host, is_bare in {"gpu": False, "new": True}.items():
            found = ctl("exec", "--", "ssh", host, "ls /dev /usr/bin; ldconfig -p").stdout
            assert ("nvidia" not in found) == is_bare

    def test_exec_passes_input_and_exit_status(self):
        done = ctl("exec", "--", "sh", "-c", "cat; exit 7", input="hello", check=False)
        assert (done.stdout, done.returncode) == ("hello", 7)
        assert ctl("exec", "--", "no-such-program", check=False).returncode == 127

    def test_each_of_several_callers_passes_its_own_signal(self):
        script = "trap 'exit 11' TERM; trap 'exit 12' INT; echo; while :; do sleep 0.1; done"
        callers = [subprocess.Popen([CTL, "exec", "--", "sh", "-c", script], stdout=subprocess.PIPE) for _ in range(2)]
        for caller in callers:
            caller.stdout.readline()
        for caller, number in zip(callers, (signal.SIGTERM, signal.SIGINT), strict=True):
            caller.send_signal(number)
        assert [caller.wait(60) for caller in callers] == [11, 12]

    def test_a_killed_caller_takes_its_command_with_it(self):
        with subprocess.Popen(
            [CTL, "exec", "--", "sh", "-c", "echo; exec sleep 600"], stdout=subprocess.PIPE
        ) as caller:
            caller.stdout.readline()
            caller.kill()
            assert caller.communicate(timeout=60)[0] == b""

    def test_ctl_works_from_within_the_lab_but_cannot_stop_it(self):
        ctl("exec", "--", CTL, "gpu", "gpu", "unloaded")
        refused = ctl("exec", "--", "ssh", "gpu", "nvidia-ctk cdi generate", check=False)
        assert "failed to initialize NVML" in refused.stderr
        assert "from within" in ctl("exec", "--", CTL, "down", check=False).stderr
        ctl("exec", "--", CTL, "status")
