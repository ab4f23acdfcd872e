package flightd.spark;

import com.google.gson.JsonObject;
import java.util.Arrays;
import java.util.List;
import java.util.Objects;
import java.util.OptionalLong;
import java.util.stream.IntStream;
import org.apache.arrow.flight.FlightEndpoint;
import org.apache.arrow.vector.types.pojo.ArrowType;
import org.apache.arrow.vector.types.pojo.Field;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.connector.expressions.filter.Predicate;
import org.apache.spark.sql.connector.read.Batch;
import org.apache.spark.sql.connector.read.InputPartition;
import org.apache.spark.sql.connector.read.PartitionReaderFactory;
import org.apache.spark.sql.connector.read.Statistics;
import org.apache.spark.sql.connector.read.SupportsReportStatistics;
import org.apache.spark.sql.types.StructType;

/** One query's read, with a partition for each endpoint. Equal scans let Spark reuse an exchange. */
record FlightScan(Read read, JsonObject request, StructType readSchema, List<Predicate> pushed)
    implements Batch, SupportsReportStatistics {
  static final String COUNT = "table.count";

  private static final long PARTITION_BYTES = 256 << 20;
  private static final long LEAST_PARTITION_BYTES = 16 << 20;

  private record Estimate(OptionalLong sizeInBytes, OptionalLong numRows) implements Statistics {}

  @Override
  public Batch toBatch() {
    return this;
  }

  @Override
  public String description() {
    String version = request.has("version") ? " version " + request.get("version") : "";
    String limit = request.has("limit") ? ", PushedLimit: " + request.get("limit") : "";
    return "flightd " + Json.text(request, "op") + " of " + read.name() + version + ", PushedFilters: " + pushed + limit;
  }

  @Override
  public String toString() {
    return description();
  }

  /** An upper bound, since the share of rows that match is not known. */
  @Override
  public Statistics estimateStatistics() {
    if (isCount()) {
      return new Estimate(OptionalLong.of(Long.BYTES), OptionalLong.of(1));
    }
    if (read.rows() < 0) {
      return new Estimate(OptionalLong.of(read.bytes()), OptionalLong.empty());
    }
    long rows = Math.min(read.rows(), Json.number(request, "limit", Long.MAX_VALUE));
    if (read.is(Read.TABLE)) {
      long stop = Math.min(read.rows(), Json.number(request, "stop", Long.MAX_VALUE));
      rows = Math.max(0, Math.min(rows, stop - Json.number(request, "start", 0)));
    }
    boolean fixed = Arrays.stream(readSchema.fieldNames()).map(read::field).allMatch(FlightScan::hasFixedWidth);
    double width = Math.max(readSchema.defaultSize(), fixed ? 1 : (double) read.bytes() / Math.max(1, read.rows()));
    return new Estimate(OptionalLong.of((long) Math.ceil(rows * width)), OptionalLong.of(rows));
  }

  @Override
  public InputPartition[] planInputPartitions() {
    if (isCount()) {
      return new InputPartition[] {new Part(request.toString(), 0, 1, null, "", List.of())};
    }
    long cores = SparkSession.active().sparkContext().defaultParallelism();
    long enough = Math.max(read.bytes() / PARTITION_BYTES, Math.min(cores, read.bytes() / LEAST_PARTITION_BYTES));
    Long splits = read.is("hll.rollup") ? null : Objects.requireNonNullElse(read.splits(), Math.max(1, enough));
    // A limit applies to each partition, and Spark runs no more of them than it needs.
    List<FlightEndpoint> endpoints =
        read.connection().plan(Json.with(request, "splits", splits, "limit", null)).getEndpoints();
    String text = Json.with(request, "splits", splits).toString();
    return IntStream.range(0, endpoints.size())
        .mapToObj(i -> Part.of(text, i, endpoints)).toArray(InputPartition[]::new);
  }

  @Override
  public PartitionReaderFactory createReaderFactory() {
    // A segment is loaded with all its columns, so it must have no other than those that are read.
    boolean mappable = read.connection().maps() && !read.request().has("columns")
        && read.fields().size() == readSchema.size() && read.fields().stream().allMatch(FlightScan::canMap);
    return new PartReader.Factory(read.connection(), readSchema, mappable);
  }

  /** Dictionaries are found only from a segment's start, and Arrow would refuse its schema for a narrow decimal. */
  private static boolean canMap(Field field) {
    return field.getDictionary() == null && NarrowDecimals.real(field).equals(field)
        && field.getChildren().stream().allMatch(FlightScan::canMap);
  }

  private boolean isCount() {
    return COUNT.equals(Json.text(request, "op"));
  }

  private static boolean hasFixedWidth(Field field) {
    ArrowType type = field.getType();
    return switch (type.getTypeID()) {
      case Null, Bool, Int, FloatingPoint, Decimal, Date, Timestamp, Duration -> true;
      default -> false;
    };
  }
}
