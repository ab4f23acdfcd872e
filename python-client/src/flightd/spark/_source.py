"""The Python data source, for a Spark 4 that lacks the jar."""

from collections.abc import Mapping
from typing import Any, ClassVar

from pyspark.sql.datasource import DataSource, DataSourceReader, DataSourceStreamWriter, DataSourceWriter
from pyspark.sql.types import StructType

from flightd._errors import InvalidArgumentError, NotFoundError
from flightd.spark._options import Options
from flightd.spark._reader import Read, Reader
from flightd.spark._writer import StreamWriter, Target, Writer

_OPTIONS = "flightd.options"
_SECRETS = {"token", "password"}


def source_with(given: Mapping[str, str]) -> type[DataSource]:
    """The source, with defaults for `uri` and `token`. Spark pickles a local class whole, so they travel with it."""

    class Configured(Flightd):
        defaults = given

    return Configured


class Flightd(DataSource):
    """Spark makes this object in one process, and pickles it for those that plan each query."""

    defaults: ClassVar[Mapping[str, str]] = {}

    def __init__(self, options: Any) -> None:
        super().__init__(options)
        # This pins the version. Spark does not say whether it means to write, and then there may be nothing to read.
        self._read: Read | Exception
        try:
            self._read = Read(self._options())
        except (InvalidArgumentError, NotFoundError) as error:
            self._read = error

    @classmethod
    def name(cls) -> str:
        return "flightd"

    def schema(self) -> StructType:
        schema = self._pinned().schema
        if "provider" in self.options:
            # Spark gives a table in its catalog the options only now, but the schema at every query.
            if secrets := _SECRETS & set(self.options):
                raise InvalidArgumentError(f"without the jar, a table cannot keep {min(secrets)}; use a temporary view")
            schema[0].metadata = {_OPTIONS: dict(self.options)}
        return schema

    def reader(self, schema: StructType) -> DataSourceReader:
        if not self.options and _OPTIONS in schema[0].metadata:
            return Reader(Read(Options(schema[0].metadata[_OPTIONS], self.defaults)), schema)
        return Reader(self._pinned(), schema)

    def writer(self, schema: StructType, overwrite: bool) -> DataSourceWriter:
        if not self.options:
            # The options in this schema may be those of a table that the rows were selected from.
            raise InvalidArgumentError("name the dataset; without the jar, insert only into a temporary view")
        return Writer(Target(self._options(), schema, overwrite))

    def streamWriter(self, schema: StructType, overwrite: bool) -> DataSourceStreamWriter:
        return StreamWriter(Target(self._options(), schema, overwrite))

    def _options(self) -> Options:
        return Options(self.options, self.defaults)

    def _pinned(self) -> Read:
        if isinstance(self._read, Exception):
            raise self._read
        return self._read
