"""Many keys, key columns and roll-ups, beside DuckDB, Redis and Spark."""

import itertools
import subprocess
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from datetime import date, timedelta
from functools import partial

import duckdb
import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.parquet as pq

import sketches
from devserver import Server, ticket
from harness import Bench, Row
from sketches import BATCH, KEYS, LG_K, SPARSE_ITEMS, Redis, add_to_new, disk_bytes, random_items, rng, stream
from sparksession import start_spark

Integers = npt.NDArray[np.int64]

# With twelve digits, which is what redis-benchmark fills in, a URL has 40 bytes.
SITE = "https://example.com/article/"
URL_AND_DAY = [{"name": "url", "type": "string"}, {"name": "day", "type": "date32"}]
FIRST_DAY = date(2024, 1, 1)
# Adds a second, beside lookups: more than Redis takes when it does nothing else.
STEADY_ADDS = 1_000_000


def duckdb_adds(b: Bench, _: Redis) -> None:
    for keys in (b.scaled(KEYS), b.scaled(1_000_000)):
        batches = random_items(keys, b.scaled(610))
        with duckdb.connect() as duck:
            duck.from_arrow(pa.Table.from_batches(batches)).create("visits")
            query = "select sum(n) from (select approx_count_distinct(item) as n from visits group by key)"
            seconds = b.alternate(3, ours=partial(add_to_new, b, stream, batches), duckdb=partial(duck.execute, query))
        millions = len(batches) * BATCH / 1e6
        work, peer = f"`hll.add`, durable, {millions:.0f} M items to {keys:,} keys", "DuckDB in process, nothing stored"
        b.record(Row(work, "M items/s", millions / seconds["ours"], peer, millions / seconds["duckdb"], target=1))


def tenfold(b: Bench, _: Redis) -> None:
    keys, count = b.scaled(KEYS), b.scaled(512)
    loads = {"usual": random_items(keys, count), "tenfold": random_items(10 * keys, 10 * count)}
    seconds = b.alternate(3, **{size: partial(add_to_new, b, stream, load) for size, load in loads.items()})
    usual, larger = (len(load) * BATCH / 1e6 / seconds[size] for size, load in loads.items())
    work = f"`hll.add`, durable, {10 * count * BATCH / 1e6:.0f} M items to {10 * keys:,} keys"
    b.record(Row(work, "M items/s", larger, "a tenth of the size", usual, target=0.6))


def during_adds(b: Bench, redis: Redis) -> None:
    keys, requests = b.scaled(KEYS), 500_000
    asked, added = sketches.random_keys(keys, 256), random_items(keys, 512)

    def ours() -> float:
        done = threading.Event()

        def steadily() -> Iterator[pa.RecordBatch]:
            start = time.perf_counter()
            for n, batch in enumerate(added, 1):
                yield batch
                if done.wait(start + n * BATCH / STEADY_ADDS - time.perf_counter()):
                    return

        with b.server() as server, ThreadPoolExecutor(1) as pool:
            sketches.fill(server, "s", keys)
            disk_bytes(server)
            adding = pool.submit(stream, server, "hll.add", "s", steadily())
            seconds = stream(server, "hll.get", "s", asked)
            done.set()
            adding.result()
            return seconds

    def theirs() -> float:
        redis.fill(keys, SPARSE_ITEMS)
        with subprocess.Popen(
            redis.benchmark(10**9, keys, "PFADD", "k:__rand_int__", "__rand_int__"), stdout=subprocess.DEVNULL
        ) as adding:
            try:
                return redis.seconds(requests, keys, "PFCOUNT", "k:__rand_int__")
            finally:
                adding.kill()

    seconds = b.alternate(3, ours=ours, redis=theirs)
    rate, peer = len(asked) * BATCH / 1e6 / seconds["ours"], requests / 1e6 / seconds["redis"]
    work = f"`hll.get`, {keys:,} sketches, during {STEADY_ADDS:,} adds a second"
    b.record(Row(work, "M keys/s", rate, "Redis PFCOUNT during PFADD", peer, target=10))


def urls(pages: int) -> pa.Array:
    return pa.array([f"{SITE}{page:012}" for page in range(pages)])


def page_days(names: pa.Array, pages: Integers, days: Integers, **more: object) -> pa.RecordBatch:
    numbers = (days + (FIRST_DAY - date(1970, 1, 1)).days).astype(np.int32)
    return pa.record_batch({"url": names.take(pages), "day": pa.array(numbers, pa.date32()), **more})


def create(server: Server) -> None:
    server.action("hll.create", name="s", lg_k=LG_K, key_columns=URL_AND_DAY, overwrite=True)


def url_keys(b: Bench, redis: Redis) -> None:
    """Ours has ten days of each page. Redis has as many keys, of the same length as a URL and a day."""
    keys, days, redis_key = b.scaled(KEYS), 10, f"{SITE}__rand_int__:20240101"
    names = urls(keys // days)
    asked = [page_days(names, *np.divmod(rng.integers(keys, size=BATCH), days)) for _ in range(b.scaled(256))]
    added = [batch.append_column("item", rng.integers(2**62, size=BATCH)) for batch in asked]
    total = len(asked) * BATCH

    def theirs() -> float:
        redis.call("FLUSHALL")
        return 8 * redis.seconds(total // 8, keys, "PFADD", redis_key, "__rand_int__")

    with b.server() as server:

        def ours() -> float:
            create(server)
            return stream(server, "hll.add", "s", added)

        adding = b.alternate(3, ours=ours, redis=theirs)
        disk_bytes(server)
        getting = b.alternate(
            3,
            ours=partial(stream, server, "hll.get", "s", asked),
            redis=lambda: 16 * redis.seconds(total // 16, keys, "PFCOUNT", redis_key),
        )
    for work, unit, peer, seconds in [
        ("`hll.add`, durable", "M items/s", "Redis PFADD, not persisted", adding),
        ("`hll.get`", "M keys/s", "Redis PFCOUNT", getting),
    ]:
        rate = {name: total / 1e6 / taken for name, taken in seconds.items()}
        b.record(Row(f"{work}, {keys:,} URL and day keys", unit, rate["ours"], peer, rate["redis"], target=10))


def url_size(b: Bench, redis: Redis) -> None:
    keys, days = b.scaled(500_000), 10
    redis.call("FLUSHALL")
    empty = redis.used_bytes()
    redis.fill(keys, SPARSE_ITEMS, key=f"{SITE}%012d:20240101")
    names = urls(keys // days)

    def batches() -> Iterator[pa.RecordBatch]:
        for some in np.array_split(rng.permutation(keys), 1 + keys * SPARSE_ITEMS // 2**20):
            items = (some[:, None] * SPARSE_ITEMS + np.arange(SPARSE_ITEMS)).ravel()
            yield page_days(names, *np.divmod(some, days), item=pa.FixedSizeListArray.from_arrays(items, SPARSE_ITEMS))

    with b.server() as server:
        create(server)
        stream(server, "hll.add", "s", batches())
        ours, theirs = disk_bytes(server) / keys, (redis.used_bytes() - empty) / keys
    work = f"Size of {keys:,} sketches of {SPARSE_ITEMS} items, with URL and day keys"
    b.record(Row(work, "bytes a key on disk", ours, "Redis's memory", theirs, lower_is_better=True, target=1))


def rollups(b: Bench, redis: Redis) -> None:
    """Page p has 5 + 50,000 / (p + 10) visitors a day, and half of them come back the next."""
    pages, days, window = b.scaled(50_000), 45, 30
    names, visitors = urls(pages), 5 + 50_000 // (np.arange(pages) + 10)
    page = np.repeat(np.arange(pages), visitors)
    visitor = np.arange(len(page)) - np.repeat(np.cumsum(visitors) - visitors, visitors)
    since = str(FIRST_DAY + timedelta(days - window))

    def batches() -> Iterator[pa.RecordBatch]:
        for day, start in itertools.product(range(days), range(0, len(page), BATCH)):
            some = page[start : start + BATCH]
            items = some * 10**6 + day * (visitors[some] // 2) + visitor[start : start + BATCH]
            yield page_days(names, some, np.full(len(some), day), item=items)

    fill = """
        for page = 0, ARGV[1] - 1 do
            local n = 5 + math.floor(50000 / (page + 10))
            for day = tonumber(ARGV[2]), ARGV[3] - 1 do
                for first = 0, n - 1, 1000 do
                    local some = {}
                    for i = 1, math.min(1000, n - first) do
                        some[i] = string.format('%d', page * 1e6 + day * math.floor(n / 2) + first + i)
                    end
                    redis.call('PFADD', string.format('%s%012d:%d', ARGV[4], page, day), unpack(some))
                end
            end
        end"""
    redis.call("FLUSHALL")
    redis.call("EVAL", fill, 0, pages, days - window, days, SITE)
    counts = "".join(
        f"PFCOUNT {' '.join(f'{url}:{day}' for day in range(days - window, days))}\r\n" for url in names.to_pylist()
    ).encode()

    def theirs() -> None:
        report = subprocess.check_output(["redis-cli", "-p", redis.port, "--pipe"], input=counts)
        assert f"errors: 0, replies: {pages}".encode() in report

    parquet = b.directory / "sketches.parquet"
    with b.server() as server:
        create(server)
        stream(server, "hll.add", "s", batches())
        disk_bytes(server)
        scan = server.client.do_get(ticket("hll.scan", name="s", sketches=True)).read_all()
        pq.write_table(scan.drop_columns("estimate").sort_by("day"), parquet, row_group_size=pages)
        top = f"""select url, hll_sketch_estimate(hll_union_agg(sketch)) as n from sketches
            where day >= '{since}' group by url order by n desc limit 100"""

        def ours(rows: int, **fields: object) -> None:
            request = ticket("hll.rollup", name="s", by=["url"], where=f"day >= '{since}'", **fields)
            assert len(server.client.do_get(request).read_all()) == rows

        top_100 = partial(ours, min(pages, 100), top=100)
        seconds = b.alternate(3, every=partial(ours, pages), top=top_100, redis=theirs)
        # Spark comes last, because its JVM keeps both cores busy for a while after each query.
        with start_spark("local[*]", b.directory, {}, {"spark.driver.memory": "4g"}) as spark:
            spark.conf.set("spark.sql.shuffle.partitions", spark.sparkContext.defaultParallelism)
            spark.read.parquet(str(parquet)).createOrReplaceTempView("sketches")
            beside = b.alternate(3, top=top_100, spark=lambda: spark.sql(top).collect())
    work = f"`hll.rollup`, {window}-day uniques of {pages:,} pages"
    row = partial(Row, unit="s", lower_is_better=True)
    b.record(row(work, ours=seconds["every"], peer_name="Redis PFCOUNT", peer=seconds["redis"], target=10))
    b.record(row(f"{work}, top 100", ours=seconds["top"], peer_name="Redis PFCOUNT", peer=seconds["redis"], target=10))
    b.record(row(f"{work}, top 100", ours=beside["top"], peer_name="Spark on Parquet", peer=beside["spark"], target=5))


def run(b: Bench) -> None:
    with sketches.running_redis(b) as redis:
        for part in (duckdb_adds, tenfold, during_adds, url_keys, url_size, rollups):
            if b.wants(part.__name__):
                part(b, redis)
