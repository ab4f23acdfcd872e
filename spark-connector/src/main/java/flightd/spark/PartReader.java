package flightd.spark;

import java.io.IOException;
import org.apache.arrow.flight.FlightRuntimeException;
import org.apache.arrow.flight.FlightStatusCode;
import org.apache.arrow.flight.FlightStream;
import org.apache.arrow.flight.Ticket;
import org.apache.arrow.util.AutoCloseables;
import org.apache.arrow.vector.VectorSchemaRoot;
import org.apache.spark.sql.catalyst.InternalRow;
import org.apache.spark.sql.connector.read.InputPartition;
import org.apache.spark.sql.connector.read.PartitionReader;
import org.apache.spark.sql.connector.read.PartitionReaderFactory;
import org.apache.spark.sql.execution.vectorized.ConstantColumnVector;
import org.apache.spark.sql.types.DataTypes;
import org.apache.spark.sql.types.StructType;
import org.apache.spark.sql.vectorized.ColumnVector;
import org.apache.spark.sql.vectorized.ColumnarBatch;

/** Maps or streams a partition. If its node is lost, a table goes on from the row that it reached, at another. */
final class PartReader implements PartitionReader<ColumnarBatch> {
  private final Connection connection;
  private final Part part;
  private final StructType schema;
  private final String op;
  private final MappedPart mapped;
  private Node node;
  private FlightStream stream;
  private ColumnarBatch batch;
  private long delivered;

  record Factory(Connection connection, StructType schema, boolean mappable) implements PartitionReaderFactory {
    @Override
    public boolean supportColumnarReads(InputPartition partition) {
      return true;
    }

    @Override
    public PartitionReader<ColumnarBatch> createColumnarReader(InputPartition partition) {
      return new PartReader(connection, (Part) partition, schema, mappable);
    }

    @Override
    public PartitionReader<InternalRow> createReader(InputPartition partition) {
      throw new UnsupportedOperationException("flightd is read by column");
    }
  }

  private PartReader(Connection connection, Part part, StructType schema, boolean mappable) {
    this.connection = connection;
    this.part = part;
    this.schema = schema;
    op = part.op();
    mapped = mappable && op.equals(Read.TABLE) ? new MappedPart(connection, part) : null;
  }

  @Override
  public boolean next() throws IOException {
    if (op.equals(FlightScan.COUNT)) {
      return batch == null && count();
    }
    batch = mapped == null ? null : mapped.next(schema);
    if (batch == null && advance()) {
      VectorSchemaRoot root = stream.getRoot();
      batch = new ColumnarBatch(Column.of(root.getFieldVectors(), schema, stream.getDictionaryProvider(), 0), root.getRowCount());
    }
    delivered += batch == null ? 0 : batch.numRows();
    return batch != null;
  }

  @Override
  public ColumnarBatch get() {
    return batch;
  }

  @Override
  public void close() throws IOException {
    closeStream();
    if (mapped != null) {
      mapped.close();
    }
  }

  private void closeStream() {
    if (stream != null) {
      stream.cancel("the task has ended", null);
      AutoCloseables.closeNoChecked(stream);
      stream = null;
    }
  }

  private boolean advance() {
    if (stream != null) {
      try {
        return stream.next();
      } catch (FlightRuntimeException e) {
        Failure failure = node.failed(e);
        // Other kinds of stream have no place to go on from, so Spark runs their task again.
        if (!failure.mayPass() || !op.equals(Read.TABLE) || Thread.currentThread().isInterrupted()) {
          throw failure;
        }
      }
    }
    if (!op.equals(Read.SKETCHES)) {
      return open(op.equals(Read.TABLE) ? part.rest(delivered, connection.compression()) : part.renewed(connection));
    }
    try {
      return open(new Ticket(part.ticket()));
    } catch (Failure e) {
      if (!e.is(FlightStatusCode.NOT_FOUND)) {
        throw e;
      }
      return open(part.now());
    }
  }

  private boolean open(Ticket ticket) {
    return connection.anywhere(part.locations(), at -> {
      closeStream();
      node = at;
      stream = at.client().getStream(ticket, at.options(0));
      return stream.next();
    });
  }

  private boolean count() {
    ConstantColumnVector rows = new ConstantColumnVector(1, DataTypes.LongType);
    rows.setLong(connection.job(op, Json.with(Json.parse(part.request()), "op", null)).get("rows").getAsLong());
    batch = new ColumnarBatch(new ColumnVector[] {rows}, 1);
    return true;
  }
}
