package flightd.spark;

import java.util.Iterator;
import org.apache.spark.api.java.function.FlatMapFunction;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.SQLContext;
import org.apache.spark.sql.catalyst.InternalRow;
import org.apache.spark.sql.catalyst.expressions.SpecializedGetters;
import org.apache.spark.sql.sources.BaseRelation;
import org.apache.spark.sql.sources.RelationProvider;
import org.apache.spark.sql.sources.SchemaRelationProvider;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.StructType;
import scala.collection.immutable.Map;

/** What is particular to Spark 3.5. Its own catalog can hold only sources of the older kind, so this is one too. */
abstract class Line implements RelationProvider, SchemaRelationProvider {
  /** This Spark has no variants, and reads one as a struct. */
  static final DataType VARIANT = null;

  static InternalRow variant(SpecializedGetters from, int ordinal) {
    throw new UnsupportedOperationException("Spark 3.5 has no variants");
  }

  /** Maps partitions of Spark's own rows, since {@code Row} would change some dates and strings. */
  static Dataset<Row> mapRows(Dataset<Row> rows, FlatMapFunction<Iterator<InternalRow>, InternalRow> task, StructType schema) {
    return rows.sparkSession()
        .internalCreateDataFrame(rows.queryExecution().toRdd().toJavaRDD().mapPartitions(task).rdd(), schema, false);
  }

  @Override
  public BaseRelation createRelation(SQLContext context, Map<String, String> options) {
    return new Relation(context, options, context.read().format("flightd").options(options).load().schema());
  }

  @Override
  public BaseRelation createRelation(SQLContext context, Map<String, String> options, StructType schema) {
    return new Relation(context, options, schema);
  }
}
