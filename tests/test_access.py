"""Who may do what: credentials, TLS, addresses and file modes."""

import base64
import json
import os
import socket
import ssl
import stat
import subprocess

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import flight

import array_client as arrays
from cluster_data import append, check, eventually, fill, rows, scan
from devserver import Server, binary, certificate, command, ticket

WRITE, READ = "token-that-writes", "token-that-reads"
# Their base64 needs no padding, two characters, and one.
USERS = {"ann": "pass:word11", "bob": "pass:word222", "cyd": "pass:word3333"}
CREDENTIALS = {
    "FLIGHTD_CREDENTIALS": f"read:{READ} write:{WRITE} " + " ".join(f"read:{u}:{p}" for u, p in USERS.items())
}
# Any other op, also one that is added later, must be refused to a reader.
READING = {
    "DoAction": {
        "describe",
        "list",
        "server.info",
        "table.map",
        "table.watch",
        "table.count",
        "versions",
        "cluster.status",
    },
    "GetFlightInfo": {"table.scan", "hll.scan", "hll.rollup", "array.read", "array.join", "array.eval"},
    "DoGet": {
        "dataset.export",
        "table.scan",
        "hll.scan",
        "hll.rollup",
        "array.read",
        "array.join",
        "array.eval",
        "server.backup",
    },
    "DoPut": set(),
    "DoExchange": {"table.take", "hll.get", "hll.union", "array.join", "array.eval", "array.reduce", "array.rechunk"},
}


def connect(uri, header=None, **tls):
    """A stock client, with a connection of its own, that sends an authorization header on every call."""

    class Header(flight.ClientMiddleware):
        def sending_headers(self):
            return {"authorization": header}

    class Factory(flight.ClientMiddlewareFactory):
        def start_call(self, info):
            return None if header is None else Header()

    own = [("grpc.use_local_subchannel_pool", 1)]
    return flight.connect(uri, middleware=[Factory()], generic_options=own, **tls)


def basic(user, password):
    return "Basic " + base64.b64encode(f"{user}:{password}".encode()).decode()


def call(client, method, op, **fields):
    """Makes a call without input, and returns its error as text, or "OK"."""
    try:
        if method == "DoAction":
            list(client.do_action(flight.Action(op, json.dumps(fields).encode())))
        elif method == "GetFlightInfo":
            client.get_flight_info(command(op, **fields))
        elif method == "DoGet":
            client.do_get(ticket(op, **fields)).read_all()
        elif method == "DoPut":
            client.do_put(command(op, **fields), pa.schema([]))[0].close()
        else:
            writer, reader = client.do_exchange(command(op, **fields))
            with writer:
                writer.done_writing()
                reader.read_all()
    except pa.ArrowException as error:
        return str(error)
    return "OK"


def ping(client):
    return call(client, "DoAction", "server.info")


def routes(client):
    """Every method and op, from what the server says about an unknown one."""
    for method in READING:
        listed = call(client, method, "?").partition(f"{method} takes ")[2].partition(". ")[0]
        yield from ((method, op) for op in listed.split(", "))


def check_routes(uri, **tls):
    writer, reader = (connect(uri, f"Bearer {token}", **tls) for token in (WRITE, READ))
    strangers = connect(uri, **tls), connect(uri, "Bearer wrong", **tls)
    found = list(routes(writer))
    for method, op in found:
        assert "unknown op" not in call(writer, method, op, unknown_field=1), (method, op)
        for stranger in strangers:
            assert "UNAUTHENTICATED" in call(stranger, method, op), (method, op)
        assert ("PERMISSION_DENIED" in call(reader, method, op)) != (op in READING[method]), (method, op)
    return {op for _, op in found}


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    """A server with credentials and a dataset of each kind. Its own client may write."""
    server = Server(tmp_path_factory.mktemp("data"), ["--log-level", "debug"], CREDENTIALS)
    try:
        server.client = connect(server.uri, f"Bearer {WRITE}")
        fill([server])
        yield server
    finally:
        server.kill()


def test_every_route_checks_credentials(guarded):
    assert {"table.map", "table.put", "hll.anf", "server.backup", "drop"} <= check_routes(guarded.uri)


def test_listings_paths_and_tickets_grant_nothing(guarded):
    stranger, reader = connect(guarded.uri), connect(guarded.uri, f"Bearer {READ}")
    path = flight.FlightDescriptor.for_path("t")
    issued = guarded.client.get_flight_info(path).endpoints[0].ticket
    for read in (
        lambda client: client.list_actions(),
        lambda client: list(client.list_flights()),
        lambda client: client.get_schema(path),
        lambda client: client.get_flight_info(path),
        lambda client: client.do_get(issued).read_all(),
    ):
        assert read(reader)
        with pytest.raises((flight.FlightError, OSError), match="UNAUTHENTICATED"):
            read(stranger)
    with pytest.raises(flight.FlightUnauthorizedError):
        reader.do_put(path, rows(0).schema)[0].close()


def test_a_reader_computes_but_stores_nothing(guarded):
    reader = connect(guarded.uri, f"Bearer {READ}")
    join, out = {"left": {"name": "a"}, "right": {"name": "a"}, "fn": "add"}, {"name": "a"}
    assert call(reader, "DoExchange", "array.join", **join) == "OK"
    for method, op, fields in (
        ("DoExchange", "array.join", join),
        ("DoGet", "array.join", join),
        ("DoExchange", "array.eval", {"expr": "a + 1", "inputs": {"a": {"name": "a"}}}),
        ("DoExchange", "array.reduce", {"name": "a", "fn": "max"}),
        ("DoExchange", "array.rechunk", {"name": "a", "chunks": [7, 7], "overwrite": True}),
    ):
        assert "PERMISSION_DENIED" in call(reader, method, op, out=out, **fields), op
    staging = guarded.client.get_flight_info(command("array.join", out=out, commit="stage", **join))
    with pytest.raises(flight.FlightUnauthorizedError):
        reader.do_get(staging.endpoints[0].ticket).read_all()
    check(guarded)


def test_forms_of_the_header(guarded):
    headers = [basic(*login) for login in USERS.items()]
    assert [header.count("=") for header in headers] == [0, 2, 1]
    for header in (*headers, *(header.rstrip("=") for header in headers), f"bearer {READ}"):
        assert ping(connect(guarded.uri, header)) == "OK", header
    wrong = ["", "Bearer", "Basic", "Basic !", READ, f"Bearer {READ[:-1]}", f"Bearer read:{READ}", "Bearer s1:"]
    for header in (*wrong, basic("ann", ""), basic("ann", USERS["bob"]), basic("", READ)):
        assert "UNAUTHENTICATED" in ping(connect(guarded.uri, header)), header


class Login(flight.ClientAuthHandler):
    """Flight's older handshake, with the password in a message."""

    def __init__(self, user, password):
        super().__init__()
        self.message, self.token = flight.BasicAuth(user, password).serialize(), b""

    def authenticate(self, outgoing, incoming):
        outgoing.write(self.message)
        self.token = incoming.read()

    def get_token(self):
        return self.token


@pytest.mark.parametrize("user", USERS)
def test_both_handshakes_give_a_session_with_the_users_rights(guarded, user):
    by_message = connect(guarded.uri)
    by_message.authenticate(Login(user, USERS[user]))
    by_header = connect(guarded.uri, connect(guarded.uri).authenticate_basic_token(user, USERS[user])[1].decode())
    for client in (by_message, by_header):
        assert ping(client) == "OK"
        assert "PERMISSION_DENIED" in call(client, "DoAction", "drop", name="t")
    with pytest.raises(flight.FlightUnauthenticatedError):
        connect(guarded.uri).authenticate_basic_token(user, "wrong")
    with pytest.raises(flight.FlightError):
        connect(guarded.uri).authenticate(Login(user, "wrong"))


def test_credentials_follow_their_file_and_are_never_logged(start_server, tmp_path):
    path = tmp_path / "credentials"

    def publish(text):
        (tmp_path / "next").write_text(text)
        (tmp_path / "next").rename(path)

    publish("write:secret-old read:ann:secret-word")
    server = start_server("--credentials-file", path, "--log-level", "debug")
    session = server.client.authenticate_basic_token("ann", "secret-word")[1].decode()
    server.restart()
    old, new, user = (connect(server.uri, header) for header in ("Bearer secret-old", "Bearer secret-new", session))
    refusal = ping(new)
    assert (ping(old), ping(user)) == ("OK", "OK") and "UNAUTHENTICATED" in refusal

    publish("secret-without-a-role")
    eventually(lambda: ping(old) != "OK" or "cannot reload" in server.log())
    assert ping(old) == "OK"
    publish("write:secret-new read:ann:secret-changed")
    eventually(lambda: ping(new) == "OK")
    assert "UNAUTHENTICATED" in ping(old) and "UNAUTHENTICATED" in ping(user)

    assert "code=Unauthenticated" in server.log()
    for secret in ("secret-", session.split()[1], basic("ann", "secret-word").split()[1]):
        assert secret not in server.log() + refusal


def test_tls_offers_alpn_and_follows_its_files(start_server, tmp_path):
    (cert, key), (next_cert, next_key) = certificate(tmp_path, "first"), certificate(tmp_path, "next")
    first, second = cert.read_bytes(), next_cert.read_bytes()
    server = start_server("--tls-cert", cert, "--tls-key", key)
    uri, port = f"grpc+tls://{server.address}", int(server.address.rpartition(":")[2])
    context = ssl.create_default_context(cafile=cert)
    context.set_alpn_protocols(["h2"])
    with context.wrap_socket(socket.create_connection(("127.0.0.1", port)), server_hostname="127.0.0.1") as secured:
        assert secured.selected_alpn_protocol() == "h2"
    established = connect(uri, tls_root_certs=first)
    assert ping(established) == "OK"
    assert "unavailable" in ping(server.client)

    next_cert.rename(cert)
    eventually(lambda: ping(connect(uri, tls_root_certs=first)) != "OK" or "cannot reload" in server.log())
    assert ping(connect(uri, tls_root_certs=first)) == "OK"
    next_key.rename(key)
    eventually(lambda: ping(connect(uri, tls_root_certs=second)) == "OK")
    assert "unavailable" in ping(connect(uri, tls_root_certs=first))
    assert ping(established) == "OK"


def test_a_cluster_under_mutual_tls_with_credentials(start_cluster, tmp_path):
    (cert, key), (other_cert, other_key) = certificate(tmp_path, "node"), certificate(tmp_path, "other")
    (tmp_path / "credentials").write_text(f"read:{READ} write:{WRITE}")
    flags = ["--tls-cert", cert, "--tls-key", key, "--tls-client-ca", cert, "--group", str(os.getgid())]
    nodes = start_cluster(*flags, "--credentials-file", tmp_path / "credentials", scheme="grpc+tls").nodes
    trust = {"tls_root_certs": cert.read_bytes()}
    tls = {**trust, "cert_chain": cert.read_bytes(), "private_key": key.read_bytes()}
    uris = [f"grpc+tls://{node.address}" for node in nodes]

    for node, uri in zip(nodes, uris, strict=True):
        node.client = connect(uri, f"Bearer {WRITE}", **tls)
    fill(nodes)
    endpoints = nodes[0].client.get_flight_info(command("array.read", name="a")).endpoints
    assert {location.uri.decode() for e in endpoints for location in e.locations} == set(uris)
    nodes[1].restart()
    assert {mode(path) for path in nodes[1].data.rglob("*") if path.is_dir()} == {0o750}
    for node, uri in zip(nodes, uris, strict=True):
        node.client = connect(uri, f"Bearer {READ}", **tls)
    eventually(lambda: all(call(node.client, "DoGet", "hll.scan", name="s") == "OK" for node in nodes))
    for node in nodes:
        check(node)
        assert WRITE not in node.log()

    assert {"node.read", "node.file", "cluster.repair"} <= check_routes(uris[0], **tls)
    for identity in ({}, {"cert_chain": other_cert.read_bytes(), "private_key": other_key.read_bytes()}):
        assert "unavailable" in ping(connect(uris[0], f"Bearer {WRITE}", **trust, **identity))


@pytest.mark.parametrize(
    ("flags", "credentials", "message"),
    [
        ("--listen :0", "", "--insecure"),
        ("--listen 0.0.0.0:0", "write:secret", "--insecure"),
        ("--listen :0 --tls-cert c.crt --tls-key c.key", "", "--insecure"),
        ("--advertise grpc://0.0.0.0:1", "", "at which clients can reach"),
        ("--tls-cert c.crt", "", "both a certificate and its key"),
        ("--tls-client-ca c.crt", "", "both a certificate and its key"),
        ("--credentials-file missing", "", "no such file"),
        ("--credentials-file c.key", "write:secret", "use one"),
        ("", "admin:secret", "line 1 of the credentials"),
        ("", " ", "the credentials are empty"),
    ],
)
def test_an_unsafe_start_is_refused(tmp_path, flags, credentials, message):
    certificate(tmp_path, "c")
    serve = [binary(), "serve", "--data", "data", "--listen", "127.0.0.1:0", *flags.split()]
    env = {**os.environ, "FLIGHTD_CREDENTIALS": credentials}
    done = subprocess.run(serve, cwd=tmp_path, env=env, capture_output=True, text=True, timeout=30)
    assert done.returncode == 2 and message in done.stderr and "secret" not in done.stderr
    assert not (tmp_path / "data").exists()


@pytest.mark.parametrize("secure", [False, True])
def test_listening_on_all_addresses_advertises_none(start_server, tmp_path, secure):
    cert, key = certificate(tmp_path, "c")
    flags = ["--tls-cert", cert, "--tls-key", key] if secure else ["--insecure"]
    server = start_server("--listen", "0.0.0.0:0", *flags, env=CREDENTIALS)
    uri = f"grpc+{'tls' if secure else 'tcp'}://127.0.0.1:{server.address.rpartition(':')[2]}"
    assert "UNAUTHENTICATED" in ping(connect(uri, tls_root_certs=cert.read_bytes()))
    server.client = connect(uri, f"Bearer {WRITE}", tls_root_certs=cert.read_bytes())
    append(server, "t", rows(0))
    (info,) = server.client.list_flights()
    assert [endpoint.locations for endpoint in info.endpoints] == [[]]


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def test_files_and_the_socket_are_private_unless_a_group_is_named(start_server, tmp_path_factory):
    path = tmp_path_factory.mktemp("s") / "socket"
    umask = os.umask(0)
    try:
        server = start_server("--socket", path)
    finally:
        os.umask(umask)
    fill([server])
    assert (mode(server.data), {mode(file) for file in server.data.iterdir()}, mode(path)) == (0o700, {0o600}, 0o600)
    server.kill()

    group = 4242 if os.getuid() == 0 else max([os.getgid(), *os.getgroups()])
    server = start_server("--socket", path, "--group", group, data=server.data, env=CREDENTIALS)
    assert "UNAUTHENTICATED" in ping(connect(f"grpc+unix://{path}"))
    server.client = connect(f"grpc+unix://{path}", f"Bearer {WRITE}")
    arrays.store(server, "later", np.arange(4), [2])
    assert len(scan(server, "t")) == 300
    # Whoever can open the lock can keep the server out.
    files = [file for file in server.data.iterdir() if file.name != ".lock"]
    assert (mode(server.data), {mode(file) for file in files}, mode(path)) == (0o750, {0o640}, 0o660)
    assert {file.stat().st_gid for file in (server.data, path, *files)} == {group}
    server.kill()

    server = start_server("--socket", path, data=server.data)
    assert (mode(server.data), {mode(file) for file in server.data.iterdir()}, mode(path)) == (0o700, {0o600}, 0o600)
