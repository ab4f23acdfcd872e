package flightd.spark;

import com.google.gson.JsonObject;
import java.io.Serializable;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import org.apache.arrow.vector.types.pojo.ArrowType;
import org.apache.arrow.vector.types.pojo.Field;
import org.apache.arrow.vector.types.pojo.Schema;
import org.apache.spark.sql.types.StructField;
import org.apache.spark.sql.types.StructType;

/** Where rows are written: the request that each task makes, and the Arrow schema that it sends. */
record Target(Connection connection, String request, byte[] encodedSchema, StructType given) implements Serializable {
  enum Mode {
    APPEND,
    /** Replaces the rows, and keeps the table's types. */
    TRUNCATE,
    /** Replaces the rows and the columns. */
    REPLACE,
    CREATE
  }

  static Target of(Connection connection, String name, StructType given, Mode mode, String itemType) {
    JsonObject about = mode == Mode.CREATE ? null : connection.find(name);
    String kind = about == null ? "table" : Json.text(about, "kind");
    if (!kind.equals("table") && mode != Mode.APPEND) {
      throw Failure.invalid("'%s' is of the kind %s; write into it with mode('append')", name, kind);
    }
    if (itemType != null && !(kind.equals("sketches") && List.of(given.fieldNames()).contains("sketch"))) {
      throw Failure.invalid("the option item_type applies only to writing a column of sketches into a sketch set");
    }
    JsonObject request = Json.with(Json.of("name", name), "item_type", itemType);
    Schema schema;
    if (kind.equals("array")) {
      request = Json.with(request, "op", "array.write");
      schema = pieces(name, given);
    } else if (kind.equals("sketches")) {
      List<String> columns = List.of(given.fieldNames());
      if (columns.contains("item") == columns.contains("sketch")) {
        throw Failure.invalid("rows for the sketches '%s' need either item or sketch, and have %s", name, columns);
      }
      List<String> sent = new ArrayList<>(keyColumns(about));
      sent.add(columns.contains("item") ? "item" : "sketch");
      request = Json.with(request, "op", columns.contains("item") ? "hll.add" : "hll.merge");
      schema = Types.toArrow(hashed(select(name, given, sent)));
    } else {
      String how = mode == Mode.APPEND ? "append" : mode == Mode.CREATE ? "create" : "overwrite";
      request = Json.with(request, "op", "table.put", "mode", how);
      schema = about == null || mode == Mode.REPLACE ? Types.toArrow(given) : stored(connection, name, given);
    }
    return new Target(connection, request.toString(), schema.serializeAsMessage(), given);
  }

  /** The names of a sketch set's key columns. */
  static List<String> keyColumns(JsonObject about) {
    return about.has("key_columns") ? about.getAsJsonArray("key_columns").asList().stream()
        .map(column -> Json.text(column.getAsJsonObject(), "name")).toList() : List.of("key");
  }

  /** Refuses keys and items that Spark would take for equal where their bytes differ. */
  static StructType hashed(StructType columns) {
    for (StructField column : columns.fields()) {
      if (Types.isCollated(column.dataType())) {
        throw Failure.invalid("'%s' is a %s, and sketches tell strings apart by their bytes; "
            + "normalise it, as with lower(), and collate it as UTF8_BINARY", column.name(), column.dataType().simpleString());
      }
    }
    return columns;
  }

  static StructType select(String name, StructType given, List<String> columns) {
    if (!List.of(given.fieldNames()).containsAll(columns)) {
      throw Failure.invalid("'%s' needs the columns %s, and these are %s", name, columns, List.of(given.fieldNames()));
    }
    return Types.struct(columns.stream().map(column -> given.apply(column)).toList());
  }

  JsonObject put() {
    return Json.parse(request);
  }

  /** Whether rows are staged and then committed. Sketches take them at once. */
  boolean stages() {
    return !Json.text(put(), "op").startsWith("hll.");
  }

  Encoder encoder() {
    return new Encoder(Schema.deserializeMessage(ByteBuffer.wrap(encodedSchema)), given);
  }

  /** The table's own types, provided that Spark would read them as the ones that it is writing. */
  private static Schema stored(Connection connection, String name, StructType given) {
    Schema schema = connection.schema(Json.of("op", Read.TABLE, "name", name));
    StructType theirs = Types.toSpark(schema.getFields());
    if (!byName(Types.toArrow(given).getFields()).equals(byName(Types.toArrow(theirs).getFields()))) {
      throw Failure.invalid("cannot append the columns %s to '%s', which has %s", given.toDDL(), name, theirs.toDDL());
    }
    return schema;
  }

  /** Types, in a form that ignores the order of fields. */
  private static Map<String, Object> byName(List<Field> fields) {
    Map<String, Object> types = new TreeMap<>();
    fields.forEach(field -> types.put(field.getName(), List.of(field.getType(), byName(field.getChildren()))));
    return types;
  }

  private static Schema pieces(String name, StructType given) {
    List<Field> fields = new ArrayList<>(Types.toArrow(select(name, given, List.of("start", "shape", "values"))).getFields());
    Field values = fields.get(2);
    if (given.apply("values").dataType().simpleString().equals("array<decimal(20,0)>")) {
      Field cells = Field.nullable("element", new ArrowType.Int(Long.SIZE, false));
      fields.set(2, new Field(values.getName(), values.getFieldType(), List.of(cells)));
    }
    return new Schema(fields);
  }
}
