package flightd.spark;

import com.google.gson.JsonObject;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import org.apache.arrow.flight.FlightStatusCode;
import org.apache.arrow.vector.types.pojo.Field;
import org.apache.spark.sql.connector.expressions.aggregate.Aggregation;
import org.apache.spark.sql.connector.expressions.aggregate.CountStar;
import org.apache.spark.sql.connector.expressions.filter.Predicate;
import org.apache.spark.sql.connector.read.Scan;
import org.apache.spark.sql.connector.read.SupportsPushDownAggregates;
import org.apache.spark.sql.connector.read.SupportsPushDownLimit;
import org.apache.spark.sql.connector.read.SupportsPushDownRequiredColumns;
import org.apache.spark.sql.connector.read.SupportsPushDownV2Filters;
import org.apache.spark.sql.types.DataTypes;
import org.apache.spark.sql.types.StructField;
import org.apache.spark.sql.types.StructType;

/** Narrows a read to what one query needs. */
final class Pushdown implements
    SupportsPushDownRequiredColumns, SupportsPushDownV2Filters, SupportsPushDownLimit, SupportsPushDownAggregates {
  private final Read read;
  private final StructType whole;
  private StructType schema;
  private JsonObject request;
  private final List<Predicate> pushed = new ArrayList<>();

  /** {@code schema} is the read's own, or one that the user gave. */
  Pushdown(Read read, StructType schema) {
    for (StructField wanted : schema.fields()) {
      Field stored = read.field(wanted.name());
      if (stored == null || !Types.canRead(Types.toSpark(stored), wanted.dataType())) {
        throw Failure.invalid("cannot read %s from %s, which has %s", wanted.toDDL(), read.name(), read.schema().toDDL());
      }
    }
    this.read = read;
    this.whole = schema;
    this.schema = schema;
    request = read.request();
  }

  @Override
  public Predicate[] pushPredicates(Predicate[] predicates) {
    Condition condition = new Condition(request, name -> {
      Field field = Arrays.asList(whole.fieldNames()).contains(name) ? read.filterable(name) : null;
      return field != null && Types.toSpark(field).equals(whole.apply(name).dataType()) ? field : null;
    });
    List<Predicate> left = new ArrayList<>();
    for (Predicate predicate : predicates) {
      (condition.add(predicate) ? pushed : left).add(predicate);
    }
    if (!pushed.isEmpty() && !accepts(condition.narrowed())) {
      pushed.clear();
      return predicates;
    }
    request = condition.narrowed();
    return left.toArray(Predicate[]::new);
  }

  @Override
  public Predicate[] pushedPredicates() {
    return pushed.toArray(Predicate[]::new);
  }

  @Override
  public void pruneColumns(StructType required) {
    schema = required;
  }

  @Override
  public boolean pushLimit(int limit) {
    if (read.is(Read.TABLE)) {
      request = Json.with(request, "limit", limit);
    }
    return read.is(Read.TABLE);
  }

  @Override
  public boolean supportCompletePushDown(Aggregation aggregation) {
    return read.is(Read.TABLE) && !request.has("start") && !request.has("stop")
        && aggregation.groupByExpressions().length == 0 && aggregation.aggregateExpressions().length == 1
        && aggregation.aggregateExpressions()[0] instanceof CountStar;
  }

  @Override
  public boolean pushAggregation(Aggregation aggregation) {
    if (!supportCompletePushDown(aggregation)) {
      return false;
    }
    request = Json.with(request, "op", FlightScan.COUNT, "columns", null, "row_column", null);
    schema = new StructType().add("count(*)", DataTypes.LongType, false);
    return true;
  }

  @Override
  public Scan build() {
    JsonObject narrowed = request;
    List<String> names = new ArrayList<>(List.of(schema.fieldNames()));
    if (Read.TABLE.equals(Json.text(request, "op"))) {
      String numbers = Json.text(request, "row_column");
      narrowed = Json.with(request, "row_column", names.remove(numbers) ? numbers : null, "columns", names);
    } else if (request.has("sketches")) {
      narrowed = Json.with(request, "sketches", names.contains("sketch"));
    }
    return new FlightScan(read, narrowed, schema, List.copyOf(pushed));
  }

  /** The server refuses a condition that is past its limits, and Spark then applies it. */
  private boolean accepts(JsonObject narrowed) {
    try {
      read.connection().schema(narrowed);
      return true;
    } catch (Failure e) {
      if (e.is(FlightStatusCode.INVALID_ARGUMENT)) {
        return false;
      }
      throw e;
    }
  }
}
