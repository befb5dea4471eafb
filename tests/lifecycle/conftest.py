"""These tests need the default lab, with nothing installed: lab/ctl exec -- pytest tests/lifecycle"""

import pytest

from tests.cluster.lab import Lab
from tests.lifecycle import snapshot


@pytest.fixture(scope="session")
def lab():
    return Lab()


@pytest.fixture
def restored(lab):
    """Call it to assert that hosts and cluster are as before the test."""
    first = snapshot.take_at_rest(lab)
    yield lambda: snapshot.assert_restored(lab, first)
    # So that one failure does not become many.
    lab.kubectl("delete", "deployments,pods", "--all")
    if lab.traces():
        lab.play("uninstall", allow=["evict"])
