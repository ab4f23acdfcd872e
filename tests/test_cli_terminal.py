"""Stored text never reaches a terminal as control sequences."""

import contextlib
import json
import os
import pty
import subprocess

import numpy as np

from devserver import binary
from shell import ENV

CONTROLS = "\x1b]0;title\x07\x9b31m\u202e"


def run_on_terminal(server, *arguments):
    controller, terminal = pty.openpty()
    command = [binary(), *(os.ttyname(terminal) if item == "TTY" else item for item in arguments)]
    output = b""
    with subprocess.Popen(command, stdout=terminal, stderr=terminal, env={**ENV, "FLIGHTD_SERVER": server.address}):
        os.close(terminal)
        with contextlib.suppress(OSError):  # Linux reports the end of a terminal's output as an error
            while chunk := os.read(controller, 1 << 16):
                output += chunk
    os.close(controller)
    return output.decode()


def test_every_output_is_escaped(db, server, name, tmp_path):
    table = db.create_table(name, {CONTROLS: [CONTROLS]})
    array = db.create_array(name + "a", np.ones(1), dims=[CONTROLS], attrs={CONTROLS: CONTROLS})
    db.create_sketches(name + "s", key_columns={"url": str}).add(CONTROLS, "item")
    (tmp_path / f"{CONTROLS}.csv").write_text("a,b\n1,2,3\n")
    (tmp_path / f".{CONTROLS}.csv").write_text("a,b\n1,2\n")
    for arguments in (
        ("head", name, "--json"),
        ("get", name, "--format", "csv"),
        ("get", name, "TTY", "--format", "tsv"),
        ("describe", name, "--json"),
        ("describe", name + "a", "--json"),
        ("count", name, "--where", "missing = 1"),
        ("hll", "top", name + "s", "--json"),
        ("put", name + "2", tmp_path),
    ):
        output = run_on_terminal(server, *arguments)
        assert "]0;title" in output, arguments
        assert not any(control in output for control in ("\x1b]", "\x07", "\x9b", "\u202e")), arguments
    for handle in (table, array):
        assert repr(handle).replace("\n", "").isprintable()


def test_values_stay_exact_in_json_and_in_pipes(cli, db, server, name):
    db.create_table(name, {"text": [CONTROLS]})
    assert json.loads(run_on_terminal(server, "get", name)) == {"text": CONTROLS}
    assert CONTROLS in cli("get", name, "--format", "csv").stdout.decode()
