"""A kubelet that has dropped NVIDIA's plugin, which runs on and does not notice."""

import itertools

import pytest

from plugins.module_utils._apply import node_rollout
from plugins.module_utils._base.findings import GpuError
from plugins.module_utils._model.components import PLUGIN, Home
from plugins.module_utils._observe.node_views import view_of
from plugins.module_utils._plan import node_states
from tests.support import node, parsed
from tests.unit.fake_cluster import FakeCluster

GPU, HOME = "nvidia.com/gpu", Home("gpu-sharing")
(PROFILE,) = parsed([{"name": "default", "strategy": "time-slicing", "replicas": 4}])
DAEMON_SET = {"metadata": {"name": PLUGIN, "generation": 1}, "status": {"observedGeneration": 1}}


class Kubelet(FakeCluster):
    """A second passes with each look. `offers` says what it publishes, given the times of the plugin's restarts."""

    def __init__(self, monkeypatch, offers):
        super().__init__({"/apis/apps/v1/namespaces/gpu-sharing/daemonsets": [DAEMON_SET]})
        self.offers, self.now, self.restarts = offers, 0, []
        monkeypatch.setattr(node_rollout, "polls", lambda _: itertools.count())
        monkeypatch.setattr(node_rollout, "time", self)
        labelling = {"kind": "Node", "name": "a", "labels": {}, "forget": False}
        self.desired = {"a": node_states.to_share(view_of(node("a")), PROFILE, {GPU: 4}, labelling, HOME, False)}
        self.rollout = node_rollout.Rollout(self, HOME, 300, may_evict=False)

    def monotonic(self):
        return self.now

    def list(self, path, *_, **__):
        if path == "/api/v1/nodes":
            self.now += 1
            return [node("a", allocatable={GPU: self.offers(self.now, self.restarts)})]
        return [self._plugin()] if path.endswith("/pods") else super().list(path)

    def delete(self, path):
        assert path.endswith(f"/pods/plugin-{len(self.restarts)}")
        self.restarts.append(self.now)

    def _plugin(self):
        name, owners = f"plugin-{len(self.restarts)}", [{"kind": "DaemonSet", "name": PLUGIN}]
        return {
            "metadata": {"name": name, "uid": name, "namespace": HOME.namespace, "ownerReferences": owners},
            "spec": {"nodeName": "a"},
            "status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]},
        }


def test_a_plugin_of_which_kubelet_offers_nothing_is_restarted(monkeypatch):
    cluster = Kubelet(monkeypatch, lambda _, restarts: 4 if restarts else 0)
    cluster.rollout.run(cluster.desired)
    assert (len(cluster.restarts), cluster.rollout.changed) == (1, True)


def test_one_that_waits_for_its_next_try_is_left_alone(monkeypatch):
    cluster = Kubelet(monkeypatch, lambda now, _: 4 if now > 40 else 0)
    cluster.rollout.run(cluster.desired)
    assert (cluster.restarts, cluster.rollout.changed) == ([], False)


@pytest.mark.parametrize(("offered", "restarts"), [(0, 1), (3, 0)])
def test_what_a_restart_does_not_cure_is_reported(monkeypatch, offered, restarts):
    cluster = Kubelet(monkeypatch, lambda *_: offered)
    with pytest.raises(GpuError, match="kubelet publishes"):
        cluster.rollout.run(cluster.desired)
    assert len(cluster.restarts) == restarts


def test_after_a_restart_the_old_plugins_amount_is_not_taken_for_the_new_ones(monkeypatch):
    cluster = Kubelet(monkeypatch, lambda now, _: 0 if 10 < now < 25 else 4)
    cluster.rollout.restart_plugins(cluster.desired)
    assert (len(cluster.restarts), cluster.now) == (1, 25)
