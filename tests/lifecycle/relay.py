"""A TCP relay on loopback, whose line can be cut."""

import contextlib
import socket
import threading


class Relay:
    def __init__(self, host, port):
        self._target, self._open = (host, port), []
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port, self.is_cut = self._listener.getsockname()[1], False
        threading.Thread(target=self._accept, daemon=True).start()

    def cut(self):
        self.is_cut = True
        while self._open:
            _hang_up(self._open.pop())

    def _accept(self):
        while True:
            near, _ = self._listener.accept()
            if self.is_cut:
                near.close()
                continue
            far = socket.create_connection(self._target)
            self._open += [near, far]
            for ends in ((near, far), (far, near)):
                threading.Thread(target=_pump, args=ends, daemon=True).start()


def _pump(source, sink):
    with contextlib.suppress(OSError):
        while data := source.recv(1 << 16):
            sink.sendall(data)
    _hang_up(sink)


def _hang_up(end):
    with contextlib.suppress(OSError):
        end.shutdown(socket.SHUT_RDWR)
