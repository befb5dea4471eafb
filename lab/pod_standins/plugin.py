"""`nvidia-device-plugin`: reads its config at start, on SIGHUP and when kubelet restarts, and at no other time."""

import queue
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import grpc
import pynvml

from lab.pod_standins import config, gpus, kubelet, mps, process, resources
from lab.pod_standins.allocation import Offer, write_cdi_specification
from lab.pod_standins.process import Fatal, log
from lab.pod_standins.wire import field, pair, parse

_OPTIONS = field(2, True)  # GetPreferredAllocation is available
_RETRY_SECONDS = 30
_APPLICATION_XIDS = {13, 31, 43, 45, 68, 109}


class Plugin:
    def __init__(self, offer: Offer) -> None:
        self._offer = offer
        self._resource = offer.sharing.resource
        self._cards = {device.card.uuid: device.card for device in offer.devices.values()}
        self._socket = kubelet.SOCKETS / f"nvidia-{self._resource.partition('/')[2]}.sock"
        self._failed_cards: queue.SimpleQueue[str | None] = queue.SimpleQueue()
        self._stopped = False
        self._server = grpc.server(ThreadPoolExecutor(4))

    def start(self) -> bool:
        if self._offer.sharing.strategy == "mps" and not mps.answers(self._offer.sharing):
            log("Failed to start plugin: error waiting for MPS daemon: error checking MPS daemon health")
            return False
        methods: kubelet.Methods = {
            "GetDevicePluginOptions": grpc.unary_unary_rpc_method_handler(lambda *_: _OPTIONS),
            "ListAndWatch": grpc.unary_stream_rpc_method_handler(self._list_and_watch),
            "GetPreferredAllocation": grpc.unary_unary_rpc_method_handler(self._prefer),
            "Allocate": grpc.unary_unary_rpc_method_handler(self._allocate),
        }
        kubelet.serve(self._server, self._socket, methods)
        process.in_background(self._watch_health)
        return kubelet.register(self._socket, self._resource, _OPTIONS)

    def stop(self) -> None:
        self._stopped = True
        self._server.stop(None).wait()
        self._socket.unlink(missing_ok=True)

    def _list_and_watch(self, _: bytes, context: grpc.ServicerContext) -> Iterator[bytes]:
        context.add_callback(lambda: self._failed_cards.put(None))
        health = dict.fromkeys(self._cards, "Healthy")
        while True:
            yield field(1, *(pair(name, health[device.card.uuid]) for name, device in self._offer.devices.items()))
            if not (card := self._failed_cards.get()):
                return
            health[card] = "Unhealthy"  # until the next reload

    def _prefer(self, request: bytes, _: grpc.ServicerContext) -> bytes:
        wishes = [parse(container) for container in parse(request)[1]]
        choices = [self._offer.prefer(_texts(wish[1]), _texts(wish[2]), sum(wish[3])) for wish in wishes]
        return field(1, *(field(1, *choice) for choice in choices))

    def _allocate(self, request: bytes, context: grpc.ServicerContext) -> bytes:
        try:
            return field(1, *(self._offer.grant(_texts(parse(container)[1])) for container in parse(request)[1]))
        except ValueError as error:
            reason = f'invalid allocation request for "{self._resource}": invalid request: {error}'
            context.abort(grpc.StatusCode.UNKNOWN, reason)

    def _watch_health(self) -> None:
        events = pynvml.nvmlEventSetCreate()
        for gpu in self._cards.values():
            with suppress(pynvml.NVMLError):
                pynvml.nvmlDeviceRegisterEvents(gpu.handle, pynvml.nvmlEventTypeXidCriticalError, events)
        while not self._stopped:
            try:
                event = pynvml.nvmlEventSetWait_v2(events, 5000)
                if event.eventData not in _APPLICATION_XIDS:
                    self._failed_cards.put(pynvml.nvmlDeviceGetUUID(event.device))
            except pynvml.NVMLError as error:
                if error.value != pynvml.NVML_ERROR_TIMEOUT:  # as upstream: if it cannot tell which, all are unhealthy
                    for card in self._cards:
                        self._failed_cards.put(card)
                    break
        pynvml.nvmlEventSetFree(events)


def _texts(values: list[bytes]) -> list[str]:
    return [value.decode() for value in values]


def _configured_plugins() -> list[Plugin]:
    settings = config.load()
    if settings.strategy == "mps" and settings.mig_strategy == "mixed":
        raise Fatal("using --mig-strategy=mixed is not supported with MPS")
    try:
        cards = gpus.discover()
    except Fatal as error:
        if settings.fail_on_init_error:
            raise
        log(f"{error}\nNo devices found. Waiting indefinitely.")
        return []
    named = resources.by_name(cards, settings.mig_strategy)
    if settings.strategy == "mps" and any(device.instance for devices in named.values() for device in devices):
        raise Fatal("sharing using MPS is not supported for MIG devices")
    offers = [Offer(settings, name, devices) for name, devices in named.items()]
    if any(strategy.startswith("cdi-") for strategy in settings.list_strategies):
        write_cdi_specification(offers, pynvml.nvmlSystemGetDriverVersion())
    return [Plugin(offer) for offer in offers]


def main() -> None:
    process.in_background(kubelet.reload_when_it_starts)
    event = None
    while event != "stop":
        plugins = _configured_plugins()
        event = process.next_event(None if all(plugin.start() for plugin in plugins) else _RETRY_SECONDS)
        for plugin in plugins:
            plugin.stop()
