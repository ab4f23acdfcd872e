package flightd.spark;

import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.UUID;
import org.apache.spark.sql.connector.catalog.StagedTable;
import org.apache.spark.sql.connector.catalog.SupportsWrite;
import org.apache.spark.sql.connector.catalog.TableCapability;
import org.apache.spark.sql.connector.write.LogicalWriteInfo;
import org.apache.spark.sql.connector.write.SupportsTruncate;
import org.apache.spark.sql.connector.write.Write;
import org.apache.spark.sql.connector.write.WriteBuilder;
import org.apache.spark.sql.types.StructType;

/** A table that the commit of its first write creates or replaces, rows and all. */
final class NewTable implements StagedTable, SupportsWrite {
  private final Map<String, String> options;
  private final StructType schema;
  private final Target.Mode mode;
  private boolean written;

  NewTable(Map<String, String> options, StructType schema, Target.Mode mode) {
    this.options = options;
    this.schema = schema;
    this.mode = mode;
  }

  @Override
  public String name() {
    return options.get("name");
  }

  @Override
  @SuppressWarnings("deprecation")
  public StructType schema() {
    return schema;
  }

  @Override
  public Set<TableCapability> capabilities() {
    return Set.of(TableCapability.BATCH_WRITE, TableCapability.TRUNCATE);
  }

  @Override
  public WriteBuilder newWriteBuilder(LogicalWriteInfo info) {
    return new SupportsTruncate() {
      @Override
      public WriteBuilder truncate() {
        return this;
      }

      @Override
      public Write build() {
        written = true;
        return FlightWrite.of(Options.merged(options, info.options()), info.schema(), mode, null, () -> { });
      }
    };
  }

  @Override
  public void commitStagedChanges() {
    if (!written) {
      FlightWrite.of(options, schema, mode, null, () -> { }).commitStages(List.of(), UUID.randomUUID().toString());
    }
  }

  @Override
  public void abortStagedChanges() {}
}
