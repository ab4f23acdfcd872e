"""Batches that do not have the schema of their Flight stream, as IPC messages in its app metadata."""

import io

import pyarrow as pa


class InlineEncoder:
    """Encodes the batches of one call that the server must convert. Each change of schema starts an IPC stream."""

    def __init__(self, schema: pa.Schema, compression: str | None) -> None:
        self._declared = schema
        self._options = pa.ipc.IpcWriteOptions(compression=compression)
        self._sink = io.BytesIO()
        self._writer: pa.ipc.RecordBatchStreamWriter | None = None
        self._last_schema: pa.Schema | None = None

    def encode(self, batch: pa.RecordBatch) -> list[pa.Buffer] | None:
        """Return the messages to send in place of `batch`, or None if it can be sent as it is."""
        schema = batch.schema
        if self._last_schema is None or not schema.equals(self._last_schema, check_metadata=True):
            is_declared = schema.equals(self._declared, check_metadata=True) or (
                # Each frame describes its own index, and the server takes dtypes only from the first.
                self._last_schema is not None
                and _remove_pandas_metadata(schema).equals(_remove_pandas_metadata(self._declared), check_metadata=True)
            )
            self._sink, self._last_schema = io.BytesIO(), schema
            self._writer = None if is_declared else pa.ipc.new_stream(self._sink, schema, options=self._options)
        if self._writer is None:
            return None
        self._writer.write_batch(batch)
        written = pa.py_buffer(self._sink.getvalue())
        self._sink.seek(0)
        self._sink.truncate()
        return _split_messages(written)


def _remove_pandas_metadata(schema: pa.Schema) -> pa.Schema:
    return schema.with_metadata({key: value for key, value in (schema.metadata or {}).items() if key != b"pandas"})


def _split_messages(stream: pa.Buffer) -> list[pa.Buffer]:
    reader, messages = pa.BufferReader(stream), []
    while (start := reader.tell()) < stream.size:
        pa.ipc.read_message(reader)
        messages.append(stream.slice(start, reader.tell() - start))
    return messages
