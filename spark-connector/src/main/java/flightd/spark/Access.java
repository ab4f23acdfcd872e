package flightd.spark;

import io.grpc.ChannelCredentials;
import io.grpc.TlsChannelCredentials;
import java.io.ByteArrayInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.io.Serializable;
import java.io.UncheckedIOException;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Base64;
import java.util.Objects;
import org.apache.spark.sql.internal.SQLConf;

/** What it takes to be let in at any node. The driver reads it, and sends it to the executors. */
record Access(String authorization, String ca, String cert, String key) implements Serializable {
  static Access from(Options options) {
    String token = options.text("token");
    String user = options.text("user");
    String password = options.text("password");
    if ((user == null) != (password == null) || token != null && user != null) {
      throw Failure.invalid("give either token, or both user and password");
    }
    token = Objects.requireNonNullElse(token, setting("token", "FLIGHTD_TOKEN")).strip();
    if (!token.matches("[ -~]*")) {
      throw Failure.invalid("a token must be printable ASCII");
    }
    String authorization = token.isEmpty() ? null : "Bearer " + token;
    if (user != null) {
      byte[] both = (user + ":" + password).getBytes(StandardCharsets.UTF_8);
      authorization = "Basic " + Base64.getEncoder().encodeToString(both);
    }
    Access access = new Access(
        authorization, pem(options, "tls_ca"), pem(options, "tls_client_cert"), pem(options, "tls_client_key"));
    if ((access.cert == null) != (access.key == null)) {
      throw Failure.invalid("tls_client_cert and tls_client_key go together");
    }
    return access;
  }

  /** A default from the session's configuration, or else from the environment; or "". */
  static String setting(String name, String variable) {
    return SQLConf.get().getConfString("spark.flightd." + name, System.getenv().getOrDefault(variable, ""));
  }

  boolean needsTls() {
    return ca != null || cert != null;
  }

  ChannelCredentials tls() {
    try {
      TlsChannelCredentials.Builder builder = TlsChannelCredentials.newBuilder();
      if (ca != null) {
        builder.trustManager(stream(ca));
      }
      if (cert != null) {
        builder.keyManager(stream(cert), stream(key));
      }
      return builder.build();
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }

  @Override
  public String toString() {
    return "Access(hidden)";
  }

  private static String pem(Options options, String option) {
    String given = options.text(option);
    try {
      return given == null || given.contains("-----BEGIN") ? given : Files.readString(Path.of(given));
    } catch (IOException e) {
      throw Failure.invalid("cannot read %s: %s", option, e);
    }
  }

  private static InputStream stream(String pem) {
    return new ByteArrayInputStream(pem.getBytes(StandardCharsets.UTF_8));
  }
}
