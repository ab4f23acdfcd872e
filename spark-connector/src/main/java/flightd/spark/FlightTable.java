package flightd.spark;

import com.google.gson.JsonObject;
import java.util.Arrays;
import java.util.EnumSet;
import java.util.Map;
import java.util.Set;
import java.util.UUID;
import java.util.stream.Stream;
import org.apache.spark.sql.connector.catalog.SupportsDeleteV2;
import org.apache.spark.sql.connector.catalog.SupportsRead;
import org.apache.spark.sql.connector.catalog.SupportsWrite;
import org.apache.spark.sql.connector.catalog.TableCapability;
import org.apache.spark.sql.connector.expressions.filter.AlwaysTrue;
import org.apache.spark.sql.connector.expressions.filter.Predicate;
import org.apache.spark.sql.connector.read.ScanBuilder;
import org.apache.spark.sql.connector.write.LogicalWriteInfo;
import org.apache.spark.sql.connector.write.SupportsTruncate;
import org.apache.spark.sql.connector.write.Write;
import org.apache.spark.sql.connector.write.WriteBuilder;
import org.apache.spark.sql.types.StructType;
import org.apache.spark.sql.util.CaseInsensitiveStringMap;

/**
 * A dataset or a computation, as Spark sees it. Its reads are of the versions that were newest when it was made, or
 * after it was last written through.
 */
final class FlightTable implements SupportsRead, SupportsWrite, SupportsDeleteV2 {
  private final Map<String, String> options;
  private final StructType schema;
  /** What Spark's overwrite does. */
  private final Target.Mode overwrite;
  private volatile Read read;
  private volatile boolean stale;
  private Failure unreadable;

  /** {@code schema} is null for the dataset's own. With one, Spark may mean to write, so the dataset need not exist. */
  FlightTable(Map<String, String> options, StructType schema, Target.Mode overwrite) {
    this.options = options;
    this.overwrite = overwrite;
    try {
      read = open(options);
    } catch (Failure e) {
      if (schema == null || e.mayPass()) {
        throw e;
      }
      unreadable = e;
    }
    this.schema = schema == null ? read.schema() : schema;
  }

  @Override
  public String name() {
    return read == null ? "flightd" : read.name();
  }

  @Override
  @SuppressWarnings("deprecation")
  public StructType schema() {
    return schema;
  }

  @Override
  public Set<TableCapability> capabilities() {
    Set<TableCapability> all = EnumSet.of(TableCapability.BATCH_READ, TableCapability.BATCH_WRITE,
        TableCapability.STREAMING_WRITE, TableCapability.TRUNCATE);
    if (read != null && !read.is(Read.TABLE)) {
      // Sketches and arrays take other columns than they give.
      all.add(TableCapability.ACCEPT_ANY_SCHEMA);
    }
    return all;
  }

  @Override
  public ScanBuilder newScanBuilder(CaseInsensitiveStringMap given) {
    Map<String, String> all = Options.merged(options, given);
    return new Pushdown(all.equals(Options.merged(options, Map.of())) ? read() : reopened(all), schema);
  }

  @Override
  public WriteBuilder newWriteBuilder(LogicalWriteInfo info) {
    return new Writing(info, Target.Mode.APPEND);
  }

  @Override
  public boolean canDeleteWhere(Predicate[] predicates) {
    JsonObject request = read().request();
    // A delete applies to all the newest rows, so those must be what this shows.
    boolean whole = Stream.of("where", "start", "stop").noneMatch(request::has);
    boolean newest = Stream.of("version", "tag").noneMatch(new Options(options)::has);
    return whole && newest && (read.is(Read.TABLE) || read.is(Read.SKETCHES))
        && Arrays.stream(predicates).allMatch(new Condition(request, read::filterable)::add);
  }

  @Override
  public void deleteWhere(Predicate[] predicates) {
    if (!canDeleteWhere(predicates)) {
      throw Failure.invalid("cannot delete from %s where %s", read.name(), Arrays.toString(predicates));
    }
    Condition condition = new Condition(Json.of("name", read.request().get("name"), "where", "TRUE"), read::filterable);
    Arrays.stream(predicates).forEach(condition::add);
    JsonObject request = condition.narrowed();
    if (read.is(Read.TABLE)) {
      read.connection().job("table.delete",
          Json.with(request, "if_id", read.request().get("id"), "token", UUID.randomUUID().toString()));
    } else {
      read.connection().job("hll.prune", request);
    }
    moveOn();
  }

  /** Spark would take a refusal for success. */
  @Override
  public boolean truncateTable() {
    deleteWhere(new Predicate[] {new AlwaysTrue()});
    return true;
  }

  /** A view that has been written through shows what was written. */
  private void moveOn() {
    stale = true;
  }

  private Read read() {
    if (stale) {
      read = open(options);
      stale = false;
    }
    if (read == null) {
      throw unreadable;
    }
    return read;
  }

  /** The same version, under options that a query has added. */
  private Read reopened(Map<String, String> all) {
    if (read != null && read().request().has("version") && !all.containsKey("tag")) {
      all.putIfAbsent("version", Json.text(read.request(), "version"));
    }
    return open(all);
  }

  private static Read open(Map<String, String> given) {
    Options options = new Options(given);
    return new Read(Connection.from(options), options);
  }

  private final class Writing implements SupportsTruncate {
    private final LogicalWriteInfo info;
    private final Target.Mode mode;

    Writing(LogicalWriteInfo info, Target.Mode mode) {
      this.info = info;
      this.mode = mode;
    }

    @Override
    public WriteBuilder truncate() {
      return new Writing(info, overwrite);
    }

    @Override
    public Write build() {
      return FlightWrite.of(Options.merged(options, info.options()), info.schema(), mode, info.queryId(),
          FlightTable.this::moveOn);
    }
  }
}
