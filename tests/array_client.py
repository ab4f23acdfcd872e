"""Arrays through a stock pyarrow client."""

import base64
import json

import numpy as np
import pyarrow as pa

from devserver import command, ticket


def pieces(*placed):
    """A batch of pieces, from pairs of a start and an ndarray."""
    ends = np.cumsum([0] + [cells.size for _, cells in placed], dtype=np.int32)
    return pa.record_batch(
        {
            "start": pa.array([list(start) for start, _ in placed], pa.list_(pa.int64())),
            "shape": pa.array([cells.shape for _, cells in placed], pa.list_(pa.int64())),
            "values": pa.ListArray.from_arrays(ends, np.concatenate([cells.ravel() for _, cells in placed])),
        }
    )


def finish(writer, results):
    writer.write_metadata(b"commit")
    writer.done_writing()
    result = results.read()
    writer.close()
    return json.loads(result.to_pybytes())


def put(server, name, *batches, **options):
    writer, results = server.client.do_put(command("array.write", name=name, **options), batches[0].schema)
    for batch in batches:
        writer.write_batch(batch)
    return finish(writer, results)


def write(server, name, start, cells, **options):
    return put(server, name, pieces((start, np.asarray(cells))), **options)


def store(server, name, cells, chunks, **options):
    """Creates an array that holds `cells`, and returns its name."""
    server.action("array.create", name=name, dtype=cells.dtype.name, shape=cells.shape, chunks=chunks, **options)
    write(server, name, [0] * cells.ndim, cells)
    return name


def assemble(*tables):
    """The box of a reply, whose pieces must cover it once and name their chunks."""
    origin, shape = (json.loads(tables[0].schema.metadata[key]) for key in (b"start", b"shape"))
    chunks = json.loads(tables[0].schema.metadata[b"chunks"])
    cells = np.zeros(shape, tables[0].schema.field("values").type.value_type.to_pandas_dtype())
    covered = np.zeros(shape, np.uint8)
    for table in tables:
        for start, size, values in zip(
            table["start"].to_pylist(), table["shape"].to_pylist(), table["values"], strict=True
        ):
            assert all(s // c == (s + n - 1) // c for s, n, c in zip(start, size, chunks, strict=True))
            box = tuple(slice(s - o, s - o + n) for s, o, n in zip(start, origin, size, strict=True))
            cells[box] = values.values.to_numpy(zero_copy_only=False).reshape(size)
            covered[box] += 1
    assert (covered == 1).all()
    return cells


def read(server, name, **options):
    return assemble(server.client.do_get(ticket("array.read", name=name, **options)).read_all())


def exchange(server, op, **request):
    writer, reader = server.client.do_exchange(command(op, **request))
    with writer:
        writer.done_writing()
        return reader.read_all()


def side(operand):
    return {"name": operand} if isinstance(operand, str) else operand


def join(server, left, right, fn="add", **options):
    return exchange(server, "array.join", left=side(left), right=side(right), fn=fn, **options)


def assert_same(got, want):
    """The same dtype, shape and bits, but that any NaN equals any other."""
    np.testing.assert_array_equal(got, want, strict=True)
    assert (np.signbit(got) == np.signbit(want))[~np.isnan(want)].all()


def evaluate(server, expr, inputs, **options):
    return exchange(server, "array.eval", expr=expr, inputs={k: side(v) for k, v in inputs.items()}, **options)


def inline(cells, **options):
    """An input that travels in the request."""
    data = {"dtype": cells.dtype.name, "shape": cells.shape, "bytes": base64.b64encode(cells.tobytes()).decode()}
    return {"data": data, **options}


def explain(server, expr, inputs, **options):
    return json.loads(evaluate(server, expr, inputs, explain=True, **options)["plan"][0].as_py())
