"""Helpers for Arrow types and pyarrow's errors. The server decides which types a write may convert."""

import contextlib
from collections.abc import Callable, Iterator

import pyarrow as pa

from flightd._errors import InvalidArgumentError


def map_type(dtype: pa.DataType, change: Callable[[pa.DataType], pa.DataType]) -> pa.DataType:
    """Rebuild a type from its leaves up, passing each level through `change`."""

    def child(field: pa.Field) -> pa.Field:
        return field.with_type(map_type(field.type, change))

    if pa.types.is_map(dtype):
        dtype = pa.map_(child(dtype.key_field), child(dtype.item_field), dtype.keys_sorted)
    elif pa.types.is_list(dtype):
        dtype = pa.list_(child(dtype.value_field))
    elif pa.types.is_large_list(dtype):
        dtype = pa.large_list(child(dtype.value_field))
    elif pa.types.is_fixed_size_list(dtype):
        dtype = pa.list_(child(dtype.value_field), dtype.list_size)
    elif pa.types.is_struct(dtype):
        dtype = pa.struct([child(field) for field in dtype])
    return change(dtype)


@contextlib.contextmanager
def converting(what: str) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowInvalid, pa.ArrowTypeError, pa.ArrowNotImplementedError, OverflowError) as error:
        raise InvalidArgumentError(f"{what}: {error}") from None


def without_views(level: pa.DataType) -> pa.DataType:
    if pa.types.is_string_view(level):
        return pa.large_string()
    return pa.large_binary() if pa.types.is_binary_view(level) else level


def by_name(level: pa.DataType) -> pa.DataType:
    """A struct with its fields in the order of their names, by which casts match them."""
    if not pa.types.is_struct(level):
        return level
    return pa.struct(sorted(((field.name, field.type) for field in level), key=lambda pair: pair[0]))
