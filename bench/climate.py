"""A climate notebook's reductions in xarray, beside the same code over Zarr with Dask and flox."""

import os
from collections.abc import Callable
from typing import Any

import dask.array as da
import numpy as np
import xarray as xr

import flightd
from harness import Bench, Row

CHUNKS = (8, 256, 512)
WORK: dict[str, Callable[[xr.DataArray], xr.DataArray]] = {
    "Mean over time": lambda t: t.mean("time"),
    "Standard deviation over time": lambda t: t.std("time"),
    "Monthly climatology": lambda t: t.groupby("time.month").mean(),
    "Area-weighted mean": lambda t: t.weighted(np.cos(np.deg2rad(t.lat))).mean(["lat", "lon"]),
}


def cube(days: int) -> xr.Dataset:
    lat, lon = np.linspace(-89.8, 89.8, 512), np.linspace(0, 360, 1024, endpoint=False)
    land = np.hypot((lat[:, None] - 20) / 50, (lon - 120) / 100) < 1
    generator = da.random.default_rng(0)  # type: ignore[no-untyped-call]
    noise = generator.random((days, len(lat), len(lon)), dtype=np.float32, chunks=CHUNKS)
    cells = noise * 30 + np.where(land, np.nan, 270).astype(np.float32)
    coords = {"time": xr.date_range("2001-01-01", periods=days), "lat": lat, "lon": lon}
    return xr.Dataset({"t": (("time", "lat", "lon"), cells)}, coords)


def run(b: Bench) -> None:
    path = b.directory / "cube.zarr"
    cube(b.scaled(1024)).to_zarr(path, encoding={"t": {"compressors": None}}, consolidated=False)
    theirs = xr.open_zarr(path, consolidated=False)
    with b.server("--metrics", "127.0.0.1:0") as server:
        flightd.connect(server.address, progress=False).put_dataset("cube", theirs)
        os.sync()
        ours = xr.open_dataset("cube", engine="flightd", uri=server.address, progress=False)
        for title, work in WORK.items():
            if not b.wants(title):
                continue
            results: dict[str, xr.DataArray] = {}

            def timed(side: str, dataset: xr.Dataset, work: Any = work, results: Any = results) -> Callable[[], None]:
                return lambda: results.update({side: work(dataset.t).compute()})

            runs, before = 3, server.sent_bytes()
            seconds = b.alternate(runs, ours=timed("ours", ours), theirs=timed("theirs", theirs))
            extra = (server.sent_bytes() - before) / (runs + 1) - results["ours"].nbytes
            xr.testing.assert_allclose(results["ours"], results["theirs"], rtol=1e-4)
            peer = "Dask, flox and Zarr"
            b.record(
                Row(
                    f"{title}, in xarray",
                    "s",
                    seconds["ours"],
                    peer,
                    seconds["theirs"],
                    lower_is_better=True,
                    target=10,
                )
            )
            share = 100 * max(0, extra) / ours.t.nbytes
            b.record(Row(f"{title}, traffic beyond the result", "% of the cube", share, lower_is_better=True, target=1))
