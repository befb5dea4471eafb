"""Puts a real kubelet into the state that two registrations in a moment leave by chance."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import grpc

from lab.pod_standins import kubelet
from lab.pod_standins.wire import field, pair
from tests.support import eventually


def bring_about(lab, node, resource, amount):
    """The end of one registration stops kubelet's endpoint, and the devices of another arrive after it."""
    sockets, is_stopped, is_over = (
        _root_of(lab, node) / kubelet.SOCKETS.relative_to("/"),
        threading.Event(),
        threading.Event(),
    )

    def late_devices(*_):
        is_stopped.wait()
        yield field(1, *(pair(f"late-{number}", "Healthy") for number in range(amount)))
        is_over.wait()

    servers = [_register(sockets / "late.sock", resource, late_devices)]
    try:
        servers.append(_register(sockets / "ended.sock", resource, lambda *_: iter(())))
        eventually(lambda: resource not in lab.offered(node))
        is_stopped.set()
        eventually(lambda: lab.offered(node).get(resource) == amount)
    finally:
        is_stopped.set()
        is_over.set()
        for server in servers:
            server.stop(None).wait()


def _register(socket, resource, list_and_watch):
    server = grpc.server(ThreadPoolExecutor(2))
    methods = {
        "GetDevicePluginOptions": grpc.unary_unary_rpc_method_handler(lambda *_: b""),
        "ListAndWatch": grpc.unary_stream_rpc_method_handler(list_and_watch),
    }
    kubelet.serve(server, socket, methods)
    with grpc.insecure_channel(
        f"unix://{socket.parent}/kubelet.sock", [("grpc.default_authority", "localhost")]
    ) as channel:
        channel.unary_unary("/v1beta1.Registration/Register")(
            pair("v1beta1", socket.name) + field(3, resource), timeout=30
        )
    return server


def _root_of(lab, node):
    mounts = lab.ssh(node, "readlink /proc/self/ns/mnt").strip()
    for process in sorted(Path("/proc").glob("[0-9]*"), key=lambda path: int(path.name)):
        with suppress(OSError):
            if str((process / "ns/mnt").readlink()) == mounts:
                return process / "root"
    raise AssertionError(f"no process of {node} is in sight")
