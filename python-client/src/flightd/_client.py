"""The namespace of datasets."""

import builtins
import contextlib
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal, Self, Unpack

import numpy as np
import numpy.typing as npt
import pyarrow as pa

from flightd._array import Array, per_axis
from flightd._assign import Target
from flightd._attrs import encode_attrs, encode_number
from flightd._call import Json
from flightd._direction import check_table_edge_order
from flightd._errors import AlreadyExistsError, InvalidArgumentError, NotFoundError
from flightd._files import FileOptions, resolve_files
from flightd._grids import Grid, default_chunks, dims_of
from flightd._indexing import Selection
from flightd._join import Function, Join, Operand
from flightd._keys import declared, encode_type
from flightd._progress import progress as progress_bar
from flightd._session import Session, new_token, present
from flightd._sketches import Sketches
from flightd._stages import ArrayCommit
from flightd._table import Table
lazy from flightd._xarray.put import Storage, drop_dataset, put_dataset


class Client:
    """The datasets of a directory, server or cluster, by name. Get one from `open` or `connect`."""

    def __init__(self, session: Session) -> None:
        self._session = session

    def __repr__(self) -> str:
        return f"<flightd.Client {', '.join(self._session.uris)}>"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Close the connections once their calls have ended. A later call opens new ones."""
        self._session.close()

    def server_info(self) -> Json:
        """The server's `version`, its `retention` time in seconds, and whether its `memory` is `dax` or `file`.

        An embedded server also reports its `pid` and the path of its `log`, and a read-only one `read_only`.
        """
        return self._session.action("server.info")

    def list(self) -> builtins.list[Json]:
        """The description of every dataset."""
        return list(self._session.action("list")["datasets"] or [])

    def __iter__(self) -> Iterator[str]:
        return (description["name"] for description in self.list())

    def __contains__(self, name: str) -> bool:
        return self._session.exists(name)

    def __getitem__(self, name: str) -> Table | Sketches | Array:
        description = self._session.action("describe", name=name)
        if description["kind"] == Table._kind:
            return Table(self._session, name)._opened(description)
        return (Sketches if description["kind"] == Sketches._kind else Array)(self._session, name)

    def drop(self, name: str, *, missing_ok: bool = False, force: bool = False) -> None:
        """Remove a dataset of any kind; one that has tags only with `force`."""
        with contextlib.suppress(*[NotFoundError] if missing_ok else []):
            self._session.action("drop", retry=False, name=name, force=force or None)

    def rename(self, name: str, to: str, *, overwrite: bool = False, force: bool = False) -> None:
        """Give a dataset another name, atomically. Overwriting one that has tags needs `force`."""
        self._session.action("rename", retry=False, name=name, to=to, overwrite=overwrite, force=force or None)

    def table(self, name: str) -> Table:
        """Open a table."""
        table = Table(self._session, name)
        return table._opened(table.describe())

    def sketches(self, name: str) -> Sketches:
        """Open a set of sketches."""
        sketches = Sketches(self._session, name)
        sketches.describe()
        return sketches

    def array(self, name: str) -> Array:
        """Open an array."""
        array = Array(self._session, name)
        array.describe()
        return array

    def create_table(
        self,
        name: str,
        data: Any = (),
        *,
        schema: pa.Schema | None = None,
        overwrite: bool = False,
        volatile: bool = False,
        **options: Unpack[FileOptions],
    ) -> Table:
        """Stream `data` into a new table. If reading it raises, nothing is committed.

        Args:
            data: Anything with the Arrow C stream interface (pyarrow, pandas, Polars, DuckDB); a
                Hugging Face or pyarrow dataset; the path of a file, a directory or a glob, or a
                list of `pathlib.Path`; a dict of columns; or an iterable of Arrow data, of dicts that
                are rows, or of strings or NumPy arrays, which become the rows of a column named `values`.
            schema: The table's columns, to which `data` is cast. With it, rows may be tuples.
            overwrite: Replace a table of this name.
            volatile: Keep it in the server's memory only, until a restart.
            options: How to read files; see `FileOptions`.
        """
        table = Table(self._session, name)
        mode = "overwrite" if overwrite else "create"
        table._put(resolve_files(data, options), schema, {"mode": mode, "memory": "volatile" if volatile else None})
        return table

    def create_sketches(
        self,
        name: str,
        *,
        key_columns: Mapping[str, Any] | None = None,
        item_type: Any = None,
        lg_k: int = 12,
        bounds: Sequence[int] | None = None,
        overwrite: bool = False,
    ) -> Sketches:
        """Create an empty set of sketches, whose relative error is about 1.04 / sqrt(2**lg_k).

        Args:
            key_columns: The name and type of each column of the key, such as `{"url": str, "day": date}`.
                A type is `str`, `bytes`, `int`, `date` or `datetime`. By default a key is one int64.
            item_type: One of those types, or `float`, to which all items convert. By default, that of the first add.
            bounds: Partition int64 keys by range, and limit them to `[bounds[0], bounds[-1])`. They ascend.
        """
        self._session.action(
            "hll.create",
            token=new_token(),
            name=name,
            key_columns=None if key_columns is None else declared(key_columns),
            item_type=encode_type(item_type),
            lg_k=lg_k,
            bounds=None if bounds is None else list(bounds),
            overwrite=overwrite,
        )
        return Sketches(self._session, name)

    def create_array(
        self,
        name: str,
        data: Any = None,
        *,
        shape: int | Sequence[int] | None = None,
        dtype: npt.DTypeLike | None = None,
        chunks: int | Sequence[int] | None = None,
        layouts: Sequence[Sequence[int]] = (),
        fill: float | None = None,
        dims: Sequence[str] | None = None,
        attrs: Mapping[str, Any] | None = None,
        compression: Literal["zstd"] | None = None,
        overwrite: bool = False,
    ) -> Array:
        """Create an array, empty or from `data`. If reading that raises, nothing is committed.

        Args:
            data: Anything that slices like NumPy (Zarr, xarray, netCDF4, Dask, h5py, PyTorch), read
                a few chunks at a time. It supplies the defaults of `shape`, `dtype`, `chunks`,
                `fill`, `dims` and `attrs`.
            dtype: The type of a cell. Floats are rounded to a narrower float, and any other value
                that does not fit is refused.
            chunks: The shape of a chunk, or one length for every axis. The default is at most 2 MiB.
            layouts: Further chunk shapes in which to keep copies; see `Array.set_layouts`.
            fill: The value of cells that were never written, and of those that `data` masks.
                The default is the source's own, NaN for masked floats, and otherwise 0.
            dims: A name for each axis.
            attrs: Anything that JSON can hold, and NaN, bytes and dates.
            compression: Compress the stored chunks.
        """
        dtype = None if dtype is None else np.dtype(dtype).newbyteorder("=")
        grid = None if data is None else Grid.of(data.snapshot() if isinstance(data, Array) else data, dtype)
        rounding = dtype is not None
        if grid is not None:
            data = grid.data
            shape = per_axis(data.shape if shape is None else shape, 1)
            dtype = grid.dtype if dtype is None else dtype
            dims = dims_of(data) if dims is None and len(shape) == len(data.shape) else dims
        if shape is None:
            raise InvalidArgumentError(f"the array {name!r} needs data or a shape")
        shape, dtype = per_axis(shape, 1), np.dtype(dtype)
        if dtype.kind not in "biuf" or dtype.itemsize > 8:
            raise InvalidArgumentError(
                f'array "{name}": cells are bool, integers or floats of up to 64 bits, not {dtype}'
            )
        missing = math.nan if fill is None and dtype.kind == "f" else fill
        if grid is not None:
            fill = grid.fill(dtype) if fill is None else fill
            missing = fill if missing is None else missing
            attrs = grid.attrs(missing) if attrs is None else attrs
        spec: Json = {
            "dtype": dtype.name,
            "shape": shape,
            "chunks": per_axis(chunks or default_chunks(shape, dtype, data), len(shape)),
            "layouts": list(layouts) or None,
            "fill": None if fill is None else encode_number(fill),
            "dims": list(dims) if dims else None,
            "attrs": encode_attrs(attrs) if attrs else None,
            "compression": compression,
        }
        if grid is None:
            self._session.action("array.create", token=new_token(), name=name, overwrite=overwrite, **spec)
            return Array(self._session, name)
        if not overwrite and name in self:
            raise AlreadyExistsError(f"{name!r} exists; pass overwrite=True to replace it")
        target = Target(name, dtype, spec["chunks"], missing, self._session.progress, rounding)
        with ArrayCommit(self._session) as commit:
            change = {"name": name, "create": present(spec), "overwrite": overwrite}
            commit.add(change, target.pieces(Selection(..., shape), data))
        return Array(self._session, name)

    def put_dataset(
        self,
        name: str,
        dataset: Any,
        *,
        append_dim: str | None = None,
        chunks: Mapping[str, int] | None = None,
        layouts: Sequence[Mapping[str, int]] = (),
        compression: Literal["zstd"] | None = None,
        overwrite: bool = False,
    ) -> None:
        """Store an xarray Dataset as the arrays `NAME/VARIABLE`, in one commit.

        `xarray.open_dataset(name, engine="flightd")` opens it.

        Args:
            append_dim: If the dataset exists, grow it along this dimension. Its arrays keep their storage.
            chunks: A chunk's length by dimension; it spans those that are left out. The default is
                each variable's own chunks, or at most 2 MiB.
            layouts: Further chunk shapes, given alike, in which to keep copies of the variables.
            compression: Compress the stored chunks.
        """
        put_dataset(self._session, name, dataset, Storage(chunks, layouts, compression), append_dim, overwrite)

    def drop_dataset(self, name: str) -> None:
        """Remove what `put_dataset` stored, in one commit."""
        drop_dataset(self._session, name)

    def join(
        self,
        fn: Function | str,
        left: str | Array | Operand,
        right: str | Array | Operand,
        *,
        shape: Sequence[int] | None = None,
        dtype: npt.DTypeLike | None = None,
        chunks: Sequence[int] | None = None,
    ) -> Join:
        """Describe `fn(left, right)`, cell by cell, for the server to compute. Nothing runs yet.

        Args:
            fn: The name of a NumPy function, whose types and values the result has.
            shape: The extent to join. The default is all that is left from the operands' starts.
            dtype: Convert both sides to this type first.
            chunks: The chunks of the result. The default is the left array's.
        """
        return Join(self._session, fn, left, right, shape, dtype, chunks)

    def anf(
        self,
        edges: str | Table,
        *,
        sketches: str,
        out: str,
        source: str = "src",
        target: str = "dst",
        direction: Literal["in", "out", "both"] | None = None,
        lg_k: int = 8,
        seed: int = 0,
        max_rounds: int | None = None,
        overwrite: bool = False,
    ) -> Json:
        """Run HyperANF over a table of edges, and return the statistics of the graph.

        They are `nodes`, `arcs`, `neighbourhood`, `mean_distance` and `effective_diameter`.

        Args:
            sketches: The name for the sketches of what each node reaches.
            out: The name for the table of `key`, `reachable`, `distance_sum`, `closeness`,
                `harmonic` and `lin`.
            direction: `in` measures distances to a node along the edges, `out` from it, and
                `both` ignores direction. The default is `in`, unless all edges ascend or descend by id.
            seed: Runs with different seeds have independent errors.
        """
        if isinstance(edges, Table) and edges._pinned:
            raise InvalidArgumentError("anf reads the newest version of a table, not a snapshot")
        if direction is None:
            check_table_edge_order(self.table(edges if isinstance(edges, str) else edges.name), source, target)
        request = {
            "op": "hll.anf",
            "name": sketches,
            "edges": edges if isinstance(edges, str) else edges.name,
            "out": out,
            "source": source,
            "target": target,
            "direction": direction,
            "lg_k": lg_k,
            "seed": seed,
            "max_rounds": max_rounds,
            "overwrite": overwrite,
        }
        with progress_bar(self._session.progress, out, "round") as report:

            def report_rounds(replies: Iterable[pa.RecordBatch]) -> None:
                for reply in replies:
                    for round_ in reply["round"].to_pylist():
                        report(round_, max_rounds)

            self._session.run_and_commit(request, sketches, report_rounds)
        return dict(Sketches(self._session, sketches).describe()["graph"])
