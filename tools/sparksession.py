"""Starts a small Spark with flightd.spark registered, for the tests and the benchmarks."""

import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest import mock

import pyspark
from pyspark import SparkContext
from pyspark.sql import DataFrame, SparkSession

import flightd.spark
from devserver import ROOT

# For tests, whose jobs are over before an optimizing compiler or a parallel collector would pay.
BRIEF_JVM = {"JAVA_TOOL_OPTIONS": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"}

SPARK_3 = pyspark.__version__.startswith("3.")
# `make spark` builds it.
JAR = ROOT / "spark-connector" / "target" / f"flightd-spark-{'3.5_2.12' if SPARK_3 else '4_2.13'}.jar"


@contextmanager
def start_spark(
    master: str, scratch: Path, env: Mapping[str, str], config: Mapping[str, str] | None = None, *, jar: bool = False
) -> Iterator[SparkSession]:
    """A session in a JVM of its own, which with its Python workers gets `env`."""
    # Given a home with pyspark.zip, each Python worker would compile pyspark anew, and index the zip for each task.
    home = scratch / "spark-home"
    home.mkdir()
    for part in ("bin", "jars"):
        (home / part).symlink_to(Path(pyspark.__file__).parent / part)
    settings = {
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.driver.host": "127.0.0.1",
        "spark.local.dir": str(scratch),
        "spark.sql.warehouse.dir": str(scratch / "warehouse"),
        "spark.sql.shuffle.partitions": "2",
        **({"spark.jars": str(JAR)} if jar else {}),
        **(config or {}),
    }
    inherited = {
        "PYSPARK_PYTHON": sys.executable,
        "PYTHONDONTWRITEBYTECODE": "",  # every query starts Python processes
        "PYTHONPATH": str(ROOT / "python-client" / "src"),
        "SPARK_HOME": str(home),
        "SPARK_LOCAL_IP": "127.0.0.1",
        **env,
    }
    with mock.patch.dict(os.environ, inherited):
        spark = SparkSession.builder.master(master).config(map=dict(settings)).getOrCreate()
        try:
            spark.sparkContext.setLogLevel("OFF")
            flightd.spark.register(spark)
            yield spark
        finally:
            spark.stop()
            # The JVM would otherwise serve the next session too, with this one's environment.
            gateway: Any = SparkContext._gateway
            gateway.shutdown()
            gateway.proc.stdin.close()
            gateway.proc.wait()
            SparkContext._gateway = SparkContext._jvm = None


def load(spark: SparkSession, name: str | None = None, **options: Any) -> DataFrame:
    """A dataset of flightd's, read with some options."""
    return spark.read.format("flightd").options(**options).load(name)
