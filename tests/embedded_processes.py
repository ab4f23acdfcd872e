"""Finds embedded servers, and runs their clients in other processes."""

import contextlib
import os
import subprocess
import sys
import time
from pathlib import Path


def list_servers(directory):
    """Return the pids of the embedded servers of a data directory."""
    expected = [b"serve-embedded", os.fsencode(f"--data={directory}")]
    pids = []
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if (process / "cmdline").read_bytes().split(b"\0")[1:3] == expected:
                pids.append(int(process.name))
    return pids


def get_server(directory):
    """Return the pid of the only server, once those that lost a concurrent start have exited."""
    wait_until(lambda: len(list_servers(directory)) == 1)
    return list_servers(directory)[0]


def wait_until(condition, timeout=60):
    deadline = time.monotonic() + timeout
    while not condition():
        assert time.monotonic() < deadline, f"the condition was false for {timeout} s"
        time.sleep(0.02)


def start_python(script, *arguments, **options):
    """Run a script that has imported flightd, with pipes for its standard input and output."""
    command = [sys.executable, "-u", "-c", f"import os, sys, flightd\n{script}", *map(str, arguments)]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, **options)
