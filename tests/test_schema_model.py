"""After random writes and edits, pandas, Polars and Hugging Face read back what a model holds."""

import datetime
import decimal
import random

import datasets
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import flightd

# In an order that is not alphabetical.
LEVELS = ["none", "low", "medium", "high", "extreme", "beyond"]
STEP_COUNT = 14


class Library:
    """Converts between one library's frames and dicts of Python lists. Each column has a kind."""

    def __init__(self, rng):
        self.rng = rng

    def draw_value(self, kind, levels):
        rng = self.rng
        if rng.random() < 0.2:
            return None
        return {
            "level": lambda: rng.choice(levels),
            "levels": lambda: rng.choices(levels, k=rng.randrange(3)),
            "tagged": lambda: {"tag": rng.choice(levels), "n": rng.randrange(9)},
            "word": lambda: rng.choice(LEVELS),
            "integer": lambda: 2**60 + rng.randrange(9),
            "time": lambda: datetime.datetime(2024, 1, rng.randint(1, 28), tzinfo=datetime.UTC),
            "decimal": lambda: decimal.Decimal(rng.randrange(999)) / 100,
        }[kind]()


class Pandas(Library):
    kinds = ("level", "word", "integer", "time")

    def build_frame(self, columns, kinds, levels):
        dtypes = {
            "key": "int64",
            "level": pd.CategoricalDtype(levels, ordered=True),
            "word": pd.CategoricalDtype(self.rng.sample(LEVELS, len(LEVELS))),
            "integer": "Int64",
            "time": f"datetime64[{self.rng.choice(['ms', 'us', 'ns'])}, UTC]",
        }
        return pd.DataFrame({name: pd.Series(values, dtype=dtypes[kinds[name]]) for name, values in columns.items()})

    def write_file(self, frame, path):
        frame.to_parquet(path)

    def read_rows(self, rows, kinds, levels):
        frame = rows.to_pandas()
        for name in frame.columns if len(frame) else ():
            if kinds[name] == "level":
                assert frame[name].cat.ordered and list(frame[name].cat.categories) == levels[name]
            elif kinds[name] == "integer":
                assert frame[name].dtype == "Int64"
        return {name: [None if pd.isna(value) else value for value in frame[name].astype(object)] for name in frame}


class Polars(Library):
    kinds = ("level", "levels", "tagged", "word", "integer", "decimal")

    def build_frame(self, columns, kinds, levels):
        dtypes = {
            "key": self.rng.choice([pl.Int32, pl.Int64]),
            "level": pl.Enum(levels),
            "levels": pl.List(pl.Enum(levels)),
            "tagged": pl.Struct({"tag": pl.Enum(levels), "n": pl.Int8}),
            "word": pl.Categorical,
            "integer": pl.Int64,
            "decimal": pl.Decimal(9, self.rng.choice([2, 3])),
        }
        return pl.DataFrame(columns, schema={name: dtypes[kinds[name]] for name in columns})

    def write_file(self, frame, path):
        frame.write_parquet(path)

    def read_rows(self, rows, kinds, levels):
        frame = rows.to_polars().collect()
        for name, dtype in frame.schema.items():
            if kinds[name] in ("level", "levels", "tagged"):
                enum = dtype.fields[0].dtype if kinds[name] == "tagged" else getattr(dtype, "inner", dtype)
                assert enum == pl.Enum(levels[name])
        return frame.to_dict(as_series=False)


class HuggingFace(Library):
    kinds = ("level", "levels", "tagged", "word", "integer")

    def build_frame(self, columns, kinds, levels):
        label = datasets.ClassLabel(names=self.rng.sample(levels, len(levels)))
        features = {
            "key": datasets.Value("int64"),
            "level": label,
            "levels": datasets.List(label),
            "tagged": {"tag": label, "n": datasets.Value("int8")},
            "word": datasets.Value(self.rng.choice(["string", "large_string"])),
            "integer": datasets.Value("int64"),
        }
        return datasets.Dataset.from_dict(columns, datasets.Features({name: features[kinds[name]] for name in columns}))

    def write_file(self, frame, path):
        pq.write_table(frame.data.table, path)

    def read_rows(self, rows, kinds, levels):
        def decode(feature, value):
            if value is None or isinstance(feature, datasets.Value):
                return value
            if isinstance(feature, dict):
                return {name: decode(feature[name], item) for name, item in value.items()}
            if isinstance(feature, datasets.List):
                return [decode(feature.feature, item) for item in value]
            return feature.int2str(value)

        table = rows.to_arrow()
        features = datasets.Features.from_arrow_schema(table.schema)
        return {name: [decode(features[name], value) for value in table[name].to_pylist()] for name in features}


class Scenario:
    """A table, and a model of its columns, their kinds and the levels that were ever declared for them."""

    def __init__(self, library, db, name, directory):
        self.library, self.rng, self.directory = library, library.rng, directory
        self.kinds = {"id": "key"} | {f"{kind}0": kind for kind in library.kinds}
        self.columns = {column: [] for column in self.kinds}
        self.levels = {}
        self.counter = 0
        self.table = db.create_table(name, self.draw_new_rows())

    def draw_id(self):
        self.counter += 1
        return self.counter

    def draw_frame(self, ids, names, *, has_ids=True):
        """Its levels are a run of LEVELS around "medium", so that their merged order is never ambiguous."""
        levels = LEVELS[self.rng.randint(0, 2) : self.rng.randint(3, 6)]
        columns = {"id": ids} if has_ids else {}
        for name in names:
            columns[name] = [self.library.draw_value(self.kinds[name], levels) for _ in ids]
            self.levels[name] = [level for level in LEVELS if level in levels + self.levels.get(name, [])]
        return columns, self.library.build_frame(columns, self.kinds, levels)

    def list_value_columns(self):
        return [name for name in self.columns if name != "id"]

    def store_rows(self, columns):
        for i, key in enumerate(columns["id"]):
            if key not in self.columns["id"]:
                for name, values in self.columns.items():
                    values.append(columns[name][i])
            for name, values in columns.items():
                self.columns[name][self.columns["id"].index(key)] = values[i]

    def draw_new_rows(self):
        ids = [self.draw_id() for _ in range(self.rng.randint(2, 5))]
        names = self.list_value_columns()
        columns, frame = self.draw_frame(ids, self.rng.sample(names, len(names)) if self.levels else names)
        self.store_rows(columns)
        return frame

    def append_frame(self):
        self.table.append(self.draw_new_rows())

    def append_frames(self):
        self.table.append(iter([self.draw_new_rows() for _ in range(3)]))

    def append_shards(self):
        paths = [self.directory / f"{self.draw_id()}.parquet" for _ in range(2)]
        for path in paths:
            self.library.write_file(self.draw_new_rows(), path)
        self.table.append(paths)

    def commit_stages(self):
        self.table.commit([self.table.stage(self.draw_new_rows()) for _ in range(2)])

    def update_rows(self):
        ids = self.rng.sample(self.columns["id"], self.rng.randint(1, len(self.columns["id"])))
        columns, frame = self.draw_frame(ids, self.rng.sample(self.list_value_columns(), 2))
        self.table.update(frame, "id")
        self.store_rows(columns)

    def upsert_rows(self):
        columns, frame = self.draw_frame([self.draw_id(), self.columns["id"][0]], self.list_value_columns())
        self.table.update(frame, "id", insert=True)
        self.store_rows(columns)

    def delete_row(self):
        if len(self.columns["id"]) > 1:
            row = self.rng.randrange(len(self.columns["id"]))
            assert self.table.delete("id = :key", key=self.columns["id"][row]) == 1
            for values in self.columns.values():
                del values[row]

    def add_column(self):
        """It may take the name of a dropped column of another kind."""
        name = next(name for name in (*self.kinds, f"c{self.draw_id()}") if name not in self.columns)
        self.kinds[name], self.levels[name] = self.rng.choice(self.library.kinds), []
        columns, frame = self.draw_frame(self.columns["id"], [name], has_ids=False)
        self.table.add_columns(self.rng.choice([frame, {name: frame[name]}]))
        self.columns |= columns

    def drop_column(self):
        if len(self.columns) > 3:
            name = self.rng.choice(self.list_value_columns())
            self.table.drop_columns(name)
            del self.columns[name]

    def swap_names(self):
        first, second = self.rng.sample(self.list_value_columns(), 2)
        swap = {first: second, second: first}
        self.table.rename_columns(swap)
        for attribute in ("columns", "kinds", "levels"):
            setattr(self, attribute, {swap.get(name, name): item for name, item in getattr(self, attribute).items()})

    def overwrite_with_schema(self):
        """The schema has the types and no annotations."""
        schema = pa.schema([(field.name, field.type) for field in self.table.schema])
        self.table.overwrite(self.table.to_arrow(), schema=schema)
        assert self.table.schema == schema

    def compact_table(self):
        self.table.compact()

    def check_reads(self, remote):
        ids = self.columns["id"]
        chosen = self.rng.choices(range(len(ids)), k=4)
        for rows, numbers in [
            (self.table, range(len(ids))),
            (remote.filter("id % 2 = 0"), [row for row, key in enumerate(ids) if key % 2 == 0]),
            (self.table.select(chosen), chosen),
        ]:
            expected = {name: [values[row] for row in numbers] for name, values in self.columns.items()}
            assert self.library.read_rows(rows, self.kinds, self.levels) == expected


OPERATIONS = [
    Scenario.append_frame,
    Scenario.append_frames,
    Scenario.append_shards,
    Scenario.commit_stages,
    Scenario.update_rows,
    Scenario.upsert_rows,
    Scenario.delete_row,
    Scenario.add_column,
    Scenario.drop_column,
    Scenario.swap_names,
    Scenario.overwrite_with_schema,
    Scenario.compact_table,
]


def run_scenario(library, address, name, directory):
    scenario = Scenario(library, flightd.connect(address), name, directory)
    remote = flightd.connect(address, shared_memory=False).table(name)
    snapshot, first_rows = scenario.table.snapshot(), scenario.table.to_arrow()
    for operation in library.rng.choices(OPERATIONS, k=STEP_COUNT):
        print(operation.__name__)
        operation(scenario)
        scenario.check_reads(remote)
    assert snapshot.to_arrow().equals(first_rows, check_metadata=True)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("library", [Pandas, Polars, HuggingFace])
def test_reads_match_the_model(server, name, tmp_path, library, seed):
    run_scenario(library(random.Random(seed)), server.address, name, tmp_path)


def test_reads_match_the_model_in_a_cluster(start_cluster, tmp_path):
    address = start_cluster().nodes[0].address
    for seed, library in enumerate([Polars, HuggingFace], 100):
        run_scenario(library(random.Random(seed)), address, library.__name__, tmp_path)
