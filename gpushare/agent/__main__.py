"""Runs the agent in its pod. The chart sets the environment and the mounts."""

from __future__ import annotations

import logging
import os
import signal
import socket
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from .. import __version__
from .hardware import CdiSpecs
from .kube import Api
from .node import Agent

STEP_SECONDS = 0.5
STUCK_AFTER_SECONDS = 60
HEALTH_PORT = 9400


class Health(ThreadingHTTPServer):
    address_family = socket.AF_INET6 if ":" in os.environ.get("POD_IP", "") else socket.AF_INET

    def __init__(self, agent: Agent) -> None:
        super().__init__(("", HEALTH_PORT), HealthRequest)
        self.agent = agent
        self.last_step = time.monotonic()


class HealthRequest(BaseHTTPRequestHandler):
    server: Health
    timeout = 5

    def do_GET(self) -> None:
        alive = time.monotonic() - self.server.last_step < STUCK_AFTER_SECONDS
        checks = {"/livez": alive, "/readyz": alive and self.server.agent.ready}
        self.send_response(404 if self.path not in checks else 200 if checks[self.path] else 503)
        self.end_headers()

    def log_message(self, *_: object) -> None:
        """Kubelet's probes would drown the log."""


def main() -> None:
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    node_name = os.environ["NODE_NAME"]
    logging.info("gpushare %s on %s", __version__, node_name)

    stopping = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stopping.set())

    api = Api()
    node = api.follow("/api/v1/nodes", node_name)
    config = api.follow(f"/api/v1/namespaces/{os.environ['POD_NAMESPACE']}/configmaps", os.environ["CONFIG_MAP"])
    cdi = CdiSpecs([Path("/host/cdi/static"), Path("/host/cdi/dynamic")])
    agent = Agent(api, node_name, os.environ["POD_UID"], Path("/var/lib/kubelet/device-plugins"), cdi)
    health = Health(agent)
    threading.Thread(target=health.serve_forever, daemon=True).start()

    try:
        while not stopping.wait(STEP_SECONDS):
            if node.latest and config.latest:
                agent.step(node.latest, config.latest)
            health.last_step = time.monotonic()
    finally:
        agent.stop()


if __name__ == "__main__":
    main()
