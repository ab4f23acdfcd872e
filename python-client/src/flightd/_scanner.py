"""What makes a table a `pyarrow.dataset.Dataset`, the only thing into which DuckDB pushes columns and filters."""

import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds
import pyarrow.fs

_GROUP = 32
# pyarrow's C++ can scan only files and memory. Code that goes to it past `scanner` must fail, and
# neither crash nor find no rows, so what it finds is a file that is missing.
_MISSING = "/a flightd table has no files, so pass table.scan() in its place"


class Scannable(ds.UnionDataset):
    """A dataset whose subclass gives `schema` and `scanner`."""

    def __init__(self) -> None:
        super().__init__(pa.schema([]), [_missing_file()])


@functools.cache
def _missing_file() -> ds.Dataset:
    return ds.FileSystemDataset.from_paths([_MISSING], pa.schema([]), ds.IpcFileFormat(), pyarrow.fs.LocalFileSystem())


class Scanner:
    """A `pyarrow.dataset.Scanner` whose reader is pulled by its caller.

    pyarrow's own would read ahead on other threads, which go on after a query has ended early.
    """

    def __init__(self, read: Callable[[], pa.RecordBatchReader]) -> None:
        self.to_reader = read

    def __getattr__(self, name: str) -> Any:
        return getattr(ds.Scanner.from_batches(self.to_reader()), name)


def grouped(reader: pa.RecordBatchReader) -> Iterator[pa.Table]:
    """Several batches at a time, since each call of a query engine has a cost of its own."""
    while group := list(itertools.islice(reader, _GROUP)):
        yield pa.Table.from_batches(group)


def filtered(reader: pa.RecordBatchReader, condition: pc.Expression, columns: list[str] | None) -> pa.RecordBatchReader:
    """Apply a filter here, and then keep only some columns."""
    kept = range(len(reader.schema)) if columns is None else columns
    schema = pa.schema([reader.schema.field(column) for column in kept], reader.schema.metadata)
    tables = (table.filter(condition).select(kept) for table in grouped(reader))
    return pa.RecordBatchReader.from_batches(schema, (batch for table in tables for batch in table.to_batches()))
