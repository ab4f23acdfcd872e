"""Arrow's C++ Flight server, through pyarrow, serving one table from RAM in a process of its own."""

import functools
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import pyarrow as pa
from pyarrow import flight


@contextmanager
def arrow_peer(table: pa.Table, batch_rows: int, command: Sequence[str] = (sys.executable, __file__)) -> Iterator[str]:
    """Yields the URI of a server that answers any ticket with `table`, in batches of `batch_rows`.

    Any exchange answers each batch of the column `row` with `Table.take` of those rows.
    Another `command` must likewise read a stream from standard input and print its port.
    """
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdin and process.stdout
        try:
            with pa.ipc.new_stream(process.stdin, table.schema) as writer:
                writer.write_table(table, batch_rows)
            process.stdin.close()
            yield f"grpc://127.0.0.1:{int(process.stdout.readline())}"
        finally:
            process.kill()


class _Server(flight.FlightServerBase):
    def __init__(self, table: pa.Table) -> None:
        super().__init__("grpc://127.0.0.1:0")
        self._table = table

    def do_get(self, context: flight.ServerCallContext, ticket: flight.Ticket) -> flight.RecordBatchStream:
        # No Python runs while this streams.
        return flight.RecordBatchStream(self._table)

    def do_exchange(
        self,
        context: flight.ServerCallContext,
        descriptor: flight.FlightDescriptor,
        reader: flight.MetadataRecordBatchReader,
        writer: flight.MetadataRecordBatchWriter,
    ) -> None:
        writer.begin(self._table.schema)
        for chunk in reader:
            writer.write_table(self._one_chunk.take(chunk.data["row"]))

    @functools.cached_property
    def _one_chunk(self) -> pa.Table:
        # A take from many chunks would concatenate them each time.
        return self._table.combine_chunks()


if __name__ == "__main__":
    server = _Server(pa.ipc.open_stream(sys.stdin.buffer).read_all())
    print(server.port, flush=True)
    server.serve()
