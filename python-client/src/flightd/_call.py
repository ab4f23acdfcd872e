"""One Flight call to one node: the only code that touches gRPC."""

import contextlib
import ctypes
import functools
import json
import os
import weakref
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Concatenate

import pyarrow as pa
from pyarrow import flight

from flightd._errors import DeadlineExceededError, InternalError, UnavailableError, translate
from flightd._inline import InlineEncoder
from flightd._version import __version__

Json = dict[str, Any]

# The server refuses a client of another release.
_VERSION_HEADER = (b"flightd-version", __version__.encode())
# Streams have no deadline, since their reader sets the pace. Pings find a dead server instead.
_PING_MS = 20_000
_CHANNEL_OPTIONS = [
    ("grpc.keepalive_time_ms", _PING_MS),
    ("grpc.keepalive_timeout_ms", _PING_MS),
    ("grpc.http2.ping_timeout_ms", _PING_MS),
    ("grpc.http2.max_pings_without_data", 0),
]


@dataclass(frozen=True)
class Access:
    """What it takes to be let in at any node. Certificates and keys are PEM."""

    authorization: bytes | None = field(default=None, repr=False)
    ca: bytes | None = None
    cert: bytes | None = None
    key: bytes | None = field(default=None, repr=False)


@dataclass(frozen=True)
class Endpoint:
    """One part of a read, and the nodes that hold it."""

    ticket: bytes
    locations: tuple[str, ...] = ()
    metadata: Json = field(default_factory=dict)


@dataclass(frozen=True)
class Plan:
    """The answer to GetFlightInfo."""

    schema: pa.Schema
    endpoints: list[Endpoint]
    metadata: Json


_channels: dict[tuple[str, Access], flight.FlightClient] = {}
_calls: weakref.WeakSet[Call] = weakref.WeakSet()
_connected_in: int | None = None


def inherited() -> bool:
    """Whether gRPC was started by a process that this one is a fork of, and so would hang here."""
    return _connected_in not in (None, os.getpid())


def disconnect(uri: str, access: Access) -> None:
    """Close a connection once its calls have ended. The next call opens another."""
    _channels.pop((uri, access), None)


def _abandon_inherited() -> None:
    # Their destructors would wait for gRPC's threads, which a fork does not copy.
    held = [*_channels.values(), *(list(vars(call).values()) for call in _calls)]
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(held))


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_abandon_inherited)


def _translated[**P, T](method: Callable[Concatenate[Call, P], T]) -> Callable[Concatenate[Call, P], T]:
    @functools.wraps(method)
    def wrapper(call: Call, /, *args: P.args, **kwargs: P.kwargs) -> T:
        if inherited():
            raise RuntimeError("a stream opened before a fork cannot be used after it")
        try:
            return method(call, *args, **kwargs)
        except (pa.ArrowException, OSError) as cause:
            error = translate(cause, call.uri)
            if isinstance(error, UnavailableError | DeadlineExceededError):
                # A new channel dials at once; this one would back off for up to two minutes.
                disconnect(call.uri, call.access)
            raise error from None

    return wrapper


class Call:
    """Start it with `action`, `plan`, `get`, `put` or `exchange`; always `close` it."""

    def __init__(self, uri: str, access: Access, timeout: float | None) -> None:
        self.uri = uri
        self.access = access
        self._timeout = timeout
        self._channel: Any = None
        self._reader: Any = None
        self._writer: Any = None
        self._results: Any = None
        self._inline: InlineEncoder | None = None
        _calls.add(self)

    def _connect(self, compression: str | None = None) -> flight.FlightCallOptions:
        global _connected_in
        _connected_in = os.getpid()
        access = self.access
        self._channel = _channels.get((self.uri, access))
        if self._channel is None:
            self._channel = _channels[self.uri, access] = flight.FlightClient(
                self.uri,
                tls_root_certs=access.ca,
                cert_chain=access.cert,
                private_key=access.key,
                generic_options=_CHANNEL_OPTIONS,
            )
        return flight.FlightCallOptions(
            timeout=self._timeout,
            headers=[_VERSION_HEADER, *([(b"authorization", access.authorization)] if access.authorization else [])],
            write_options=pa.ipc.IpcWriteOptions(compression=compression),
        )

    @_translated
    def action(self, op: str, body: bytes) -> Json:
        options = self._connect()
        (result,) = self._channel.do_action(flight.Action(op, body), options)
        return _object(result.body.to_pybytes())

    @_translated
    def plan(self, request: bytes) -> Plan:
        options = self._connect()
        info = self._channel.get_flight_info(flight.FlightDescriptor.for_command(request), options)
        endpoints = [
            Endpoint(
                e.ticket.ticket,
                tuple(location.uri.decode() for location in e.locations),
                _object(e.app_metadata),
            )
            for e in info.endpoints
        ]
        return Plan(info.schema, endpoints, _object(info.app_metadata))

    @_translated
    def get(self, ticket: bytes) -> None:
        options = self._connect()
        self._reader = self._channel.do_get(flight.Ticket(ticket), options)

    @_translated
    def put(self, request: bytes, schema: pa.Schema, compression: str | None) -> None:
        options = self._connect(compression)
        descriptor = flight.FlightDescriptor.for_command(request)
        self._writer, self._results = self._channel.do_put(descriptor, schema, options)
        self._inline = InlineEncoder(schema, compression)

    @_translated
    def exchange(self, request: bytes, schema: pa.Schema | None) -> None:
        options = self._connect()
        descriptor = flight.FlightDescriptor.for_command(request)
        self._writer, self._reader = self._channel.do_exchange(descriptor, options)
        if schema is not None:
            self._writer.begin(schema)
            self._inline = InlineEncoder(schema, None)

    @_translated
    def write(self, batch: pa.RecordBatch) -> None:
        if self._inline is not None and (messages := self._inline.encode(batch)) is not None:
            for message in messages:
                self._writer.write_metadata(message)
        else:
            self._writer.write_batch(batch)

    @_translated
    def done_writing(self) -> None:
        self._writer.done_writing()

    @_translated
    def schema(self) -> pa.Schema:
        return self._reader.schema

    @_translated
    def read(self) -> pa.RecordBatch | None:
        """The next batch, or None after a clean end."""
        for chunk in self._reader:
            if chunk.data is not None:
                return chunk.data
        if self._writer is not None:
            self._writer.close()
        self._reader = self._writer = None
        return None

    @_translated
    def commit(self) -> Json:
        """End a put with the message that lets it commit, and return its result."""
        self._writer.write_metadata(b"commit")
        self._writer.done_writing()
        result = self._results.read()
        self._writer.close()
        self._writer = None
        if result is None:
            raise InternalError(f"{self.uri} ended a write without a result")
        return _object(result.to_pybytes())

    def close(self) -> None:
        """Cancel what is unfinished. A put that was not committed leaves nothing."""
        if inherited():
            return
        if self._reader is not None:
            self._reader.cancel()
        if self._writer is not None:
            with contextlib.suppress(pa.ArrowException, OSError):
                self._writer.close()
        self._reader = self._writer = self._results = None


def _object(text: bytes) -> Json:
    value: Json = json.loads(text) if text else {}
    return value
