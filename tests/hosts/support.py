"""Runs the roles on the hosts of molecule/hosts."""

import json
from contextlib import contextmanager

from tests.support import ROOT, run

INVENTORY = ROOT / "tests/hosts/inventory.yml"
CASES = ROOT / "tests/cases"


def role(name, hosts, *options, fails=False, tasks="main", before=(), seconds=600, **variables):
    """`before` is a command that runs Ansible."""
    extra = {"role": name, "tasks": tasks, **{f"gpu_sharing_{key}": value for key, value in variables.items()}}
    playbook = ["ansible-playbook", ROOT / "tests/hosts/roles.yml", "-i", INVENTORY, "--limit", hosts]
    done = run(*before, *playbook, "-e", json.dumps(extra), *options, seconds=seconds)
    assert bool(done.returncode) == fails, done.stdout
    return done.stdout


def ssh(host, command, stdin=""):
    return run("ssh", host, command, stdin=stdin, check=True).stdout


def put(host, path, text):
    ssh(host, f"mkdir -p $(dirname {path}) && cat >{path}", stdin=text)


@contextmanager
def meanwhile(host, do, undo):
    ssh(host, do)
    try:
        yield
    finally:
        ssh(host, undo)
