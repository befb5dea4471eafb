"""How the stand-in device plugins reach kubelet."""

import ctypes
import os
from pathlib import Path
from typing import TypeAlias

import grpc

from lab.pod_standins import process
from lab.pod_standins.process import Fatal, log
from lab.pod_standins.wire import field, pair

Methods: TypeAlias = "dict[str, grpc.RpcMethodHandler[bytes, bytes]]"
SOCKETS = Path("/var/lib/kubelet/device-plugins")
_IN_CREATE = 0x100


def serve(server: grpc.Server, socket: Path, methods: Methods) -> None:
    server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler("v1beta1.DevicePlugin", methods)])
    socket.unlink(missing_ok=True)
    server.add_insecure_port(f"unix://{socket}")
    server.start()


def register(socket: Path, resource: str, plugin_options: bytes) -> bool:
    request = pair("v1beta1", socket.name) + field(3, resource) + field(4, plugin_options)
    options = [("grpc.default_authority", "localhost"), ("grpc.initial_reconnect_backoff_ms", 100)]
    try:
        with grpc.insecure_channel(f"unix://{SOCKETS}/kubelet.sock", options) as channel:
            call: grpc.UnaryUnaryMultiCallable[bytes, bytes] = channel.unary_unary("/v1beta1.Registration/Register")
            call(request, timeout=5, wait_for_ready=True)
    except grpc.RpcError as error:
        log(f"Could not register device plugin: {error}")
        return False
    log(f"Registered device plugin for '{resource}' with Kubelet")
    return True


def reload_when_it_starts() -> None:
    libc = ctypes.CDLL(None)
    descriptor = libc.inotify_init()
    if libc.inotify_add_watch(descriptor, bytes(SOCKETS), _IN_CREATE) < 0:
        raise Fatal(f"failed to create FS watcher for {SOCKETS}")
    while True:
        if b"kubelet.sock\0" in os.read(descriptor, 4096):
            process.events.put("reload")
