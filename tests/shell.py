"""What the tests of the command line share."""

import datetime as dt
import decimal
import os
import subprocess
from pathlib import Path

import pyarrow as pa
import pytest

from devserver import binary, command, ticket

ENV = {key: value for key, value in os.environ.items() if not key.startswith("FLIGHTD_")}


def run(*args, stdin=b"", code=0, env=None):
    done = subprocess.run([binary(), *map(str, args)], input=stdin, capture_output=True, env={**ENV, **(env or {})})
    assert done.returncode == code, done.stderr.decode()
    return done


def stored(server, name):
    return server.client.do_get(ticket("table.scan", name=name)).read_all()


def store(server, name, table):
    writer, _ = server.client.do_put(command("table.put", name=name, mode="overwrite"), table.schema)
    writer.write_table(table)
    writer.write_metadata(b"commit")
    writer.close()


def names(server):
    return {dataset["name"] for dataset in server.action("list")["datasets"]}


def real(*patterns):
    folder = os.environ.get("FLIGHTD_TEST_DATA")
    paths = [path for pattern in patterns for path in sorted(Path(folder).glob(pattern))] if folder else []
    return [pytest.param(path, id=os.path.relpath(path, folder)) for path in paths]


def typed_table(rows=12):
    """Columns of most types, with nulls at each level, that do not start at offset 0."""

    def column(values, kind):
        return pa.array([values[i % len(values)] for i in range(rows + 3)], kind)[3:]

    moment = dt.datetime(1969, 7, 20, 20, 17, 40, 123000)
    required = pa.field("item", pa.float32(), nullable=False)
    return pa.table(
        {
            "flag": column([True, None, False], pa.bool_()),
            "small": column([-128, None, 127], pa.int8()),
            "big": column([2**64 - 1, 0, None], pa.uint64()),
            "u32": column([2**32 - 1, 0, None], pa.uint32()),
            "real": column([0.0, -0.0, 0.1, float("inf"), None], pa.float64()),
            "text": column(["", None, "Zoë"], pa.large_string()),
            "bytes": column([b"\0\xff", None, b""], pa.binary()),
            "fixed": column([b"ab", None], pa.binary(2)),
            "money": column([decimal.Decimal("-12345678901234567890.05"), None], pa.decimal128(30, 2)),
            "day": column([moment.date(), None], pa.date32()),
            "clock": column([moment.time(), None], pa.time64("us")),
            "local": column([moment, None], pa.timestamp("ns")),
            "zoned": column([moment, None], pa.timestamp("ms", "Europe/Paris")),
            "span": column([5, None], pa.duration("ms")),
            "kind": column(["b", "a", None], pa.dictionary(pa.int32(), pa.string())),
            "tokens": column([[1, None], None, [], [4]], pa.large_list(pa.int32())),
            "required": column([[1.5], None, [], [2.5, 3.5]], pa.list_(required)),
            "vector": column([[1, 2], [3, None]], pa.list_(pa.float32(), 2)),
            "blobs": column([[], [b""]], pa.list_(pa.binary())),
            "point": column([{"x": 1, "y": ["a"]}, None, {"x": None, "y": None}], None),
            "tags": column([[("k", 1), ("l", None)], None, []], pa.map_(pa.string(), pa.int16())),
        }
    )


def assert_same(got, want):
    got.validate(full=True)
    assert got.schema == want.schema
    assert repr(got.to_pylist()) == repr(want.to_pylist())  # repr tells -0.0 from 0.0
