"""The Go programs that are modules of their own build, and work."""

import subprocess
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
from pyarrow import flight

import array_client as arrays
from cluster_data import append, rows, scan
from devserver import ROOT, Server, command, go_build


def test_the_stock_arrow_v18_client(start_server):
    server = start_server(env={"FLIGHTD_CREDENTIALS": "write:ann:password"})
    program = go_build("../arrow18", ROOT / "tests" / "arrow18")
    done = subprocess.run([program, server.address, "ann", "password"], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "ok\n"), done.stderr


def test_arrow_v18_host_example(tmp_path):
    program = go_build("../arrow18host", ROOT / "examples" / "arrow18host")
    done = subprocess.run([program, "-data", tmp_path], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout.splitlines() == [
        "live: [[1 2 3] [] [4]], same memory: true",
        "stored: [[1 2 3] [] [4]], same memory: true",
        'sql: ["SELECT 1"]',
    ]


def test_the_plugin_example(tmp_path):
    program = go_build("../plugin", ROOT / "examples" / "plugin")
    with subprocess.Popen([program, "-data", tmp_path, "-listen", "127.0.0.1:0"], stdout=subprocess.PIPE) as process:
        try:
            host = SimpleNamespace(client=flight.connect(process.stdout.readline().decode().strip()))
            host.action = lambda op, **fields: Server.action(host, op, **fields)
            use_plugin(host)
        finally:
            process.terminate()
    assert process.returncode == 0


def use_plugin(host):
    append(host, "t", rows(0))
    assert scan(host, "t") == rows(0)
    assert [result.body for result in host.client.do_action(("greet", b"Ann"))] == [b"Hello, Ann"]

    texts = pa.table({"text": ["a,b", None, ""]})
    writer, reader = host.client.do_exchange(command("text.split", separator=","))
    with writer:
        writer.begin(texts.schema)
        writer.write_table(texts)
        writer.done_writing()
        assert reader.read_all().to_pydict() == {"parts": [["a", "b"], None, [""]]}

    infrared, red = np.random.default_rng(0).random((2, 5, 7), np.float32)
    bands = arrays.store(host, "infrared", infrared, [2, 7]), arrays.store(host, "red", red, [5, 3])
    arrays.assert_same(arrays.assemble(arrays.join(host, *bands, "ndvi")), (infrared - red) / (infrared + red))
