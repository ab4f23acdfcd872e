"""Copies are stale, damaged or gone, and disks are full."""

import re
import shutil
import subprocess
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pyarrow as pa
import pytest
from pyarrow import flight

import devserver
from cluster_data import (
    KEYS,
    LEASE,
    add_items,
    append,
    ask,
    check,
    copy_of,
    counts,
    eventually,
    fill,
    health,
    retried,
    rows,
    scan,
    slots,
)
from devserver import command
from shell import run

SLOTS = ("--slots", "3")


def metric(node, name):
    address = re.findall(r"metrics=(\S+)", node.log())[-1]
    text = urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"http://{address}/metrics").read()
    return float(re.search(rf"^flightd_cluster_{name} (.*)", text.decode(), re.MULTILINE)[1])


def spoil(path):
    with path.open("r+b") as file:
        for at in (40, 200, path.stat().st_size - 200):
            file.seek(at)
            byte = file.read(1)
            file.seek(at)
            file.write(bytes([byte[0] ^ 1]))


@pytest.mark.parametrize("order", ["alone", "first", "last"])
def test_an_old_directory_is_never_served(start_cluster, order):
    cluster = start_cluster(*SLOTS, "--lease", "30s", nodes=2)
    good, old = cluster.nodes
    good.action("hll.create", name="s")
    add_items(good, 0)
    append(good, "t", rows(0))
    rewind = copy_of(old)
    add_items(good, 1)
    ask(good, "hll.delete", "s", {"key": KEYS[::2]})
    append(good, "t", rows(50))
    fresh = [None, 2] * (len(KEYS) // 2)
    if order != "alone":
        good.kill()
    rewind()
    if order == "last":
        good.start()
    old.start()
    if order == "first":
        with pytest.raises(flight.FlightUnavailableError, match="may lack writes"):
            counts(old)
        assert health(old)["stale"] >= 3
        good.start()
    assert retried(lambda: counts(old)) == fresh
    good.action("cluster.repair")
    assert not health(good)
    good.kill()
    assert counts(old) == fresh
    assert scan(old, "t").num_rows == 100


def test_a_stale_copy_is_known_even_if_it_is_the_last(start_cluster):
    (node,) = start_cluster(*LEASE, *SLOTS, "--replicas", "1", nodes=1).nodes
    node.action("hll.create", name="s")
    add_items(node, 0)
    rewind = copy_of(node)
    add_items(node, 1)
    node.stop()
    rewind()
    for start in (node.start, node.restart):
        start()
        with pytest.raises(flight.FlightUnavailableError, match="may lack writes"):
            counts(node)
    assert health(node) == {"unavailable": 3, "stale": 3}
    assert [loss["name"] for loss in node.action("cluster.abandon", confirm=True)["lost"]] == ["s"]
    assert counts(node) == [1] * len(KEYS)


def test_a_node_that_returns_frees_the_slots_that_it_lost(start_cluster):
    *others, away = start_cluster(*LEASE, *SLOTS, "--sketch-memory", "4KiB", "--retention", "1s").nodes
    fill([*others, away])
    away.kill()
    eventually(lambda: health(others[0]))
    retried(lambda: others[0].action("cluster.repair"))

    def kept():
        return [path for path in (away.data / "local").iterdir() if path.suffix in (".seg", ".sketchlog")]

    assert kept()
    away.start()
    eventually(lambda: not kept())
    check(away)


@pytest.mark.parametrize("first", ["plan", "map"])
def test_planning_and_mapping_pass_over_a_damaged_copy(start_cluster, first):
    good, bad = start_cluster(*LEASE, *SLOTS, nodes=2).nodes
    append(good, "t", rows(0))
    bad.stop()
    assert [spoil(path) for path in bad.data.glob("*.seg")]
    bad.start()
    if first == "plan":
        assert bad.client.get_flight_info(command("table.scan", name="t", splits=4)).total_records == 50
    else:
        reply = bad.action("table.map", name="t")
        assert "damaged" in reply["reason"] if "reason" in reply else len(reply["parts"]) == 1
    assert scan(bad, "t").to_pydict() == rows(0).to_pydict()


def test_damage_that_a_call_meets_is_healed(start_cluster):
    good, bad = start_cluster(*LEASE, *SLOTS, "--sketch-memory", "4KiB", nodes=2).nodes
    fill([good, bad])
    for pattern in ("*.seg", "local/*.seg", "local/*.sketchlog"):
        bad.stop()
        assert [spoil(path) for path in bad.data.glob(pattern)]
        bad.start()
        add_items(bad, 0)
        check(bad)
        good.action("cluster.repair")
    eventually(lambda: not health(good))
    good.kill()
    check(bad)


def test_the_scrub_heals_what_nobody_reads_and_reports_what_it_cannot(start_cluster):
    flags = ("--scrub-interval", "200ms", "--sketch-memory", "4KiB", "--metrics", "127.0.0.1:0")
    good, bad = start_cluster(*LEASE, *SLOTS, *flags, nodes=2).nodes
    append(good, "doomed", rows(0))
    (doomed,) = [path.name for path in good.data.glob("*.seg")]
    fill([good, bad])
    shared = [path for path in bad.data.glob("*.seg") if path.name != doomed]
    shared[0].unlink()
    for path in shared[1:]:
        spoil(path)
    for path in bad.data.glob("local/*.seg"):
        with suppress(FileNotFoundError):
            spoil(path)
    for node in (good, bad):
        spoil(node.data / doomed)

    def healed(path):
        with suppress(FileNotFoundError):
            return path.read_bytes() == (good.data / path.name).read_bytes()
        return not (good.data / path.name).exists()

    eventually(lambda: all(map(healed, shared)) and len(set(re.findall(r"set=s slot=(\d)", bad.log()))) == 3)
    eventually(lambda: health(good) == {"damaged": 2} and metric(bad, "damaged_copies") == 2)
    assert "no sound copy" in run("cluster", "status", "--server", good.address, code=1).stderr.decode()
    good.kill()
    check(bad)


def test_lost_slots_block_no_repair_and_can_be_abandoned(start_cluster):
    cluster = start_cluster(*LEASE, "--repair-after", "1s", "--slots", "6", nodes=4)
    survivor = cluster.nodes[0]
    survivor.action("hll.create", name="s")
    add_items(survivor, 0)
    wide = pa.table({f"column{i}": [1] for i in range(30)})  # so that its manifest is a file
    for i in range(18):
        append(cluster.nodes[1], f"t{i}", wide)
    owners = [
        {location.uri.decode() for location in endpoint.locations}
        for endpoint in survivor.client.get_flight_info(command("hll.scan", name="s")).endpoints
    ]
    pair = next(uris for uris in owners if survivor.uri not in uris)
    for node in cluster.nodes:
        if node.uri in pair:
            node.kill()
            shutil.rmtree(node.data)
    lost = owners.count(pair)
    eventually(lambda: sum(not n["live"] for n in survivor.action("cluster.status")["nodes"]) == 2)
    eventually(lambda: health(survivor).keys() - {"damaged"} == {"unavailable"})

    listed = survivor.action("cluster.abandon")
    assert (len(listed["slots"]), listed["done"]) == (health(survivor)["unavailable"], False) and lost
    with pytest.raises(pa.ArrowInvalid, match="cannot be abandoned"):
        survivor.action("cluster.abandon", slots=[min(set(range(6)) - set(listed["slots"]))], confirm=True)
    assert survivor.action("cluster.abandon", confirm=True)["done"]
    names = {loss["name"] for loss in listed["lost"]}
    assert "s" in names
    for name in (f"t{i}" for i in range(18)):
        if name in names:
            with pytest.raises(flight.FlightUnavailableError, match="no live node has"):
                scan(survivor, name)
        else:
            assert scan(survivor, name) == wide
    assert health(survivor).keys() <= {"damaged"}
    add_items(survivor, 0)
    assert counts(survivor) == [1] * len(KEYS)


@pytest.mark.parametrize("replicas", ["1", "2"])
def test_a_full_node_can_be_drained(start_cluster, tmp_path, monkeypatch, replicas):
    cluster = start_cluster(*LEASE, *SLOTS, "--replicas", replicas, nodes=2)
    disk, launcher = tmp_path / "small", tmp_path / "on-small-disk"
    disk.mkdir()
    script = f'mount -t tmpfs -o size=24m tmpfs {disk} && exec {devserver.binary()} "$@"'
    launcher.write_text(f"#!/bin/sh\nexec unshare -Urm sh -c '{script}' - \"$@\"\n")
    launcher.chmod(0o700)
    with monkeypatch.context() as patch:
        patch.setattr(devserver, "binary", lambda: launcher)
        full = cluster.add("--data", disk / "data")
    fill(cluster.nodes)
    with open(f"/proc/{full.process.pid}/root{disk}/filler", "wb") as filler:
        subprocess.run(["cat", "/dev/zero"], stdout=filler, stderr=subprocess.DEVNULL)
    first = cluster.nodes[0]
    eventually(lambda: health(first) == {"full": 1})
    assert slots(first)[full.uri] > 0
    first.action("cluster.drain", node=full.uri)
    assert slots(first)[full.uri] == 0
    full.kill()
    check(first)
    add_items(first, 0)


def test_a_rolling_restart_fails_no_write(start_cluster):
    nodes = start_cluster("--drain-timeout", "1s", "--lease", "10s").nodes
    nodes[0].action("hll.create", name="s")
    written = 0
    for i, node in enumerate(nodes):
        writer, reader = node.client.do_exchange(command("hll.get", name="s"))  # which holds the shutdown up
        idle = pa.record_batch({"key": [1]})
        writer.begin(idle.schema)
        writer.write_batch(idle)
        reader.read_chunk()
        with ThreadPoolExecutor(1) as pool:
            restart = pool.submit(lambda node=node: (node.stop(), node.start()))
            while not restart.done():
                add_items(nodes[i - 1], written % 5)
                append(nodes[i - 1], "t", rows(written, 1))
                written += 1
            assert restart.result()[0] == 0
        assert not health(node)
    assert scan(nodes[0], "t")["id"].to_pylist() == list(range(written))
    assert counts(nodes[1]) == [min(written, 5)] * len(KEYS)
    assert not any("stale" in node.log() for node in nodes)
