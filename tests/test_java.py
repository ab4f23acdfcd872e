"""Java's stock Flight client, through the Maven project in tests/java."""

import subprocess
from pathlib import Path

import flightd


def test_the_stock_java_client(start_server):
    password = "correct-horse-battery"
    server = start_server(env={"FLIGHTD_CREDENTIALS": f"write:ada:{password}"})
    command = [
        "mvn",
        "-B",
        "-q",
        "test",
        f"-Dflightd.uri=grpc+tcp://{server.address}",
        f"-Dflightd.password={password}",
    ]
    subprocess.run(command, cwd=Path(__file__).parent / "java", check=True)
    assert flightd.connect(server.uri, user="ada", password=password).table("java")[3] == {"tokens": [3, 4, 5]}
