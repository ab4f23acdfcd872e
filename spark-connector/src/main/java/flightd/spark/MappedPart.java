package flightd.spark;

import com.google.gson.JsonElement;
import com.google.gson.JsonObject;
import java.io.IOException;
import java.nio.MappedByteBuffer;
import java.nio.channels.FileChannel;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import org.apache.arrow.memory.ArrowBuf;
import org.apache.arrow.memory.ForeignAllocation;
import org.apache.arrow.memory.util.MemoryUtil;
import org.apache.arrow.vector.VectorLoader;
import org.apache.arrow.vector.VectorSchemaRoot;
import org.apache.arrow.vector.ipc.ReadChannel;
import org.apache.arrow.vector.ipc.message.ArrowRecordBatch;
import org.apache.arrow.vector.ipc.message.MessageMetadataResult;
import org.apache.arrow.vector.ipc.message.MessageSerializer;
import org.apache.spark.sql.types.StructType;
import org.apache.spark.sql.vectorized.ColumnarBatch;
import org.apache.spark.storage.StorageUtils;

/** A partition of a table, read from the server's own files. It gives as many of the first rows as it can map. */
final class MappedPart implements AutoCloseable {
  /** Nodes whose files this JVM cannot see. Asking again would have them verify for nothing. */
  private static final Set<List<String>> ELSEWHERE = ConcurrentHashMap.newKeySet();

  private final Deque<JsonObject> segments = new ArrayDeque<>();
  private final List<String> nodes;
  private FileChannel file;
  private MappedByteBuffer mapping;
  private VectorSchemaRoot root;
  private long skip;
  private long left;

  MappedPart(Connection connection, Part part) {
    nodes = part.locations().isEmpty() ? connection.uris() : part.locations();
    JsonObject scan = Json.parse(part.request());
    if (ELSEWHERE.contains(nodes) || List.of("where", "limit", "row_column").stream().anyMatch(scan::has)) {
      return;
    }
    JsonObject range = Json.with(
        Json.parse(part.metadata()), "name", scan.get("name"), "id", scan.get("id"), "version", scan.get("version"));
    for (JsonElement segment : connection.job(part.locations(), "table.map", range).getAsJsonArray("parts")) {
      segments.add(segment.getAsJsonObject());
    }
  }

  /** The next batch, which is valid until the one after; or null if the other rows must come over Flight. */
  ColumnarBatch next(StructType schema) throws IOException {
    if (left == 0 && (segments.isEmpty() || !open(segments.remove()))) {
      segments.clear();
      return null;
    }
    MessageMetadataResult message = MessageSerializer.readMessage(new ReadChannel(file));
    long length = message.getMessageBodyLength();
    ArrowBuf body = Node.MEMORY.wrapForeignAllocation(
        new ForeignAllocation(length, MemoryUtil.getByteBufferAddress(mapping) + file.position()) {
          @Override
          protected void release0() {}
        });
    file.position(file.position() + length);
    try (ArrowRecordBatch batch = MessageSerializer.deserializeRecordBatch(message, body)) {
      new VectorLoader(root).load(batch);
    }
    int rows = (int) Math.min(left, root.getRowCount() - skip);
    ColumnarBatch batch = new ColumnarBatch(Column.of(root.getFieldVectors(), schema, null, (int) skip), rows);
    skip = 0;
    left -= rows;
    return batch;
  }

  @Override
  public void close() throws IOException {
    if (root != null) {
      root.close();
    }
    // Otherwise a dropped table's space would return only with the next collection.
    StorageUtils.dispose(mapping);
    if (file != null) {
      file.close();
    }
    root = null;
    mapping = null;
    file = null;
  }

  private boolean open(JsonObject segment) throws IOException {
    close();
    Path path = Path.of(Json.text(segment, "path"));
    try {
      Map<String, Object> found = Files.readAttributes(path, "unix:dev,ino,size");
      long size = Json.number(segment, "size", 0);
      Map<String, Long> meant =
          Map.of("dev", Json.number(segment, "device", 0), "ino", Json.number(segment, "inode", 0), "size", size);
      if (!found.equals(meant) || size > Integer.MAX_VALUE) {
        return false;
      }
      file = FileChannel.open(path);
      mapping = file.map(FileChannel.MapMode.READ_ONLY, 0, size);
    } catch (IOException | UnsupportedOperationException e) {
      if (!Files.isReadable(path.getParent())) {
        ELSEWHERE.add(nodes);
      }
      return false;
    }
    root = VectorSchemaRoot.create(MessageSerializer.deserializeSchema(new ReadChannel(file)), Node.MEMORY);
    file.position(Json.number(segment, "offset", 0));
    skip = Json.number(segment, "skip", 0);
    left = Json.number(segment, "rows", 0);
    return true;
  }
}
