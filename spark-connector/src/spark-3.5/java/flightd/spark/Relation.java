package flightd.spark;

import java.util.Arrays;
import org.apache.spark.rdd.RDD;
import org.apache.spark.sql.Column;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.SQLContext;
import org.apache.spark.sql.sources.BaseRelation;
import org.apache.spark.sql.sources.InsertableRelation;
import org.apache.spark.sql.sources.PrunedScan;
import org.apache.spark.sql.types.StructType;
import scala.collection.immutable.Map;

/** A table that {@code CREATE TABLE ... USING flightd} has put in Spark's own catalog. Each query loads it anew. */
final class Relation extends BaseRelation implements PrunedScan, InsertableRelation {
  private final SQLContext context;
  private final Map<String, String> options;
  private final StructType schema;

  Relation(SQLContext context, Map<String, String> options, StructType schema) {
    this.context = context;
    this.options = options;
    this.schema = schema;
  }

  @Override
  public SQLContext sqlContext() {
    return context;
  }

  @Override
  public StructType schema() {
    return schema;
  }

  @Override
  public boolean needConversion() {
    return false;
  }

  @Override
  @SuppressWarnings("unchecked") // without conversion, Spark expects its internal rows
  public RDD<Row> buildScan(String[] names) {
    Column[] columns = Arrays.stream(names).map(name -> new Column("`" + name.replace("`", "``") + "`")).toArray(Column[]::new);
    Dataset<Row> rows = context.read().format("flightd").options(options).schema(schema).load();
    return (RDD<Row>) (RDD<?>) rows.select(columns).queryExecution().toRdd();
  }

  @Override
  public void insert(Dataset<Row> rows, boolean overwrite) {
    rows.write().format("flightd").options(options).mode(overwrite ? "overwrite" : "append").save();
  }

  @Override
  public String toString() {
    return "flightd";
  }
}
