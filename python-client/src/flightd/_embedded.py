"""Attaches to the server of a data directory on this host.

The Go package `internal/attach` defines the paths and the lease protocol. Only attaching to a
running server is repeated here; the `flightd` executable starts one.
"""

import contextlib
import itertools
import json
import os
import socket
import stat
import subprocess
import threading
import weakref
from collections.abc import Iterator
from typing import Any
from urllib.parse import quote

from flightd._binary import find_binary
from flightd._call import Access, Json, disconnect
from flightd._errors import (
    DeadlineExceededError,
    Error,
    InternalError,
    InvalidArgumentError,
    NotFoundError,
    PermissionDeniedError,
    UnavailableError,
)
from flightd._version import check_server_version

# It covers a server that is draining its calls before it exits.
_REPLY_TIMEOUT = 60.0
# A second start is needed only if the server exits before this process attaches.
_MAX_STARTS = 5
_ERRORS_BY_EXIT_CODE: dict[int, type[Error]] = {
    2: InvalidArgumentError,
    3: NotFoundError,
    5: PermissionDeniedError,
    6: UnavailableError,
}


class ServerLease:
    """A connection that keeps a server running until this object is freed."""

    def __init__(self, connection: socket.socket, status: Json, access: Access) -> None:
        self.uri = f"grpc+unix://{quote(status['socket'])}"
        self.connection = connection
        self.directory_id: tuple[int, int] | None = None
        # At exit, other handlers may still make calls.
        weakref.finalize(self, _close_connections, connection, self.uri, access).atexit = False

    def is_open(self) -> bool:
        try:
            self.connection.recv(1)
        except BlockingIOError:
            return True
        except OSError:
            pass
        return False


def _close_connections(connection: socket.socket, uri: str, access: Access) -> None:
    disconnect(uri, access)
    connection.close()


# The clients and unpickled handles of one directory share a lease.
_leases: weakref.WeakValueDictionary[tuple[str, bool, Access], ServerLease] = weakref.WeakValueDictionary()
_attach_lock = threading.RLock()


class DataDirectory:
    """One client's use of a data directory, whose `path` is absolute. It holds a lease between calls."""

    def __init__(self, path: str, read_only: bool) -> None:
        self.path = path
        self.read_only = read_only
        # From `close` until the next call.
        self.is_closed = False
        self._lease: ServerLease | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return DataDirectory, (self.path, self.read_only)

    def close(self) -> None:
        self._lease, self.is_closed = None, True

    @contextlib.contextmanager
    def use_server(self, access: Access) -> Iterator[str]:
        """Yield the server's URI, and keep the server running even if the client is closed meanwhile."""
        lease = self.acquire_lease(access)
        try:
            yield lease.uri
        finally:
            del lease  # which a saved traceback would otherwise hold

    def acquire_lease(self, access: Access, *, create: bool = False) -> ServerLease:
        """Return a lease on the server, which is started if it is not running."""
        self.is_closed = False
        directory_id = self._identify()
        if directory_id is None and not create:
            self._lease = None
            raise NotFoundError(f"{self.path} is not a data directory: it does not exist or has no FORMAT file")
        lease = self._lease
        if lease is None or lease.directory_id != directory_id or not lease.is_open():
            key = self.path, self.read_only, access
            with _attach_lock:
                lease = _leases.get(key)
                if lease is None or lease.directory_id != directory_id or not lease.is_open():
                    lease = _leases[key] = self._attach(access, create)
                self._lease = lease
        return lease

    def _identify(self) -> tuple[int, int] | None:
        """Return a value that changes when the directory is emptied or replaced, or None if it has no data."""
        try:
            info = os.stat(f"{self.path}/FORMAT")
        except FileNotFoundError, NotADirectoryError:
            return None
        except OSError as error:
            error_class = PermissionDeniedError if isinstance(error, PermissionError) else UnavailableError
            raise error_class(f"cannot open the data directory {self.path}: {error.strerror}") from None
        return info.st_ino, info.st_mtime_ns

    def _attach(self, access: Access, create: bool) -> ServerLease:
        for start_count in itertools.count():
            # A refused or closed connection means that no server is running.
            with contextlib.suppress(FileNotFoundError, NotADirectoryError, ConnectionError):
                lease = _request_lease(self._find_lease_socket(), access)
                lease.directory_id = self._identify()
                return lease
            if start_count == _MAX_STARTS:
                break
            self._start_server(create)
        raise UnavailableError(f"the server of {self.path} was unreachable after each of {_MAX_STARTS} starts")

    def _find_lease_socket(self) -> str:
        if not hasattr(socket, "AF_UNIX"):
            raise FileNotFoundError  # find_binary explains which platforms have a server
        data = os.stat(self.path)
        name = f"{data.st_dev & 0xFFFFFFFF:x}-{data.st_ino:x}-{'ro' if self.read_only else 'rw'}.sock"
        parent, uid = os.environ.get("FLIGHTD_RUNTIME_DIR") or "/tmp", os.geteuid()
        index = 0
        while True:
            runtime_directory = f"{parent}/flightd-{uid}-{index}"
            info = os.lstat(runtime_directory)
            if stat.S_ISDIR(info.st_mode) and not info.st_mode & 0o077 and info.st_uid == uid:
                return f"{runtime_directory}/{name}"
            index += 1

    def _start_server(self, create: bool) -> None:
        flags = f"--data={self.path}", f"--read-only={self.read_only}", f"--create={create}"
        command = [str(find_binary()), "start-embedded", *flags]
        result = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=False)
        if result.returncode:
            message = os.fsdecode(result.stderr).removeprefix("flightd: ").partition("\nUsage: ")[0].strip()
            raise _ERRORS_BY_EXIT_CODE.get(result.returncode, InternalError)(
                f"cannot open {self.path} with {command[0]}: {message or f'exit status {result.returncode}'}"
            )


def _request_lease(path: str, access: Access) -> ServerLease:
    with contextlib.ExitStack() as cleanup:
        connection = cleanup.enter_context(socket.socket(socket.AF_UNIX))
        connection.settimeout(_REPLY_TIMEOUT)
        try:
            connection.connect(path)
            connection.sendall(b"a")
            with connection.makefile("rb") as reader:
                line = reader.readline()
        except TimeoutError:
            raise DeadlineExceededError(f"the server at {path} did not reply within {_REPLY_TIMEOUT} s") from None
        except OSError as error:  # the executable reports a cause other than a missing server
            raise ConnectionError from error
        if not line.endswith(b"\n"):
            raise ConnectionError
        status = json.loads(line)
        try:
            check_server_version(status["version"])
        except InvalidArgumentError as error:
            raise InvalidArgumentError(f"{error}, or close the clients of process {status['pid']}") from None
        connection.setblocking(False)
        cleanup.pop_all()
        return ServerLease(connection, status, access)


def _close_inherited_leases() -> None:
    """A forked process keeps a server running only if it makes a call."""
    global _attach_lock
    _attach_lock = threading.RLock()
    for lease in _leases.values():
        lease.connection.close()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_close_inherited_leases)
