"""`make gpu-check`, on a simulated card."""

import os
import sys

import pytest

from dev.gpu_check import agrees
from tests.support import ROOT, run


@pytest.fixture
def cards(machine):
    return machine("rtx3060", "t4")


@pytest.fixture
def check(cards, tmp_path):
    smi = tmp_path / "nvidia-smi"
    smi.write_text(f'#!/bin/sh\nexec {sys.executable} {ROOT}/tests/simgpu/smi_standin.py "$@"\n')
    smi.chmod(0o755)
    env = {**cards.env, "PATH": f"{tmp_path}:{os.environ['PATH']}"}
    return lambda **more: run(sys.executable, "-m", "dev.gpu_check", cwd=ROOT, env={**env, **more})


def test_it_passes_where_all_three_readings_agree(check):
    done = check()
    assert (done.returncode, done.stdout.count("ok    ")) == (0, 5), done.stdout
    assert "agree on 7 of 10 fields" in done.stdout


def test_it_fails_on_each_figure_that_differs(check):
    done = check(SMI_ADDS_MIB="40")
    assert (done.returncode, done.stdout.count("FAILED")) == (1, 4), done.stdout
    assert "memory_total_mib is 12288, but nvidia-smi says 12328" in done.stdout


def test_it_says_why_a_probe_or_nvidia_smi_does_not_run(check, cards):
    cards.corrupt(0)
    assert "FAILED  a probe did not compute: the GPU computed" in check().stdout
    assert "FAILED  nvidia-smi does not run" in check(PATH="/nowhere").stdout


def test_what_only_one_side_can_report_is_a_difference():
    assert [agrees(*pair, 1) for pair in ((None, "[N/A]"), (None, "N/A"), (None, "70"), (70, "N/A"))] == [
        True,
        True,
        False,
        False,
    ]
