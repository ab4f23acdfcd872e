package flightd.spark;

import java.util.Set;
import org.apache.arrow.flight.FlightRuntimeException;
import org.apache.arrow.flight.FlightStatusCode;

/** What the server, or the connector, refused or failed to do. */
final class Failure extends RuntimeException {
  private static final long serialVersionUID = 1;
  /** How gRPC reports a connection that breaks. */
  private static final Set<FlightStatusCode> BROKEN =
      Set.of(FlightStatusCode.CANCELLED, FlightStatusCode.UNKNOWN, FlightStatusCode.INTERNAL);

  private final FlightStatusCode code;

  private Failure(FlightStatusCode code, String message) {
    super(message);
    this.code = code;
  }

  static Failure invalid(String format, Object... values) {
    return new Failure(FlightStatusCode.INVALID_ARGUMENT, String.format(format, values));
  }

  static Failure of(FlightRuntimeException error, String node) {
    FlightStatusCode code = error.status().code();
    String text = error.status().description();
    if (text.matches("(?s)[A-Z_]+: .*")) {
      return new Failure(code, text);
    }
    String cause = error.getCause() == null ? "" : ": " + error.getCause();
    return new Failure(BROKEN.contains(code) ? FlightStatusCode.UNAVAILABLE : code, node + ": " + text + cause);
  }

  boolean is(FlightStatusCode other) {
    return code == other;
  }

  /** Whether another node, or a later attempt, may succeed. */
  boolean mayPass() {
    return code == FlightStatusCode.UNAVAILABLE || code == FlightStatusCode.TIMED_OUT;
  }
}
