"""A TCP relay on loopback that can add latency, or fall silent as a cut network does."""

import queue
import socket
import threading
import time
from contextlib import suppress


class Relay:
    def __init__(self, target):
        host, port = target.removeprefix("http://").split(":")
        self._target = (host, int(port))
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._open = threading.Event()
        self._open.set()
        self._only = b""
        self.delay = 0.0  # in seconds, in each direction
        self.address = f"127.0.0.1:{self._listener.getsockname()[1]}"
        threading.Thread(target=self._accept, daemon=True).start()

    def cut(self, only=None):
        """Silences every connection, or those whose first bytes hold `only`."""
        self._only = only or b""
        self._open.clear()

    def mend(self):
        self._open.set()

    def _accept(self):
        while True:
            near, _ = self._listener.accept()
            with suppress(OSError):
                far = socket.create_connection(self._target)
                openings = []
                for ends in ((near, far), (far, near)):
                    ends[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=self._pump, args=(*ends, openings), daemon=True).start()

    def _pump(self, source, sink, openings):
        chunks = queue.Queue(16)
        threading.Thread(target=self._receive, args=(source, chunks), daemon=True).start()
        with suppress(OSError), source:
            while True:
                data, due = chunks.get()
                if data and len(openings) < 2:
                    openings.append(data)
                if not data or any(self._only in opening for opening in openings):
                    self._open.wait()
                time.sleep(max(0, due - time.monotonic()))
                if not data:
                    break
                sink.sendall(data)
            sink.shutdown(socket.SHUT_WR)

    def _receive(self, source, chunks):
        """Reads ahead of `_pump`, so that the delays of consecutive chunks overlap."""
        with suppress(OSError):
            while data := source.recv(1 << 16):
                chunks.put((data, time.monotonic() + self.delay))
        chunks.put((b"", 0))
