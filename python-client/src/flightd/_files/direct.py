"""Decoding the Parquet and Arrow files that the reader has checked and found to need no conversion.

Sending their rows through the reader's pipe would take 1.5 to 2 times the CPU time.
"""

import base64
from collections.abc import Iterator

import pyarrow as pa
import pyarrow.parquet as pq

from flightd._call import Json

_BATCH_BYTES = 8 << 20


def decode_direct_file(entry: Json, schema: pa.Schema) -> Iterator[pa.RecordBatch]:
    """Yield the rows of a `DirectFile` of the reader's header, with the columns of `schema`."""
    encoded = base64.b64decode(entry["constants"])
    constants = pa.ipc.open_stream(encoded).read_next_batch() if encoded else pa.record_batch([])
    with pa.OSFile(base64.b64decode(entry["path"])) as file:
        for batch in _decode_parquet(file) if entry["is_parquet"] else _decode_arrow(file):
            for field, column in zip(constants.schema, constants.columns, strict=True):
                batch = batch.append_column(field, pa.repeat(column[0], batch.num_rows))
            batch = batch if batch.schema.names == schema.names else batch.select(schema.names)
            if batch.schema.types != schema.types:
                raise ValueError(f"pyarrow reads the types {batch.schema.types}, not {schema.types}")
            yield pa.RecordBatch.from_arrays(batch.columns, schema=schema)


def _decode_arrow(file: pa.OSFile) -> Iterator[pa.RecordBatch]:
    is_stream = file.read(6) != b"ARROW1"
    file.seek(0)
    if is_stream:
        yield from pa.ipc.open_stream(file)
        if file.read(1):
            raise OSError("more data follows the end of the stream")
    else:
        reader = pa.ipc.open_file(file)
        yield from map(reader.get_batch, range(reader.num_record_batches))


def _decode_parquet(file: pa.OSFile) -> Iterator[pa.RecordBatch]:
    reader = pq.ParquetFile(
        file, coerce_int96_timestamp_unit="us", page_checksum_verification=True, buffer_size=1 << 20, pre_buffer=False
    )
    for index in range(reader.num_row_groups):
        group = reader.metadata.row_group(index)
        value_count = sum(group.column(column).num_values for column in range(group.num_columns))
        # Encoded values may be far smaller than decoded ones.
        byte_count, row_count = max(group.total_byte_size, 8 * value_count, 1), 0
        for batch in reader.iter_batches(max(1, group.num_rows * _BATCH_BYTES // byte_count), row_groups=[index]):
            row_count += batch.num_rows
            yield batch
        if row_count != group.num_rows:  # pyarrow stops at the end of a short column, with no error
            raise OSError(f"row group {index} has {row_count} of its {group.num_rows} rows")
