package flightd.spark;

import com.google.gson.JsonObject;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.UUID;
import org.apache.spark.sql.connector.write.BatchWrite;
import org.apache.spark.sql.connector.write.DataWriterFactory;
import org.apache.spark.sql.connector.write.PhysicalWriteInfo;
import org.apache.spark.sql.connector.write.Write;
import org.apache.spark.sql.connector.write.WriterCommitMessage;
import org.apache.spark.sql.connector.write.streaming.StreamingDataWriterFactory;
import org.apache.spark.sql.connector.write.streaming.StreamingWrite;
import org.apache.spark.sql.types.StructType;
import org.slf4j.LoggerFactory;

/**
 * The driver's side of a write. Spark reports one attempt of each task, and their stages become one commit.
 *
 * @param token if not null, makes a repeat of the whole write change nothing
 * @param query the id of a streaming query, which its checkpoint keeps through restarts
 * @param committed is run after the commit of a batch job
 */
record FlightWrite(Target target, String token, String query, Runnable committed) implements Write {
  /** A write of rows that have the columns {@code given}. */
  static FlightWrite of(Map<String, String> settings, StructType given, Target.Mode mode, String query, Runnable committed) {
    Options options = new Options(settings);
    Connection connection = Connection.from(options);
    String name = options.name();
    String token = options.text("commit_token");
    String itemType = options.text("item_type");
    options.refuseRest("writing");
    return new FlightWrite(Target.of(connection, name, given, mode, itemType), token, query, committed);
  }

  @Override
  public String toString() {
    return "flightd " + Json.text(target.put(), "op") + " of '" + Json.text(target.put(), "name") + "'";
  }

  @Override
  public String description() {
    return toString();
  }

  @Override
  public BatchWrite toBatch() {
    return new BatchWrite() {
      @Override
      public DataWriterFactory createBatchWriterFactory(PhysicalWriteInfo info) {
        return new TaskWriter.Factory(target);
      }

      @Override
      public void commit(WriterCommitMessage[] messages) {
        commitStages(stagesOf(messages), Objects.requireNonNullElse(token, UUID.randomUUID().toString()));
        committed.run();
      }

      @Override
      public void abort(WriterCommitMessage[] messages) {
        discard(target.connection(), stagesOf(messages));
      }
    };
  }

  @Override
  public StreamingWrite toStreaming() {
    if (token != null) {
      throw Failure.invalid("the option commit_token does not apply to a stream, which makes its own");
    }
    return new StreamingWrite() {
      @Override
      public StreamingDataWriterFactory createStreamingWriterFactory(PhysicalWriteInfo info) {
        return new TaskWriter.Factory(target);
      }

      @Override
      public void commit(long epoch, WriterCommitMessage[] messages) {
        List<String> stages = stagesOf(messages);
        if (!stages.isEmpty() || "overwrite".equals(Json.text(target.put(), "mode"))) {
          commitStages(stages, "spark/" + query + "/" + epoch);
        }
      }

      @Override
      public void abort(long epoch, WriterCommitMessage[] messages) {
        discard(target.connection(), stagesOf(messages));
      }
    };
  }

  /** Commits stages. Without any, it still gives a table its columns. */
  void commitStages(List<String> given, String once) {
    JsonObject put = target.put();
    boolean table = Json.text(put, "op").equals("table.put");
    if (given.isEmpty() && !table) {
      return;
    }
    List<String> stages = given;
    if (stages.isEmpty()) {
      try (TaskWriter empty = new TaskWriter(target)) {
        empty.flush();
        stages = empty.commit().stages();
      }
    }
    try {
      JsonObject request = Json.with(put, "op", null, "stages", stages, "token", once);
      target.connection().job(table ? "table.commit" : "array.commit", request);
    } finally {
      // A repeat succeeds without using its stages.
      discard(target.connection(), stages);
    }
  }

  /** Frees the stages that are not committed. */
  static void discard(Connection connection, List<String> stages) {
    try {
      if (!stages.isEmpty()) {
        connection.action("abort", Json.of("stages", stages));
      }
    } catch (Failure e) {
      LoggerFactory.getLogger(FlightWrite.class).warn("Unused stages are left to expire: {}", e.getMessage());
    }
  }

  private static List<String> stagesOf(WriterCommitMessage[] messages) {
    return Arrays.stream(messages).filter(Objects::nonNull)
        .flatMap(message -> ((TaskWriter.Staged) message).stages().stream()).toList();
  }
}
