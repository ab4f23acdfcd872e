"""What users pass as rows, turned into Arrow batches of a size that can be sent."""

import itertools
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from flightd._casts import converting, map_type, without_views
from flightd._errors import InvalidArgumentError
from flightd._files import FileInput, FileReader, resolve_files
from flightd._files.paths import warn_about_file_names
from flightd._foreign import is_a
from flightd._frames import build_table, to_arrow

_BATCH_BYTES = 2 << 20
_ROWS_AT_ONCE = 4096


@dataclass(frozen=True)
class Source:
    """Batches to upload. If it is `repeatable`, each call of `batches` starts from the first.

    A batch may have another schema than `schema`. The server converts it, or refuses the write.
    """

    schema: pa.Schema
    batches: Callable[[], Iterable[pa.RecordBatch]]
    repeatable: bool
    rows: int | None = None


def source_of(data: Any, like: pa.Schema | None = None, *, cast: bool = False) -> Source:
    """Read anything that `Client.create_table` accepts. `like` has the types for values that have none of their own.

    With `cast`, it is also the schema of the result.
    """
    warn_about_file_names(data)
    source = _open(resolve_files(data, {}), like)
    if not source.schema.names:
        raise InvalidArgumentError("the data has no columns")
    schema = like if cast and like is not None else source.schema
    for field in schema:
        if pa.types.is_dictionary(field.type) and isinstance(field.type.value_type, pa.BaseExtensionType):
            raise InvalidArgumentError(
                f"the column {field.name!r} has categories of the type {field.type.value_type}, which pyarrow cannot "
                "read back; convert them to strings, as with cat.rename_categories(str)"
            )
    return replace(source, schema=schema, batches=lambda: itertools.chain.from_iterable(map(_cut, source.batches())))


def _open(data: Any, like: pa.Schema | None) -> Source:
    if isinstance(data, FileInput):
        data = FileReader(data, like)
    if isinstance(data, FileReader):
        return Source(data.schema, data.read_batches, repeatable=True)
    data = to_arrow(data, like)
    if isinstance(data, np.ndarray) and data.dtype.names:
        data = {name: data[name] for name in data.dtype.names}
    elif isinstance(data, np.ndarray) or is_a(data, "torch", "Tensor"):
        data = {_only_column(like): data}
    if isinstance(data, Mapping):
        data = build_table(data, like)
    if isinstance(data, pa.RecordBatch):
        data = pa.Table.from_batches([data])
    if isinstance(data, pa.Table):
        return Source(data.schema, data.to_batches, repeatable=True, rows=data.num_rows)
    if hasattr(data, "__arrow_c_stream__"):
        # Going through the C interface would turn a Python reader's exceptions into text.
        ready = isinstance(data, pa.RecordBatchReader)
        with converting(f"cannot read this {type(data).__name__} as a table"):
            reader = data if ready else pa.RecordBatchReader.from_stream(data)
        return Source(reader.schema, lambda: reader, repeatable=False)
    if isinstance(data, Iterable) and not isinstance(data, bytes):
        return _open_iterable(data, like)
    raise TypeError(
        f"cannot read rows from {type(data).__name__}; pass paths, Arrow data, a DataFrame, a dict of "
        "columns, or an iterable of NumPy arrays, of dicts or of Arrow data"
    )


def _open_iterable(data: Iterable[Any], like: pa.Schema | None) -> Source:
    parts = _parts(iter(data), like)
    first = next(parts, None)
    if first is None:
        if like is None:
            raise InvalidArgumentError("cannot tell the columns of empty data; pass a schema")
        return _open(pa.Table.from_batches([], like), like)
    head = _open(first, like)

    def batches() -> Iterator[pa.RecordBatch]:
        yield from head.batches()
        for part in parts:
            yield from _open(part, like or head.schema).batches()

    rows = len(data) if isinstance(data, Sequence) and isinstance(first, Mapping) else None
    return Source(head.schema, batches, repeatable=False, rows=rows)


def _parts(items: Iterator[Any], like: pa.Schema | None) -> Iterator[Any]:
    """Group items that are single rows into dicts of columns, and pass on the others."""
    # A row may leave out what is null, whichever group it falls in.
    names = dict.fromkeys([] if like is None else like.names)
    for item in items:
        if hasattr(item, "__arrow_c_stream__") or is_a(item, "datasets", "Dataset"):
            yield item
            continue
        if isinstance(item, os.PathLike):
            yield resolve_files(itertools.chain([item], items), {})
            return
        rows, size = [item], _size(item)
        while size < _BATCH_BYTES and len(rows) < _ROWS_AT_ONCE:
            more = list(itertools.islice(items, min(len(rows), 64)))
            if not more:
                break
            rows += more
            size += sum(map(_size, more))
        if isinstance(item, Mapping):
            if wrong := [row for row in rows if not isinstance(row, Mapping)]:
                raise TypeError(f"rows that are dicts are followed by {type(wrong[0]).__name__}")
            names |= dict.fromkeys(name for row in rows for name in row)
            yield {name: [row.get(name) for row in rows] for name in names}
        elif isinstance(item, tuple) and like is not None and len(like) > 1:
            if wrong := [row for row in rows if len(row) != len(like)]:
                raise InvalidArgumentError(f"the row {wrong[0]!r:.80} does not have the columns {like.names}")
            yield dict(zip(like.names, zip(*rows, strict=True), strict=True))
        else:
            yield {_only_column(like): rows}


def _size(row: Any) -> int:
    cells = row.values() if isinstance(row, Mapping) else [row]
    return sum(getattr(cell, "nbytes", 0) for cell in cells)


def _only_column(like: pa.Schema | None) -> str:
    return like.names[0] if like is not None and len(like) == 1 else "values"


def _cut(batch: pa.RecordBatch) -> Iterator[pa.RecordBatch]:
    size = pa.ipc.get_record_batch_size(batch)
    step = max(1, batch.num_rows * _BATCH_BYTES // max(size, 1))
    if step >= batch.num_rows:
        yield from [batch] if batch.num_rows else []
        return
    plain = pa.schema([f.with_type(map_type(f.type, without_views)) for f in batch.schema])
    for start in range(0, batch.num_rows, step):
        part = batch.slice(start, step)
        if not plain.equals(batch.schema):
            # A slice of views would be sent with every buffer of the whole column.
            part = part.cast(plain).cast(batch.schema)
        if step > 1 and pa.ipc.get_record_batch_size(part) > 2 * _BATCH_BYTES:
            yield from _cut(part)
        else:
            yield part
