package flightd.spark;

import com.google.gson.JsonObject;
import java.io.Serializable;
import java.util.ArrayList;
import java.util.Collections;
import java.util.HashMap;
import java.util.Iterator;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.apache.arrow.vector.VectorSchemaRoot;
import org.apache.spark.api.java.function.FlatMapFunction;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.catalyst.InternalRow;
import org.apache.spark.sql.catalyst.expressions.GenericInternalRow;
import org.apache.spark.sql.catalyst.expressions.JoinedRow;
import org.apache.spark.sql.types.DataTypes;
import org.apache.spark.sql.types.StructField;
import org.apache.spark.sql.types.StructType;

/**
 * Looks up each row's key in a sketch set, without a shuffle.
 *
 * <pre>new Lookup("pages").option("uri", "node1:8815").option("key", "page").withEstimates(visits)</pre>
 */
public final class Lookup {
  /** Rows wait in memory for their answers, up to this many. */
  private static final int ROWS_AT_ONCE = 8192;

  private final Map<String, String> options = new HashMap<>();

  /** A lookup in the sketch set of this name. */
  public Lookup(String name) {
    options.put("name", name);
  }

  /**
   * Sets an option of the connection; or {@code key}, the DataFrame's column for each key column; or {@code estimate}
   * and {@code sketch}, the names of the new columns. A {@code key} that lists just the key columns' own names matches
   * them by name, whatever their order.
   */
  public Lookup option(String key, String value) {
    options.put(key, value);
    return this;
  }

  /** The rows with a column of estimates, and one of sketches if it was named. An absent key, or one with a null, gives null. */
  public Dataset<Row> withEstimates(Dataset<Row> rows) {
    Options given = new Options(options);
    Connection connection = Connection.from(given);
    String name = given.name();
    List<String> keys = Target.keyColumns(connection.action("describe", Json.of("name", name)));
    List<String> sources = Objects.requireNonNullElse(given.names("key"), keys);
    if (sources.size() != keys.size()) {
      throw Failure.invalid("key has %s, and needs a column for each of %s", sources, keys);
    }
    sources = sources.containsAll(keys) ? keys : sources;
    StructType added = new StructType().add(Objects.requireNonNullElse(given.text("estimate"), "estimate"), DataTypes.DoubleType);
    if (given.has("sketch")) {
      added = added.add(given.text("sketch"), DataTypes.BinaryType);
    }
    given.refuseRest("a lookup");
    StructType schema = rows.schema();
    if (rows.isStreaming() || !Collections.disjoint(List.of(schema.fieldNames()), List.of(added.fieldNames()))) {
      throw Failure.invalid("a lookup needs rows that are no stream, and have none of %s", List.of(added.fieldNames()));
    }

    StructField[] found = Target.hashed(Target.select(name, schema, sources)).fields();
    StructType key = Types.struct(IntStream.range(0, keys.size())
        .mapToObj(i -> DataTypes.createStructField(keys.get(i), found[i].dataType(), true)).toList());
    JsonObject request = Json.of("op", "hll.get", "name", name, "sketches", added.size() > 1);
    Task task = new Task(connection, request.toString(), key, sources.stream().map(schema::fieldIndex).toList(), added.size());
    return Line.mapRows(rows, task, Types.struct(Stream.of(schema.fields(), added.fields()).flatMap(Stream::of).toList()));
  }

  private record Task(Connection connection, String request, StructType key, List<Integer> ordinals, int added)
      implements FlatMapFunction<Iterator<InternalRow>, InternalRow>, Serializable {
    @Override
    public Iterator<InternalRow> call(Iterator<InternalRow> rows) {
      return new Iterator<>() {
        private Iterator<InternalRow> answered = Collections.emptyIterator();

        @Override
        public boolean hasNext() {
          return answered.hasNext() || rows.hasNext();
        }

        @Override
        public InternalRow next() {
          if (!answered.hasNext()) {
            answered = answerSome(rows);
          }
          return answered.next();
        }
      };
    }

    private Iterator<InternalRow> answerSome(Iterator<InternalRow> rows) {
      List<InternalRow> joined = new ArrayList<>();
      List<JoinedRow> asked = new ArrayList<>();
      InternalRow nulls = new GenericInternalRow(added);
      try (Encoder keys = new Encoder(Types.toArrow(key), key)) {
        while (joined.size() < ROWS_AT_ONCE && rows.hasNext()) {
          JoinedRow row = new JoinedRow(rows.next().copy(), nulls);
          joined.add(row);
          Object[] values = new Object[key.size()];
          for (int i = 0; i < values.length; i++) {
            values[i] = row.get(ordinals.get(i), key.fields()[i].dataType());
          }
          InternalRow one = new GenericInternalRow(values);
          if (!one.anyNull()) {
            keys.add(one);
            asked.add(row);
          }
        }
        Iterator<JoinedRow> waiting = asked.iterator();
        for (List<InternalRow> answers : Exchange.run(connection, Json.parse(request), keys.batch(), this::answers)) {
          answers.forEach(answer -> waiting.next().withRight(answer));
        }
      }
      return joined.iterator();
    }

    private List<InternalRow> answers(VectorSchemaRoot reply) {
      List<String> names = List.of("estimate", "sketch").subList(0, added);
      return IntStream.range(0, reply.getRowCount()).<InternalRow>mapToObj(row ->
          new GenericInternalRow(names.stream().map(name -> reply.getVector(name).getObject(row)).toArray())).toList();
    }
  }
}
