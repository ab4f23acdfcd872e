"""A table's segments, mapped into this process.

A segment never changes once it is committed, and the server frees it only by unlinking it. So a
mapping stays valid for as long as any buffer refers to it, whatever becomes of the table.
"""

import ctypes
import itertools
import os
import sys
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import pyarrow as pa

from flightd._call import Json
from flightd._session import Session, ref_of

# The server verifies a range before it answers, so a scan asks for a little first, and then for more and more.
_FIRST_ROWS = 1 << 16
_GROWTH = 4

_GROUP = 64
_AHEAD_BYTES = 128 << 20
_MADV_POPULATE_READ = 22

# By path, device and inode. A mapping keeps its inode from being used again.
Files = dict[tuple[str, int, int], pa.Buffer]

# Servers whose files this process cannot see at all. Asking again would have them verify for nothing.
_elsewhere: set[tuple[str, ...]] = set()


class UnmappableError(Exception):
    """The rows from here on must come over Flight."""


class EditedError(UnmappableError):
    """The rows have layers, which only a reader `at_random` can map."""


@dataclass(frozen=True)
class Layer:
    """One of the files of an edited part. `columns` has the position in the table of each of its columns."""

    file: pa.Buffer
    role: str
    columns: list[int]


@dataclass(frozen=True)
class Part:
    """`rows` rows of a file, from row `skip` of the batch at byte `offset`. That is the file's row `row`.

    If it has layers, they make up the rows, and its own methods do not apply.
    """

    file: pa.Buffer
    offset: int
    skip: int
    row: int
    rows: int
    layers: Sequence[Layer]

    def batches(self) -> Iterator[tuple[pa.RecordBatch, int, int]]:
        """Each whole batch, with the first row and the number of its rows that belong to the part."""
        skip, left = self.skip, self.rows
        for batch in self._stream():
            count = min(batch.num_rows - skip, left)
            yield batch, skip, count
            skip, left = 0, left - count
            if not left:
                # What follows has not been verified.
                return

    def groups(self, *, read_ahead: bool) -> Iterator[list[pa.RecordBatch]]:
        """The part's rows, many batches at a time, so that a scan runs little Python for each."""
        batches = (batch if count == len(batch) else batch.slice(skip, count) for batch, skip, count in self.batches())
        position = ahead = self.offset
        while group := list(itertools.islice(batches, _GROUP)):
            size = len(group) * group[0].get_total_buffer_size()
            position += size
            if read_ahead and len(group) == _GROUP and position + size > ahead:
                _populate(self.file, max(position, ahead))
                ahead = max(position, ahead) + _AHEAD_BYTES
            yield group

    def _stream(self) -> Iterator[pa.RecordBatch]:
        reader = pa.ipc.open_stream(self.file)
        if self.row == self.skip:
            from_start: Iterator[pa.RecordBatch] = iter(reader)
            return from_start
        schema = reader.schema
        if _has_dictionary(pa.struct(schema)):
            raise UnmappableError("pyarrow finds dictionaries only by reading a stream from its start")
        messages = pa.ipc.MessageReader.open_stream(self.file.slice(self.offset))
        return (pa.ipc.read_record_batch(message, schema) for message in messages)


def parts(
    session: Session,
    ref: Json,
    start: int,
    stop: int,
    locations: Sequence[str],
    kept: Files | None = None,
    *,
    at_random: bool = False,
) -> Iterator[Part]:
    """Map the rows [start, stop) of one version, as they are asked for. Mappings are reused from and put in `kept`.

    A reader `at_random` needs all the rows before it starts, and can read parts that have layers.
    """
    nodes = tuple(locations) or session.uris
    window = stop if at_random else _FIRST_ROWS
    files = {} if kept is None else kept
    request = ref_of(ref)

    def mapped(entry: Json) -> pa.Buffer:
        file = entry["path"], entry["device"], entry["inode"]
        if file not in files:
            if kept is None:
                files.clear()
            files[file] = _open(entry, nodes)
        return files[file]

    while start < stop:
        if nodes in _elsewhere:
            raise UnmappableError("the server's files are not here")
        end = min(stop, start + window)
        reply = session.ask(locations, "table.map", **request, start=start, stop=end, layers=at_random)
        if reason := reply.get("reason"):
            raise EditedError(reason) if "layers" in reason else UnmappableError(reason)
        for part in reply["parts"]:
            layers = [Layer(mapped(it), it["role"], it.get("columns", [])) for it in part.get("layers", ())]
            yield Part(mapped(part), part["offset"], part["skip"], part["row"], part["rows"], layers)
        start, window = end, window * _GROWTH


def _open(part: Json, nodes: tuple[str, ...]) -> pa.Buffer:
    def check(found: os.stat_result) -> None:
        if (found.st_dev, found.st_ino, found.st_size) != (part["device"], part["inode"], part["size"]):
            raise UnmappableError(f"{part['path']} is not the server's file")

    try:
        # First by name, since opening something else, such as a pipe, could block.
        check(os.stat(part["path"]))
        with pa.memory_map(part["path"]) as mapped:
            check(os.fstat(mapped.fileno()))
            return mapped.read_buffer()
    except OSError as error:
        if isinstance(error, PermissionError) or not os.path.isdir(os.path.dirname(part["path"])):
            _elsewhere.add(nodes)
        raise UnmappableError(str(error)) from error


def _populate(file: pa.Buffer, start: int) -> None:
    """Have another core fill in page tables, which would otherwise take as long as reading the pages."""
    start -= start % (1 << 16)
    size = min(_AHEAD_BYTES, file.size - start)
    if sys.platform == "linux" and size > 0:

        def advise() -> None:
            # Only a hint, which kernels before 5.14 refuse. `file` keeps the range mapped meanwhile.
            ctypes.CDLL(None).madvise(ctypes.c_void_p(file.address + start), ctypes.c_size_t(size), _MADV_POPULATE_READ)

        threading.Thread(target=advise, daemon=True).start()


def _has_dictionary(dtype: pa.DataType) -> bool:
    if isinstance(dtype, pa.BaseExtensionType):
        return _has_dictionary(dtype.storage_type)
    return pa.types.is_dictionary(dtype) or any(_has_dictionary(dtype.field(i).type) for i in range(dtype.num_fields))
