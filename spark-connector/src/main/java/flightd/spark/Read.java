package flightd.spark;

import com.google.gson.JsonElement;
import com.google.gson.JsonObject;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import org.apache.arrow.vector.types.pojo.ArrowType;
import org.apache.arrow.vector.types.pojo.Field;
import org.apache.spark.sql.types.StructType;

/** What the options ask to read, on the versions that are newest when it is made. */
final class Read {
  static final String TABLE = "table.scan";
  static final String SKETCHES = "hll.scan";

  private final Connection connection;
  private final Long splits;
  private final StructType schema;
  private final List<Field> fields;
  private JsonObject request;
  private String name;
  private long bytes;
  private long rows = -1;

  Read(Connection connection, Options options) {
    this.connection = connection;
    splits = options.integer("splits");
    List<String> columns = options.names("columns");
    options.flag("push_filters"); // they always are
    if (options.has("fn") || options.has("expr")) {
      name = options.has("fn") ? "a join" : "a formula";
      options.text("path");
      request = Json.with(options.has("fn") ? join(options) : formula(options), "shape", options.integers("shape"),
          "dtype", options.text("dtype"), "chunks", options.integers("chunks"));
    } else {
      request = dataset(options, columns);
    }
    options.refuseRest("reading " + name);

    fields = connection.schema(request).getFields();
    List<Field> shown = new ArrayList<>();
    if (request.has("row_column")) {
      shown.add(fields.get(fields.size() - 1));
    }
    for (String column : columns == null ? fields.stream().map(Field::getName).toList() : columns) {
      if (field(column) == null) {
        throw Failure.invalid("there is no column '%s' in %s; it has %s", column, name, fields);
      }
      if (!column.equals(Json.text(request, "row_column"))) {
        shown.add(field(column));
      }
    }
    schema = Types.toSpark(shown);
  }

  Connection connection() {
    return connection;
  }

  JsonObject request() {
    return request;
  }

  boolean is(String op) {
    return op.equals(Json.text(request, "op"));
  }

  String name() {
    return name;
  }

  StructType schema() {
    return schema;
  }

  /** The number of partitions that was asked for, or null. */
  Long splits() {
    return splits;
  }

  /** The size of the whole dataset. */
  long bytes() {
    return bytes;
  }

  /** The rows or keys of the whole dataset, or -1. */
  long rows() {
    return rows;
  }

  List<Field> fields() {
    return fields;
  }

  /** The column of that name, or null. */
  Field field(String column) {
    return fields.stream().filter(field -> field.getName().equals(column)).findFirst().orElse(null);
  }

  /** The column of that name if the server can filter by it, or null. */
  Field filterable(String column) {
    boolean sketches = is(SKETCHES) || is("hll.rollup") && !request.has("top");
    Field field = field(column);
    boolean stored = is(TABLE) ? !column.equals(Json.text(request, "row_column"))
        : sketches && !List.of("estimate", "sketch").contains(column);
    return stored && field != null && !(field.getType() instanceof ArrowType.Null) ? field : null;
  }

  private JsonObject dataset(Options options, List<String> columns) {
    JsonObject about = describe(
        Json.of("name", options.name(), "version", options.integer("version"), "tag", options.text("tag")));
    String kind = Json.text(about, "kind");
    name = "'" + Json.text(about, "name") + "'";
    JsonObject ref = pinned(Json.of(), about);
    if (kind.equals("array")) {
      return Json.with(ref, "op", "array.read", "start", options.integers("start"), "shape", options.integers("shape"));
    }
    rows = Json.number(about, kind.equals("table") ? "rows" : "keys", -1);
    ref = Json.with(ref, "where", options.text("where"), "params", options.object("params"));
    if (kind.equals("table")) {
      return Json.with(ref, "op", TABLE, "columns", columns, "row_column", options.text("row_column"),
          "start", options.integer("start"), "stop", options.integer("stop"));
    }
    boolean sketches = options.flag("sketches") || columns != null && columns.contains("sketch");
    ref = Json.with(ref, "version", null, "sketches", sketches);
    return options.has("by")
        ? Json.with(ref, "op", "hll.rollup", "by", options.names("by"), "top", options.integer("top"))
        : Json.with(ref, "op", SKETCHES, "start", options.integer("start"), "stop", options.integer("stop"));
  }

  private JsonObject join(Options options) {
    JsonObject join = Json.of("op", "array.join", "fn", options.text("fn"));
    for (String side : List.of("left", "right")) {
      if (!options.has(side)) {
        throw Failure.invalid("a join needs the option %s, the name of an array", side);
      }
      JsonObject window = Json.of("start", options.integers(side + "_start"),
          "scale", options.number(side + "_scale"), "offset", options.number(side + "_offset"));
      join.add(side, pinned(window, describe(Json.of("name", options.text(side)))));
    }
    return join;
  }

  private JsonObject formula(Options options) {
    if (!options.has("inputs")) {
      throw Failure.invalid("a formula needs the option inputs, such as {\"u\": \"era5/u\"}");
    }
    return Json.of("op", "array.eval", "expr", options.text("expr"), "inputs", pinnedInputs(options.object("inputs")),
        "params", options.object("params"), "reduce", options.object("reduce"));
  }

  private JsonObject pinnedInputs(JsonObject inputs) {
    JsonObject pinned = new JsonObject();
    for (Map.Entry<String, JsonElement> entry : inputs.entrySet()) {
      JsonElement given = entry.getValue();
      JsonObject input = given.isJsonObject() ? given.getAsJsonObject() : Json.of("name", given);
      if (input.has("name")) {
        input = pinned(input, describe(Json.of(
            "name", input.get("name"), "id", input.get("id"), "version", input.get("version"), "tag", input.get("tag"))));
      } else if (input.get("eval") instanceof JsonObject inner && inner.get("inputs") instanceof JsonObject nested) {
        inner.add("inputs", pinnedInputs(nested));
      }
      pinned.add(entry.getKey(), input);
    }
    return pinned;
  }

  private JsonObject describe(JsonObject which) {
    JsonObject about = connection.action("describe", which);
    double size = Json.number(about, "bytes", 0);
    if (about.has("shape")) {
      // Unwritten and compressed chunks are read whole.
      size = Math.max(1, Integer.parseInt("0" + Json.text(about, "dtype").replaceAll("\\D", "")) / Byte.SIZE);
      for (JsonElement length : about.getAsJsonArray("shape")) {
        size *= length.getAsLong();
      }
    }
    bytes = Math.max(bytes, (long) size);
    return about;
  }

  private static JsonObject pinned(JsonObject base, JsonObject about) {
    return Json.with(base, "name", about.get("name"), "id", about.get("id"), "version", about.get("version"), "tag", null);
  }
}
