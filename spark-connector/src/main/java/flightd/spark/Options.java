package flightd.spark;

import com.google.gson.JsonObject;
import com.google.gson.JsonParseException;
import com.google.gson.JsonParser;
import java.util.Arrays;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Set;
import java.util.TreeMap;
import java.util.TreeSet;
import java.util.function.Function;

/** The options, which Spark passes as text. Each is taken once, and those left over are refused. */
final class Options {
  private static final Set<String> KNOWN = new TreeSet<>(List.of(
      "uri", "token", "user", "password", "tls_ca", "tls_client_cert", "tls_client_key", "timeout", "retries",
      "shared_memory", "compression", "name", "path", "version", "tag", "columns", "splits", "start", "stop", "shape",
      "row_column", "push_filters", "sketches", "where", "params", "by", "top", "fn", "dtype", "chunks", "left",
      "left_start", "left_scale", "left_offset", "right", "right_start", "right_scale", "right_offset", "expr",
      "inputs", "reduce", "commit_token", "key", "estimate", "sketch", "item_type"));
  /** What Spark itself adds, for a table in its own catalog or for a stream. */
  private static final Set<String> SPARKS =
      Set.of("provider", "location", "owner", "comment", "external", "checkpointlocation", "queryname");

  private final Map<String, String> left = new TreeMap<>();

  Options(Map<String, String> given) {
    given.forEach((name, value) -> {
      String key = name.toLowerCase(Locale.ROOT).replaceFirst("^option\\.", "");
      if (KNOWN.contains(key)) {
        left.put(key, value);
      } else if (!SPARKS.contains(key)) {
        throw Failure.invalid("flightd has no option '%s'; it has %s", name, String.join(", ", KNOWN));
      }
    });
  }

  /** Both sets of options, of which the later wins. */
  static Map<String, String> merged(Map<String, String> earlier, Map<String, String> later) {
    Map<String, String> all = new TreeMap<>(String.CASE_INSENSITIVE_ORDER);
    all.putAll(earlier);
    all.putAll(later);
    return all;
  }

  boolean has(String key) {
    return left.containsKey(key);
  }

  String text(String key) {
    return left.remove(key);
  }

  /** The dataset's name. A table in Spark's own catalog has a path too, which means nothing here. */
  String name() {
    String path = text("path");
    String name = has("name") ? text("name") : path;
    if (name == null || name.isEmpty()) {
      throw Failure.invalid("name the dataset, as in load('docs'), save('docs') or the option name");
    }
    return name;
  }

  Long integer(String key) {
    return parsed(key, "an integer", text -> Long.valueOf(text.strip()));
  }

  Double number(String key) {
    return parsed(key, "a number", Double::valueOf);
  }

  boolean flag(String key) {
    return Boolean.TRUE.equals(parsed(key, "true or false", text -> switch (text.toLowerCase(Locale.ROOT)) {
      case "true" -> true;
      case "false" -> false;
      default -> throw new IllegalArgumentException();
    }));
  }

  List<Long> integers(String key) {
    return parsed(key, "integers with commas between", text ->
        split(text.replaceAll("^[\\[( ]+|[\\]), ]+$", "")).stream().map(Long::valueOf).toList());
  }

  List<String> names(String key) {
    return parsed(key, "names with commas between, or a JSON list of them", text -> text.startsWith("[")
        ? JsonParser.parseString(text).getAsJsonArray().asList().stream().map(name -> name.getAsString()).toList()
        : split(text));
  }

  JsonObject object(String key) {
    return parsed(key, "a JSON object", Json::parse);
  }

  void refuseRest(String doing) {
    if (!left.isEmpty()) {
      throw Failure.invalid("the option %s does not apply to %s", left.keySet().iterator().next(), doing);
    }
  }

  private static List<String> split(String text) {
    return text.isBlank() ? List.of() : Arrays.stream(text.split(",")).map(String::strip).toList();
  }

  private <T> T parsed(String key, String expected, Function<String, T> parser) {
    String text = text(key);
    try {
      return text == null ? null : parser.apply(text);
    } catch (IllegalArgumentException | IllegalStateException | JsonParseException e) {
      throw Failure.invalid("the option %s is '%s', and must be %s", key, text, expected);
    }
  }
}
