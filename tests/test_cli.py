"""The command line against a real server, with pyarrow and NumPy as oracles."""

import decimal
import gzip
import io
import json
import os
import pty
import signal
import subprocess

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.json
import pyarrow.parquet as pq
import pytest

from devserver import binary
from shell import ENV, assert_same, names, real, run, store, stored, typed_table


def test_demo_needs_no_server(tmp_path):
    out = run("demo", env={"TMPDIR": str(tmp_path)}).stdout.decode()
    assert all(word in out for word in ("list<float32>", "estimate", "hypot"))
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("path", real("arrow/*/*.arrow_file", "arrow/*/*.stream", "parquet*/*"))
def test_real_tables(cli, server, name, path, tmp_path):
    read = {".parquet": pq.read_table, ".stream": lambda p: pa.ipc.open_stream(p).read_all()}
    want = read.get(path.suffix, lambda p: pa.ipc.open_file(p).read_all())(path)
    cli("put", name, path)
    assert_same(stored(server, name), want)
    cli("get", name, tmp_path / "out.arrow")
    assert_same(pa.ipc.open_file(tmp_path / "out.arrow").read_all(), want)


@pytest.mark.parametrize("path", real("graphs/*.txt"))
def test_real_edge_lists(cli, server, name, path):
    cli("put", name, path)
    table = stored(server, name)
    assert table.column_names == ["src", "dst"]
    np.testing.assert_array_equal(np.column_stack(table.columns), np.loadtxt(path, np.int64), strict=True)
    back = np.loadtxt(io.BytesIO(cli("get", name, "--format", "edges").stdout), np.int64)
    np.testing.assert_array_equal(back, np.column_stack(table.columns))


@pytest.mark.parametrize("path", real("grids/*.npy"))
def test_real_arrays(cli, name, path):
    cli("put", name, path)
    np.testing.assert_array_equal(np.load(io.BytesIO(cli("get", name).stdout)), np.load(path), strict=True)


@pytest.mark.parametrize("dtype", ["?", "<f2", "u1", ">i2", "<u8", ">f8"])
@pytest.mark.parametrize("order", "CF")
def test_arrays_in_any_byte_and_axis_order(cli, name, dtype, order):
    want = np.arange(5 * 6 * 7).reshape(5, 6, 7).astype(dtype, order=order)
    np.save(saved := io.BytesIO(), want)
    cli("put", name, "--chunks", "2,4,3", stdin=gzip.compress(saved.getvalue()))
    box = cli("get", name, "--start", "1,0,2", "--shape", "3,6,4").stdout
    np.testing.assert_array_equal(np.load(io.BytesIO(box)), want[1:4, :, 2:6])


def test_dictionaries_that_change(cli, server, name, tmp_path):
    want = pa.concat_tables(pa.table({"c": pa.array([value, None]).dictionary_encode()}) for value in (1.0, 1.0 + 1e-9))
    store(server, name, want[:2])
    with pa.ipc.new_stream(sink := io.BytesIO(), want.schema) as writer:
        writer.write_table(want[2:])
    cli("put", name, "--append", stdin=sink.getvalue())
    assert_same(pa.ipc.open_stream(cli("get", name, "--format", "arrows").stdout).read_all(), want)
    assert b".arrows" in cli("get", name, tmp_path / "t.arrow", code=1).stderr


@pytest.mark.parametrize("file", ["t.parquet", "t.arrow", "t.arrows.zst", "t.PARQUET.gz"])
def test_binary_formats_round_trip(cli, server, name, tmp_path, file):
    store(server, name, want := typed_table())
    cli("get", name, path := tmp_path / file)
    content = pa.BufferReader(pa.input_stream(path).read())
    if "parquet" in file.lower():
        assert repr(pq.read_table(content).to_pylist()) == repr(want.to_pylist())
    else:
        assert_same((pa.ipc.open_stream if "arrows" in file else pa.ipc.open_file)(content).read_all(), want)
    cli("put", name, "--overwrite", stdin=path.read_bytes())
    assert repr(stored(server, name).to_pylist()) == repr(want.to_pylist())


@pytest.mark.parametrize("file", ["t.csv", "t.tsv.gz", "t.jsonl.zst"])
def test_text_formats_round_trip(cli, server, name, tmp_path, file):
    want = pa.table(
        {
            "text": ["007", "", None, ' a,\t"b"\r\n', "NA", "#é"],
            "digits": ["1", "2", None, "4", "5", "-6"],
            "id": [2**63 - 1, -(2**63), 0, None, 1, 2],
            "real": [1.0, -0.0, None, 5e-324, 0.1 + 0.2, 1e300],
            "flag": [True, False, None, True, True, True],
        }
    )
    store(server, name, want)
    cli("get", name, path := tmp_path / file)
    if "jsonl" in file:
        assert_same(pyarrow.json.read_json(path), want)
    else:
        parse = pyarrow.csv.ParseOptions(delimiter="\t" if "tsv" in file else ",", newlines_in_values=True)
        convert = pyarrow.csv.ConvertOptions(
            column_types=want.schema, strings_can_be_null=True, quoted_strings_can_be_null=False
        )
        got = pyarrow.csv.read_csv(path, parse_options=parse, convert_options=convert)
        assert_same(got, want)
    cli("put", name, path, "--overwrite")
    assert_same(stored(server, name), want)


def test_json_spells_values_exactly(cli, server, name):
    store(server, name, typed_table().drop_columns(["bytes", "fixed", "blobs"]))
    row = json.loads(cli("get", name, "--rows", "9:10").stdout, parse_float=decimal.Decimal)
    assert row["money"] == decimal.Decimal("-12345678901234567890.05")
    assert (row["big"], row["zoned"]) == (2**64 - 1, "1969-07-20T20:17:40.123Z")
    assert row["tags"] == [{"key": "k", "value": 1}, {"key": "l", "value": None}]


@pytest.mark.parametrize(
    ("column", "file", "message"),
    [
        (pa.array([[1]]), "t.csv", "list"),
        (pa.array([b"x"]), "t.jsonl", "binary"),
        (pa.array(["ok"] * 100_000 + ["=1+1"]), "t.csv", "row 100000"),
        (pa.array([pa.MonthDayNano([1, 2, 3])]), "t.parquet", "interval"),
        (pa.array([1]), "t.npy", "not a table"),
    ],
)
def test_a_refused_write_leaves_the_old_file(cli, server, name, tmp_path, column, file, message):
    store(server, name, pa.table({"c": column}))
    (path := tmp_path / file).write_text("old")
    assert message in cli("get", name, path, code=1).stderr.decode()
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "old")


def test_json_appends_in_the_types_of_the_table(cli, server, name):
    want = typed_table().select(
        ["small", "big", "text", "day", "zoned", "tokens", "required", "vector", "point", "tags"]
    )
    store(server, name, want)
    cli("put", name, "--append", stdin=cli("get", name).stdout)
    assert_same(stored(server, name), pa.concat_tables([want, want]))


def test_formulas_stay_text(cli, server, name):
    store(server, name, pa.table({"=c": ["=1+1", "-5", "ok"]}))
    assert cli("get", name, "--format", "csv", "--formulas", "escape").stdout == b"'=c\n'=1+1\n\"-5\"\nok\n"
    assert cli("get", name, "--format", "csv", "--formulas", "keep").stdout == b'=c\n=1+1\n"-5"\nok\n'


def test_text_that_only_starts_like_a_formula_is_written_as_it_is(cli, server, name):
    want = pa.table({"c": ["-", "--", "-5", "-1,234.50", "+1 555", "+1 (555) 010-0199", "@name"], "n": [-1.5] * 7})
    store(server, name, want)
    written = cli("get", name, "--format", "csv").stdout
    assert pyarrow.csv.read_csv(io.BytesIO(written)) == want
    cli("put", name, "--overwrite", stdin=written)
    assert stored(server, name) == want
    for formula in ("+1-555-0199", "-A1", " @SUM(A1)", "+1 2+cmd|x!A1", "@a\n=1"):
        store(server, name, pa.table({"c": [formula]}))
        assert b"--formulas" in cli("get", name, "--format", "tsv", code=1).stderr


def test_a_bad_line_commits_nothing(cli, server, name):
    cli("put", name, stdin=b"a,b\n1,x\n")
    late = b"B;A\n" + b"y;2\n" * 400_000
    assert "line 400002" in cli("put", name, "--append", stdin=late + b"z;2.5\n", code=1).stderr.decode()
    assert stored(server, name).to_pylist() == [{"a": 1, "b": "x"}]
    cli("put", name, "--append", stdin=late)
    assert stored(server, name)[400_000:].to_pylist() == [{"a": 2, "b": "y"}]


@pytest.mark.parametrize("file", ["t.arrow", "t.arrows", "t.parquet", "t.csv.gz", "t.jsonl.zst"])
def test_a_cut_file_commits_nothing(cli, server, name, tmp_path, file):
    store(server, name, pa.table({"a": np.arange(500_000)}))
    cli("get", name, path := tmp_path / file)
    path.write_bytes(path.read_bytes()[:-20])
    assert file in cli("put", name + "2", path, code=1).stderr.decode()
    assert name + "2" not in names(server)


def test_an_interrupted_upload_commits_nothing(server, name):
    args = [binary(), "put", name, "--server", server.address]
    with subprocess.Popen(args, stdin=subprocess.PIPE, env=ENV) as process:
        table = pa.table({"a": np.arange(1_000_000)})
        pa.ipc.new_stream(process.stdin, table.schema).write_table(table, 100_000)
        process.stdin.flush()
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == 130
    assert name not in names(server)


def test_looking_around(cli, server, name):
    store(server, name, pa.table({"n": [1, 20, None], "s": ["\x1b[2J", "颁还", "x"], "v": [[1.5], [], None]}))
    assert cli("head", name, "-n", 2).stdout.decode().splitlines() == [
        "    n  s        v",
        "int64  string   list<float64>",
        "─────  ───────  ─────────────",
        "    1  \\x1b[2J  [1.5]",
        "   20  颁还     []",
        "2 of 3 rows",
    ]
    assert cli("head", name, "-n", 1, "--columns", "v,n", "--json").stdout == b'{"v":[1.5],"n":1}\n'
    assert name in cli("ls").stdout.decode()
    assert [d["rows"] for d in json.loads(cli("ls", name[:-1] + "*", "--json").stdout)] == [3]
    assert "list<float64>" in cli("describe", name).stdout.decode()
    assert json.loads(cli("describe", name, "--json").stdout)["columns"][1]["name"] == "s"
    assert name in cli("__complete", "head", name[:5]).stdout.decode()
    cli("drop", name)
    assert name not in names(server)


def test_exit_codes(cli, name):
    cli("put", name, stdin=b"a\n1\n")
    assert "--overwrite" in cli("put", name, stdin=b"a\n1\n", code=4).stderr.decode()
    assert b"give a NAME" in cli("put", __file__, name, code=1).stderr
    assert b"not a count" in cli("get", name, "--rows", "1:0", code=2).stderr
    assert b"two are needed" in cli("anf", name, code=1).stderr
    cli("head", "absent", code=3)
    cli("drop", "absent", code=3)
    cli("drop", "absent", "--if-exists")
    cli("put", name + "2", "absent.csv", code=1)
    for wrong in (["head"], ["ls", "--wrong"], ["wrong"], ["hll", "wrong"], ["put", name, "--dates", "ymd"]):
        assert cli(*wrong, code=2).stdout == b""


def test_credentials_and_a_stopped_server(start_server):
    own = start_server(env={"FLIGHTD_CREDENTIALS": "read:reader-token-123456 write:ann:password-12345678"})
    env = {"FLIGHTD_SERVER": own.address}
    run("ls", env=env, code=5)
    run("ls", env={**env, "FLIGHTD_TOKEN": "reader-token-123456"})
    run("put", "t", "--token", "reader-token-123456", stdin=b"a\n1\n", env=env, code=5)
    run("put", "t", "--user", "ann", stdin=b"a\n1\n", env={**env, "FLIGHTD_PASSWORD": "password-12345678"})
    own.stop()
    assert "flightd serve" in run("ls", env=env, code=6).stderr.decode()


def test_mutual_tls(start_server, tmp_path):
    cert, key = tmp_path / "cert.pem", tmp_path / "key.pem"
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test -addext"
    subprocess.run([*request.split(), "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", cert], check=True)
    own = start_server("--tls-cert", cert, "--tls-key", key, "--tls-client-ca", cert)
    ls = ["ls", "--server", own.address, "--tls-ca", cert]
    run(*ls, "--tls-client-cert", cert, "--tls-client-key", key)
    run(*ls, code=6)


def test_binary_output_spares_a_terminal(server, name):
    store(server, name, pa.table({"a": [1]}))
    ours, terminal = pty.openpty()
    args = [binary(), "get", name, "--format", "parquet", "--server", server.address]
    assert subprocess.run(args, stdout=terminal, env=ENV).returncode == 2
    os.close(ours)
    os.close(terminal)


def test_distinct_counts(cli, name):
    visits = "User,Page\n" + "".join(f"{user},/p{i % count}\n" for user, count in ((-7, 3), (9, 40)) for i in range(99))
    cli("hll", "add", name, "--key", "user", "--item", "page", stdin=visits.encode())
    rows = [json.loads(line) for line in cli("hll", "get", name, "--json", "--", 9, 8, -7).stdout.splitlines()]
    assert [(r["key"], r["estimate"] and round(r["estimate"])) for r in rows] == [(9, 40), (8, None), (-7, 3)]
    assert len(cli("get", name).stdout.splitlines()) == 2


def test_anf_of_a_file_needs_no_server(real_data):
    path = real_data / "graphs" / "facebook_combined.txt"
    exact = json.loads((real_data / "graphs" / "exact.json").read_text())[path.name]
    report = json.loads(run("anf", path, "--direction", "both", "--lg-k", 11, "--json").stdout)
    assert report["nodes"] == exact["nodes"]
    assert report["effective_diameter"] == pytest.approx(exact["undirected"]["effective_diameter"], rel=0.05)
    assert report["neighbourhood"][-1] == pytest.approx(exact["undirected"]["pairs"][-1], rel=0.1)
    assert report["top"][0]["key"] == 107


def test_anf_keeps_only_what_was_asked(cli, server, name):
    before = names(server)
    star = b"1 0\n2 0\n3 0\n4 3\n"
    report = cli("anf", "-", stdin=star).stdout.decode()
    assert "█" in report and "off by 6.5%" in report
    assert names(server) == before
    top = json.loads(cli("anf", "-", "--out", name, "--json", stdin=star).stdout)["top"][0]
    assert (top["key"], top["harmonic"]) == (0, pytest.approx(3.5, rel=0.05))
    assert names(server) == before | {name, name + ".sketches"}


def test_anf_names_the_line_of_a_bad_id():
    assert json.loads(run("anf", "-", "--json", stdin=b"From;To\n1.0;2e0\n").stdout)["nodes"] == 2
    assert b'line 3: "2.5"' in run("anf", "-", stdin=b"From,To\n1,2\n2.5,3\n", code=1).stderr


def test_join(cli, name, tmp_path):
    a, b = np.random.default_rng(1).integers(-99, 99, (2, 20, 30), np.int16)
    for side, values, chunks in (("a", a, "7,30"), ("b", b, "20,4")):
        np.save(tmp_path / "in.npy", values)
        cli("put", name + side, tmp_path / "in.npy", "--chunks", chunks)
    join = ["join", "hypot", name + "a", name + "b", "--left-scale", 0.5, "--right-start", "2,0", "--shape", "18,30"]
    want = np.hypot(a[:18] * 0.5, b[2:])
    assert json.loads(cli(*join, "--json").stdout)["sum"] == pytest.approx(want.sum())
    cli(*join, "--file", tmp_path / "out.npy")
    np.testing.assert_allclose(np.load(tmp_path / "out.npy"), want, rtol=1e-15)
    cli(*join, "--out", name)
    np.testing.assert_allclose(np.load(io.BytesIO(cli("get", name).stdout)), want, rtol=1e-15)
