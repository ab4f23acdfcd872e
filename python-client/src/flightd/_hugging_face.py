"""Hugging Face datasets as Arrow data that has their features, and the bytes of their media files."""

from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from flightd._foreign import is_a

_BATCH_ROWS = 1000
# A row that holds a path grows by the size of its file.
_MEDIA_BATCH_ROWS = 16


def read_dataset(dataset: Any) -> Iterator[Any]:
    """Yield Arrow tables of a `Dataset` or `IterableDataset`, or its rows if it has a transform."""
    if is_a(dataset, "datasets", "Dataset"):
        if dataset.format["type"] == "custom":
            # Only iteration applies the transform. The C stream interface exports the stored columns.
            rows: Iterator[Any] = iter(dataset)
            return rows
        if not dataset.format["output_all_columns"]:
            dataset = dataset.select_columns(dataset.format["columns"])
    return _read_tables(dataset)


def read_dataset_column(column: Any) -> pa.Table | None:
    """Return a column of a `Dataset` that has no transform as a table, or None for any other value."""
    if not is_a(column, "datasets", "Column") or not is_a(dataset := column.source, "datasets", "Dataset"):
        return None
    if dataset.format["type"] == "custom":
        return None
    return pa.concat_tables(_read_tables(dataset.select_columns(column.column_name)))


def _read_tables(dataset: Any) -> Iterator[pa.Table]:
    from datasets.features.features import require_storage_embed
    from datasets.table import embed_table_storage

    features = dataset.features
    if features is None:
        yield from dataset.with_format("arrow").iter(_BATCH_ROWS)
        return
    schema, is_empty = features.arrow_schema, True
    has_media = any(map(require_storage_embed, features.values()))
    for table in dataset.with_format("arrow").iter(_MEDIA_BATCH_ROWS if has_media else _BATCH_ROWS):
        described = table.replace_schema_metadata(schema.metadata)
        yield embed_table_storage(described) if has_media else described
        is_empty = False
    if is_empty:
        yield schema.empty_table()
