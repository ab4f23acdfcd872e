"""Calls that would compute for many minutes end with their client, and with the server."""

import json
import signal
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from pyarrow import flight

import flightd
from cluster_data import eventually
from devserver import command
from test_operations import METRICS, metrics


def prepare_filter(server):
    flightd.connect(server.address).create_table("t", {"text": ["a" * 20_000_000]})
    where = " OR ".join(f"text LIKE '%a{'_' * 60}{i}%'" for i in range(700))
    action = flight.Action("table.count", json.dumps({"name": "t", "where": where}).encode())
    return lambda options: list(server.client.do_action(action, options))


def prepare_formula(server):
    flightd.connect(server.address).create_array("a", np.ones(4_000_000), chunks=4_000_000)
    expr = "+".join("(" + "+".join(f"sin(a+{100 * i + j})" for j in range(100)) + ")" for i in range(45))
    request = command("array.eval", expr=expr, inputs={"a": {"name": "a"}}, reduce={"fn": "sum"})

    def evaluate(options):
        writer, reader = server.client.do_exchange(request, options)
        with writer:
            reader.read_all()

    return evaluate


@pytest.mark.parametrize("prepare", [prepare_filter, prepare_formula])
def test_a_deadline_and_a_shutdown_end_a_long_call(start_server, prepare):
    server = start_server(*METRICS, "--drain-timeout", "100ms")
    call = prepare(server)
    with pytest.raises(flight.FlightTimedOutError):
        call(flight.FlightCallOptions(timeout=0.5))
    eventually(lambda: metrics(server)["flightd_calls_in_progress"] == 0, seconds=20)

    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(call, flight.FlightCallOptions())
        eventually(lambda: metrics(server)["flightd_calls_in_progress"] == 1)
        server.process.send_signal(signal.SIGTERM)
        assert server.process.wait(20) == 0
        assert isinstance(running.exception(), flight.FlightUnavailableError)
