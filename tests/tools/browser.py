"""Debian's headless Chromium, and the dashboard over made-up nodes."""

import json
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

from gpushare.dashboard import site
from gpushare.overview import Silent, Watcher
from tests.support import DEBIAN
from tests.unit.watched import serving


@contextmanager
def chromium():
    with sync_playwright() as driver:
        browser = driver.chromium.launch(
            executable_path=DEBIAN / "chromium", args=["--disable-gpu", "--no-proxy-server"]
        )
        try:
            yield browser
        finally:
            browser.close()


@contextmanager
def dashboard(nodes, waiting=(), asked=None):
    """`nodes` maps names to status documents, or to None for a silent one; it may be changed meanwhile."""

    def fetch(watcher):
        if asked is not None:
            asked.append(watcher.node)
        if nodes[watcher.node] is None:
            raise Silent("its pod does not answer")
        return json.dumps(nodes[watcher.node]).encode()

    view = site.View(lambda: [Watcher(name, "ns", name, "", True) for name in nodes], lambda: waiting, fetch)
    with serving(site.pages(view.data)) as address:
        yield address
