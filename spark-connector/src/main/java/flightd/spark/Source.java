package flightd.spark;

import java.util.HashMap;
import java.util.Map;
import org.apache.spark.sql.connector.catalog.Table;
import org.apache.spark.sql.connector.catalog.TableProvider;
import org.apache.spark.sql.connector.expressions.Transform;
import org.apache.spark.sql.sources.DataSourceRegister;
import org.apache.spark.sql.types.StructType;
import org.apache.spark.sql.util.CaseInsensitiveStringMap;

/** The format {@code flightd}. */
public final class Source extends Line implements TableProvider, DataSourceRegister {
  /** What {@code inferSchema} opened, so that {@code getTable} gives the same version. */
  private FlightTable inferred;
  private Map<String, String> inferredFrom;

  /** For clients that can find out only through SQL whether the jar is there. */
  public static boolean isPresent() {
    return true;
  }

  @Override
  public String shortName() {
    return "flightd";
  }

  @Override
  public boolean supportsExternalMetadata() {
    return true;
  }

  @Override
  public StructType inferSchema(CaseInsensitiveStringMap options) {
    inferredFrom = new HashMap<>(options.asCaseSensitiveMap());
    inferred = new FlightTable(inferredFrom, null, Target.Mode.TRUNCATE);
    return inferred.schema();
  }

  @Override
  public Table getTable(StructType schema, Transform[] partitioning, Map<String, String> options) {
    refusePartitions(partitioning);
    FlightTable table = inferred;
    inferred = null;
    if (table != null && options.equals(inferredFrom) && schema.equals(table.schema())) {
      return table;
    }
    return new FlightTable(new HashMap<>(options), schema, Target.Mode.REPLACE);
  }

  static void refusePartitions(Transform[] partitioning) {
    if (partitioning.length > 0) {
      throw Failure.invalid("flightd's tables have no partitions; sort the rows by the column instead");
    }
  }
}
