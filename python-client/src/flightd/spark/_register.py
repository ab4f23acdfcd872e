"""Choosing between the jar and the Python source."""

import os
from typing import Any

import pyspark
from pyspark.errors import AnalysisException
from pyspark.sql import SparkSession
from pyspark.sql.utils import is_remote

from flightd._errors import InvalidArgumentError


def register(spark: SparkSession) -> None:
    """Make `format("flightd")` and `USING flightd` work in a session: through the jar, or else the Python source.

    This process's `$FLIGHTD_SERVER` and `$FLIGHTD_TOKEN` become the defaults, also under Spark Connect.
    """
    found = {"uri": os.environ.get("FLIGHTD_SERVER"), "token": os.environ.get("FLIGHTD_TOKEN")}
    defaults = {key: value for key, value in found.items() if value}
    if has_jar(spark):
        for key, value in defaults.items():
            spark.conf.set(f"spark.flightd.{key}", value)
        return
    if pyspark.__version__.startswith("3."):
        raise InvalidArgumentError("Spark 3.5 needs flightd's jar; start it with --jars flightd-spark-3.5_2.12.jar")
    from flightd.spark._source import source_with

    spark.dataSource.register(source_with(defaults))


def has_jar(spark: SparkSession) -> bool:
    """Whether Spark's driver has the connector."""
    if not is_remote():
        jvm: Any = spark._jvm
        return bool(jvm.org.apache.spark.util.Utils.classIsLoadable("flightd.spark.Source"))
    # Spark Connect has no other way to the JVM.
    try:
        return bool(spark.sql("select reflect('flightd.spark.Source', 'isPresent')").columns)
    except AnalysisException:
        return False
