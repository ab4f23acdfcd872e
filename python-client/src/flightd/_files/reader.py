"""Running `flightd read`, whose request and output are defined in cmd/flightd/read.go."""

import base64
import contextlib
import json
import os
import subprocess
import sys
import tempfile
import warnings
import weakref
from collections.abc import Iterator
from typing import IO, cast

import pyarrow as pa

from flightd._binary import find_binary
from flightd._call import Json
from flightd._errors import InternalError, InvalidArgumentError
from flightd._files.direct import decode_direct_file
from flightd._files.paths import PACKAGE_DIRECTORY, FileInput

_TRAILER = b"complete\n"
_EXIT_ERRORS: dict[int, type[Exception]] = {1: InvalidArgumentError, 3: FileNotFoundError}
_EXIT_TIMEOUT = 10
_PIPE_BYTES = 1 << 20


class FileReader:
    """The rows of some files. Opening reads their schemas, and all of any text."""

    def __init__(self, files: FileInput, like: pa.Schema | None) -> None:
        self._request = {
            "paths": [_encode_bytes(os.fsencode(path)) for path in files.paths],
            "flags": files.flags,
            "sort_paths": files.sort_paths,
            "is_update": files.is_update,
            "item_column": files.item_column,
            "like": None if like is None else _encode_bytes(like.serialize()),
            "hints": None if files.hints is None else _encode_bytes(files.hints.serialize()),
        }
        process = _ReaderProcess(self._request, allow_direct=True)
        self._unread: _ReaderProcess | None = process
        self._stream_schema = process.schema
        for note in process.header["notes"]:
            warnings.warn(note, skip_file_prefixes=(PACKAGE_DIRECTORY,))
        fields = list(process.schema)
        if encoded := process.header["writer_schema"]:
            fields = _restore_fields(fields, list(pa.ipc.read_schema(pa.py_buffer(base64.b64decode(encoded)))))
        self.schema = pa.schema(fields, process.schema.metadata)

    def read_batches(self) -> Iterator[pa.RecordBatch]:
        """Yield every row, from the first. It raises unless the reader reaches the end of the last file."""
        process, self._unread = self._unread or self._restart(allow_direct=True), None
        yield from self._read_stream(process, 0)
        row_count = 0
        try:
            for entry in process.header["direct_files"]:
                for batch in decode_direct_file(entry, self.schema):
                    yield batch
                    row_count += batch.num_rows
            return
        except pa.ArrowException, OSError, KeyError, ValueError:
            pass
        # The reader decides whether the file is invalid, so that the result is the command's.
        yield from self._read_stream(self._restart(allow_direct=False), row_count)

    def _restart(self, *, allow_direct: bool) -> _ReaderProcess:
        process = _ReaderProcess(self._request, allow_direct=allow_direct)
        if not process.schema.equals(self._stream_schema):
            process.close()
            raise InvalidArgumentError("the files' columns changed while they were being read")
        return process

    def _read_stream(self, process: _ReaderProcess, first_row: int) -> Iterator[pa.RecordBatch]:
        with contextlib.closing(process):
            for batch in process.read_batches():
                if first_row < batch.num_rows:
                    part = batch.slice(first_row)
                    with contextlib.suppress(pa.ArrowNotImplementedError):  # the server converts to list views
                        part = part if part.schema.equals(self.schema) else part.cast(self.schema)
                    yield part
                first_row = max(0, first_row - batch.num_rows)


class _ReaderProcess:
    """One run of the reader, which has written its header and schema."""

    def __init__(self, request: Json, *, allow_direct: bool) -> None:
        command = [str(find_binary()), "read"]
        # A file, since nothing would drain a second pipe.
        self._stderr = tempfile.TemporaryFile()  # noqa: SIM115
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=self._stderr)
        self.close = weakref.finalize(self, _stop_process, self._process, self._stderr)
        self._stdout = cast("IO[bytes]", self._process.stdout)
        if sys.platform == "linux":
            import fcntl

            with contextlib.suppress(OSError):  # over the user's quota of pipe memory
                fcntl.fcntl(self._stdout, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
        with self._translate_errors():
            with cast("IO[bytes]", self._process.stdin) as stdin:
                stdin.write(json.dumps({**request, "allow_direct": allow_direct}).encode())
            self.header = json.loads(self._stdout.readline())
            self._stream = pa.ipc.open_stream(self._stdout)
        self.schema = self._stream.schema

    def read_batches(self) -> Iterator[pa.RecordBatch]:
        """Yield the batches of the stream, and raise unless the trailer follows them."""
        with self._translate_errors():
            yield from self._stream
            if self._stdout.read() != _TRAILER:
                raise OSError("its output is truncated")

    @contextlib.contextmanager
    def _translate_errors(self) -> Iterator[None]:
        """Replace a failure to read the process's output by the process's own error."""
        try:
            yield
        except (OSError, ValueError) as error:
            self._stdout.close()  # ends a process that is still writing
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._process.wait(_EXIT_TIMEOUT)
            self._stderr.seek(0)
            message = self._stderr.read(1 << 16).decode(errors="replace").strip().removeprefix("flightd: ")
            self.close()
            code = self._process.returncode
            if code in _EXIT_ERRORS:
                raise _EXIT_ERRORS[code](message) from None
            raise InternalError(f"the file reader `flightd read` ended with code {code}: {message or error}") from None
        except BaseException:
            self.close()
            raise


def _stop_process(process: subprocess.Popen[bytes], stderr: IO[bytes]) -> None:
    process.kill()  # in a forked child, Popen finds that it has no such child and sends nothing
    process.wait()
    cast("IO[bytes]", process.stdout).close()
    stderr.close()


def _encode_bytes(data: bytes) -> str:
    return base64.b64encode(data).decode()


def _restore_fields(fields: list[pa.Field], origins: list[pa.Field]) -> list[pa.Field]:
    types = {origin.name: origin.type for origin in origins}
    return [field.with_type(_restore_type(field.type, types.get(field.name, field.type))) for field in fields]


def _restore_type(dtype: pa.DataType, origin: pa.DataType) -> pa.DataType:
    """Give back the layouts of `origin` that the reader replaces: narrow decimals, and views in Parquet."""
    if pa.types.is_decimal(origin) and origin.bit_width < 128:
        return origin if dtype == pa.decimal128(origin.precision, origin.scale) else dtype
    if (dtype, origin) in ((pa.string(), pa.string_view()), (pa.binary(), pa.binary_view())):
        return origin
    if pa.types.is_list(dtype) and (pa.types.is_list_view(origin) or pa.types.is_large_list_view(origin)):
        item = dtype.value_field.with_type(_restore_type(dtype.value_type, origin.value_type))
        return pa.list_view(item) if pa.types.is_list_view(origin) else pa.large_list_view(item)
    if dtype.id != origin.id or dtype == origin:
        return dtype
    if pa.types.is_struct(dtype):
        return pa.struct(_restore_fields(list(dtype), list(origin)))
    if pa.types.is_dictionary(dtype):
        return pa.dictionary(dtype.index_type, _restore_type(dtype.value_type, origin.value_type), dtype.ordered)
    if pa.types.is_map(dtype):
        key = dtype.key_field.with_type(_restore_type(dtype.key_type, origin.key_type))
        item = dtype.item_field.with_type(_restore_type(dtype.item_type, origin.item_type))
        return pa.map_(key, item, dtype.keys_sorted)
    if pa.types.is_list(dtype) or pa.types.is_large_list(dtype) or pa.types.is_fixed_size_list(dtype):
        item = dtype.value_field.with_type(_restore_type(dtype.value_type, origin.value_type))
        return pa.large_list(item) if pa.types.is_large_list(dtype) else pa.list_(item, getattr(dtype, "list_size", -1))
    return dtype
