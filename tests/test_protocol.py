"""The rules that all operations share, and the limits, through stock pyarrow."""

import json
import struct
import time

import grpc
import numpy as np
import pyarrow as pa
import pytest
from pyarrow import flight

from cluster_data import append, ask, eventually, rows, scan
from devserver import command, ticket

WIDE = pa.table({"blob": [bytes(1000)] * 1000})


@pytest.mark.parametrize(
    ("request_text", "message"),
    [
        ("", 'unknown op ""'),
        ("[1]", "not a JSON object"),
        ('{"op": "table.scan", "name": "t"} x', "not a JSON object"),
        ('{"op": "table.scan", "name": "a", "name": "b"}', 'field "name": duplicate'),
        ('{"op": "table.scan", "name": "t", "params": {"p": 1, "p": 2}}', 'field "params.p": duplicate'),
        ('{"op": "table.scan", "name": "t\\ud800"}', 'field "name": invalid surrogate'),
        ('{"op": "table.scan", "name": "t", "params": {"p": ["\\udce9"]}}', 'field "params.p.0": invalid surrogate'),
        (b'{"op": "table.scan", "name": "t\xe9"}', 'field "name": invalid UTF-8'),
        ('{"op": "table.scan", "name": "t", "params": {"p": {}}}', 'field "params.p": an object must be like'),
        ('{"op": "table.scan", "name": "t", "columns": "a"}', 'field "columns" has a string where it needs a list'),
        ('{"op": 3}', 'field "op" is 3'),
        ('{"op": "table.sacn"}', r'unknown op "table.sacn".*table\.scan'),
        ('{"op": "hll.get"}', "goes with DoExchange"),
        ('{"op": "table.scan", "Name": "t"}', r'no field "Name"; it takes \[name'),
        ('{"op": "table.scan", "name": "t", "start": 1.5}', 'field "start" has a number 1.5 where it needs an integer'),
        ('{"op": "table.scan", "name": "t", "stop": 9223372036854775808}', "fits int64"),
        ('{"op": "table.scan", "name": "t", "compression": "gzip"}', '"gzip", and must be'),
        ('{"op": "table.scan", "name": "a\\u0000"}', "without control characters"),
        ('{"op": "table.scan", "name": "t", "id": "zz"}', "not an id"),
        (json.dumps({"op": "table.scan", "name": "é" * 100_000}), "1 to 255 bytes"),
    ],
    ids=lambda text: text[:40],
)
def test_a_bad_request_is_named(server, request_text, message):
    with pytest.raises(pa.ArrowInvalid, match=f"INVALID_ARGUMENT: .*{message}"):
        server.client.do_get(flight.Ticket(request_text))


def test_names_are_text_and_never_paths(start_server):
    server = start_server()
    names = ["../up", "/etc/passwd", "a/b", ".", "name/x", "stage/x", "<é & 😀>", "T", "t", "x" * 255]
    for i, name in enumerate(names):
        append(server, name, rows(i, 1))
    server.restart()
    assert [scan(server, name)["id"][0].as_py() for name in names] == list(range(len(names)))
    assert [info.descriptor.path[0].decode() for info in server.client.list_flights()] == sorted(names)
    assert [path.name for path in server.data.parent.iterdir()] == [server.data.name]


def test_every_kind_shares_the_namespace_and_the_actions(start_server):
    server = start_server()
    append(server, "t", rows(0))
    server.action("hll.create", name="s")
    server.action("array.create", name="a", dtype="int8", shape=[3], chunks=[2])
    assert {d["name"]: d["kind"] for d in server.action("list")["datasets"]} == {
        "a": "array",
        "s": "sketches",
        "t": "table",
    }
    for info in server.client.list_flights():
        assert server.client.get_schema(info.descriptor).schema == info.schema
        assert server.client.do_get(info.endpoints[0].ticket).schema == info.schema
    assert {"describe", "drop", "rename", "hll.create"} <= {action.type for action in server.client.list_actions()}

    with pytest.raises(pa.ArrowException, match="ALREADY_EXISTS"):
        server.action("hll.create", name="t")
    with pytest.raises(pa.ArrowInvalid, match="is of kind table"):
        server.action("hll.create", name="t", overwrite=True)
    with pytest.raises(pa.ArrowException, match="ALREADY_EXISTS"):
        server.action("rename", name="s", to="t")
    server.action("rename", name="s", to="moved")
    for name in ("a", "moved", "t"):
        server.action("drop", name=name)
        with pytest.raises(KeyError, match=f'NOT_FOUND: no dataset is named "{name}"'):
            server.action("describe", name=name)


def test_a_ticket_lasts_until_its_expiry(start_server):
    server = start_server("--retention", "1s")
    append(server, "t", rows(0))
    (endpoint,) = server.client.get_flight_info(flight.FlightDescriptor.for_path("t")).endpoints
    time.sleep(max(0, endpoint.expiration_time.value / 1e9 - time.time()) + 0.01)
    with pytest.raises(KeyError, match=r'NOT_FOUND: the ticket for dataset "t" expired'):
        server.client.do_get(endpoint.ticket)


def send_before_reading(server, batches):
    batch = pa.record_batch({"row": np.arange(1000), "ballast": [bytes(1000)] * 1000})
    writer, reader = server.client.do_exchange(command("table.take", name="wide"))
    writer.begin(batch.schema)
    for _ in range(batches):
        writer.write_batch(batch)
    writer.done_writing()
    return sum(chunk.data.num_rows for chunk in reader)


def test_sending_before_reading_works_up_to_the_bound_and_never_hangs(start_server):
    server = start_server("--max-unanswered", "64MiB")
    append(server, "wide", WIDE)
    assert send_before_reading(server, 60) == 60_000
    with pytest.raises(pa.ArrowInvalid, match="read replies while sending"):
        send_before_reading(server, 300)
    assert send_before_reading(server, 1) == 1000


def test_a_stalled_client_loses_its_call_and_its_snapshot(start_server):
    server = start_server("--stall-timeout", "1s", "--retention", "1ms")
    append(server, "t", pa.concat_tables([WIDE] * 100))
    deaf = server.client.do_get(ticket("table.scan", name="t"))
    _writer, mute = server.client.do_exchange(command("table.take", name="t"))
    assert mute.schema == WIDE.schema
    server.action("drop", name="t")
    eventually(lambda: not list(server.data.glob("*.seg")))
    for reader in (deaf, mute):
        with pytest.raises(flight.FlightUnavailableError, match="neither sent nor read"):
            reader.read_all()


def test_idle_calls_give_way_on_a_full_server(start_server):
    server = start_server("--max-calls", "2")
    append(server, "t", rows(0))
    idle = []
    for _ in range(2):
        idle.append(server.client.do_exchange(command("table.take", name="t")))
        assert idle[-1][1].schema == rows(0).schema
        time.sleep(0.2)  # so that the first is clearly the one idle longest
    with pytest.raises(flight.FlightUnavailableError, match="2 calls in progress"):
        scan(server, "t")

    def admitted():
        try:
            return scan(server, "t").num_rows == 50
        except flight.FlightUnavailableError:
            return False

    eventually(admitted)
    with pytest.raises(flight.FlightUnavailableError, match="idle longest"):
        idle[0][1].read_all()


def test_limits_on_input(start_server):
    server = start_server("--max-message", "1MiB", "--max-decoded", "4MiB", "--max-depth", "3", "--max-fields", "10")
    zstd = flight.FlightCallOptions(write_options=pa.ipc.IpcWriteOptions(compression="zstd"))
    for table, options, message in (
        (pa.table({"a": np.ones(1 << 18)}), None, "larger than max"),
        (pa.table({"a": np.ones(1 << 20)}), zstd, "more than 4194304 bytes once decoded"),
        (pa.table({"a": pa.nulls(1 << 26)}), None, "more than 4194304 bytes once decoded"),
        (pa.table({"a": [[[[1]]]]}), None, "more than 3 deep"),
        (pa.table({str(i): [1] for i in range(11)}), None, "more than 10 columns"),
    ):
        with pytest.raises(pa.ArrowInvalid, match=message):
            writer, _ = server.client.do_put(flight.FlightDescriptor.for_path("t"), table.schema, options)
            with writer:
                writer.write_table(table)
    assert server.action("list") == {"datasets": []}


def test_a_tiny_message_that_declares_a_terabyte_is_refused(start_server):
    server = start_server()
    limit = server.anonymous_bytes() + (64 << 20)
    table = pa.table({"key": np.zeros(12_345, np.int64)})
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema, options=pa.ipc.IpcWriteOptions(compression="zstd")) as writer:
        writer.write_table(table)
    schema, batch = pa.ipc.MessageReader.open_stream(sink.getvalue())

    def field(tag, data):
        assert len(data) < 1 << 14
        return tag + bytes([len(data) & 127 | 128, len(data) >> 7]) + data

    header, body = batch.metadata.to_pybytes(), batch.body.to_pybytes()
    first = field(b"\n", flight.FlightDescriptor.for_path("t").serialize()) + field(
        b"\x12", schema.metadata.to_pybytes()
    )
    for honest in (12_345, 12_345 * 8):
        lie = [part.replace(struct.pack("<q", honest), struct.pack("<q", 1 << 40)) for part in (header, body)]
        assert lie != [header, body]
        with (
            grpc.insecure_channel(server.address, [("grpc.enable_http_proxy", 0)]) as channel,
            pytest.raises(grpc.RpcError) as refusal,
        ):
            put = channel.stream_stream("/arrow.flight.protocol.FlightService/DoPut")
            list(put(iter([first, field(b"\x12", lie[0]) + field(b"\xc2\x3e", lie[1])])))
        assert refusal.value.code() == grpc.StatusCode.INVALID_ARGUMENT
    assert server.anonymous_bytes() < limit
    assert append(server, "t", table)["rows"] == 12_345
    assert ask(server, "table.take", "t", {"row": [12_344]})["key"].to_pylist() == [0]


@pytest.mark.parametrize("guard", [{"token": "once"}, {"if_version": 0}])
def test_a_stage_refuses_guards_that_only_its_commit_could_keep(server, name, guard):
    with pytest.raises(pa.ArrowInvalid, match=r"give them to table\.commit"):
        append(server, name, rows(0), commit="stage", **guard)
