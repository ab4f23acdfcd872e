package flightd.spark;

import java.util.Iterator;
import org.apache.spark.api.java.function.FlatMapFunction;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.catalyst.InternalRow;
import org.apache.spark.sql.catalyst.expressions.GenericInternalRow;
import org.apache.spark.sql.catalyst.expressions.SpecializedGetters;
import org.apache.spark.sql.classic.SparkSession;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.DataTypes;
import org.apache.spark.sql.types.StructType;
import org.apache.spark.unsafe.types.VariantVal;

/** What is particular to Spark 4. */
abstract class Line {
  static final DataType VARIANT = DataTypes.VariantType;

  /** A variant as a struct of its value and its metadata. */
  static InternalRow variant(SpecializedGetters from, int ordinal) {
    VariantVal variant = from.getVariant(ordinal);
    return new GenericInternalRow(new Object[] {variant.getValue(), variant.getMetadata()});
  }

  /** Maps partitions of Spark's own rows, since {@code Row} would change some dates and strings. */
  static Dataset<Row> mapRows(Dataset<Row> rows, FlatMapFunction<Iterator<InternalRow>, InternalRow> task, StructType schema) {
    return ((SparkSession) rows.sparkSession())
        .internalCreateDataFrame(rows.queryExecution().toRdd().toJavaRDD().mapPartitions(task).rdd(), schema, false);
  }
}
