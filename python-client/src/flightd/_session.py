"""Which node a call goes to, and when it is tried again."""

import itertools
import json
import random
import time
import uuid
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, nullcontext
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pyarrow as pa

from flightd._access import inline_secrets
from flightd._call import Access, Call, Endpoint, Json, Plan, disconnect
from flightd._embedded import DataDirectory
from flightd._errors import (
    DeadlineExceededError,
    Error,
    InternalError,
    InvalidArgumentError,
    NotFoundError,
    UnavailableError,
)
from flightd._inputs import Source
from flightd._relay import new_call

_FIRST_PAUSE = 0.1
_LONGEST_PAUSE = 3.0
_SHUN_SECONDS = 30.0
# Batches sent ahead of their answers: enough to keep the server busy, far below what it will buffer.
_WINDOW = 4
_LOOKUP_ROWS = 65536

# When each node last failed. It outlives sessions, so that unpickled ones need not learn it anew.
_failed_at: dict[str, float] = {}


def encode(request: Json) -> bytes:
    """A request as JSON, without the fields that are None."""
    try:
        return json.dumps(present(request), ensure_ascii=False, allow_nan=False, default=_from_numpy).encode()
    except UnicodeEncodeError as error:
        context = error.object[max(error.start - 40, 0) : error.end + 10]
        raise InvalidArgumentError(f"a request must be UTF-8 text, and has a lone surrogate in {context!a}") from None
    except ValueError as error:
        raise InvalidArgumentError(f"cannot send {request}: {error}") from None


def present(request: Json) -> Json:
    """The fields that are not None."""
    return {key: value for key, value in request.items() if value is not None}


def ref_of(about: Json) -> Json:
    """The fields by which a request reads the version that a description, or another request, names."""
    return {"name": about["name"], "id": about["id"], "version": about["version"]}


def guard_of(about: Json) -> Json:
    """The fields by which a write commits only onto the version described."""
    return {"if_id": about["id"], "if_version": about["version"]}


def _from_numpy(value: object) -> Any:
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    raise TypeError(f"{value!r} cannot be sent as JSON")


def new_token() -> str:
    """A name for one write, which makes it safe to repeat."""
    return uuid.uuid4().hex


@dataclass(frozen=True)
class Session:
    """The settings of a client, and the kinds of call that it makes. It holds no connection."""

    uris: tuple[str, ...]
    access: Access
    timeout: float | None
    retries: int
    shared_memory: bool
    compression: str | None
    progress: bool
    # If it is set, `uris` has only its path, which stands for the socket of its server.
    directory: DataDirectory | None = None

    def close(self) -> None:
        if self.directory:
            self.directory.close()
        for uri in self.uris:
            disconnect(uri, self.access)

    def inline_secrets(self) -> Self:
        """A copy whose pickle holds every secret, for the tasks that `flightd.spark` sends to executors."""
        return replace(self, access=inline_secrets(self.access))

    def action(self, op: str, *, retry: bool = True, **body: Any) -> Json:
        """Run an action. Without `retry` it is sent once, to a node that has just answered."""

        def once(uri: str) -> Json:
            with self._call(uri, self.timeout) as call:
                return call.action(op, encode(body))

        return self._anywhere(once) if retry else once(self._live_node())

    def exists(self, name: str) -> bool:
        try:
            self.action("describe", name=name)
        except NotFoundError:
            return False
        return True

    def ask(self, locations: Sequence[str], op: str, **body: Any) -> Json:
        """Run an action that is safe to repeat and may take long, at one of `locations` if any answers."""

        def once(uri: str) -> Json:
            with self._call(uri, None) as call:
                return call.action(op, encode(body))

        return self._anywhere(once, locations)

    def plan(self, request: Json) -> Plan:
        def once(uri: str) -> Plan:
            with self._call(uri, self.timeout) as call:
                return call.plan(encode(request))

        return self._anywhere(once)

    def read(self, endpoint: Endpoint, resume: Callable[[int], bytes] | None = None) -> Iterator[pa.RecordBatch]:
        """Stream an endpoint from its first node that works, and from another if that one fails.

        `resume` makes each attempt's ticket from the number of rows delivered so far. Without it,
        a stream that has delivered any is not tried again.
        """
        delivered = 0
        for uri, last in self._attempts(endpoint.locations):
            try:
                with self._call(uri, None) as call:
                    call.get(resume(delivered) if resume else endpoint.ticket)
                    while (batch := call.read()) is not None:
                        delivered += batch.num_rows
                        yield batch
                    return
            except UnavailableError:
                if last or (delivered and not resume):
                    raise

    def read_pieces(self, plan: Plan) -> Iterator[pa.RecordBatch]:
        """Stream every endpoint of an array. A broken stream starts over, so pieces may come twice."""

        def read(endpoint: Endpoint) -> Iterator[pa.RecordBatch]:
            return self.read(endpoint, lambda _: endpoint.ticket)

        return itertools.chain.from_iterable(map(read, plan.endpoints))

    def put(self, request: Json, source: Source) -> Json:
        """Upload in one transaction, which commits only if `source` is read to its end."""
        staging = request.get("commit") == "stage"
        if not staging:
            request = {**request, "commit": "explicit", "token": new_token()}
        may_have_committed = False

        def once(uri: str) -> Json:
            nonlocal may_have_committed
            with self._call(uri, None) as call:
                call.put(encode(request), source.schema, self.compression)
                for batch in source.batches():
                    call.write(batch)
                may_have_committed = not staging
                return call.commit()

        try:
            return self._anywhere(once) if source.repeatable else once(self._live_node())
        except (UnavailableError, DeadlineExceededError) as error:
            if not may_have_committed:
                raise
            return self._find_commit(request["name"], request["token"], error)

    def run_and_commit(self, request: Json, name: str, consume: Callable[[Iterable[pa.RecordBatch]], object]) -> None:
        """Run a job that commits to the dataset `name`, and have `consume` read all its replies."""
        uri, token = self._live_node(), new_token()
        try:
            consume(self._run_at(uri, {**request, "token": token}))
        except (UnavailableError, DeadlineExceededError) as error:
            self._find_commit(name, token, error)

    def _find_commit(self, name: str, token: str, error: Error) -> Json:
        """The result of a write that failed with `error`, if only its reply was lost."""
        try:
            status = self.action("commit.status", name=name, token=token, abort=True)
        except Error:
            raise type(error)(f"{error}; the write to {name!r} may have committed") from None
        if not status["committed"]:
            raise type(error)(f"{error}; nothing was committed to {name!r}") from None
        return status

    def lookup(self, request: Json, rows: pa.Table) -> pa.Table:
        """Run an exchange that answers each row with a row."""

        def once(uri: str) -> pa.Table:
            with self._call(uri, self.timeout) as call:
                call.exchange(encode(request), rows.schema)
                filled = [batch for batch in rows.to_batches(_LOOKUP_ROWS) if batch.num_rows]
                replies = list(_converse(call, filled, lambda batch: batch.num_rows))
                schema = call.schema()
                _finish(call)
                return pa.Table.from_batches(replies, schema)

        return self._anywhere(once)

    def update(self, request: Json, source: Source, *, retry: bool = True) -> None:
        """Run an exchange that acknowledges each batch with a row."""

        def once(uri: str) -> None:
            with self._call(uri, None) as call:
                call.exchange(encode(request), source.schema)
                filled = (batch for batch in source.batches() if batch.num_rows)
                deque(_converse(call, filled, lambda _: 1), maxlen=0)
                _finish(call)

        return self._anywhere(once) if retry and source.repeatable else once(self._live_node())

    def run(self, request: Json) -> pa.RecordBatchReader:
        """Stream the replies of an exchange that takes no input. It is never sent twice."""
        return self._run_at(self._live_node(), request)

    def _run_at(self, uri: str, request: Json) -> pa.RecordBatchReader:
        def replies() -> Iterator[Any]:
            with self._call(uri, None) as call:
                call.exchange(encode(request), None)
                call.done_writing()
                yield call.schema()
                while (batch := call.read()) is not None:
                    yield batch

        stream = replies()
        return pa.RecordBatchReader.from_batches(next(stream), stream)

    @contextmanager
    def _call(self, uri: str, timeout: float | None) -> Iterator[Call]:
        try:
            server = self.directory.use_server(self.access) if self.directory and uri in self.uris else nullcontext(uri)
            with server as target, closing(new_call(target, self.access, timeout)) as call:
                yield call
        except UnavailableError, DeadlineExceededError:
            _failed_at[uri] = time.monotonic()
            raise

    def _live_node(self) -> str:
        def probe(uri: str) -> str:
            with self._call(uri, self.timeout) as call:
                call.action("server.info", b"{}")
            return uri

        return self._anywhere(probe)

    def _anywhere[T](self, attempt: Callable[[str], T], locations: Sequence[str] = ()) -> T:
        """Run something that is safe to repeat. Each node may time out once."""
        timeouts = 0
        for uri, last in self._attempts(locations):
            try:
                return attempt(uri)
            except UnavailableError:
                if last:
                    raise
            except DeadlineExceededError:
                timeouts += 1
                if last or timeouts == len(self.uris):
                    raise
        raise AssertionError("the last attempt returns or raises")

    def _attempts(self, locations: Iterable[str]) -> Iterator[tuple[str, bool]]:
        """Each node in turn, for every round of retries, and whether it is the last attempt."""
        if self.uris[0].startswith("grpc+tls:"):
            # Credentials meant for TLS never go out in the clear.
            locations = [uri for uri in locations if uri.startswith("grpc+tls:")]
        nodes = list(dict.fromkeys(itertools.chain(locations, self.uris)))
        for round_ in range(self.retries + 1):
            if round_:
                pause = min(_FIRST_PAUSE * 2 ** min(round_ - 1, 10), _LONGEST_PAUSE)
                time.sleep(pause * random.SystemRandom().uniform(0.75, 1.25))
            recently = time.monotonic() - _SHUN_SECONDS
            nodes.sort(key=lambda uri: max(_failed_at.get(uri, recently), recently))
            for uri in nodes:
                yield uri, round_ == self.retries and uri == nodes[-1]


def _converse(
    call: Call, batches: Iterable[pa.RecordBatch], rows_owed: Callable[[pa.RecordBatch], int]
) -> Iterator[pa.RecordBatch]:
    owed: deque[int] = deque()

    def answer() -> Iterator[pa.RecordBatch]:
        rows = owed.popleft()
        while rows > 0:
            if (reply := call.read()) is None:
                raise InternalError(f"{call.uri} ended an exchange with {rows} rows unanswered")
            rows -= reply.num_rows
            yield reply

    for batch in batches:
        call.write(batch)
        owed.append(rows_owed(batch))
        if len(owed) > _WINDOW:
            yield from answer()
    call.done_writing()
    while owed:
        yield from answer()


def _finish(call: Call) -> None:
    if call.read() is not None:
        raise InternalError(f"{call.uri} sent more rows than it was asked for")
