"""What the stand-in programs share: how they start, fail and wait."""

import importlib
import os
import queue
import signal
import sys
import threading
import traceback
from collections.abc import Callable
from typing import Literal, NoReturn

Event = Literal["reload", "stop"]
events: queue.SimpleQueue[Event] = queue.SimpleQueue()


class Fatal(Exception):
    """Ends the program with this message."""


def launch(module: str) -> NoReturn:
    # Before the slow imports, so that an early signal is not lost.
    signal.signal(signal.SIGHUP, lambda *_: events.put("reload"))
    signal.signal(signal.SIGTERM, lambda *_: events.put("stop"))
    _end_on_failure(lambda: importlib.import_module(f"{__package__}.{module}").main())
    os._exit(0)


def in_background(work: Callable[[], object]) -> None:
    def run() -> None:
        # Only the main thread wakes up for a signal.
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGHUP, signal.SIGTERM})
        _end_on_failure(work)

    threading.Thread(target=run, daemon=True).start()


def next_event(timeout: float | None = None) -> Event | None:
    try:
        return events.get(timeout=timeout)
    except queue.Empty:
        return None


def wait_for_stop() -> None:
    while next_event() != "stop":
        pass


def log(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def _end_on_failure(work: Callable[[], object]) -> None:
    try:
        work()
    except Exception as error:
        log(str(error) if isinstance(error, Fatal) else traceback.format_exc())
        os._exit(1)
