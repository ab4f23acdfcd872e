"""Which arguments name files. That depends only on their types, never on which files exist."""

import itertools
import os
import re
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from flightd._errors import InvalidArgumentError
from flightd._files.options import encode_flags

# Warnings are attributed to the first caller outside this directory.
PACKAGE_DIRECTORY = os.path.dirname(os.path.dirname(__file__)) + os.sep
_TABLE_FILE_NAME = re.compile(r"(?i)\.(parquet|pq|arrows?|feather|ipc|stream|jsonl?|ndjson|csv|tsv|tab)(\.\w{2,3})?$")


@dataclass(frozen=True)
class FileInput:
    """Paths, and how to read them."""

    paths: list[str]
    flags: list[str]
    sort_paths: bool = False
    # Types by column name, for a call whose files need not have all of a table's columns.
    hints: pa.Schema | None = None
    # Whether the rows replace stored values, so that an omitted column must not be read as null.
    is_update: bool = False
    # The column of sketch items, in which each file's numbers must count as that file alone would.
    item_column: str = ""


def resolve_files(data: Any, options: Mapping[str, Any]) -> Any:
    """Return a `FileInput` if `data` is a path or a collection that has path objects, and otherwise its rows."""
    flags = encode_flags(options)
    if isinstance(data, str | os.PathLike):
        return _create_input([data], flags)
    if isinstance(data, list | tuple) and data and isinstance(data[0], str | os.PathLike):
        if any(issubclass(kind, os.PathLike) for kind in set(map(type, data))):
            return _create_input(data, flags)
    elif isinstance(data, Iterator | set | frozenset) and not hasattr(data, "__arrow_c_stream__"):
        items = iter(data)
        head = list(itertools.islice(items, 1))
        if head and isinstance(head[0], os.PathLike):
            return _create_input([*head, *items], flags, sort_paths=True)  # Path.glob yields in no order
        data = itertools.chain(head, items) if items is data else data
    if flags:
        raise InvalidArgumentError(
            f"the options {list(options)} are for files, and the data is a {type(data).__name__}; "
            "pass one path, or a list of pathlib.Path"
        )
    return data


def warn_about_file_names(data: Any) -> None:
    """Warn if `data` is a list of strings that are all named like the files of a table."""
    if isinstance(data, list | tuple) and data and all(isinstance(x, str) and _TABLE_FILE_NAME.search(x) for x in data):
        warnings.warn(
            f"a list of strings such as {data[0]!r} is a column of text. To load the files, pass pathlib.Path "
            'objects or one glob; to store their names without this warning, pass {"values": names}',
            skip_file_prefixes=(PACKAGE_DIRECTORY,),
        )


def _create_input(paths: Any, flags: list[str], *, sort_paths: bool = False) -> FileInput:
    return FileInput([os.path.expanduser(os.fsdecode(path)) for path in paths], flags, sort_paths)
