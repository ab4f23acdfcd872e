"""Lazy arrays, reads by steps and points, appends and layouts, beside NumPy."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import flightd
from devserver import Server

RNG = np.random.default_rng(0)
CUBE = np.where(RNG.random((6, 7, 8)) < 0.1, np.nan, RNG.normal(3, 2, (6, 7, 8))).astype(np.float32)
CODES = RNG.integers(-50, 50, (7, 8), np.int16)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    shared = Server(tmp_path_factory.mktemp("data"), ("--metrics", "127.0.0.1:0"))
    yield shared
    shared.kill()


@pytest.fixture(scope="module")
def db(server):
    return flightd.connect(server.address)


@pytest.fixture(scope="module")
def lazies(db):
    return db.create_array("cube", CUBE, chunks=(2, 3, 8)).lazy(), db.create_array("codes", CODES, chunks=(7, 3)).lazy()


def close(got, want):
    got, want = np.asarray(got), np.asarray(want)
    assert (got.shape, got.dtype) == (want.shape, want.dtype)
    assert_allclose(got, want, rtol=1e-4, atol=1e-4)


LAZY = [
    lambda x, n: np.sqrt(x * x + n**2) - 273.15,
    lambda x, n: np.where((n > 0) & ~np.isnan(x), x, np.float64(0.5)),
    lambda x, n: n // 7 + n % np.uint8(3) - (n << 1) + True,
    lambda x, n: 2 ** np.clip(x, 0, n).astype("float16") + np.nan_to_num(CUBE)[:, :1],
    lambda x, n: n.clip(-(10**6), 5) / x.round() + np.round(x, 2) + n.round(1) + -np.inf,
    lambda x, n: (x - np.nanmean(x, axis=0)) / np.nanstd(x, (1, 2), ddof=1, keepdims=True),
    lambda x, n: n.sum() + n.mean(1) + n.var(axis=-1) + n.max(1) + np.median(n, 1),
    lambda x, n: (n > 45).any(0) ^ (x[0] > -1).all(axis=0),
    lambda x, n: np.nansum(x, axis=(0, 2), dtype="float64")[::-2] + np.sum(x, (0, 2))[0],
    lambda x, n: np.nanmax(np.nanmin(x, 2), 1)[[5, 0, 0]],
    lambda x, n: np.moveaxis(x, 0, -1)[..., None, 2] * np.expand_dims(n.T, 0).T.squeeze(-1)[..., None],
    lambda x, n: np.broadcast_to(n, (3, 7, 8)).sum(0) + np.ones_like(n) * np.full_like(x, 2.5)[0],
    lambda x, n: np.einsum("...ij,i->...", np.where(np.isnan(x), 0, x), np.arange(7.0)),
    lambda x, n: np.einsum("ij,kj->ki", n, n) + np.tensordot(n, n, (1, 1)),
    lambda x, n: np.stack([np.nanmean(x[rows] - n, 0) for rows in ([0, 3], [5], [4, 1, 2], [0])], 1)[:, 1:],
    lambda x, n: np.concatenate([x[:2] - x[:2].max(0), x[2:] - x[2:].max(0)]),
    lambda x, n: np.concatenate([n[4:] * CUBE[0, :3], n[:2] * CUBE[1, :2]]),
    lambda x, n: x[:, [1, 5, 2], [0, 0, 7]] + np.take(n, [-1, 2, 2], 1)[0],
    lambda x, n: x[:0] + n,
    lambda x, n: np.zeros_like(x).sum(1),
]
FETCHED = [
    lambda x, n: np.cumsum(n, 0),
    lambda x, n: (x + n).reshape(-1, 4),
    lambda x, n: n * 1j,
    lambda x, n: n @ n.T,
    lambda x, n: np.add.reduce(n),
    lambda x, n: np.concatenate([x[0], n]),
    lambda x, n: n.sum(dtype="int8"),
    lambda x, n: np.sum(n, where=CODES > 0),
    lambda x, n: x[:0].sum(0),
]


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("work", LAZY + FETCHED)
def test_formulas_match_numpy(server, lazies, work):
    before = server.sent_bytes()
    got = work(*lazies)
    assert isinstance(got, flightd.Lazy) == (work in LAZY)
    assert work not in LAZY or server.sent_bytes() == before
    close(got, work(CUBE, CODES))


def random_index(rng, shape):
    common = tuple(rng.integers(1, 4, rng.integers(1, 3)))
    items = []
    for length in shape:
        ends = [None, *range(-length - 1, length + 2)]
        choices = [slice(None), slice(rng.choice(ends), rng.choice(ends), rng.choice([1, 2, 3, -1, -2]))]
        if length:
            spread = [n if rng.random() < 0.7 else 1 for n in common]
            choices += [int(rng.integers(-length, length)), rng.integers(-length, length, spread)]
        items += [None] * (rng.random() < 0.1) + [choices[rng.integers(len(choices))]]
    if rng.random() < 0.3:
        items.insert(rng.integers(len(items) + 1), ...)
    return tuple(items)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("seed", range(4))
def test_random_chains_match_numpy(lazies, seed):
    rng = np.random.default_rng(seed)
    for _ in range(60):
        got, want = (lazies[0] + lazies[1], CUBE + CODES) if rng.random() < 0.5 else (lazies[0], CUBE)
        for step in rng.integers(5, size=5):
            if step < 2:
                index = random_index(rng, want.shape)
                got, want = got[index], want[index]
            elif step == 2:
                order = rng.permutation(want.ndim)
                got, want = got.transpose(order), want.transpose(order)
            elif want.ndim and want.size:
                axis, fn = rng.integers(want.ndim), rng.choice([np.nansum, np.nanmean, np.max])
                got, want = (a - fn(a, axis, keepdims=True) if step == 3 else fn(a, axis) for a in (got, want))
        close(got, want)


def test_mistakes_are_refused_at_once(db, name, lazies):
    x, n = lazies
    for mistake, error in [
        (lambda: x + n.T, ValueError),
        (lambda: x & 1, TypeError),
        (lambda: n + 2**20, OverflowError),
        (lambda: x[6], IndexError),
        (lambda: x.sum(3), np.exceptions.AxisError),
        (lambda: bool(x > 0), ValueError),
        (lambda: np.copyto(x, 0), TypeError),
        (lambda: np.add.at(x, 0, 1), TypeError),
    ]:
        with pytest.raises(error):
            mistake()
    field = db.create_array(name, CODES[:, :7], dims=["y", "x"])
    flipped = db.create_array(name + "2", CODES[:, :7].T, dims=["x", "y"])
    for mistake in (lambda: field.lazy() - flipped, lambda: db.join("subtract", field, flipped).to_numpy()):
        with pytest.raises(flightd.InvalidArgumentError, match=r"y.*x"):
            mistake()
    assert not (field.lazy() - flipped.lazy().T).any()
    assert type(np.abs(field)) is np.ndarray


def test_a_formula_keeps_what_it_was_made_of(db, name):
    array, local = db.create_array(name, CODES), np.ones(8, np.int16)
    x = array.lazy()
    total = x + local
    np.add(x, 2, out=x)
    x -= 1
    array[...] = local[:] = 0
    for got in (x, total, pickle.loads(pickle.dumps(total))):
        close(got, CODES + 1)
    with pytest.raises(TypeError):
        x += 0.5


def test_results_are_stored_and_explained(db, name, lazies):
    cube = db.create_array(name, CUBE, dims=["t", "y", "x"]).lazy()
    mean = np.nanmean(cube + lazies[1], axis=0)
    assert mean.explain()["dtype"] == "float32"
    stored = mean.T.store(name + "2", chunks=(2, 2))
    close(stored, np.nanmean(CUBE + CODES, axis=0).T)
    assert (stored.dims, stored.chunks) == (("x", "y"), (2, 2))
    cube[0, :2, :2].store(stored, start=(1, 1))
    close(stored[1:3, 1:3], CUBE[0, :2, :2])
    assert (lazies[1] * 2).store(name + "2", overwrite=True).dims is None
    with pytest.raises(flightd.InvalidArgumentError, match="stored arrays"):
        np.zeros_like(cube).store(name + "3")


def test_formulas_past_the_servers_limits(db, server, start_server, name, lazies):
    x, n = lazies
    deep, doubled = (x, CUBE), (x, CUBE)
    for i in range(150):
        deep = [a + i % 3 for a in deep]
    for _ in range(30):
        doubled = [np.maximum(a, a - 1) for a in doubled]
    wide = [sum(a[i % 6, i % 7] * m[i % 7] for i in range(42)) for a, m in ((x, n), (CUBE, CODES))]
    nested = (n * 1.0, CODES * 1.0)
    for i in range(7):
        nested = [a - a.mean(i % 2, keepdims=True) / 2 for a in nested]
    elsewhere = flightd.connect(start_server().address).create_array("codes", CODES + 1).lazy()
    for got, want in (deep, doubled, wide, nested, (elsewhere - n, np.ones_like(CODES))):
        close(got, want)
        close(got.sum(0), want.sum(0))
    with pytest.raises(flightd.InvalidArgumentError, match="too long"):
        deep[0].store(name)

    # These weights need two requests.
    weights = RNG.random((700, 500))
    big = db.create_array(name, shape=(40, 700, 500), dtype="float32", fill=2).lazy()
    before = server.sent_bytes()
    close((big * weights).sum((1, 2)), np.full(40, 2 * weights.sum()))
    assert server.sent_bytes() - before < 10_000
    close((big[0] * weights).std(), (2 * weights).std())


def test_reads_fetch_only_what_is_asked(db, server, name):
    cells = RNG.random((120, 100, 100), np.float32)
    array = db.create_array(name, cells, chunks=(10, 50, 100))
    ys, xs = RNG.integers(100, size=(2, 50))
    for index in np.s_[::30, (..., ys, xs), (slice(None, None, -7), slice(1, None, 9)), (..., xs[:3]), (ys, xs)]:
        before = server.sent_bytes()
        got = array[index]
        assert_array_equal(got, cells[index], strict=True)
        assert server.sent_bytes() - before < 1.2 * got.nbytes + 10_000
    for share in (0.001, 0.6):
        assert_array_equal(array[cells < share], cells[cells < share])

    # The list of these is too long for one request.
    sparse = db.create_array(name + "2", shape=10**12, dtype="int8", chunks=10**7)
    rows = np.sort(RNG.integers(10**7, size=400_000)) + 10**11
    sparse[rows[[0, -1]]] = 1
    assert_array_equal(sparse[rows], np.isin(rows, rows[[0, -1]]))


def test_appending(db, name):
    array = db.create_array(name, CODES[:2], chunks=(3, 3), fill=-1, dims=["y", "x"])
    array.append(CODES[2:6])
    array.append(CODES[6].tolist())
    array.append(np.ma.masked_all((7, 2)), "x")
    assert_array_equal(array[...], np.hstack([CODES, np.full((7, 2), -1)]))
    version = array.version
    for wrong in (np.zeros((1, 9)), np.full((1, 10), 0.5)):
        with pytest.raises(flightd.InvalidArgumentError, match=name):
            array.append(wrong)
    assert (array.version, array.shape) == (version, (7, 10))

    log = db.create_array(name + "2", shape=0, dtype="int32", chunks=16)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(log.append, range(24)))
    assert sorted(log[...]) == list(range(24))


def test_layouts(db, name):
    array = db.create_array(name, CUBE, chunks=(1, 7, 8), compression="zstd")
    assert (array.layouts, db.create_array(name + "2", CODES, layouts=[(1, 8)]).layouts) == ((), ((1, 8),))
    array.set_layouts([(6, 1, 1)])
    array.append(CUBE[0])
    assert array.layouts == ((6, 1, 1),)
    assert_array_equal(array[:, 2, 3], CUBE[[*range(6), 0], 2, 3])
    assert "[6, 1, 1]" in str(array.lazy()[:, 2, 3].explain()["layouts"])
    array.set_layouts([])
    assert array.layouts == ()
