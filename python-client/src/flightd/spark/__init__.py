"""flightd for PySpark: the format `flightd`, and jobs on sketches, joins and graphs.

    import flightd.spark

    flightd.spark.register(spark)
    docs = spark.read.format("flightd").option("uri", "node1:8815").load("docs")
    docs.write.format("flightd").option("uri", "node1:8815").mode("overwrite").save("copy")

The executors need this package too, for the jobs or if Spark lacks flightd's jar.
"""

from flightd.spark._anf import anf
from flightd.spark._jars import find_jar
from flightd.spark._join import store_join
from flightd.spark._register import register
from flightd.spark._sketches import add, merge, rollup, with_estimates

__all__ = ["add", "anf", "find_jar", "merge", "register", "rollup", "store_join", "with_estimates"]
