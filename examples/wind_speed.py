"""Map wind speed from two packed grids that are chunked differently.

    python examples/wind_speed.py [U.npy V.npy] [--u SCALE OFFSET] [--v SCALE OFFSET] [--plot wind.png]

The last two axes are latitude, from north to south, and longitude. The map is the mean over any
others. Packed grids hold integers, and m/s is `cell * SCALE + OFFSET`: NetCDF calls these scale_factor
and add_offset.

The data is stored in ./data, or on the server that FLIGHTD_SERVER names.
"""

import argparse
import os
from pathlib import Path

import numpy as np
import numpy.typing as npt

import flightd


def generated_winds() -> list[npt.NDArray[np.float64]]:
    """Twelve months of two meandering jets, in m/s."""
    month, latitude, longitude = np.ogrid[0:12, 90:-90:241j, 0:360:480j]
    wave = np.radians(5 * longitude + 4 * month)
    jet = np.exp(-(((np.abs(latitude) - 45 - 8 * np.sin(wave)) / 10) ** 2))
    return [40 * jet, 15 * jet * np.cos(wave)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("grids", nargs="*", type=Path, help="eastward and northward wind; default: generated")
    for flag in ("--u", "--v"):
        parser.add_argument(flag, nargs=2, type=float, metavar=("SCALE", "OFFSET"), help="to m/s")
    parser.add_argument("--plot", type=Path, help="draw the map into this file")
    args = parser.parse_args()
    if len(args.grids) not in (0, 2):
        parser.error("give two grids, or none")
    east, north = [np.load(path, mmap_mode="r") for path in args.grids] or generated_winds()
    if (east.dtype.kind != "f" and not args.u) or (north.dtype.kind != "f" and not args.v):
        parser.error("these grids are packed integers; give --u and --v, or --u 1 0 --v 1 0 if they are in m/s")
    leading = east.ndim - 2

    db = flightd.connect() if os.environ.get("FLIGHTD_SERVER") else flightd.open("./data")
    u = db.create_array("example.u", east, chunks=(1,) * leading + (128, 128), overwrite=True)
    v = db.create_array("example.v", north, chunks=(*north.shape[:leading], 50, 200), overwrite=True)
    (u_scale, u_offset), (v_scale, v_offset) = args.u or (1, 0), args.v or (1, 0)
    join = db.join(
        "hypot",
        flightd.Operand(u, scale=u_scale, offset=u_offset),
        flightd.Operand(v, scale=v_scale, offset=v_offset),
    )
    speed = join.store("example.speed", overwrite=True)
    print(speed)
    print(f"mean {speed.reduce('mean'):.2f} m/s, greatest {speed.reduce('max'):.2f} m/s")

    if args.plot:
        import matplotlib.pyplot as plt

        figure, axes = plt.subplots(figsize=(9, 4), layout="constrained")
        image = axes.imshow(speed.reduce("mean", range(leading)) if leading else speed[...])
        axes.set(xlabel="longitude (cells)", ylabel="latitude (cells)", title="Mean wind speed")
        figure.colorbar(image, label="m/s")
        plt.savefig(args.plot)


if __name__ == "__main__":
    main()
