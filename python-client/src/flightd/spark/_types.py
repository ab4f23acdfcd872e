"""Arrow types that Spark lacks, and the ones that stand in for them without loss."""

from typing import Any

import pyarrow as pa
import pyspark
from pyspark.sql import DataFrame
from pyspark.sql.pandas.types import from_arrow_type, to_arrow_schema
from pyspark.sql.types import ArrayType, DataType, MapType, StructField, StructType

from flightd._casts import map_type
from flightd._errors import InvalidArgumentError

_WIDER = {
    pa.uint8(): pa.int16(),
    pa.uint16(): pa.int32(),
    pa.uint32(): pa.int64(),
    pa.uint64(): pa.decimal128(20, 0),
    pa.float16(): pa.float32(),
    pa.date64(): pa.date32(),
    pa.large_string(): pa.string(),
    pa.string_view(): pa.string(),
    pa.large_binary(): pa.binary(),
    pa.binary_view(): pa.binary(),
}


def spark_schema(schema: pa.Schema) -> StructType:
    """The columns as Spark will see them. All may hold nulls, as with Spark's own file sources."""
    fields = []
    for field in schema:
        try:
            dtype = from_arrow_type(map_type(field.type, _stand_in), prefer_timestamp_ntz=True)
        except TypeError:
            raise InvalidArgumentError(
                f"Spark has no type like {field.type}; leave out {field.name!r} with the option columns"
            ) from None
        fields.append(StructField(field.name, _nullable(dtype)))
    return StructType(fields)


def _nullable(dtype: DataType) -> DataType:
    """Spark 3.5 has no `toNullable`."""
    if isinstance(dtype, StructType):
        return StructType([StructField(field.name, _nullable(field.dataType)) for field in dtype])
    if isinstance(dtype, MapType):
        return MapType(_nullable(dtype.keyType), _nullable(dtype.valueType))
    return ArrayType(_nullable(dtype.elementType)) if isinstance(dtype, ArrayType) else dtype


def refuse_collations(df: DataFrame) -> None:
    """Keys and items that Spark takes for equal must not be told apart by their bytes."""
    for name, dtype in df.dtypes:
        if " collate " in dtype.replace(" collate UTF8_BINARY", ""):
            raise InvalidArgumentError(
                f"{name!r} is a {dtype}, and sketches tell strings apart by their bytes; "
                "normalise it, as with lower(), and collate it as UTF8_BINARY"
            )


def arrow_schema(schema: StructType) -> pa.Schema:
    """The batches that Spark expects for a schema."""
    # Spark before 4.2 has no such option, and always uses UTC.
    zone: dict[str, Any] = {} if pyspark.__version__.startswith(("3.", "4.0.", "4.1.")) else {"timezone": "UTC"}
    return to_arrow_schema(schema, **zone)


def convert(batch: pa.RecordBatch, schema: pa.Schema) -> pa.RecordBatch:
    """The columns of `schema`, by name and with its types. A value that does not fit is an error."""
    if batch.schema.equals(schema):
        return batch
    columns = []
    for field in schema:
        try:
            columns.append(batch[field.name].cast(field.type))
        except pa.ArrowException as error:
            raise InvalidArgumentError(f"the column {field.name!r} cannot become {field.type}: {error}") from None
    return pa.RecordBatch.from_arrays(columns, schema=schema)


def quoted(column: str) -> str:
    """A column's name, safe from being read as a path of fields."""
    return "`" + column.replace("`", "``") + "`"


def _stand_in(dtype: pa.DataType) -> pa.DataType:
    if isinstance(dtype, pa.BaseExtensionType):
        return map_type(dtype.storage_type, _stand_in)
    if pa.types.is_dictionary(dtype):
        return map_type(dtype.value_type, _stand_in)
    if pa.types.is_large_list(dtype) or pa.types.is_fixed_size_list(dtype):
        return pa.list_(dtype.value_field)
    if pa.types.is_fixed_size_binary(dtype):
        return pa.binary()
    if pa.types.is_decimal(dtype) and 0 <= dtype.scale <= dtype.precision <= 38:
        return pa.decimal128(dtype.precision, dtype.scale)
    if pa.types.is_decimal(dtype) or pa.types.is_time(dtype):
        raise TypeError(dtype)
    return _WIDER.get(dtype, dtype)
