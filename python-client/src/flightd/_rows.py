"""Reading a table's rows: from its mapped files where that is possible, and otherwise over Flight."""

import contextlib
import itertools
from collections.abc import Iterator, Sequence

import pyarrow as pa

from flightd import _mapped
from flightd._call import Endpoint, Json
from flightd._keep import acquire_lease, kept_readable
from flightd._session import Session, encode


def scan(
    session: Session,
    ref: Json,
    columns: list[str] | None,
    start: int,
    stop: int | None,
    *,
    lengths: bool,
    kept: _mapped.Files | None,
) -> pa.RecordBatchReader:
    """Stream a range of rows. `ref` may also filter them. The version is pinned before this returns."""
    request = {"op": "table.scan", **ref, "columns": columns, "lengths": lengths or None}
    plan = session.plan({**request, "start": start, "stop": stop})
    request |= {"id": plan.metadata["id"], "version": plan.metadata["version"]}
    # The generator references the lease, so the version lasts until the reader is exhausted or freed.
    lease = acquire_lease(session, request)
    endpoints = (read_endpoint(lease.session, request, plan.schema, endpoint, kept) for endpoint in plan.endpoints)
    return pa.RecordBatchReader.from_batches(plan.schema, itertools.chain.from_iterable(endpoints))


def read_endpoint(
    session: Session, request: Json, schema: pa.Schema, endpoint: Endpoint, kept: _mapped.Files | None = None
) -> Iterator[pa.RecordBatch]:
    """Stream an endpoint of `request`, a scan of one version that has the columns `schema`.

    Its ticket is not used: a request for the rows that are left never expires, and lets a broken
    stream go on from where it stopped.
    """
    position, stop = endpoint.metadata["start"], endpoint.metadata["stop"]
    columns = request.get("columns")
    filtered = "where" in request
    if session.shared_memory and not filtered and not request.get("lengths") and columns != []:
        # The server cannot see that mappings are being read.
        with kept_readable(session, request), contextlib.suppress(_mapped.UnmappableError):
            for part in _mapped.parts(session, request, position, stop, endpoint.locations, kept):
                for group in part.groups(read_ahead=columns is None):
                    if columns is not None:
                        group = [batch.select(columns) for batch in group]
                    # A segment has the metadata, and the names of lists' children, of the append that made it.
                    if not group[0].schema.equals(schema, check_metadata=True):
                        group = [_relabelled(batch, schema) for batch in group]
                    yield from group
                position += part.rows
    if filtered or position < stop:
        rest = {**request, "start": position, "stop": stop, "compression": session.compression}
        yield from session.read(endpoint, lambda delivered: encode(_resumed(rest, delivered)))


def _resumed(request: Json, delivered: int) -> Json:
    """The request for a scan's rows after the first `delivered`."""
    if "where" not in request:
        return {**request, "start": request["start"] + delivered}
    # The rows of a filtered scan do not tell how far it has come.
    offset, limit = request.get("offset", 0), request.get("limit")
    return {**request, "offset": offset + delivered, "limit": None if limit is None else limit - delivered}


def _relabelled(batch: pa.RecordBatch, schema: pa.Schema) -> pa.RecordBatch:
    columns = [column.view(field.type) for column, field in zip(batch.columns, schema, strict=True)]
    return pa.RecordBatch.from_arrays(columns, schema=schema)


def take(
    session: Session,
    ref: Json,
    columns: list[str] | None,
    rows: pa.Array | pa.ChunkedArray,
    *,
    lengths: bool,
    key: str | None = None,
) -> pa.Table:
    """Have the server gather rows: by their numbers, or by their values in the column `key`."""
    request = {"op": "table.take", **ref, "columns": columns, "lengths": lengths or None, "key": key}
    wanted = pa.Table.from_arrays([rows], ["row" if key is None else key])
    return session.lookup({**request, "compression": session.compression}, wanted)


def column_names(columns: Sequence[str] | None) -> list[str] | None:
    if isinstance(columns, str):
        return [columns]
    return None if columns is None else list(columns)
