package flightd.spark;

import com.google.gson.JsonObject;
import java.net.URI;
import java.util.List;
import java.util.Objects;
import org.apache.arrow.flight.FlightEndpoint;
import org.apache.arrow.flight.Ticket;
import org.apache.spark.sql.connector.read.InputPartition;

/** Endpoint {@code index} of the {@code count} that a request has. */
record Part(String request, int index, int count, byte[] ticket, String metadata, List<String> locations)
    implements InputPartition {
  static Part of(String request, int index, List<FlightEndpoint> endpoints) {
    FlightEndpoint endpoint = endpoints.get(index);
    return new Part(request, index, endpoints.size(), endpoint.getTicket().getBytes(),
        Json.parse(endpoint.getAppMetadata()).toString(),
        endpoint.getLocations().stream().map(location -> location.getUri().toString()).toList());
  }

  @Override
  public String[] preferredLocations() {
    return locations.stream().map(uri -> URI.create(uri).getHost()).filter(Objects::nonNull).distinct().toArray(String[]::new);
  }

  String op() {
    return Json.text(Json.parse(request), "op");
  }

  /** The ticket for a table's rows after the first {@code delivered}. It is a request, so it never expires. */
  Ticket rest(long delivered, String compression) {
    JsonObject scan = Json.parse(request);
    JsonObject range = Json.parse(metadata);
    // The rows of a filtered scan do not tell how far it has come.
    boolean filtered = scan.has("where");
    return new Ticket(Json.bytes(Json.with(scan, "splits", null, "compression", compression,
        "start", Json.number(range, "start", 0) + (filtered ? 0 : delivered), "stop", range.get("stop"),
        "offset", filtered ? delivered : null,
        "limit", scan.has("limit") ? Json.number(scan, "limit", 0) - delivered : null)));
  }

  /** The ticket for the same keys of a sketch set as they are now, for a task that starts after its own has expired. */
  Ticket now() {
    JsonObject scan = Json.parse(request);
    Json.parse(metadata).getAsJsonObject("now").asMap().forEach(scan::add);
    return new Ticket(Json.bytes(scan));
  }

  /** The ticket of a new plan, for a task that may start after its own has expired. Pinned versions give the same plan. */
  Ticket renewed(Connection connection) {
    JsonObject read = Json.with(Json.parse(request), "compression", connection.compression());
    List<FlightEndpoint> endpoints = connection.plan(read).getEndpoints();
    if (endpoints.size() != count) {
      throw Failure.invalid("a read that had %d parts now has %d; run the job again", count, endpoints.size());
    }
    return endpoints.get(index).getTicket();
  }

  @Override
  public String toString() {
    return "part " + index + " of " + count;
  }
}
