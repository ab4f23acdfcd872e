package flightd.spark;

import com.google.gson.JsonObject;
import java.io.Serializable;
import java.util.Arrays;
import java.util.Comparator;
import java.util.Iterator;
import java.util.List;
import java.util.Objects;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.LockSupport;
import java.util.function.Function;
import java.util.stream.Stream;
import org.apache.arrow.flight.Action;
import org.apache.arrow.flight.FlightDescriptor;
import org.apache.arrow.flight.FlightInfo;
import org.apache.arrow.flight.FlightRuntimeException;
import org.apache.arrow.flight.FlightStatusCode;
import org.apache.arrow.flight.Result;
import org.apache.arrow.vector.types.pojo.Schema;

/** Which node a call goes to, and when it is tried again. It holds no socket. */
record Connection(List<String> uris, Access access, double timeout, long retries, String compression, boolean maps)
    implements Serializable {
  private static final double FIRST_PAUSE_MILLIS = 100;
  private static final double LONGEST_PAUSE_MILLIS = 3000;

  static Connection from(Options options) {
    Access access = Access.from(options);
    String given = options.has("uri") ? options.text("uri") : Access.setting("uri", "FLIGHTD_SERVER");
    List<String> uris = Arrays.stream((given.isEmpty() ? "127.0.0.1" : given).split(","))
        .map(uri -> Node.location(uri.strip(), access.needsTls())).toList();
    if (uris.stream().map(uri -> uri.startsWith(Node.TLS)).distinct().count() != 1) {
      throw Failure.invalid("all nodes or none must use TLS, not %s", uris);
    }
    boolean maps = !options.has("shared_memory") || options.flag("shared_memory");
    Connection made = new Connection(uris, access, Objects.requireNonNullElse(options.number("timeout"), 60.0),
        Objects.requireNonNullElse(options.integer("retries"), 5L), options.text("compression"), maps);
    if (made.retries < 0 || !(made.timeout > 0)) {
      throw Failure.invalid("need retries >= 0 and timeout > 0, not %d, %s", made.retries, made.timeout);
    }
    return made;
  }

  /** Runs an action that is safe to repeat. */
  JsonObject action(String op, JsonObject body) {
    return anywhere(List.of(), node -> act(node, op, body, timeout));
  }

  /** Runs an action that is safe to repeat, and may take long. */
  JsonObject job(String op, JsonObject body) {
    return job(List.of(), op, body);
  }

  JsonObject job(List<String> preferred, String op, JsonObject body) {
    return anywhere(preferred, node -> act(node, op, body, 0));
  }

  /** Sends an action once, to a node that has just answered. */
  JsonObject once(String op, JsonObject body) {
    Node node = liveNode();
    try {
      return act(node, op, body, timeout);
    } catch (FlightRuntimeException e) {
      throw node.failed(e);
    }
  }

  /** The description of a dataset, or null if there is none. */
  JsonObject find(String name) {
    try {
      return action("describe", Json.of("name", name));
    } catch (Failure e) {
      if (e.is(FlightStatusCode.NOT_FOUND)) {
        return null;
      }
      throw e;
    }
  }

  FlightInfo plan(JsonObject request) {
    FlightDescriptor descriptor = FlightDescriptor.command(Json.bytes(request));
    return anywhere(List.of(), node -> node.client().getInfo(descriptor, node.options(timeout)));
  }

  /** The columns of the reply to a read. */
  Schema schema(JsonObject request) {
    FlightDescriptor descriptor = FlightDescriptor.command(Json.bytes(request));
    return anywhere(List.of(), node -> node.client().getSchema(descriptor, node.options(timeout)).getSchema());
  }

  Node liveNode() {
    return anywhere(List.of(), node -> {
      act(node, "server.info", Json.of(), timeout);
      return node;
    });
  }

  /** Runs something that is safe to repeat: at each of {@code preferred} and then each given node, for some rounds. */
  <T> T anywhere(List<String> preferred, Function<Node, T> attempt) {
    // Credentials that are meant for TLS never go out in the clear.
    Stream<String> safe = preferred.stream().filter(uri -> uri.startsWith(Node.TLS) || !uris.get(0).startsWith(Node.TLS));
    List<Node> nodes = Stream.concat(safe, uris.stream()).distinct().map(uri -> new Node(uri, access)).toList();
    int timeouts = 0;
    for (int round = 0; ; round++) {
      Failure last = null;
      for (Node node : nodes.stream().sorted(Comparator.comparing(Node::failedLately)).toList()) {
        try {
          node.checkVersion(() -> Json.text(act(node, "server.info", Json.of(), timeout), "version"));
          return attempt.apply(node);
        } catch (FlightRuntimeException e) {
          last = node.failed(e);
          timeouts += last.is(FlightStatusCode.TIMED_OUT) ? 1 : 0;
          if (!last.mayPass() || timeouts == nodes.size() || Thread.currentThread().isInterrupted()) {
            throw last;
          }
        }
      }
      if (round == retries) {
        throw last;
      }
      double pause = Math.min(Math.scalb(FIRST_PAUSE_MILLIS, round), LONGEST_PAUSE_MILLIS);
      long millis = Math.round(pause * ThreadLocalRandom.current().nextDouble(0.75, 1.25));
      LockSupport.parkNanos(TimeUnit.MILLISECONDS.toNanos(millis));
    }
  }

  private static JsonObject act(Node node, String op, JsonObject body, double seconds) {
    Iterator<Result> results = node.client().doAction(new Action(op, Json.bytes(body)), node.options(seconds));
    JsonObject result = Json.parse(results.next().getBody());
    results.forEachRemaining(more -> { });
    return result;
  }
}
