package flightd.spark;

import java.util.ArrayList;
import java.util.List;
import org.apache.spark.sql.catalyst.InternalRow;
import org.apache.spark.sql.connector.write.DataWriter;
import org.apache.spark.sql.connector.write.DataWriterFactory;
import org.apache.spark.sql.connector.write.WriterCommitMessage;
import org.apache.spark.sql.connector.write.streaming.StreamingDataWriterFactory;

/** One attempt of one task. It stages its rows, which nobody can see until the driver commits them. */
final class TaskWriter implements DataWriter<InternalRow> {
  private static final long BATCH_BYTES = 1 << 20;
  /** For a batch that is a call of its own. */
  private static final long CALL_BYTES = 16 << 20;

  private final Target target;
  private final Encoder encoder;
  private final long batchBytes;
  private final List<String> stages = new ArrayList<>();
  private Upload upload;

  record Staged(List<String> stages) implements WriterCommitMessage {}

  record Factory(Target target) implements DataWriterFactory, StreamingDataWriterFactory {
    @Override
    public DataWriter<InternalRow> createWriter(int partition, long task) {
      return new TaskWriter(target);
    }

    @Override
    public DataWriter<InternalRow> createWriter(int partition, long task, long epoch) {
      return new TaskWriter(target);
    }
  }

  TaskWriter(Target target) {
    this.target = target;
    encoder = target.encoder();
    batchBytes = target.stages() && !encoder.hasDictionaries() ? BATCH_BYTES : CALL_BYTES;
  }

  @Override
  public void write(InternalRow row) {
    encoder.add(row);
    if (encoder.isFull(batchBytes)) {
      flush();
    }
  }

  @Override
  public Staged commit() {
    if (encoder.rows() > 0) {
      flush();
    }
    finishUpload();
    return new Staged(List.copyOf(stages));
  }

  @Override
  public void abort() {
    if (upload != null) {
      upload.cancel();
    }
    FlightWrite.discard(target.connection(), stages);
  }

  @Override
  public void close() {
    encoder.close();
  }

  void flush() {
    if (target.stages()) {
      upload = upload == null ? new Upload(target.connection(), target.put(), encoder) : upload;
      upload.send();
      // Arrow's Java client sends dictionaries only at the start of a stream.
      if (encoder.hasDictionaries()) {
        finishUpload();
      }
    } else {
      Exchange.run(target.connection(), target.put(), encoder.batch(), acknowledged -> null);
    }
    encoder.clear();
  }

  private void finishUpload() {
    if (upload != null) {
      Upload ending = upload;
      upload = null;
      stages.add(ending.finish());
    }
  }
}
