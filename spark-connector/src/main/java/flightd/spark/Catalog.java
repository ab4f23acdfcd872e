package flightd.spark;

import com.google.gson.JsonElement;
import com.google.gson.JsonObject;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.UUID;
import org.apache.arrow.flight.FlightStatusCode;
import org.apache.spark.sql.catalyst.analysis.NoSuchNamespaceException;
import org.apache.spark.sql.catalyst.analysis.NoSuchTableException;
import org.apache.spark.sql.catalyst.analysis.TableAlreadyExistsException;
import org.apache.spark.sql.connector.catalog.Identifier;
import org.apache.spark.sql.connector.catalog.NamespaceChange;
import org.apache.spark.sql.connector.catalog.StagedTable;
import org.apache.spark.sql.connector.catalog.StagingTableCatalog;
import org.apache.spark.sql.connector.catalog.SupportsNamespaces;
import org.apache.spark.sql.connector.catalog.Table;
import org.apache.spark.sql.connector.catalog.TableChange;
import org.apache.spark.sql.connector.expressions.Transform;
import org.apache.spark.sql.types.StructType;
import org.apache.spark.sql.util.CaseInsensitiveStringMap;

/** A server's datasets as a catalog. They are all in the namespace {@code default}, which may be left out. */
@SuppressWarnings("deprecation") // Spark 3.5 requires the methods that take a StructType
public final class Catalog implements StagingTableCatalog, SupportsNamespaces {
  private static final String[] NAMESPACE = {"default"};

  private String name;
  private Map<String, String> settings;

  @Override
  public void initialize(String catalog, CaseInsensitiveStringMap options) {
    name = catalog;
    settings = options;
    Options checked = new Options(options);
    Connection.from(checked);
    checked.refuseRest("a catalog");
  }

  @Override
  public String name() {
    return name;
  }

  @Override
  public String[] defaultNamespace() {
    return NAMESPACE.clone();
  }

  @Override
  public Identifier[] listTables(String[] namespace) throws NoSuchNamespaceException {
    loadNamespaceMetadata(namespace);
    List<Identifier> tables = new ArrayList<>();
    for (String after = ""; after != null; ) {
      JsonObject page = connection().action("list", Json.of("after", after));
      for (JsonElement about : page.getAsJsonArray("datasets")) {
        tables.add(Identifier.of(namespace, Json.text(about.getAsJsonObject(), "name")));
      }
      after = Json.text(page, "next");
    }
    return tables.toArray(Identifier[]::new);
  }

  @Override
  public boolean tableExists(Identifier table) {
    return isOurs(table.namespace()) && connection().find(table.name()) != null;
  }

  @Override
  public Table loadTable(Identifier table) throws NoSuchTableException {
    return loadTable(table, (String) null);
  }

  /** {@code version} is a number or a tag. */
  @Override
  public Table loadTable(Identifier table, String version) throws NoSuchTableException {
    if (!isOurs(table.namespace())) {
      throw new NoSuchTableException(table);
    }
    Map<String, String> options = options(table);
    if (version != null) {
      options.put(version.matches("\\d+") ? "version" : "tag", version);
    }
    try {
      return new FlightTable(options, null, Target.Mode.TRUNCATE);
    } catch (Failure e) {
      if (e.is(FlightStatusCode.NOT_FOUND) && !tableExists(table)) {
        throw new NoSuchTableException(table);
      }
      throw e;
    }
  }

  @Override
  public Table createTable(Identifier table, StructType schema, Transform[] partitions, Map<String, String> properties)
      throws TableAlreadyExistsException, NoSuchNamespaceException {
    stageCreate(table, schema, partitions, properties).commitStagedChanges();
    return new FlightTable(options(table), null, Target.Mode.TRUNCATE);
  }

  @Override
  public StagedTable stageCreate(Identifier table, StructType schema, Transform[] partitions, Map<String, String> properties)
      throws TableAlreadyExistsException, NoSuchNamespaceException {
    if (tableExists(table)) {
      throw new TableAlreadyExistsException(table);
    }
    return stage(table, schema, partitions, Target.Mode.CREATE);
  }

  @Override
  public StagedTable stageReplace(Identifier table, StructType schema, Transform[] partitions, Map<String, String> properties)
      throws NoSuchTableException, NoSuchNamespaceException {
    if (!tableExists(table)) {
      throw new NoSuchTableException(table);
    }
    return stage(table, schema, partitions, Target.Mode.REPLACE);
  }

  @Override
  public StagedTable stageCreateOrReplace(
      Identifier table, StructType schema, Transform[] partitions, Map<String, String> properties)
      throws NoSuchNamespaceException {
    return stage(table, schema, partitions, Target.Mode.REPLACE);
  }

  @Override
  public Table alterTable(Identifier table, TableChange... changes) throws NoSuchTableException {
    List<String> drop = new ArrayList<>();
    Map<String, String> rename = new HashMap<>();
    for (TableChange change : changes) {
      if (change instanceof TableChange.DeleteColumn column && column.fieldNames().length == 1) {
        drop.add(column.fieldNames()[0]);
      } else if (change instanceof TableChange.RenameColumn column && column.fieldNames().length == 1) {
        rename.put(column.fieldNames()[0], column.newName());
      } else {
        throw Failure.invalid("flightd can only drop and rename whole columns");
      }
    }
    connection().action("table.alter",
        Json.of("name", table.name(), "drop", drop, "rename", rename, "token", UUID.randomUUID().toString()));
    return loadTable(table);
  }

  @Override
  public boolean dropTable(Identifier table) {
    boolean exists = tableExists(table);
    if (exists) {
      connection().once("drop", Json.of("name", table.name()));
    }
    return exists;
  }

  @Override
  public void renameTable(Identifier table, Identifier to) throws NoSuchTableException {
    // Spark leaves the catalog's name in the new one.
    String[] namespace = Arrays.stream(to.namespace()).dropWhile(name::equals).toArray(String[]::new);
    if (!isOurs(namespace)) {
      throw onlyOneNamespace();
    }
    connection().once("rename", Json.of("name", table.name(), "to", to.name()));
  }

  @Override
  public String[][] listNamespaces() {
    return new String[][] {defaultNamespace()};
  }

  @Override
  public String[][] listNamespaces(String[] namespace) throws NoSuchNamespaceException {
    loadNamespaceMetadata(namespace);
    return namespace.length == 0 ? listNamespaces() : new String[0][];
  }

  @Override
  public Map<String, String> loadNamespaceMetadata(String[] namespace) throws NoSuchNamespaceException {
    if (!isOurs(namespace)) {
      throw new NoSuchNamespaceException(namespace);
    }
    return Map.of();
  }

  @Override
  public void createNamespace(String[] namespace, Map<String, String> metadata) {
    throw onlyOneNamespace();
  }

  @Override
  public void alterNamespace(String[] namespace, NamespaceChange... changes) {
    throw onlyOneNamespace();
  }

  @Override
  public boolean dropNamespace(String[] namespace, boolean cascade) {
    throw onlyOneNamespace();
  }

  private StagedTable stage(Identifier table, StructType schema, Transform[] partitions, Target.Mode mode)
      throws NoSuchNamespaceException {
    loadNamespaceMetadata(table.namespace());
    Source.refusePartitions(partitions);
    return new NewTable(options(table), schema, mode);
  }

  private Connection connection() {
    return Connection.from(new Options(settings));
  }

  private Map<String, String> options(Identifier table) {
    Map<String, String> options = new HashMap<>(settings);
    options.put("name", table.name());
    return options;
  }

  private static boolean isOurs(String[] namespace) {
    return namespace.length == 0 || Arrays.equals(namespace, NAMESPACE);
  }

  private static Failure onlyOneNamespace() {
    return Failure.invalid("flightd has only the namespace default; a name may have slashes, as in `team/docs`");
  }
}
