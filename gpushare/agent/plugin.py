"""Serves one resource to kubelet."""

from __future__ import annotations

import hashlib
import logging
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import grpc

from . import allocator
from .allocator import Source
from .hardware import CDI_KIND
from .protocol import VERSION, messages

REGISTER_SECONDS = 5
_OPTIONS = messages.Options(get_preferred_allocation_available=True)

log = logging.getLogger(__name__)


class Plugin:
    def __init__(self, resource: str, folder: Path, changed: threading.Condition) -> None:
        self.resource = resource
        # Hashed because a socket's path may have only about 100 bytes.
        self._socket = folder / f"gpushare-{hashlib.sha256(resource.encode()).hexdigest()[:12]}.sock"
        self._changed = changed
        self._listed: dict[str, Source] = {}
        self._grants: list[tuple[float, list[str]]] = []
        self._server: grpc.Server | None = None
        self._streams = 0
        self._retired = False
        self._next_attempt = 0.0

    @property
    def connected(self) -> bool:
        return self._streams > 0

    def publish(self, listed: dict[str, Source]) -> None:
        with self._changed:
            if listed != self._listed:
                log.info("offering %d %s", len(listed), self.resource)
                self._listed = listed
                self._changed.notify_all()

    def granted_since(self, moment: float) -> list[str]:
        """IDs handed out so lately that kubelet's checkpoint may lack them. Earlier grants are forgotten."""
        with self._changed:
            self._grants = [grant for grant in self._grants if grant[0] >= moment]
            return [device_id for _, device_ids in self._grants for device_id in device_ids]

    def keep_registered(self) -> None:
        """A kubelet that restarts deletes our socket and waits to be called again."""
        if self._server is None or not self._socket.exists():
            self._listen()
        elif self.connected or time.monotonic() < self._next_attempt:
            return
        request = messages.Register(
            version=VERSION, endpoint=self._socket.name, resource=self.resource, options=_OPTIONS
        )
        kubelet = f"unix://{self._socket.with_name('kubelet.sock')}"
        try:
            with grpc.insecure_channel(kubelet, options=[("grpc.default_authority", "localhost")]) as channel:
                register: Any = channel.unary_unary(f"/{VERSION}.Registration/Register")
                register(request.SerializeToString(), timeout=REGISTER_SECONDS)
        except grpc.RpcError as error:
            log.warning("kubelet did not take the registration of %s: %s", self.resource, error.details())
            return
        log.info("registered %s", self.resource)
        # Kubelet opens its stream a moment after it answers.
        self._next_attempt = time.monotonic() + REGISTER_SECONDS

    def retire(self) -> None:
        """Ends the stream after its latest list, and stops serving."""
        with self._changed:
            self._retired = True
            self._changed.notify_all()
        if self._server:
            self._server.stop(grace=1).wait()

    def _listen(self) -> None:
        if self._server:
            self._server.stop(grace=None).wait()
        self._next_attempt = 0.0
        unary, stream = grpc.unary_unary_rpc_method_handler, grpc.unary_stream_rpc_method_handler
        handlers: dict[str, Any] = {
            "GetDevicePluginOptions": unary(lambda *_: _OPTIONS.SerializeToString()),
            "ListAndWatch": stream(self._list_and_watch),
            "GetPreferredAllocation": unary(self._prefer, messages.Wishes.FromString),
            "Allocate": unary(self._allocate, messages.IdsPerContainer.FromString),
        }
        service = grpc.method_handlers_generic_handler(f"{VERSION}.DevicePlugin", handlers)
        # Each stream keeps a worker, and an old stream may linger beside its successor.
        self._server = grpc.server(ThreadPoolExecutor(max_workers=8), handlers=[service])
        self._server.add_insecure_port(f"unix://{self._socket}")
        self._server.start()

    def _list_and_watch(self, _request: bytes, context: grpc.ServicerContext) -> Iterator[bytes]:
        def hang_up() -> None:
            with self._changed:
                self._streams -= 1
                self._changed.notify_all()

        with self._changed:
            if not context.add_callback(hang_up):
                return
            self._streams += 1
        sent = None
        while True:
            with self._changed:
                while self._listed is sent:
                    if self._retired or not context.is_active():
                        return
                    self._changed.wait()
                sent = self._listed
            devices = [messages.Device(id=device_id, health="Healthy") for device_id in sent]
            yield messages.DeviceList(devices=devices).SerializeToString()

    def _prefer(self, request: Any, _context: grpc.ServicerContext) -> Any:
        choices = [allocator.prefer(self._listed, w.available, w.must_include, w.size) for w in request.containers]
        return messages.IdsPerContainer(containers=[messages.Ids(ids=ids) for ids in choices]).SerializeToString()

    def _allocate(self, request: Any, context: grpc.ServicerContext) -> Any:
        response = messages.Grants()
        for container in request.containers:
            try:
                with self._changed:
                    source = allocator.grant(self._listed, container.ids, self.resource)
                    self._grants.append((time.monotonic(), list(container.ids)))
            except allocator.Refusal as refusal:
                log.warning("refused a container: %s", refusal)
                context.abort(grpc.StatusCode.RESOURCE_EXHAUSTED, str(refusal))
            log.info("granted %d MiB of %s", source.mib, source.uuid)
            granted = response.containers.add()
            granted.cdi_devices.add(name=f"{CDI_KIND}={source.uuid}")
            # CUDA images set this to "all", which the nvidia runtime would obey.
            granted.envs.add(name="NVIDIA_VISIBLE_DEVICES", value=source.uuid)
            granted.envs.add(name="GPUSHARE_MEMORY_MIB", value=str(source.mib))
        return response.SerializeToString()
