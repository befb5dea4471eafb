"""The stand-ins for NVIDIA's test programs keep the habits that make the originals hard to use."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from lab.images import LOADS
from tests.support import ROOT

LOAD = ("--no-dcgm-validation", "-t", "1004", "-d", "0.02", "-r", "0.01")


@pytest.fixture
def start(node, tmp_path):
    def run(program, *arguments, **variables):
        (tmp_path / program).unlink(missing_ok=True)
        (tmp_path / program).symlink_to(LOADS / "launch")
        path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
        env = {**node.env, "PATH": path, "PYTHONPATH": str(ROOT), **variables}
        done = subprocess.run([tmp_path / program, *arguments], env=env, cwd=tmp_path, capture_output=True, text=True)
        return done.returncode, done.stdout + done.stderr

    return run


def test_vectoradd_checks_its_answer(node, start):
    assert start("vectorAdd")[1].endswith("Test PASSED\nDone\n")
    node.corrupt(0)
    assert start("vectorAdd")[0] == 1


def test_dcgmproftester_refuses_another_driver_and_validation_on_geforce(start):
    assert start("dcgmproftester11", *LOAD)[0] == 244
    assert start("dcgmproftester13", *LOAD[1:])[0] == 223


def test_dcgmproftester_prints_either_format_or_passes_with_no_rate(node, start):
    assert "(4.80e+04 gflops)." in start("dcgmproftester13", *LOAD)[1]
    node.hold("384")
    assert "(24000.0 gflops)" in start("dcgmproftester13", *LOAD, STANDIN_DCGM="3")[1]
    assert start("dcgmproftester13", *LOAD, STANDIN_UNSUPPORTED="1") == (0, "All Tests Passed.\n")
