"""The agent against a stand-in for kubelet's side of the gRPC protocol. tests/cluster has the real kubelet."""

import json
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
import pytest

from gpushare.agent import node as agent_module
from gpushare.agent.hardware import AccessLost, CdiSpecs, NoDriver
from gpushare.agent.kube import ApiError
from gpushare.agent.protocol import messages
from gpushare.slices import Card
from tests.support import DEFAULT, MEM, eventually, gpu

CARDS = [Card.from_dict(gpu("rtx3060")), Card.from_dict(gpu("t4", 1))]


class Bench:
    """Plays kubelet and the API server around one agent."""

    def __init__(self, folder):
        self.folder = folder
        self.cards, self.profiles, self.label = list(CARDS), [DEFAULT], "default"
        self.lists, self.channels, self.alive, self.report = {}, {}, set(), None
        self.name_in_cdi(CARDS)
        self.start_kubelet()
        self.agent = agent_module.Agent(self, "n", "uid", folder, CdiSpecs([folder]), self.read_cards)

    def read_cards(self):
        if isinstance(self.cards, Exception):
            raise self.cards
        return self.cards

    def unfinished_pods(self, _node):
        if isinstance(self.alive, Exception):
            raise self.alive
        return self.alive

    def annotate(self, _node, _key, value):
        self.report = json.loads(value)

    def name_in_cdi(self, cards):
        spec = {"kind": "nvidia.com/gpu", "devices": [{"name": card.uuid} for card in cards]}
        for old in self.folder.glob("*.json"):
            old.unlink()
        (self.folder / f"nvidia-{len(cards)}.json").write_text(json.dumps(spec))

    def start_kubelet(self):
        handler = grpc.unary_unary_rpc_method_handler(self.register, messages.Register.FromString)
        service = grpc.method_handlers_generic_handler("v1beta1.Registration", {"Register": handler})
        self.kubelet = grpc.server(ThreadPoolExecutor(1), handlers=[service])
        self.kubelet.add_insecure_port(f"unix://{self.folder}/kubelet.sock")
        self.kubelet.start()

    def stop_kubelet(self):
        self.kubelet.stop(None).wait()
        for channel in self.channels.values():
            channel.close()
        for socket in self.folder.glob("*.sock"):
            socket.unlink()
        self.lists = {}

    def register(self, request, _context):
        channel = self.channels[request.resource] = grpc.insecure_channel(f"unix://{self.folder}/{request.endpoint}")
        stream = channel.unary_stream("/v1beta1.DevicePlugin/ListAndWatch", None, messages.DeviceList.FromString)(b"")
        threading.Thread(target=self.receive, args=(request.resource, stream, self.lists), daemon=True).start()
        return b""

    def receive(self, resource, stream, lists):
        try:
            for message in stream:
                lists[resource] = [device.id for device in message.devices]
        except grpc.RpcError:
            return

    def allocate(self, ids):
        request = messages.IdsPerContainer(containers=[messages.Ids(ids=ids)]).SerializeToString()
        call = self.channels[MEM].unary_unary("/v1beta1.DevicePlugin/Allocate", None, messages.Grants.FromString)
        return call(request).containers[0]

    def hold(self, uid, ids):
        entry = {"PodUID": uid, "ResourceName": MEM, "DeviceIDs": {"-1": ids}}
        (self.folder / "kubelet_internal_checkpoint").write_text(json.dumps({"Data": {"PodDeviceEntries": [entry]}}))
        self.alive = {uid}

    def step(self):
        node = {"metadata": {"labels": {"fractional.gpu/profile": self.label}}}
        self.agent.step(node, {"data": {"profiles.json": json.dumps(self.profiles)}})

    def settles_on(self, counts):
        def reached():
            self.step()
            return {resource: len(ids) for resource, ids in self.lists.items()} == counts

        eventually(reached, seconds=15)


@pytest.fixture
def bench(monkeypatch):
    monkeypatch.setattr(agent_module, "HARDWARE_SECONDS", 0)
    monkeypatch.setattr(agent_module, "PODS_SECONDS", 0)
    # pytest's own folders are too deep for a socket's path.
    with tempfile.TemporaryDirectory() as folder:
        made = Bench(Path(folder))
        made.settles_on({MEM: 11 + 14})
        yield made
        made.agent.stop()
        made.stop_kubelet()


def test_a_container_gets_its_card_through_cdi(bench):
    grant = bench.allocate(bench.lists[MEM][-3:])
    assert [device.name for device in grant.cdi_devices] == [f"nvidia.com/gpu={CARDS[1].uuid}"]
    assert {v.name: v.value for v in grant.envs} == {
        "NVIDIA_VISIBLE_DEVICES": CARDS[1].uuid,
        "GPUSHARE_MEMORY_MIB": "3072",
    }


def test_it_registers_again_after_kubelet_restarts_and_is_not_ready_between(bench):
    bench.stop_kubelet()
    eventually(lambda: bench.step() or not bench.agent.ready)
    bench.start_kubelet()
    bench.settles_on({MEM: 25})
    bench.step()
    assert bench.agent.ready


def test_a_card_that_no_cdi_spec_names_is_withheld_with_the_reason(bench):
    bench.name_in_cdi(CARDS[:1])
    (bench.folder / "broken.yaml").write_text("{")
    bench.settles_on({MEM: 11})
    assert bench.agent.ready
    assert "nvidia-ctk cdi generate" in bench.report["cards"][1]["problem"]


def test_without_a_driver_it_offers_nothing_and_says_why(bench):
    bench.cards = NoDriver("NVML does not start")
    bench.settles_on({MEM: 0})
    assert bench.report["problem"] == "NVML does not start"


def test_it_makes_way_for_a_new_container_when_its_devices_are_taken(bench):
    bench.cards = AccessLost("Unknown Error")
    with pytest.raises(SystemExit, match="Unknown Error"):
        bench.step()


def test_each_card_is_sold_under_one_name(bench):
    bench.profiles = [{**DEFAULT, "gpus": [{"match": {"product": "*T4"}, "resource": "a.b/c", "shares": 4}]}]
    bench.settles_on({MEM: 11, "a.b/c": 4})


def test_a_card_is_not_cut_anew_while_a_pod_holds_the_old_slices(bench):
    bench.hold("old", bench.lists[MEM][:2])
    bench.profiles = [{**DEFAULT, "unit": "2Gi"}]
    bench.settles_on({MEM: 7})
    assert bench.report["cards"][0]["holders"] == {"old": [MEM, 1024, 1]}

    bench.alive = ApiError("down")
    bench.step()
    assert bench.report["cards"][0]["slices"] == 0

    bench.alive = set()
    bench.settles_on({MEM: 5 + 7})


def test_a_grant_that_the_checkpoint_lacks_as_yet_also_holds_the_card(bench, monkeypatch):
    monkeypatch.setattr(agent_module, "CHECKPOINT_LAG_SECONDS", 3600)
    bench.allocate(bench.lists[MEM][:1])
    bench.profiles = [{**DEFAULT, "unit": "2Gi"}]
    bench.settles_on({MEM: 7})
    monkeypatch.setattr(agent_module, "CHECKPOINT_LAG_SECONDS", 0)
    bench.settles_on({MEM: 12})


def test_a_label_that_names_no_profile_leaves_the_last_one_in_force(bench):
    bench.label = "typo"
    bench.settles_on({MEM: 25})
    assert "typo names none of the profiles (default); profile default stays in force" in bench.report["problem"]


def test_under_another_strategy_it_sells_nothing(bench):
    bench.profiles = [{"name": "default", "strategy": "exclusive"}]
    bench.settles_on({MEM: 0})
    assert bench.agent.ready
