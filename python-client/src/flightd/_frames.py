"""The tables of other libraries, turned into Arrow data with their types."""

import json
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import pyarrow as pa

from flightd._casts import converting
from flightd._columns import column_of
from flightd._errors import InvalidArgumentError
from flightd._foreign import is_a
from flightd._hugging_face import read_dataset, read_dataset_column

PANDAS_INDEX = "__index_level_0__"


def to_arrow(data: Any, like: pa.Schema | None) -> Any:
    """Arrow data, or an iterable of its parts, if `data` needs more than the C stream interface; or else `data`."""
    if is_a(data, "xarray", "Dataset"):
        data = data.to_dataframe().reset_index().drop(columns=[dim for dim in data.dims if dim not in data.coords])
    if is_a(data, "pandas", "DataFrame"):
        return _from_pandas(data, like)
    if is_a(data, "datasets", "DatasetDict", "IterableDatasetDict"):
        raise InvalidArgumentError(f"this holds the splits {list(map(str, data))}; pass one of them")
    if is_a(data, "datasets", "Dataset", "IterableDataset"):
        return read_dataset(data)
    if is_a(data, "pyarrow", "Dataset") and not hasattr(data, "__arrow_c_stream__"):
        data = data.scanner(batch_readahead=2, fragment_readahead=2)
    if is_a(data, "pyarrow", "Scanner"):
        return data.to_reader()
    if is_a(data, "polars", "LazyFrame"):
        return _or_empty(data.collect_batches(), data.clear().collect())
    if is_a(data, "dask", "DataFrame"):
        # Iterating over it would give the names of its columns.
        return (part.compute() for part in data.partitions)
    return data


def build_table(columns: Mapping[Any, Any], like: pa.Schema | None) -> pa.Table:
    """A table of a dict of columns, with the class names, enums and nullable dtypes that they have."""
    types = {} if like is None else {field.name: field.type for field in like}
    arrays, fields, features, dtypes = [], [], {}, []
    for key, values in columns.items():
        name, metadata = str(key), None
        if (table := read_dataset_column(values)) is not None:
            array = table.column(0)
            (features[name],) = json.loads(table.schema.metadata[b"huggingface"])["info"]["features"].values()
        else:
            array = column_of(values, types.get(key), f"the column {key!r}")
        if is_a(values, "polars", "Series"):
            metadata = pa.table(values.clear().to_frame()).field(0).metadata
        elif is_a(values, "pandas", "Series") and hasattr(values.dtype, "numpy_dtype"):
            dtypes.append(describe_pandas_column(name, str(values.dtype)))
        arrays.append(array)
        fields.append(pa.field(name, array.type, metadata=metadata))
    documents = {
        **({"huggingface": {"info": {"features": features}}} if features else {}),
        **({"pandas": {"index_columns": [], "columns": dtypes}} if dtypes else {}),
    }
    schema = pa.schema(fields, {key: json.dumps(document) for key, document in documents.items()} or None)
    with converting("the columns"):
        return pa.Table.from_arrays(arrays, schema=schema)


def describe_pandas_column(name: str, dtype: str) -> dict[str, Any]:
    """The entry of pandas' schema metadata that gives a column a dtype."""
    return {"name": name, "field_name": name, "pandas_type": "object", "numpy_type": dtype, "metadata": None}


def in_row_order(data: Any, names: list[str], read: Callable[[str], pa.ChunkedArray]) -> Any:
    """New columns for a table that has `names`, without a pandas index that only says which rows they are for.

    pandas would match rows by that index and the server goes by position, so the two must agree.
    """
    if isinstance(data, Mapping):
        return {name: in_row_order(column, names, read) for name, column in data.items()}
    if not is_a(data, "pandas", "DataFrame", "Series"):
        return data
    index = data.index
    labels = [f"__index_level_{i}__" if name is None else str(name) for i, name in enumerate(index.names)]
    if stored := [i for i, label in enumerate(labels) if label in names]:
        ordered = all(index.get_level_values(i).equals(_as_index(read(labels[i]))) for i in stored)
    elif index.names == [None] and index.dtype.kind in "iu":
        stored, ordered = [0], index.is_monotonic_increasing
    else:
        return data
    if not ordered:
        raise InvalidArgumentError(
            "the pandas index is not in the order of the table's rows; put it in that order, as with sort_index(), "
            "or call reset_index(drop=True) if the rows are in order already"
        )
    return data.reset_index(stored, drop=True)


def _as_index(column: pa.ChunkedArray) -> Any:
    return column.to_pandas().to_frame("labels").set_index("labels").index


def _or_empty(parts: Iterator[Any], empty: Any) -> Iterator[Any]:
    yield next(parts, empty)
    yield from parts


def _from_pandas(frame: Any, like: pa.Schema | None) -> pa.Table:
    keep = _keeps_index(frame, like)
    # Columns of Python's objects go the way of all such values, and pyarrow converts the rest.
    objects = {i: frame.iloc[:, i] for i, dtype in enumerate(frame.dtypes) if dtype == "object"}
    for level in range(frame.index.nlevels if keep else 0):
        if (labels := frame.index.get_level_values(level)).dtype == object:
            column_of(labels, what="the pandas index")  # refuses what pyarrow would misread
    frame = frame.copy(deep=False)
    for i in objects:
        frame.isetitem(i, None)
    with converting("cannot read this DataFrame as a table"):
        table = pa.Table.from_pandas(frame, preserve_index=keep)
    for i, values in objects.items():
        name = table.field(i).name
        dtype = like.field(name).type if like is not None and name in like.names else None
        table = table.set_column(i, name, column_of(values, dtype, f"the column {name!r}"))
    return table


def has_default_index(frame: Any) -> bool:
    """Whether `frame` is a pandas DataFrame whose index is an unnamed range that only numbers its rows."""
    if not is_a(frame, "pandas", "DataFrame") or not is_a(index := frame.index, "pandas", "RangeIndex"):
        return False
    return index.name is None and range(index.start, index.stop, index.step) == range(len(index))


def _keeps_index(frame: Any, like: pa.Schema | None) -> bool | None:
    """Whether the index becomes columns. None leaves a range in the metadata, and makes columns of any other."""
    index = frame.index
    if like is not None and PANDAS_INDEX in like.names:
        return True
    if index.names == [None]:
        # Unnamed integers are what filtering or sorting left of the default index.
        if like is not None and index.dtype.kind == "i":
            return False
        return None if has_default_index(frame) else True
    if not is_a(index, "pandas", "RangeIndex"):
        return True
    repeats_a_column = index.name in frame.columns and frame[index.name].tolist() == index.tolist()
    only_counts = like is not None and str(index.name) not in like.names and (index.start, index.step) == (0, 1)
    return None if repeats_a_column or only_counts else True
