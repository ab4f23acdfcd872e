"""Calls from a forked process, made for it by a fresh interpreter.

gRPC hangs in the child of a process that has a channel open, even with its fork support turned on.
So such a child starts one relay process, and gives each call a socket to it. The relay runs the
methods of `Call` that arrive there, and exits when the child does.
"""

import contextlib
import functools
import io
import os
import pickle
import signal
import socket
import subprocess
import sys
import threading
from multiprocessing.connection import Connection
from typing import Any, cast

import pyarrow as pa

from flightd._access import inline_secrets
from flightd._call import Access, Call, inherited
from flightd._errors import UnavailableError

_MAIN = "import sys; sys.path[:] = sys.argv[2:]; import flightd._relay as r; r.serve(sys.argv[1])"


def new_call(uri: str, access: Access, timeout: float | None) -> Call:
    """A call that works in this process."""
    if inherited():
        return cast(Call, _RelayedCall(uri, access, timeout))
    return Call(uri, access, timeout)


class _Pickler(pickle.Pickler):
    def reducer_override(self, obj: Any) -> Any:
        if not isinstance(obj, pa.RecordBatch):
            return NotImplemented
        # The pickle of a slice would hold all of its parent's buffers.
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, obj.schema) as writer:
            writer.write_batch(obj)
        return _read_batch, (sink.getvalue(),)


def _read_batch(stream: pa.Buffer) -> pa.RecordBatch:
    return pa.ipc.open_stream(stream).read_next_batch()


def _send(pipe: Connection, value: object) -> None:
    out = io.BytesIO()
    _Pickler(out, protocol=5).dump(value)
    pipe.send_bytes(out.getbuffer())


@functools.cache
def _relay(owner: int) -> tuple[socket.socket, subprocess.Popen[bytes]]:
    """The relay of the process with the id `owner`, and the socket that brings it calls."""
    ours, theirs = socket.socketpair()
    with theirs:
        command = [sys.executable, "-c", _MAIN, str(theirs.fileno()), *sys.path]
        return ours, subprocess.Popen(command, stdin=subprocess.DEVNULL, pass_fds=[theirs.fileno()])


class _RelayedCall:
    def __init__(self, uri: str, access: Access, timeout: float | None) -> None:
        self.uri = uri
        control, _ = _relay(os.getpid())
        ours, theirs = socket.socketpair()
        with theirs:
            socket.send_fds(control, [b"."], [theirs.fileno()])
        self._pipe = Connection(ours.detach())
        _send(self._pipe, (uri, inline_secrets(access), timeout))

    def __getattr__(self, method: str) -> Any:
        return functools.partial(self._invoke, method)

    def _invoke(self, method: str, *args: object) -> object:
        try:
            _send(self._pipe, (method, args))
            result = self._pipe.recv()
        except (EOFError, ConnectionError) as error:
            _relay.cache_clear()
            raise UnavailableError("the process that relays calls after a fork died") from error
        if isinstance(result, Exception):
            raise result
        return result

    def close(self) -> None:
        self._pipe.close()


def serve(descriptor: str) -> None:
    """The relay's main function."""
    # Ctrl-C reaches the whole process group; what it means is for the child to decide.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    control = socket.socket(fileno=int(descriptor))
    while sockets := socket.recv_fds(control, 1, 1)[1]:
        threading.Thread(target=_serve_call, args=(Connection(sockets[0]),), daemon=True).start()
    # Threads may be blocked inside gRPC, which an orderly exit would wait for.
    os._exit(0)


def _serve_call(pipe: Connection) -> None:
    with (
        pipe,
        contextlib.suppress(EOFError, ConnectionError),
        contextlib.closing(Call(*pipe.recv())) as call,
    ):
        while True:
            method, args = pipe.recv()
            try:
                result = getattr(call, method)(*args)
            except Exception as error:
                result = error
            _send(pipe, result)
