"""Table operations with nothing but a stock pyarrow client."""

import json

import pyarrow as pa

from devserver import command, ticket


def put(server, name, data, mode="create", *, schema=None, options=None, **fields):
    """Uploads a table or a list of batches, and returns the PutResult."""
    batches = data.to_batches() if isinstance(data, pa.Table) else data
    if schema is None:
        schema = data.schema if isinstance(data, pa.Table) else data[0].schema
    writer, results = server.client.do_put(command("table.put", name=name, mode=mode, **fields), schema, options)
    with writer:
        for batch in batches:
            writer.write_batch(batch)
        writer.write_metadata(b"commit")
        writer.done_writing()
        result = results.read()
    return json.loads(result.to_pybytes())


def upload(server, op, name, table, **fields):
    """Any other DoPut of a table."""
    writer, results = server.client.do_put(command(op, name=name, **fields), table.schema)
    with writer:
        writer.write_table(table)
        writer.write_metadata(b"commit")
        writer.done_writing()
        result = results.read()
    return json.loads(result.to_pybytes())


def scan(server, name, **fields):
    table = server.client.do_get(ticket("table.scan", name=name, **fields)).read_all()
    table.validate(full=True)
    return table


def take(server, name, rows, **fields):
    request = pa.record_batch({"row": rows if isinstance(rows, pa.Array) else pa.array(rows, pa.int64())})
    writer, reader = server.client.do_exchange(command("table.take", name=name, **fields))
    with writer:
        writer.begin(request.schema)
        writer.write_batch(request)
        writer.done_writing()
        table = reader.read_all()
    table.validate(full=True)
    return table


def assert_same(got, want):
    """Equal values and schemas, down to metadata and the names of children."""
    assert got.schema.equals(want.schema, check_metadata=True)
    assert got.equals(want)
