"""Hugging Face datasets keep their rows and features."""

import datasets
import pyarrow as pa
import pytest

import flightd
from random_tables import random_table


@pytest.mark.parametrize("seed", range(8))
def test_round_trips(db, name, seed):
    shuffled = datasets.Dataset(random_table(seed)).shuffle(seed=seed)
    rows = shuffled.with_format("arrow")[:]
    for source in (shuffled, shuffled.with_format("torch"), shuffled.to_iterable_dataset()):
        assert db.create_table(name, source, overwrite=True).to_arrow() == rows


def test_features_survive(db, name):
    features = datasets.Features(
        label=datasets.ClassLabel(names=["no", "yes"]),
        tokens=datasets.List(datasets.Value("uint16")),
        patch=datasets.Array2D((1, 2), "float32"),
    )
    source = datasets.Dataset.from_dict({"label": [1, 0], "tokens": [[1], []], "patch": [[[1, 2]], [[3, 4]]]}, features)
    for rows in (source, source.filter(lambda row: row["label"]), source.select([])):
        back = datasets.Dataset(db.create_table(name, rows, overwrite=True).to_arrow())
        assert (back.features, back.to_list()) == (features, rows.to_list())
    table = db.create_table(name, {"ids": source["tokens"]}, overwrite=True)
    assert table.schema.types == [pa.list_(pa.uint16())]
    table.overwrite(source.with_transform(lambda batch: {"n": [len(row) for row in batch["tokens"]]}))
    assert table["n"].to_pylist() == [1, 0]
    with pytest.raises(flightd.InvalidArgumentError, match="the splits"):
        table.overwrite(datasets.DatasetDict(train=source))


def test_a_saved_folder_loads(db, name, tmp_path):
    source = datasets.Dataset.from_dict({"label": list("abcab")}).class_encode_column("label")
    source.save_to_disk(tmp_path, num_shards=3)
    back = datasets.Dataset(db.create_table(name, tmp_path).to_arrow())
    assert (back.features, back.to_list()) == (source.features, source.to_list())
