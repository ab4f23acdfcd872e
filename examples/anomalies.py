"""Compute a climatology, anomalies and an area-weighted series on the server, in ordinary xarray.

    python examples/anomalies.py [FILE VARIABLE] [--plot anomalies.png]

FILE is anything that xarray opens, such as NetCDF or Zarr. The variable's dimensions are time, latitude and
longitude, in that order and by any names.

The data is stored in ./data, or on the server that FLIGHTD_SERVER names.
"""

import argparse
import os
from pathlib import Path

import numpy as np
import xarray as xr

import flightd


def generated_temperatures() -> xr.DataArray:
    """Twenty years of sea temperatures, with seasons, an El Niño every four years, and 0.3 K of warming a decade."""
    time = xr.date_range("2001-01-01", "2020-12-31", freq="5D")
    lat, lon = np.arange(-87.5, 90, 5), np.arange(2.5, 360, 5)
    year, y, x = np.ix_(np.arange(len(time)) * 5 / 365.25, lat, lon)
    mean = 273 + 28 * np.cos(np.radians(y)) ** 2
    seasons = -6 * np.sin(np.radians(y)) * np.cos(2 * np.pi * year)
    nino = 2.5 * np.cos(np.pi * year / 2) * np.exp(-((y / 12) ** 2) - ((x - 230) / 45) ** 2)
    cells = mean + seasons + nino + 0.03 * year + np.random.default_rng(0).normal(0, 0.5, nino.shape)
    land = np.hypot((y - 35) / 25, (x - 80) / 55) < 1
    coords = {"time": time, "lat": lat, "lon": lon}
    return xr.DataArray(np.where(land, np.nan, cells).astype(np.float32), coords, name="sst", attrs={"units": "K"})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("file", nargs="?", type=Path, help="default: generated sea temperatures")
    parser.add_argument("variable", nargs="?")
    parser.add_argument("--plot", type=Path, help="draw the results into this file")
    args = parser.parse_args()
    if args.file and not args.variable:
        parser.error("name the variable")
    source = xr.open_dataset(args.file)[args.variable] if args.file else generated_temperatures()
    if source.ndim != 3:
        parser.error(f"{source.name} has the dimensions {source.dims}, not time, latitude and longitude")
    source = source.rename(dict(zip(source.dims, ("time", "lat", "lon"), strict=True)))
    server = os.environ.get("FLIGHTD_SERVER")
    db = flightd.connect(server) if server else flightd.open("./data")
    db.put_dataset("example.anomalies", source.to_dataset(), overwrite=True)

    field = xr.open_dataset("example.anomalies", engine="flightd", uri=server or "./data")[source.name]
    climatology = field.groupby("time.month").mean()
    anomalies = field.groupby("time.month") - climatology
    weights = np.cos(np.deg2rad(field.lat))
    # Only here does anything run, and only this series comes back.
    series = anomalies.weighted(weights).mean(["lat", "lon"]).resample(time="MS").mean().compute()

    units = field.attrs.get("units", "")
    years = series.time.dt.year + (series.time.dt.month - 0.5) / 12
    known = series.notnull()
    trend = np.polynomial.Polynomial.fit(years[known], series[known], 1).convert()
    print(f"{series.size} months of anomalies, from {float(series.min()):.2f} to {float(series.max()):.2f} {units}")
    print(f"trend {10 * trend.coef[1]:.2f} {units} a decade")

    if args.plot:
        import matplotlib.pyplot as plt

        figure, axes = plt.subplot_mosaic("ab;cc", figsize=(11, 6.5), layout="constrained")
        last = anomalies.isel(time=anomalies.time.dt.year == anomalies.time.dt.year[-1]).mean("time")
        climatology.isel(month=0).plot(ax=axes["a"], cbar_kwargs={"label": units})
        last.plot(ax=axes["b"], center=0, cbar_kwargs={"label": units})
        axes["a"].set(title=f"Climatology of month {int(climatology.month[0])}", facecolor="0.8")
        axes["b"].set(title=f"Mean anomaly of {int(years[-1])}", facecolor="0.8")
        axes["c"].plot(years, series, label="monthly")
        axes["c"].plot(years, trend(years), "--", label="trend")
        axes["c"].set(title="Area-weighted anomaly", ylabel=units)
        axes["c"].locator_params("x", integer=True)
        axes["c"].legend()
        figure.savefig(args.plot)


if __name__ == "__main__":
    main()
