package flightd.spark;

import com.google.gson.JsonObject;
import java.util.ArrayList;
import java.util.List;
import java.util.function.Function;
import org.apache.arrow.flight.FlightClient;
import org.apache.arrow.flight.FlightDescriptor;
import org.apache.arrow.flight.FlightStream;
import org.apache.arrow.util.AutoCloseables;
import org.apache.arrow.vector.VectorSchemaRoot;

/** A DoExchange of one batch. Lookups, adds and merges are all safe to repeat, so any node may serve it. */
final class Exchange {
  private Exchange() {}

  /** What {@code read} makes of each batch of the reply. */
  static <T> List<T> run(Connection connection, JsonObject request, VectorSchemaRoot batch, Function<VectorSchemaRoot, T> read) {
    FlightDescriptor descriptor = FlightDescriptor.command(Json.bytes(request));
    return connection.anywhere(List.of(), node -> {
      FlightClient.ExchangeReaderWriter call = node.client().doExchange(descriptor, node.options(0));
      FlightStream reply = call.getReader();
      try {
        call.getWriter().start(batch);
        call.getWriter().putNext();
        call.getWriter().completed();
        List<T> results = new ArrayList<>();
        while (reply.next()) {
          results.add(read.apply(reply.getRoot()));
        }
        return results;
      } finally {
        reply.cancel("the exchange has ended", null);
        AutoCloseables.closeNoChecked(reply);
      }
    });
  }
}
