"""Credentials that are limited to some names, and the one that nodes use."""

import json
import socket
import struct

import pyarrow as pa
import pytest
from pyarrow import flight

import array_client as arrays
from cluster_data import GRID, append, check, fill, rows, scan
from devserver import Server, command
from test_access import call, connect

CREDENTIALS = {"FLIGHTD_CREDENTIALS": "read=shared/*;write=ann/*:ann write:admin node:between-nodes"}
DENIED = "PERMISSION_DENIED"


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    """A server whose t, s and a are not for ann."""
    server = Server(tmp_path_factory.mktemp("data"), env=CREDENTIALS)
    try:
        server.client = connect(server.uri, "Bearer admin")
        fill([server])
        for name in ("shared/a", "ann/a"):
            arrays.store(server, name, GRID, [20, 20])
        append(server, "ann/t", rows(0))
        server.action("hll.create", name="shared/s")
        yield server
    finally:
        server.kill()


@pytest.fixture
def ann(guarded):
    return connect(guarded.uri, "Bearer ann")


def test_names_hold_for_every_dataset_of_a_request(ann):
    def join(left, right, **options):
        return call(ann, "DoExchange", "array.join", left={"name": left}, right={"name": right}, fn="add", **options)

    assert join("shared/a", "ann/a", out={"name": "ann/sum"}) == "OK"
    assert call(ann, "DoExchange", "hll.get", name="shared/s") == "OK"
    for refusal in (
        join("shared/a", "a"),
        join("a", "shared/a"),
        join("ann/a", "ann/a", out={"name": "shared/a"}),
        join("ann/a", "ann/a", out={"name": "shared/a"}, commit="stage"),
        call(ann, "DoExchange", "hll.add", name="shared/s"),
        call(ann, "DoExchange", "hll.anf", edges="t", name="ann/balls", out="ann/ranks"),
        call(ann, "DoExchange", "hll.anf", edges="ann/t", name="ann/balls", out="shared/ranks"),
        call(ann, "DoGet", "table.scan", name="t"),
        call(ann, "DoGet", "table.scan", name="missing"),
        call(ann, "DoGet", "server.backup"),
        call(ann, "DoPut", "table.put", name="shared/t", commit="stage"),
        call(ann, "DoAction", "table.map", name="t"),
        call(ann, "DoAction", "rename", name="ann/t", to="t2"),
        call(ann, "DoAction", "rename", name="t", to="ann/mine"),
        *(call(ann, "DoAction", op, name="shared/a") for op in ("drop", "purge")),
        call(ann, "DoAction", "tag", name="shared/a", tag="mine"),
    ):
        assert DENIED in refusal


def test_listings_leave_out_the_other_names(ann):
    (listing,) = ann.do_action(flight.Action("list", b""))
    names = [dataset["name"] for dataset in json.loads(listing.body.to_pybytes())["datasets"]]
    assert names == [info.descriptor.path[0].decode() for info in ann.list_flights()]
    assert {name.split("/")[0] for name in names} == {"ann", "shared"}


def test_an_id_a_ticket_or_a_stage_is_no_way_in(guarded, ann):
    for op, name, allowed in (("table.scan", "t", "ann/t"), ("hll.scan", "s", "shared/s")):
        ticket = json.loads(guarded.client.get_flight_info(command(op, name=name)).endpoints[0].ticket.ticket)
        for forged in (ticket, {**ticket, "name": allowed}):
            with pytest.raises(pa.ArrowException, match=DENIED):
                ann.do_get(flight.Ticket(json.dumps(forged))).read_all()
    own = guarded.action("describe", name="shared/s")
    assert "NOT_FOUND" in call(ann, "DoGet", **{**ticket, "name": "shared/s", "id": own["id"]})

    for name, outcome in (("gone", DENIED), ("ann/gone", "OK")):
        append(guarded, name, rows(0))
        pinned = json.loads(guarded.client.get_flight_info(command("table.scan", name=name)).app_metadata)
        guarded.action("drop", name=name)
        assert outcome in call(ann, "DoGet", "table.scan", **{**pinned, "name": "ann/t"})

    stage = append(guarded, "t", rows(0), commit="stage")["stage"]
    assert DENIED in call(ann, "DoAction", "table.commit", name="ann/t", mode="append", stages=[stage])
    assert DENIED in call(ann, "DoAction", "abort", stages=[stage])
    assert scan(guarded, "ann/t").num_rows == 50


def test_only_the_node_credential_makes_calls_between_nodes(start_cluster, tmp_path):
    (tmp_path / "credentials").write_text(CREDENTIALS["FLIGHTD_CREDENTIALS"])
    nodes = start_cluster("--credentials-file", tmp_path / "credentials").nodes
    for node in nodes:
        node.client = connect(node.uri, "Bearer admin")
    fill(nodes)
    check(nodes[1])
    ann = connect(nodes[0].uri, "Bearer ann")
    assert DENIED in call(nodes[0].client, "DoExchange", "node.file")
    assert DENIED in call(ann, "DoExchange", "node.file")
    assert DENIED in call(ann, "DoAction", "cluster.status")


@pytest.mark.parametrize("method", ["GetFlightInfo", "DoGet", "DoAction", "DoPut", "Handshake"])
def test_a_stranger_is_refused_before_a_large_message_is_read(guarded, method):
    """Declares a message of 512 MiB over bare HTTP/2, and sends none of it."""

    def frame(kind, flags, stream, payload):
        return struct.pack(">I", len(payload))[1:] + struct.pack(">BBI", kind, flags, stream) + payload

    fields = {
        ":method": "POST",
        ":scheme": "http",
        ":path": f"/arrow.flight.protocol.FlightService/{method}",
        ":authority": "flightd",
        "content-type": "application/grpc",
    }
    headers = b"".join(bytes([0, len(k)]) + k.encode() + bytes([len(v)]) + v.encode() for k, v in fields.items())
    host, port = guarded.address.split(":")
    with socket.create_connection((host, int(port)), timeout=8) as connection:
        connection.sendall(
            b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
            + frame(4, 0, 0, b"")
            + frame(1, 4, 1, headers)
            + frame(0, 0, 1, struct.pack(">BI", 0, 512 << 20))
        )
        replies, kind = connection.makefile("rb"), None
        while kind != 1:  # the headers that end the call
            head = replies.read(9)
            replies.read(int.from_bytes(head[:3]))
            kind = head[3]
        assert head[4] & 1
