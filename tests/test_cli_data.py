"""The client commands with --data in place of --server."""

import json

import pytest

import flightd
from shell import run


def list_names(*flags, env=None):
    return [dataset["name"] for dataset in json.loads(run("ls", "--json", *flags, env=env).stdout)]


def test_commands_share_a_directory_with_python(tmp_path):
    data, backup, restored = (tmp_path / name for name in ("data", "backup", "restored"))
    run("put", "t", "--format", "csv", "--data", data, stdin=b"id\n1\n2\n")
    db = flightd.open(data)
    db["t"].append({"id": [3]})
    assert run("count", "t", "--data", data).stdout == b"3\n"
    assert b"no damage" in run("backup", backup, "--data", data).stdout
    run("restore", backup, "--data", restored)
    assert run("get", "t", "--format", "csv", "--data", restored).stdout == b"id\n1\n2\n3\n"


def test_a_command_that_adds_no_data_creates_no_directory(tmp_path):
    (tmp_path / "notes.txt").touch()
    assert b"does not exist" in run("ls", "--data", tmp_path / "mistyped", code=3).stderr
    assert b"not a data directory" in run("ls", "--data", tmp_path, code=3).stderr
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


def test_the_command_line_and_then_flightd_server_choose_the_target(start_server, tmp_path):
    data, address = str(tmp_path / "directory"), start_server().address
    flightd.connect(address).create_table("on_server", {"id": [1]})
    flightd.open(data).create_table("in_directory", {"id": [1]})
    both = {"FLIGHTD_DATA": data, "FLIGHTD_SERVER": address}
    assert list_names("--server", address, env={"FLIGHTD_DATA": data, "FLIGHTD_READ_ONLY": "true"}) == ["on_server"]
    assert list_names(env=both) == ["on_server"]
    assert list_names("--data", data, env=both) == ["in_directory"]
    assert list_names(env={"FLIGHTD_DATA": data}) == ["in_directory"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--data", "d", "--server", "127.0.0.1:1"], b"[data server] were all set"),
        (["--data", ""], b"--data must name a directory"),
        (["--read-only"], b"--read-only needs --data"),
    ],
)
def test_flags_that_name_no_one_target_are_refused(flags, message):
    assert message in run("ls", *flags, code=2).stderr
