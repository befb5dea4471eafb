"""These tests need the default lab, with nothing installed: lab/ctl exec -- pytest tests/cluster"""

import pytest

from tests.cluster.lab import Lab


@pytest.fixture(scope="session")
def lab():
    return Lab()


@pytest.fixture(autouse=True)
def tidy(lab):
    yield
    lab.kubectl("delete", "pods,poddisruptionbudgets", "--all")
    for host in ("tower", "rack"):
        lab.gpu(host, "heal")
