"""What the machine does with no server in the way."""

import functools
import os
import socket
import statistics
import threading
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import pyarrow as pa

SOCKET, DISK = "one bare socket", "a plain write and sync"


def bare_socket(buffers: Sequence[pa.Buffer]) -> float:
    """Times sending through one loopback connection."""

    def send(address: tuple[str, int]) -> None:
        with socket.create_connection(address) as sender:
            for buffer in buffers:
                sender.sendall(buffer)

    start = time.perf_counter()
    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=send, args=(listener.getsockname(),)).start()
        with listener.accept()[0] as receiver:
            room = bytearray(256 << 10)
            while receiver.recv_into(room):
                pass
    return time.perf_counter() - start


@functools.cache
def socket_rate() -> float:
    """Bytes a second through one loopback connection, from memory that is larger than the caches."""
    data = pa.py_buffer(b"\1" * (1 << 30))
    return len(data) / statistics.median(bare_socket([data]) for _ in range(3))


def write_and_sync(path: Path, buffers: Sequence[pa.Buffer], *, sync_each: bool = False) -> float:
    """Times writing a new file, and removes it."""
    start = time.perf_counter()
    with path.open("wb", buffering=0) as file:
        for buffer in buffers:
            file.write(buffer)
            if sync_each:
                os.fdatasync(file.fileno())
        os.fdatasync(file.fileno())
    seconds = time.perf_counter() - start
    path.unlink()
    return seconds


def on_warm_pages(directory: Path, size: int, work: Callable[[], float]) -> Callable[[], float]:
    """Has `work` start on a page cache of which `size` bytes have just been used and freed.

    A virtual machine may give idle pages back to its host, and whoever touches
    them next would pay several times the cost of the write.
    """

    def run() -> float:
        block = pa.py_buffer(bytes(2 << 20))  # a huge page, of which writers may use all or part
        write_and_sync(directory / "warm", [block] * (1 + size // len(block)))
        os.sync()
        return work()

    return run
