"""Every source of rows keeps its values, nulls and types, or is refused."""

import datetime

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import polars.testing
import pyarrow as pa
import pyarrow.dataset
import pytest
import torch
import xarray as xr

import flightd
from random_tables import random_table

SEEDS = range(8)


@pytest.mark.parametrize("seed", SEEDS)
def test_round_trips(db, name, seed):
    want = random_table(seed)

    frame = want.to_pandas(types_mapper=pd.ArrowDtype).set_axis(pd.RangeIndex(1980, 2020, name="year"))
    got = db.create_table(name, frame).to_arrow()
    assert got.drop_columns("year") == want and got["year"].to_pylist() == list(range(1980, 2020))

    frame = pl.DataFrame(want)
    for source in (frame, frame.lazy()):
        pl.testing.assert_frame_equal(pl.DataFrame(db.create_table(name, source, overwrite=True)), frame)

    table = db.create_table(name, pa.dataset.dataset(want), overwrite=True)
    objects = pd.DataFrame({column: pd.Series(values, dtype=object) for column, values in want.to_pydict().items()})
    for source in (frame, want.to_pylist(), want.to_pydict(), objects, pa.dataset.dataset(want).scanner()):
        table.append(source)
    assert table.to_arrow() == pa.concat_tables([want] * 6)


@pytest.mark.parametrize("seed", SEEDS)
def test_masks_become_nulls(db, name, seed):
    rng = np.random.default_rng(seed)
    dtype = np.dtype(rng.choice(["i2", ">i4", "u8", "f4", "?", "U3"]))
    shape = (6, *rng.integers(1, 4, seed % 3))
    cells = np.ma.array(rng.integers(99, size=shape).astype(dtype), mask=rng.random(shape) < 0.3)
    for source in ({"values": cells}, cells, iter(cells), [{"values": row} for row in cells]):
        column = db.create_table(name, source, overwrite=True)["values"]
        assert column.to_pylist() == cells.tolist()
        while hasattr(column.type, "value_type"):
            column = pa.compute.list_flatten(column)
        assert column.type == pa.from_numpy_dtype(dtype.newbyteorder("="))


def test_a_frame_comes_back_with_its_types_and_index(db, name):
    frame = pd.DataFrame(
        {
            "id": pd.array([2**53 + 1, None], "Int64"),
            "kind": pd.Categorical(["b", "a"], ["b", "a"], ordered=True),
            "at": pd.to_datetime([1, None], utc=True),
            "day": [datetime.date(9999, 12, 31), None],
            "x": np.float32([0.1, np.nan]),
        }
    )
    indexes = [pd.RangeIndex(2), pd.RangeIndex(2020, 2022, name="year"), pd.Index(["a", "b"]), pd.Index([7, 3])]
    for index in [*indexes, pd.MultiIndex.from_tuples([(1, "a"), (2, "b")], names=["n", None])]:
        table = db.create_table(name, frame.set_axis(index), overwrite=True)
        pd.testing.assert_frame_equal(table.to_pandas(), frame.set_axis(index))

    years = pd.DataFrame({"x": [1, 2]}, index=pd.RangeIndex(2020, 2022, name="year"))
    for source in (
        years,
        years.to_xarray(),
        dd.from_pandas(years, 2),
        years.reset_index().set_index("year", drop=False),
    ):
        table = db.create_table(name, source, overwrite=True)
        table.append(source)
        assert table.to_arrow().to_pydict() == {"x": [1, 2] * 2, "year": [2020, 2021] * 2}
    table.overwrite(xr.Dataset({"x": ("row", [1, 2])}))
    with pytest.raises(flightd.InvalidArgumentError, match="year"):
        table.append(years)


def test_filtered_and_whole_frames_append_to_each_other(db, name):
    whole = pd.DataFrame({"n": [1, 20, 3, 4]})
    for first, second in [(whole[whole.n < 9], whole), (whole, whole[whole.n < 9])]:
        table = db.create_table(name, first, overwrite=True)
        table.append(second)
        assert table["n"].to_pylist() == [*first.n, *second.n]
        assert len(db.create_table(name, iter([first, second]), overwrite=True)) == 7


def test_python_values_in_a_frame_are_checked_like_any(db, name):
    frame = pd.DataFrame({"at": [pd.Timestamp(1), pd.NaT], "n": [2**64 - 1, pd.NA]}, dtype=object)
    assert list(db.create_table(name, frame)) == [{"at": pd.Timestamp(1), "n": 2**64 - 1}, {"at": None, "n": None}]
    for values, message in [
        ([datetime.date(2020, 1, 1), datetime.datetime(2020, 1, 1, 12)], "is among values"),
        ([datetime.time(1, tzinfo=datetime.UTC)], "with a zone"),
    ]:
        with pytest.raises(flightd.InvalidArgumentError, match=f"column 'at'.*{message}"):
            db.create_table(name + "2", pd.DataFrame({"at": values}))


def test_tensors_keep_their_types(db, name):
    ids, weights = torch.arange(6, dtype=torch.int32).reshape(3, 2), torch.rand(3, requires_grad=True)
    want = {"ids": ids.tolist(), "w": weights.tolist(), "half": weights.bfloat16().tolist()}
    columns = {"ids": ids, "w": weights, "half": weights.bfloat16()}
    for source in (columns, [{key: column[i] for key, column in columns.items()} for i in range(3)]):
        got = db.create_table(name, source, overwrite=True).to_arrow()
        assert got.to_pydict() == want
        assert (got["ids"].type.value_type, got["w"].type, got["half"].type) == (pa.int32(), *[pa.float32()] * 2)
    for source in (ids, iter(ids)):
        assert db.create_table(name, source, overwrite=True).schema.types[0].value_type == pa.int32()


def test_numpy_times_in_any_unit(db, name):
    columns = {"month": np.array(["1200-06", "NaT"], "M8[M]"), "hour": np.array([1, 2], "M8[h]")}
    table = db.create_table(name, {**columns, "days": np.array([1, 2], "m8[D]")})
    assert table[0] == {
        "month": datetime.date(1200, 6, 1),
        "hour": datetime.datetime(1970, 1, 1, 1),
        "days": datetime.timedelta(1),
    }
    assert table[1]["month"] is None


def test_dicts_fill_maps_and_structs_in_any_order(db, name):
    counts = pa.map_(pa.string(), pa.int8())
    point = pa.struct({"x": pa.int8(), "y": pa.int8()})
    schema = pa.schema({"counts": counts, "nested": pa.list_(pa.struct({"m": pa.map_(pa.int32(), point)}))})
    row = {"counts": {"a": 1, "b": None}, "nested": [{"m": {7: {"y": 2, "x": 1}}}, None]}
    want = {"counts": [("a", 1), ("b", None)], "nested": [{"m": [(7, {"x": 1, "y": 2})]}, None]}
    table = db.create_table(name, [row], schema=schema)
    for source in ([row], [want], pd.DataFrame([row])):
        table.append(source)
    table.append([{"counts": {}}])
    assert table.schema == schema and list(table) == [want] * 4 + [{"counts": [], "nested": None}]
    for wrong in ({"a": 1.5}, {"a": 300}, {None: 1}, {1: 1}, [1]):
        with pytest.raises(flightd.InvalidArgumentError):
            table.append([{"counts": wrong}])

    table.overwrite({"at": [[{"x": 1, "y": 2}]]})
    flipped = pa.table({"at": [[{"y": 4, "x": 3}]]})
    for source in (flipped, pl.DataFrame(flipped), flipped.to_pylist()):
        table.append(source)
    assert table["at"].to_pylist() == [[{"x": 1, "y": 2}]] + [[{"x": 3, "y": 4}]] * 3


def test_dates_times_and_large_integers_are_items(db, name):
    day, noon = datetime.date(2020, 1, 2), datetime.datetime(2020, 1, 2, 12)
    for key, forms in enumerate(
        [
            [day, [day], np.datetime64(day), pd.Series([day]), pl.Series([day])],
            [noon, np.datetime64(noon, "h"), pd.Timestamp(noon), pd.Series([noon], dtype="M8[ns]")],
            [2**64 - 1, np.uint64(2**64 - 1), [[2**64 - 1]], torch.tensor([2**64 - 1], dtype=torch.uint64)],
        ]
    ):
        sketches = db.create_sketches(name, overwrite=True)
        for items in forms:
            sketches.add(key, items)
        assert round(sketches[key]) == 1
