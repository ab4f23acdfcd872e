"""Every write accepts, converts exactly or refuses by the same rule, and columns keep their meaning."""

import datetime
import wave

import datasets
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import flightd
from releases import FORMAT_2, use_release
from table_client import put

LARGE = 2**60 + 1
LEVELS = ["low", "medium", "high"]


def make_ordered(values, categories=LEVELS):
    return pa.array(pd.Categorical(values, categories, ordered=True))


def make_labelled(labels, names):
    return datasets.Dataset.from_dict({"x": labels}, datasets.Features(x=datasets.ClassLabel(names=names)))


def read_labels(table):
    dataset = datasets.Dataset(table.to_arrow())
    return dataset.features["x"].int2str(list(dataset["x"]))


def make_periods(frequency):
    return pa.array(pd.period_range("2024", periods=1, freq=frequency).array)


WRITES = {
    "append": lambda server, table, rows: table.append(rows),
    "later batch": lambda server, table, rows: table.append(iter([table[:0], rows])),
    "stock append": lambda server, table, rows: put(server, table.name, rows, "append"),
    "stage": lambda server, table, rows: table.commit(table.stage(rows)),
    "upsert": lambda server, table, rows: table.update(rows, "id", insert=True),
    "update": lambda server, table, rows: table.update(rows.set_column(1, "id", [[0]]), "id"),
}
# The stored column, the written one, and the value to read back or a part of the error.
CONVERSIONS = [
    (["a"], pa.nulls(1), None),
    (["a"], pa.array([None], pa.float64()), None),
    ([["a"]], [[]], []),
    ([7], [8.0], 8),
    (["a"], pa.array(["b"]).dictionary_encode(), "b"),
    (pa.array([0], pa.timestamp("ns")), [datetime.datetime(2024, 1, 2)], datetime.datetime(2024, 1, 2)),
    (make_ordered(["low"]), ["high"], "high"),
]
REFUSALS = [
    ([7], [8.5], "value 8.5"),
    (pa.array([1], pa.float32()), [0.1], "value 0.1"),
    ([0.5], [LARGE], f"value {LARGE}"),
    ([datetime.date(2024, 1, 1)], [5], "type int64"),
    (make_ordered(["low"]), ["huge"], '"huge"'),
    (make_ordered(["low"]), make_ordered(["low"], LEVELS[::-1]), "reverse order"),
    (make_ordered(["low"]), make_ordered(["tiny"], ["tiny", "high"]), "order relative to"),
    (make_periods("M"), make_periods("D"), "pandas.period"),
]


@pytest.mark.parametrize("write", WRITES.values(), ids=WRITES)
def test_every_write_has_the_same_rule(server, db, name, write):
    for stored, written, expected in CONVERSIONS:
        table = db.create_table(name, pa.table({"id": [0], "x": stored}), overwrite=True)
        schema = table.schema
        write(server, table, pa.table({"x": written, "id": [1]}))
        assert table[-1]["x"] == expected and table.schema.equals(schema, check_metadata=True)
    for stored, written, message in REFUSALS:
        table = db.create_table(name, pa.table({"id": [0], "x": stored}), overwrite=True)
        version = table.version
        with pytest.raises((flightd.InvalidArgumentError, pa.ArrowInvalid), match=f'column "x".*{message}'):
            write(server, table, pa.table({"x": written, "id": [1]}))
        assert table.version == version


def test_class_ids_follow_their_names(server, db, name):
    table = db.create_table(name, make_labelled(["spam"], ["ham", "spam"]))
    put(server, name, make_labelled(["spam", "eggs"], ["spam", "eggs"]).data.table, "append")
    table.append({"x": [0]})
    assert read_labels(table) == ["spam", "spam", "eggs", "ham"]
    table.append(make_labelled([-1], ["eggs"]))
    assert table[-1] == {"x": -1}
    with pytest.raises(flightd.InvalidArgumentError, match='column "x" has the class id 3'):
        table.append({"x": [3]})

    table.overwrite([], schema=pa.schema({"x": pa.int64()}))
    for names in (["a", "b"], ["b", "a"]):
        table.append(make_labelled(["a"], names))
    assert read_labels(table) == ["a", "a"]


def test_an_append_is_remapped_if_another_adds_classes_first(db, name):
    table = db.create_table(name, make_labelled(["a"], ["a"]))

    def read_slowly():
        yield make_labelled(["b"], ["b"])
        db.table(name).append(make_labelled(["c"], ["c"]))

    table.append(read_slowly())
    assert read_labels(table) == ["a", "c", "b"]


def test_stages_follow_column_ids(db, name):
    table = db.create_table(name, {"a": [1], "b": [2]})
    first, second = (table.stage({"a": [3], "b": [4]}) for _ in range(2))
    table.rename_columns({"a": "b", "b": "a"})
    table.commit(first)
    assert table.to_arrow().to_pydict() == {"b": [1, 3], "a": [2, 4]}
    table.drop_columns("a")
    table.add_columns({"a": [0, 0]})
    with pytest.raises(flightd.ConflictError, match='column "b" was dropped'):
        table.commit(second)
    table.commit(table.stage({"a": [0.5], "b": ["other"]}), "overwrite")
    assert list(table) == [{"a": 0.5, "b": "other"}]


def test_categories_return_after_a_purge(db, name):
    table = db.create_table(name, {"x": make_ordered(LEVELS)})
    table.delete("x = 'medium'")
    table.purge()
    table.append({"x": make_ordered(["medium"])})
    assert table.to_pandas()["x"].sort_values().tolist() == LEVELS


def test_an_ordered_column_invents_no_order(db, name):
    with pytest.raises(flightd.InvalidArgumentError, match='"high", which is not among its 0 ordered categories'):
        db.create_table(name, {"x": ["high", "low"]}, schema=pa.schema({"x": make_ordered([]).type}))


def test_categories_that_pyarrow_cannot_read_back_are_refused(db, name):
    bins = pd.Series(pd.cut([9, 1, 5], [0, 3, 6, 10]))
    with pytest.raises(flightd.InvalidArgumentError, match=r"column 'x'.*rename_categories"):
        db.create_table(name, pd.DataFrame({"x": bins}))
    frame = pd.DataFrame({"x": bins.cat.rename_categories(str)})
    pd.testing.assert_frame_equal(db.create_table(name, frame).to_pandas(), frame)


def test_enums_take_python_values_and_reach_pandas(db, name):
    nested = pl.Series([["low"]], dtype=pl.List(pl.Enum(LEVELS)))
    table = db.create_table(name, {"x": nested.list.first(), "nested": nested})
    table.append([{"x": "high"}, {"nested": ["high"]}])
    frame = table.to_pandas()
    assert frame["x"].max() == "high" and list(frame["nested"][2]) == ["high"]


def test_to_pandas_joins_more_categories_than_the_indices_hold(db, name):
    words = [str(number) for number in range(200)]
    table = db.create_table(name, (pd.DataFrame({"x": pd.Categorical(part)}) for part in (words[:100], words[100:])))
    assert table.to_pandas()["x"].tolist() == words


def test_to_pandas_rounds_no_integer(db, name):
    rows = {"n": [LARGE, None], "list": [[LARGE, None], None], "struct": [{"n": LARGE}, {"n": None}]}
    first = db.create_table(name, rows).to_pandas().astype(object).iloc[0]
    assert [int(value) for value in (first["n"], first["list"][0], first["struct"]["n"])] == [LARGE] * 3

    for levels in (["n"], ["k", "n"]):
        table = db.create_table(name, pd.DataFrame({"n": [LARGE], "k": 1, "x": 2}).set_index(levels), overwrite=True)
        table.append([{"k": 3}])
        index = table.to_pandas().index
        assert index.names == levels and index.get_level_values("n").tolist() == [LARGE, pd.NA]


@pytest.mark.parametrize("index", [pd.RangeIndex(4, 8), pd.RangeIndex(9, 1, -2), pd.RangeIndex(4, 8, name="year")])
@pytest.mark.parametrize("convert", [pd.DataFrame, pa.Table.from_pandas], ids=["pandas", "arrow"])
def test_range_labels_stay_with_their_rows(db, name, convert, index):
    frame = pd.DataFrame({"id": range(4), "x": 0}, index)
    table = db.create_table(name, convert(frame))
    pd.testing.assert_frame_equal(table.filter("id > 1").to_pandas(["x"]), frame[2:][["x"]])
    pd.testing.assert_frame_equal(table.select([3, 0, 1, 2]).to_pandas(), frame.iloc[[3, 0, 1, 2]])
    table.delete("id = 1")
    table.update(pd.DataFrame({"id": [3], "x": [0]}), "id")
    pd.testing.assert_frame_equal(table.to_pandas(), frame[frame["id"] != 1])


def test_new_rows_need_no_unnamed_index(db, name):
    table = db.create_table(name, pd.DataFrame({"id": [0]}, index=[5]))
    table.append({"id": [1]})
    table.update(pd.DataFrame({"id": [0, 2]}), "id", insert=True)
    assert table.to_pandas().index.tolist() == [5, pd.NA, pd.NA]


def test_numeric_column_labels_mix_with_names(db, name):
    table = db.create_table(name, pd.DataFrame([[1, 2]]))
    assert table.to_pandas().columns.tolist() == [0, 1]
    table.add_columns({"x": [3]})
    assert table.to_pandas().columns.tolist() == ["0", "1", "x"]


def test_a_schema_rounds_floats_and_keeps_nullable_dtypes(db, name):
    frame = pd.DataFrame({"n": pd.array([1], "Int64"), "m": pd.array([1], "Int64"), "x": [0.1]})
    table = db.create_table(name, frame, schema=pa.schema({"n": pa.uint8(), "m": pa.float64(), "x": pa.float32()}))
    assert table.to_pandas().dtypes.tolist() == ["UInt8", "Float64", "float32"]
    assert table[0]["x"] == np.float32(0.1)


@pytest.mark.parametrize(
    "value", [datetime.datetime(2024, 1, 1), datetime.date(2024, 1, 1), datetime.time(1), datetime.timedelta(1)]
)
def test_a_number_among_times_is_refused(db, name, value):
    for values in ([value, 5], [5, value], [value, np.int64(5)]):
        for rows in ({"x": values}, {"x": [values]}, [{"x": {"at": item}} for item in values], pd.DataFrame(values)):
            with pytest.raises(flightd.InvalidArgumentError, match="the column"):
                db.create_table(name, rows)
        with pytest.raises(flightd.InvalidArgumentError):
            db.create_table(name, pd.DataFrame({"x": [1, 2]}, pd.Index(values, object)))


def test_shards_merge_their_annotations(db, cli, name, tmp_path):
    paths = [tmp_path / "0.parquet", tmp_path / "1.parquet"]
    for path, names in zip(paths, (["ham", "spam"], ["spam", "eggs"]), strict=True):
        pq.write_table(make_labelled(names, names).data.table, path)
    cli("put", name, *paths)
    assert read_labels(db.table(name)) == ["ham", "spam", "spam", "eggs"]

    for path, levels in zip(paths, (LEVELS[1:], LEVELS[:2]), strict=True):
        nested = pl.Series([levels[::-1]], dtype=pl.List(pl.Enum(levels)))
        pl.DataFrame({"x": nested.list.first(), "nested": nested}).write_parquet(path)
    frame = db.create_table(name, paths, overwrite=True).to_polars().collect()
    assert frame.schema == {"x": pl.Enum(LEVELS), "nested": pl.List(pl.Enum(LEVELS))}
    assert frame.rows() == [("high", ["high", "medium"]), ("medium", ["medium", "low"])]

    for path, value in zip(paths, (pd.array([1], "Int8"), pd.array([LARGE], "Int64")), strict=True):
        pd.DataFrame({"x": value}).to_parquet(path)
    assert db.create_table(name, paths, overwrite=True).to_pandas()["x"].tolist() == [1, LARGE]

    for path, frequency in zip(paths, "MD", strict=True):
        pq.write_table(pa.table({"x": make_periods(frequency)}), path)
    with pytest.raises(flightd.InvalidArgumentError, match=r'1\.parquet: column "x"'):
        db.create_table(name, paths, overwrite=True)


def test_media_paths_are_stored_as_bytes(db, name, tmp_path):
    image, audio = tmp_path / "image.pgm", tmp_path / "audio.wav"
    image.write_bytes(b"P5 1 1 255 \x07")
    with wave.open(str(audio), "w") as file:
        file.setparams((1, 2, 8000, 0, "NONE", ""))
    rows = {"image": [{"bytes": None, "path": str(image)}], "clips": [[{"bytes": None, "path": str(audio)}]]}
    features = datasets.Features(image=datasets.Image(), clips=datasets.List(datasets.Audio()))
    dataset = datasets.Dataset(pa.table(rows, features.arrow_schema))
    for source in (dataset, dataset.to_iterable_dataset(), {column: dataset[column] for column in features}):
        table = db.create_table(name, source, overwrite=True)
        assert (table[0]["image"]["bytes"], table[0]["clips"][0]["bytes"]) == (image.read_bytes(), audio.read_bytes())
        assert datasets.Dataset(table.to_arrow()).features == features
    clips = datasets.Features(image=datasets.Audio(), clips=features["clips"])
    with pytest.raises(flightd.InvalidArgumentError, match='column "image" has the Hugging Face feature Audio'):
        table.append(pa.table(rows, clips.arrow_schema))


def test_batches_of_other_layouts_reach_any_call(db, name):
    sketches = db.create_sketches(name)
    parts = [pa.table({"key": [1], "item": ["a"]}), pl.DataFrame({"item": ["a", "b"], "key": [1, 1]})]
    sketches.add(iter(parts))
    assert round(sketches[1]) == 2


def test_a_table_of_format_2_gets_its_categories_recorded(start_server):
    with use_release(FORMAT_2):
        server = start_server()
    for values, levels in ((["medium"], LEVELS[1:]), (["low"], LEVELS)):
        enum = pl.DataFrame({"enum": pl.Series(values, dtype=pl.Enum(levels))})
        put(server, "old", pa.table(enum).append_column("x", make_ordered(values, levels)), "append")
    server.kill()
    server.start()
    table = flightd.connect(server.address).table("old")
    table.rename_columns({"x": "grade"})
    table.append([{"enum": "high", "grade": "high"}])
    assert table.to_pandas()["grade"].sort_values().tolist() == LEVELS
    assert table.to_polars().collect()["enum"].sort().to_list() == LEVELS
