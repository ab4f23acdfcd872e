"""The Spark connector's jars, which the wheels of `make wheel` carry."""

from pathlib import Path

import pyspark

from flightd._errors import Error, InvalidArgumentError

_JAR_NAMES = {"4.": "flightd-spark-4_2.13.jar", "3.5.": "flightd-spark-3.5_2.12.jar"}


def find_jar(spark_version: str = pyspark.__version__) -> str:
    """Return the path of the connector's jar for `spark.jars` or `--jars`: by default, for the installed PySpark."""
    name = next((name for prefix, name in _JAR_NAMES.items() if f"{spark_version}.".startswith(prefix)), None)
    if name is None:
        raise InvalidArgumentError(f"spark_version={spark_version!r} is not supported; the jars are for 3.5 and 4")
    path = Path(__file__).parent / "jars" / name
    if not path.exists():
        raise Error(
            f"this installation of flightd-client has no {name}; install a wheel built by `make wheel`, "
            f"or run `make spark` in a clone and use spark-connector/target/{name}"
        )
    return str(path)
