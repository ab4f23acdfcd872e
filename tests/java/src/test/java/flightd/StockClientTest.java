package flightd;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.util.ArrayList;
import java.util.List;
import java.util.stream.IntStream;
import org.apache.arrow.flight.CallOption;
import org.apache.arrow.flight.FlightClient;
import org.apache.arrow.flight.FlightDescriptor;
import org.apache.arrow.flight.FlightEndpoint;
import org.apache.arrow.flight.FlightRuntimeException;
import org.apache.arrow.flight.FlightStatusCode;
import org.apache.arrow.flight.FlightStream;
import org.apache.arrow.flight.Location;
import org.apache.arrow.flight.PutResult;
import org.apache.arrow.flight.SyncPutListener;
import org.apache.arrow.memory.BufferAllocator;
import org.apache.arrow.memory.RootAllocator;
import org.apache.arrow.vector.BigIntVector;
import org.apache.arrow.vector.VectorSchemaRoot;
import org.apache.arrow.vector.complex.ListVector;
import org.apache.arrow.vector.complex.impl.UnionListWriter;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;

/** Arrow's own Java client, with nothing of ours, against a server that requires credentials. */
public class StockClientTest {
  private static final int ROWS = 2000;

  private final BufferAllocator allocator = new RootAllocator();
  private FlightClient client;
  private CallOption credentials;

  @BeforeEach
  public void logIn() throws Exception {
    client = FlightClient.builder(allocator, new Location(System.getProperty("flightd.uri"))).build();
    credentials = client.authenticateBasicToken("ada", System.getProperty("flightd.password")).orElseThrow();
  }

  @AfterEach
  public void close() throws Exception {
    client.close();
    allocator.close();
  }

  @Test
  @Timeout(60)
  public void wrongPasswordIsRefused() {
    FlightRuntimeException error =
        assertThrows(FlightRuntimeException.class, () -> client.authenticateBasicToken("ada", "wrong"));
    assertEquals(FlightStatusCode.UNAUTHENTICATED, error.status().code());
  }

  @Test
  @Timeout(60)
  public void putScanAndTake() throws Exception {
    put();

    List<Object> scanned = new ArrayList<>();
    FlightDescriptor scan = command("{'op': 'table.scan', 'name': 'java', 'splits': 2}");
    for (FlightEndpoint endpoint : client.getInfo(scan, credentials).getEndpoints()) {
      try (FlightStream stream = client.getStream(endpoint.getTicket(), credentials)) {
        readAll(stream, scanned);
      }
    }
    assertEquals(IntStream.range(0, ROWS).mapToObj(StockClientTest::row).toList(), scanned);

    List<Object> taken = new ArrayList<>();
    try (FlightClient.ExchangeReaderWriter take =
            client.doExchange(command("{'op': 'table.take', 'name': 'java'}"), credentials);
        BigIntVector rows = new BigIntVector("row", allocator)) {
      rows.setSafe(0, ROWS - 1);
      rows.setSafe(1, 0);
      rows.setSafe(2, 7);
      rows.setValueCount(3);
      take.getWriter().start(VectorSchemaRoot.of(rows));
      take.getWriter().putNext();
      take.getWriter().completed();
      readAll(take.getReader(), taken);
    }
    assertEquals(List.of(row(ROWS - 1), row(0), row(7)), taken);
  }

  private void put() throws Exception {
    try (ListVector tokens = ListVector.empty("tokens", allocator);
        SyncPutListener results = new SyncPutListener()) {
      UnionListWriter writer = tokens.getWriter();
      for (int i = 0; i < ROWS; i++) {
        writer.startList();
        row(i).forEach(writer::writeInt);
        writer.endList();
      }
      tokens.setValueCount(ROWS);
      FlightDescriptor put = command("{'op': 'table.put', 'name': 'java', 'mode': 'create'}");
      FlightClient.ClientStreamListener upload =
          client.startPut(put, VectorSchemaRoot.of(tokens), results, credentials);
      upload.putNext();
      upload.completed();
      try (PutResult result = results.read()) {
        String json = UTF_8.decode(result.getApplicationMetadata().nioBuffer()).toString();
        assertTrue(json.contains("\"rows\":" + ROWS), json);
      }
      upload.getResult();
    }
  }

  private static void readAll(FlightStream stream, List<Object> into) {
    while (stream.next()) {
      for (int i = 0; i < stream.getRoot().getRowCount(); i++) {
        into.add(stream.getRoot().getVector("tokens").getObject(i));
      }
    }
  }

  private static List<Integer> row(int number) {
    return IntStream.range(number, number + number % 500).boxed().toList();
  }

  private static FlightDescriptor command(String json) {
    return FlightDescriptor.command(json.replace('\'', '"').getBytes(UTF_8));
  }
}
