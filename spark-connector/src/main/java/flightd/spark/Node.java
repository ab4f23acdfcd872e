package flightd.spark;

import io.grpc.Grpc;
import io.grpc.InsecureChannelCredentials;
import io.grpc.ManagedChannel;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.function.Supplier;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.apache.arrow.flight.CallOption;
import org.apache.arrow.flight.CallOptions;
import org.apache.arrow.flight.FlightCallHeaders;
import org.apache.arrow.flight.FlightClient;
import org.apache.arrow.flight.FlightGrpcUtils;
import org.apache.arrow.flight.FlightRuntimeException;
import org.apache.arrow.flight.HeaderCallOption;
import org.apache.arrow.memory.BufferAllocator;
import org.apache.arrow.memory.RootAllocator;

/** One server. All the tasks of a JVM share a connection to it. */
record Node(String uri, Access access) {
  static final BufferAllocator MEMORY = new RootAllocator();
  /** The release, which the server and the Python client share. */
  static final String VERSION = "0.3.0";
  static final String TLS = "grpc+tls://";

  private static final String UNIX = "grpc+unix://";
  private static final Pattern ADDRESS =
      Pattern.compile("(?:(grpc|grpc\\+tcp|grpc\\+tls)://)?([^:/@\\[\\]]+|\\[[^@]+])(:\\d{1,5})?/?");
  /** Streams have no deadline, since their reader sets the pace. Pings find a dead server instead. */
  private static final int PING_SECONDS = 20;
  private static final long SHUN_MILLIS = 30_000;
  private static final Map<Node, Link> LINKS = new ConcurrentHashMap<>();
  private static final Map<String, Long> FAILED_AT = new ConcurrentHashMap<>();

  private record Link(ManagedChannel channel, FlightClient client, AtomicBoolean versionChecked) {}

  /** An address as a user writes it, in its full form. */
  static String location(String given, boolean tls) {
    Matcher parts = ADDRESS.matcher(given);
    String uri;
    if (given.matches("(grpc\\+)?unix://.+")) {
      uri = UNIX + given.substring(given.indexOf("://") + "://".length());
    } else if (parts.matches()) {
      String scheme = parts.group(1) == null ? tls ? "grpc+tls" : "grpc" : parts.group(1);
      uri = scheme + "://" + parts.group(2) + (parts.group(3) == null ? ":8815" : parts.group(3));
    } else if (given.contains("@")) {
      throw Failure.invalid("give credentials as token, or user and password, not in the URI");
    } else {
      throw Failure.invalid("cannot connect to '%s'; use HOST:PORT, grpc+tls://HOST:PORT or grpc+unix:///PATH", given);
    }
    if (tls && !uri.startsWith(TLS)) {
      throw Failure.invalid("TLS options need a grpc+tls:// URI, not '%s'", given);
    }
    return uri;
  }

  FlightClient client() {
    return LINKS.computeIfAbsent(this, Node::connect).client;
  }

  /** Refuses a server of another release. {@code serverVersion} is called once for each connection. */
  void checkVersion(Supplier<String> serverVersion) {
    AtomicBoolean checked = LINKS.computeIfAbsent(this, Node::connect).versionChecked;
    if (checked.get()) {
      return;
    }
    String release = serverVersion.get();
    if (!release.equals(VERSION)) {
      // Earlier releases report "plugin" or the Go module's version.
      throw Failure.invalid("the server is flightd %s and the jar is flightd %s; install the same release on both",
          release.matches("\\d.*") ? release : "0.2.0 or earlier", VERSION);
    }
    checked.set(true);
  }

  /** The options of a call, which has no deadline if {@code seconds} is 0. */
  CallOption[] options(double seconds) {
    FlightCallHeaders headers = new FlightCallHeaders();
    headers.insert("flightd-version", VERSION);
    if (access.authorization() != null) {
      headers.insert("authorization", access.authorization());
    }
    List<CallOption> options = new ArrayList<>(List.of(new HeaderCallOption(headers)));
    if (seconds > 0) {
      options.add(CallOptions.timeout(Math.round(seconds * 1e6), TimeUnit.MICROSECONDS));
    }
    return options.toArray(CallOption[]::new);
  }

  /** Classifies the error of a call, and remembers it if the node is at fault. */
  Failure failed(FlightRuntimeException error) {
    Failure failure = Failure.of(error, uri);
    if (failure.mayPass()) {
      FAILED_AT.put(uri, System.currentTimeMillis());
      // A new channel dials at once, and this one would back off. Its other calls may finish.
      Link link = LINKS.remove(this);
      if (link != null) {
        link.channel.shutdown();
      }
    }
    return failure;
  }

  boolean failedLately() {
    return System.currentTimeMillis() - FAILED_AT.getOrDefault(uri, 0L) < SHUN_MILLIS;
  }

  private Link connect() {
    String rest = uri.substring(uri.indexOf("://") + "://".length());
    ManagedChannel channel = Grpc.newChannelBuilder(
            (uri.startsWith(UNIX) ? "unix://" : "dns:///") + rest,
            uri.startsWith(TLS) ? access.tls() : InsecureChannelCredentials.create())
        .maxInboundMessageSize(Integer.MAX_VALUE)
        .keepAliveTime(PING_SECONDS, TimeUnit.SECONDS)
        .keepAliveTimeout(PING_SECONDS, TimeUnit.SECONDS)
        .intercept(new NarrowDecimals())
        .directExecutor()
        .build();
    return new Link(channel, FlightGrpcUtils.createFlightClient(MEMORY, channel), new AtomicBoolean());
  }
}
